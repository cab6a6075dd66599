// What fusing buys: SwiGLU and LiteMLA from plain ops (plain.c) and as one node each.
//
//   fusion [TOKENS [REPEATS]]    1024 tokens in each of 4 sequences, and 15 repeats, by default
#include "plain.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 4, DIM = 128, HIDDEN = 384, HEADS = 4, MAX_LEAVES = 4 };

typedef struct {
    const char *name;
    fg_tensor (*run)(const fg_tensor *leaves, bool fused);
    int count;
    fg_tensor inputs[MAX_LEAVES], cotangent;
    int repeats;
    bool fused;
} Block;

typedef struct {
    int64_t nodes;
    size_t saved_bytes;
    fg_tensor gradients[MAX_LEAVES];
} Pass;

static fg_tensor swiglu(const fg_tensor *leaves, bool fused) {
    fg_swiglu_weights weights = {.w1 = leaves[1], .w2 = leaves[2], .w3 = leaves[3]};
    return (fused ? fg_swiglu : plain_swiglu)(leaves[0], weights);
}

static fg_tensor lite_mla(const fg_tensor *leaves, bool fused) {
    fg_lite_mla_options options = {HEADS, .qkv_weight = leaves[1], .proj_weight = leaves[2]};
    return fused ? fg_lite_mla(leaves[0], fg_absent(), options)
                 : plain_lite_mla(leaves[0], options);
}

static Pass forward_and_backward(const Block *block) {
    fg_context *fg = block->cotangent.context;
    fg_tensor leaves[MAX_LEAVES];
    for (int i = 0; i < block->count; i++) leaves[i] = fg_require_grad(block->inputs[i]);
    fg_scope scope = fg_scope_open(fg); // closed at once, so that only the tape holds memory
    fg_tensor y = fg_scope_return(scope, block->run(leaves, block->fused));
    Pass pass = {fg_tape_length(fg), fg_tape_bytes(fg)};
    fg_backward_from(&y, &block->cotangent, 1);
    for (int i = 0; i < block->count; i++) pass.gradients[i] = fg_grad(leaves[i]);
    return pass;
}

static void work(void *block) {
    forward_and_backward(block);
}

// Prints a row of the table. The time is the best of several replays of a graph.
static Pass measure(Block block, bool fused) {
    fg_context *fg = block.cotangent.context;
    block.fused = fused;
    Pass pass = forward_and_backward(&block);
    fg_graph *graph = fg_capture(fg, work, &block);
    double best = INFINITY;
    for (int i = 0; i < block.repeats; i++) best = fmin(best, fg_timed_replay(graph));
    if (!fg_error(fg))
        printf("%-9s %-6s %6lld %12zu %9.2f\n", block.name, fused ? "fused" : "plain",
               (long long)pass.nodes, pass.saved_bytes, best);
    return pass;
}

static void compare(fg_context *fg, Block block) {
    Pass plain = measure(block, false), fused = measure(block, true);
    double largest = 0;
    for (int i = 0; i < block.count; i++) {
        fg_comparison c = fg_compare("a gradient", fused.gradients[i], plain.gradients[i],
                                     (fg_compare_options){0});
        if (!c.passed) fg_fail(fg, "%s: %s", block.name, c.diagnosis.text);
        largest = fmax(largest, c.error);
    }
    if (!fg_error(fg)) printf("%-9s the gradients differ by %.1e\n", block.name, largest);
}

static fg_tensor weight(fg_context *fg, int64_t outputs, int64_t inputs) {
    return fg_normal(fg, fg_shape2(outputs, inputs), 1 / sqrt((double)inputs));
}

int main(int argc, char **argv) {
    fg_context *fg = fg_open((fg_config){.device = "auto", .seed = 1});
    fg_shape shape = fg_shape3(BATCH, argc > 1 ? atoi(argv[1]) : 1024, DIM);
    int repeats = argc > 2 ? atoi(argv[2]) : 15;
    if (shape.size[1] < 2 || repeats < 1)
        fg_fail(fg, "fusion needs 2 tokens and 1 repeat at least");
    fg_tensor x = fg_normal(fg, shape, 1), dy = fg_normal(fg, shape, 1);
    fg_tensor w1 = weight(fg, HIDDEN, DIM), w2 = weight(fg, HIDDEN, DIM);
    fg_tensor w3 = weight(fg, DIM, HIDDEN);
    fg_tensor qkv = weight(fg, 3 * DIM, DIM), projection = weight(fg, DIM, DIM);
    if (!fg_error(fg))
        printf("%s, f32, x %s\n%-16s %6s %12s %9s\n", fg_device_name(fg), fg_show_shape(shape).text,
               "", "nodes", "saved bytes", "ms");
    compare(fg, (Block){"swiglu", swiglu, 4, {x, w1, w2, w3}, dy, repeats});
    compare(fg, (Block){"lite_mla", lite_mla, 3, {x, qkv, projection}, dy, repeats});

    bool failed = fg_error(fg);
    if (failed) fprintf(stderr, "%s\n", fg_error(fg));
    fg_close(fg);
    return failed;
}
