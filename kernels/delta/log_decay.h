// The delta rule's learned gate, as a pass of its own.
#ifndef KERNELS_DELTA_LOG_DECAY_H
#define KERNELS_DELTA_LOG_DECAY_H

#include "kernels/kernel.h"

// How a given gate x becomes g, the log of a decay. gate_formula.h has the formulas.
typedef struct {
    bool raw;                    // otherwise g is x
    bool wide;                   // x and its gradient are of the wide type
    const void *a_log, *dt_bias; // [heads] and [heads * channels]; wide, and optional
    double lower_bound;          // or 0
} Gate;

// Whether x is g already, in g's type.
SHARED bool is_ready(Gate gate) {
    return gate.wide && !gate.raw;
}

// `log_decay` writes g. `log_decay_backward` reads its cotangent there, and writes dx and the terms
// whose columns sum to the other two gradients. All but x and dx are wide.
typedef struct {
    Gate gate;
    fg_rows x, g, dx; // [rows, heads * channels]
    void *bias_terms; // [rows, heads * channels]
    void *a_terms;    // [rows * channels, heads]
    int64_t rows, heads, channels;
} DecayArgs;

KERNEL(log_decay, DecayArgs);
KERNEL(log_decay_backward, DecayArgs);

#endif
