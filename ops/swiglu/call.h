// What swiglu's descriptor and its implementations share. The numbers are the equations of
// docs/derivations/swiglu.md.
#ifndef OPS_SWIGLU_CALL_H
#define OPS_SWIGLU_CALL_H

#include "kernels/swiglu/swiglu.h"
#include "ops/launch.h"

enum { X, W1, W2, W12, W3, B1, B2, B12, B3 };
enum { KEPT_PACKED };

extern const fg_implementation fgi_swiglu_hopper_small, fgi_swiglu_hopper_gemm, fgi_swiglu_general;

// The weights as kernels see them, with the halves of w12 and b12 apart.
typedef struct {
    SwigluWeights weights, gradients; // the latter in backward alone
    int64_t rows, in, width, out;
    bool one_weight, one_bias;  // the second half follows the first in memory
    bool narrow, narrow_biases; // the matrices' gradients are in the op's type; and the biases' too
} SwigluBlock;

// 16-bit GEMMs are slow unless rows are multiples of 16 bytes, so other hidden widths are padded.
int64_t fgi_swiglu_width(const fg_node *node);

SwigluBlock fgi_swiglu_block(fg_node *node);

// Backward begins with the first, and ends with the second, which crops padded gradients. The
// gradients may be narrow; those of the biases only if one kernel writes them all.
SwigluBlock fgi_swiglu_open_gradients(fg_node *node, bool one_kernel);
void fgi_swiglu_close_gradients(fg_node *node, const SwigluBlock *b);

// The gate's sizes and biases, scratch for the hidden value, and if asked the kept pre-activations.
SwigluArgs fgi_swiglu_gate(fg_node *node, const SwigluBlock *b, bool with_packed);

// From the hidden value to y.
void fgi_swiglu_down(fg_node *node, const SwigluBlock *b, fg_rows hidden);

// Scratch for the biases' gradients, summed over each of `blocks` blocks of rows. It is NULL if no
// bias needs one.
void *fgi_swiglu_bias_partials(fg_node *node, const SwigluBlock *b, int64_t blocks);

// All of backward after the gate's, which has left the hidden value in gate->hidden, da and db in
// gate->packed, and their sums in gate->partials: (2.8), and w3's and b3's gradients.
void fgi_swiglu_finish_backward(fg_node *node, const SwigluBlock *b, const SwigluArgs *gate,
                                int64_t blocks);

// All of backward, with a pass of its own for the gate.
void fgi_swiglu_backward(fg_node *node, const SwigluBlock *b, SwigluArgs gate);

#endif
