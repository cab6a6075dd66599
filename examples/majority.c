// Every token must name the commonest token of its whole sequence. Seeing ahead is the point here,
// so LiteMLA in its plain form solves it, and its causal form cannot.
//
//   majority [STEPS]
#include "toy.h"

enum { TOKENS = 6, LENGTH = 24 };

static void make_sequence(int64_t *tokens, int64_t *targets) {
    int64_t counts[TOKENS] = {0}, commonest = 0;
    for (int i = 0; i < LENGTH; i++) counts[tokens[i] = random_below(TOKENS)]++;
    bool tied = false;
    for (int token = 1; token < TOKENS; token++) {
        if (counts[token] >= counts[commonest]) tied = counts[token] == counts[commonest];
        if (counts[token] > counts[commonest]) commonest = token;
    }
    for (int i = 0; i < LENGTH; i++) targets[i] = tied ? -1 : commonest;
}

int main(int argc, char **argv) {
    Toy toy = {TOKENS, LENGTH, make_sequence, argc > 1 ? atoi(argv[1]) : 300};
    bool trained = train_toy(toy, "plain", (fg_layer_options){FG_LITE_MLA, .non_causal = true}) &&
                   train_toy(toy, "causal", (fg_layer_options){FG_LITE_MLA});
    return trained ? 0 : 1;
}
