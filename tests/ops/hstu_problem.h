// A call of HSTU attention, and its answers by plain loops over the definition.
#ifndef TESTS_OPS_HSTU_PROBLEM_H
#define TESTS_OPS_HSTU_PROBLEM_H

#include "tests/support.h"

enum { FEW_SEQUENCES = 5, MAX_SEQUENCES = 257 };

typedef struct {
    int64_t sequences, offsets[MAX_SEQUENCES + 1], targets[MAX_SEQUENCES];
    int64_t rows, heads, attn, hidden, buckets, *times;
    fg_hstu_options options;
    bool with_pos, with_time;
    int64_t margin; // unused heads before those of each operand
    const double *q, *k, *v, *pos, *time, *d_out;
    double *out, *dq, *dk, *dv, *d_pos, *d_time;
} Problem;

enum { Q, K, V, POS, TIME, OPERANDS, EVERY_GRADIENT = (1 << OPERANDS) - 1 };

// Sequences are up to 200 times `stretch` long, and their context besides.
Problem random_attention(uint64_t seed, int64_t attn, int64_t hidden, int stretch);

// `needed` has a bit for each operand that is to get a gradient. A second pass must double it.
void check_attention(fg_context *fg, Problem p, unsigned needed);

// The last `newest` tokens of each sequence, against a cache with `room` rows of NaN after each.
// Sequences that are shorter are left out.
void check_cached_attention(fg_context *fg, Problem p, int64_t newest, int64_t room);

#endif
