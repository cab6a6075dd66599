// The functions that formulas.h uses, written so that a loop over them vectorises.
#ifndef KERNELS_STRIDED_CPU_MATH_H
#define KERNELS_STRIDED_CPU_MATH_H

#include "kernels/common/cpu/activation.h"
#include <tgmath.h>

typedef real number;

// The power of two is applied in two steps, to reach the subnormal numbers and infinity, where
// `exponential` stops short.
static inline __attribute__((always_inline)) real exp_of(real x) {
    const real_word half = (real_word)(EXPONENT_BIAS / 2) << FRACTION_BITS;
    Ratio e = exp_ratio(clamped(x, (real)-1.25 * EXP_LIMIT, (real)1.25 * EXP_LIMIT));
    real_word shift = x < 0 ? half : -half;
    Bits first = {e.power}, second = {1};
    first.bits += shift;
    second.bits -= shift;
    return keeping_nan(x, (1 + 2 * (e.odd / (e.even - e.odd))) * first.value * second.value);
}

// With x = 2^n m and m within a factor sqrt(2) of 1, log x = n ln 2 + 2 atanh((m - 1) / (m + 1)).
static inline __attribute__((always_inline)) real log_of(real x) {
    const real lift = (real)(1LL << FRACTION_BITS); // makes a subnormal number normal
    bool small = x < 1 / lift;
    Bits least = {(real)M_SQRT1_2}, m = {small ? x * lift : x};
    real_bits above = (real_bits)(m.bits - least.bits);
    real n = (real)((int32_t)(above >> FRACTION_BITS) - (small ? FRACTION_BITS : 0));
    m.bits = least.bits + (real_word)above % ((real_word)1 << FRACTION_BITS);
    enum { LAST = FRACTION_BITS / 5 };
    real z = (m.value - 1) / (m.value + 1), series = 2 / (real)(2 * LAST + 1);
#pragma GCC unroll 16
    for (int k = LAST - 1; k >= 0; k--) series = series * (z * z) + 2 / (real)(2 * k + 1);
    real result = x < (real)INFINITY ? n * (real)M_LN2 + z * series : x;
    return x > 0 ? result : x == 0 ? -(real)INFINITY : (real)NAN;
}

static inline real sqrt_of(real x) {
    return sqrt(x);
}

// glibc has these for whole vectors, but declares that only under -ffast-math.
#if defined(__GLIBC__) && defined(__x86_64__)
#pragma omp declare simd notinbranch
float(powf)(float, float);
#pragma omp declare simd notinbranch
double(pow)(double, double);
#endif

// The sign is found here, because a negative base would send glibc to one lane at a time.
static inline __attribute__((always_inline)) real power_of(real a, real b) {
    real size = pow(fabs(a), b);
    bool whole = rint(b) == b, odd = whole & (rint(b / 2) != b / 2);
    bool undefined = !whole & (a < 0) & (a > -(real)INFINITY);
    return undefined ? (real)NAN : odd ? copysign(size, a) : size;
}

// (exp(2x) - 1) / (exp(2x) + 1). Near 0 the power is 1, so nothing cancels.
static inline __attribute__((always_inline)) real tanh_of(real x) {
    Ratio e = exp_ratio(2 * fabs(x));
    real above = (e.power - 1) * e.even + (e.power + 1) * e.odd;
    return copysign(fabs(x) > 20 ? 1 : above / (above + 2 * (e.even - e.odd)), x);
}

static inline __attribute__((always_inline)) real normal_pdf_of(real x) {
    return exponential(-x * x / 2) * (real)(M_2_SQRTPI * M_SQRT1_2 / 2);
}

#ifdef BUILD_F64

static inline real normal_cdf_of(real x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

#else

// erfc z = t exp(-z^2) P(t) with t = 1 / (1 + z / 2). P is a least-squares fit for z from 0 to 10,
// within a relative 6e-8.
static inline __attribute__((always_inline)) real normal_cdf_of(real x) {
    static const real fit[] = {0.282082358F,  0.282453842F,   0.242479379F,
                               0.205360429F,  -0.0333990198F, 0.288515146F,
                               -0.496829576F, 0.289446101F,   -0.0601087077F};
    real t = 1 / (1 + fabsf(x) * (real)(M_SQRT1_2 / 2)), even = fit[8], odd = fit[7];
#pragma GCC unroll 4
    for (int k = 6; k >= 0; k -= 2) even = even * (t * t) + fit[k];
#pragma GCC unroll 4
    for (int k = 5; k >= 0; k -= 2) odd = odd * (t * t) + fit[k];
    real tail = exponential(-x * x / 2) * (t / 2 * (even + t * odd));
    return x > 0 ? 1 - tail : tail;
}

#endif

#endif
