// Associative recall: a sequence lists keys with their values, and then asks for each key's value.
// Trains one layer of each linear-attention kind, and prints how many answers it gets right.
//
//   recall [STEPS]
#include "toy.h"

enum { KEYS = 16, VALUES = 16, PAIRS = 6, LENGTH = 3 * PAIRS };

static void make_sequence(int64_t *tokens, int64_t *targets) {
    int64_t first = random_below(KEYS);
    int64_t stride = 2 * random_below(KEYS / 2) + 1; // odd, so no key repeats
    int64_t first_asked = random_below(PAIRS);
    for (int64_t i = 0; i < PAIRS; i++) {
        tokens[2 * i] = (first + i * stride) % KEYS;
        tokens[2 * i + 1] = KEYS + random_below(VALUES);
        targets[2 * i] = targets[2 * i + 1] = -1;
    }
    for (int64_t i = 0; i < PAIRS; i++) {
        int64_t asked = (first_asked + i) % PAIRS;
        tokens[2 * PAIRS + i] = tokens[2 * asked];
        targets[2 * PAIRS + i] = tokens[2 * asked + 1];
    }
}

int main(int argc, char **argv) {
    Toy toy = {KEYS + VALUES, LENGTH, make_sequence, argc > 1 ? atoi(argv[1]) : 1500};
    bool trained = train_toy(toy, "lite-mla", (fg_layer_options){.kind = FG_LITE_MLA}) &&
                   train_toy(toy, "gdn", (fg_layer_options){.kind = FG_GATED_DELTA_NET}) &&
                   train_toy(toy, "kda", (fg_layer_options){.kind = FG_KDA});
    return trained ? 0 : 1;
}
