// exp and the activations built on it, written so that a loop over them vectorises.
#ifndef KERNELS_COMMON_CPU_ACTIVATION_H
#define KERNELS_COMMON_CPU_ACTIVATION_H

#include "real.h"

#ifdef BUILD_F64
typedef uint64_t real_word;
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, PADE_DEGREE = 6, EXP_LIMIT = 708 };
#else
typedef uint32_t real_word;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, PADE_DEGREE = 3, EXP_LIMIT = 87 };
#endif

typedef union {
    real value;
    real_word bits;
} Bits;

// exp(x) = power * (even + odd) / (even - odd). Whatever divides by it needs no second division.
typedef struct {
    real power, even, odd;
} Ratio;

// exp(x) = 2^n exp(r), with n = round(x / ln 2) and Pade's approximant for r = x - n ln 2. Where
// |x| is above EXP_LIMIT, the power's exponent wraps around.
static inline __attribute__((always_inline)) Ratio exp_ratio(real x) {
    // Adding this leaves 2^n's exponent in the low bits.
    const real rounder = (real)((3LL << (FRACTION_BITS - 1)) + EXPONENT_BIAS);
    const real ln2_high = (real)0.693359375, ln2_low = (real)-2.1219444005469058277e-4;
    Bits power = {x * (real)M_LOG2E + rounder};
    real n = power.value - rounder, r = x - n * ln2_high - n * ln2_low;
    real coefficients[PADE_DEGREE + 1] = {1}, parts[2] = {0};
#pragma GCC unroll 8
    for (int k = 1; k <= PADE_DEGREE; k++)
        coefficients[k] = coefficients[k - 1] * (real)(PADE_DEGREE + 1 - k) /
                          (real)(k * (2 * PADE_DEGREE + 1 - k));
#pragma GCC unroll 8
    for (int k = PADE_DEGREE; k >= 0; k--)
        parts[k % 2] =
            k + 2 > PADE_DEGREE ? coefficients[k] : parts[k % 2] * (r * r) + coefficients[k];
    power.bits <<= FRACTION_BITS;
    return (Ratio){power.value, parts[0], parts[1] * r};
}

// x within [low, high], for low < 0 < high; NaN becomes one of them. A float's bits are in the
// order of its size, and the minimum of two integers is one instruction, where a select takes
// several.
static inline real clamped(real x, real low, real high) {
    Bits result = {x}, least = {low}, most = {high};
    real_bits given = (real_bits)result.bits, limit = (real_bits)most.bits;
    real_word below = (real_word)(given < limit ? given : limit);
    result.bits = below < least.bits ? below : least.bits;
    return result.value;
}

// y, or NaN if x is.
static inline real keeping_nan(real x, real y) {
    Bits result = {y};
    result.bits |= -(real_word)(x != x);
    return result.value;
}

// At the lower limit, the power's bits are those of 0.
static inline __attribute__((always_inline)) Ratio limited_exp_ratio(real x) {
    return exp_ratio(clamped(x, -EXP_LIMIT - 1, EXP_LIMIT));
}

// Good to 2 units in the last place. It is 0 from -EXP_LIMIT - 1 down, and stops growing at
// EXP_LIMIT.
static inline real exponential(real x) {
    Ratio e = limited_exp_ratio(x);
    return keeping_nan(x, e.power + 2 * e.power * (e.odd / (e.even - e.odd)));
}

static inline real sigmoid(real x) {
    Ratio e = limited_exp_ratio(x);
    real above = e.power * (e.even + e.odd);
    return keeping_nan(x, above / (above + (e.even - e.odd)));
}

// d silu(x) / dx, given sigmoid(x).
static inline real silu_derivative(real x, real sigmoid_x) {
    return sigmoid_x * (1 + x * (1 - sigmoid_x));
}

// log(1 + exp(x)) = max(x, 0) + log(1 + e) with e = exp(-|x|), which is at most 1; and
// log(1 + e) = 2 atanh(z) with z = e / (2 + e), whose series converges quickly for z up to 1/3.
static inline real softplus(real x) {
    real e = exponential(x > 0 ? -x : x), z = e / (2 + e), series = 0;
#pragma GCC unroll 20
    for (int k = FRACTION_BITS / 3; k >= 0; k--) series = series * z * z + 1 / (real)(2 * k + 1);
    return (x > 0 ? x : 0) + 2 * z * series;
}

#endif
