// Trains a model of one layer on made-up sequences, for recall.c and majority.c.
#ifndef EXAMPLES_TOY_H
#define EXAMPLES_TOY_H

#include <fusegrad/fusegrad.h>
#include <stdlib.h>

typedef struct {
    int tokens, length;
    void (*make_sequence)(int64_t *tokens, int64_t *targets); // a target of -1 asks nothing
    int steps;
} Toy;

int64_t random_below(int64_t limit);

// Prints the accuracy on fresh sequences, or the error.
bool train_toy(Toy toy, const char *name, fg_layer_options layer);

#endif
