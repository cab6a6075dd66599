// Matrix products.
#ifndef KERNELS_MATMUL_H
#define KERNELS_MATMUL_H

#include "kernels.h"

// "matmul": c [m, n] (+)= a [m, k] * b [k, n] + bias [n] + residual [m, n]. The last two are
// optional. A transposed operand is stored the other way round.
typedef struct {
    fg_rows a, b, c, residual;
    const void *bias;
    int64_t m, n, k;
    bool a_transposed, b_transposed;
    bool wide; // c is of the wide type
} MatmulArgs;

#endif
