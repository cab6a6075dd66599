// A call of either delta rule, and the recurrence that defines its outputs.
#ifndef TESTS_OPS_DELTA_PROBLEM_H
#define TESTS_OPS_DELTA_PROBLEM_H

#include "tests/support.h"

enum { MAX_SEQUENCES = 4 };

typedef struct {
    bool kda, normalise;
    int64_t heads, group, key_dim, value_dim, sequences, offsets[MAX_SEQUENCES + 1];
    fg_tensor q, k, v, g, beta, state;
} Problem;

fg_tensor wide(fg_tensor x);

// Gates are -steepness * softplus(normal), keys have length 1, and beta is sigmoid(normal).
Problem drawn(fg_context *fg, Problem p, double steepness);

fg_delta_outputs apply_delta(const Problem *p);

// Runs it, and holds both outputs against a loop over tokens.
fg_delta_outputs expect_recurrence(const Problem *p);

#endif
