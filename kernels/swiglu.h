// The step between SwiGLU's products. With a and b the two halves of a row of `packed`, each plus
// its bias, and the numbers of docs/derivations/swiglu.md:
//
//   hidden = silu(a) * b                 (2.2)
//   da     = d_hidden * b * silu'(a)     (2.7)
//   db     = d_hidden * silu(a)          (2.7)
//
// The biases are added here rather than by the product, which spares a pass over its result.
#ifndef KERNELS_SWIGLU_H
#define KERNELS_SWIGLU_H

#include "kernels.h"

// "swiglu_forward" writes `hidden`. "swiglu_backward" works in place: it finds d_hidden in `hidden`
// and leaves the hidden value there, and replaces a and b with da and db.
typedef struct {
    fg_rows packed;              // [rows, 2 * width]
    fg_rows hidden;              // [rows, width]
    const void *a_bias, *b_bias; // [width], optional
    int64_t rows, width;
    // For backward, if not NULL: [swiglu_parts, 2 * width], wide. Each row gets the sums of da and
    // db over its stretch of rows.
    void *partials;
} SwigluArgs;

enum { SWIGLU_STRETCH = 32 };

SHARED int64_t swiglu_parts(const SwigluArgs *a) {
    return divide_up(a->rows, SWIGLU_STRETCH);
}

#endif
