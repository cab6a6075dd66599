// The step between SwiGLU's GEMMs. With a and b the two halves of a row of `packed`, each plus
// its bias, and the numbers of docs/derivations/swiglu.md:
//
//   hidden = silu(a) * b                 (2.2)
//   da     = d_hidden * b * silu'(a)     (2.7)
//   db     = d_hidden * silu(a)          (2.7)
//
// The biases are added here rather than by the GEMM, which spares a pass over its result.
#ifndef KERNELS_SWIGLU_SWIGLU_H
#define KERNELS_SWIGLU_SWIGLU_H

#include "kernels/kernel.h"

// A product of two pre-activations can pass f16's range while y is well within it. So there every
// kernel holds the hidden value divided by this, and the GEMMs that read it multiply by it.
SHARED float swiglu_headroom(fg_dtype dtype) {
    return dtype == FG_F16 ? 16 : 1;
}

// `swiglu_forward` writes `hidden`. `swiglu_backward` works in place: it finds d_hidden in `hidden`
// and leaves the hidden value there, and replaces a and b with da and db.
typedef struct {
    fg_rows packed;              // [rows, 2 * width]
    fg_rows hidden;              // [rows, width]
    const void *a_bias, *b_bias; // [width], optional
    int64_t rows, width;
    // For backward, if not NULL: [swiglu_parts, 2 * width], wide. Each row gets the sums of da and
    // db over its range of rows.
    void *partials;
} SwigluArgs;

KERNEL(swiglu_forward, SwigluArgs);
KERNEL(swiglu_backward, SwigluArgs);

enum { SWIGLU_BLOCK_ROWS = 32 };

SHARED int64_t swiglu_parts(const SwigluArgs *a) {
    return divide_up(a->rows, SWIGLU_BLOCK_ROWS);
}

// On Hopper, the same two steps inside the GEMM that comes before each:
//
//   `swiglu_gemm_forward`    a = left weight^T and b = left second_weight^T, as in (2.1).
//                               `packed` gets them with their biases added, or may be absent.
//   `swiglu_gemm_backward`   d_hidden = left weight, as in (2.6). It never reaches memory. Takes
//                               no biases, and dense matrices; a range has GEMM_TILE_ROWS.
typedef struct {
    SwigluArgs gate;
    fg_rows left, weight, second_weight;
    int64_t depth; // left's columns
} SwigluGemmArgs;

KERNEL(swiglu_gemm_forward, SwigluGemmArgs);
KERNEL(swiglu_gemm_backward, SwigluGemmArgs);

// On Hopper, a whole block whose x and y are small: `swiglu_small_forward` writes y, and
// `swiglu_small_backward` the gradients that are present. Nothing of the hidden width is stored.
enum {
    SWIGLU_SMALL_WIDTH = 64,
    SWIGLU_SMALL_HIDDEN = 1024
}; // the most of `in`, `out`; and `width`

typedef struct {
    fg_rows w1, w2, w3, b1, b2, b3;
} SwigluWeights;

typedef struct {
    fg_rows x, y, dy, dx;
    SwigluWeights weights, gradients;
    int64_t rows, in, width, out;
    bool narrow; // the gradients are of the weights' type, and not wide
} SwigluSmallArgs;

KERNEL(swiglu_small_forward, SwigluSmallArgs);
KERNEL(swiglu_small_backward, SwigluSmallArgs);

#endif
