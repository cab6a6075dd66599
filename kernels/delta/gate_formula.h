// The activations of g and beta, for both devices. With z = x + dt_bias and rate = exp(a_log),
//
//   g = -rate softplus(z),  or  g = lower_bound sigmoid(rate z)
#ifndef KERNELS_DELTA_GATE_FORMULA_H
#define KERNELS_DELTA_GATE_FORMULA_H

#include "log_decay.h"

#ifdef __CUDACC__
#include "kernels/common/cuda/real.cuh"
typedef float Scalar;
#else
#include "kernels/common/cpu/activation.h"
typedef real Scalar;
#endif

// The step size is limit * sigmoid(beta); or with a limit of 0, beta itself. There is only one for
// a token, so it can afford to be what a caller's own sigmoid gives, to the last bit.
DEVICE Scalar step_size(int limit, Scalar beta) {
    return limit ? (Scalar)limit / (1 + (Scalar)exp(-beta)) : beta;
}

// Its derivative, from its value.
DEVICE Scalar step_size_slope(int limit, Scalar size) {
    return limit ? size * (1 - size * (limit == 2 ? (Scalar)0.5 : 1)) : 1;
}

// What one head's gates share.
typedef struct {
    bool raw;
    Scalar rate, lower_bound;
} Activation;

DEVICE Activation activation_of(Gate gate, int64_t head) {
    Scalar a_log = gate.a_log ? ((const Scalar *)gate.a_log)[head] : 0;
    Activation activation = {gate.raw, (Scalar)exp(a_log), (Scalar)gate.lower_bound};
    return activation;
}

DEVICE Scalar bias_of(Gate gate, int64_t column) {
    return gate.dt_bias ? ((const Scalar *)gate.dt_bias)[column] : 0;
}

DEVICE __attribute__((always_inline)) Scalar activate(Activation f, Scalar z) {
    if (!f.raw) return z;
    return f.lower_bound != 0 ? f.lower_bound * sigmoid(f.rate * z) : -f.rate * softplus(z);
}

// dz is x's gradient, and a term of dt_bias's.
typedef struct {
    Scalar dz, d_a_log;
} GateTerms;

// Spare rows may hold anything, and their dg is 0.
DEVICE __attribute__((always_inline)) GateTerms activate_backward(Activation f, Scalar z,
                                                                  Scalar dg) {
    GateTerms terms = {dg, 0};
    if (!f.raw || dg == 0) return terms;
    if (f.lower_bound != 0) {
        Scalar s = sigmoid(f.rate * z);
        terms.dz = dg * f.lower_bound * f.rate * s * (1 - s);
        terms.d_a_log = terms.dz * z;
    } else {
        terms.dz = -dg * f.rate * sigmoid(z);
        terms.d_a_log = -dg * f.rate * softplus(z);
    }
    return terms;
}

#endif
