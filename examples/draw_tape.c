// Prints the tape of two SwiGLU blocks, one from plain ops and one fused, for Graphviz:
//
//   draw_tape | dot -Tsvg > tape.svg
#include "plain.h"
#include <stdio.h>

enum { ROWS = 8, DIM = 16, HIDDEN = 32, LEAVES = 4 };

// Fills `named` with the block's input and weights.
static void record_block(fg_context *fg, fg_tensor (*swiglu)(fg_tensor, fg_swiglu_weights),
                         fg_named *named) {
    static const char *const names[LEAVES] = {"x", "w1", "w2", "w3"};
    static const fg_shape shapes[LEAVES] = {
        {2, {ROWS, DIM}}, {2, {HIDDEN, DIM}}, {2, {HIDDEN, DIM}}, {2, {DIM, HIDDEN}}};
    for (int i = 0; i < LEAVES; i++)
        named[i] = (fg_named){names[i], fg_require_grad(fg_normal(fg, shapes[i], 1))};
    swiglu(named[0].tensor,
           (fg_swiglu_weights){named[1].tensor, named[2].tensor, .w3 = named[3].tensor});
}

int main(void) {
    fg_context *fg = fg_open((fg_config){.device = "cpu"});
    fg_named named[2 * LEAVES];
    record_block(fg, plain_swiglu, named);
    record_block(fg, fg_swiglu, named + LEAVES);
    const char *text = fg_tape_graphviz(fg, named, 2 * LEAVES);
    if (text)
        fputs(text, stdout);
    else
        fprintf(stderr, "%s\n", fg_error(fg));
    fg_close(fg);
    return text ? 0 : 1;
}
