// SwiGLU on any device: plain GEMMs, with one pass for the gate between them.
//
// Forward keeps the two pre-activations, side by side in one matrix. Backward's pass turns that
// matrix into its own gradient, forms the hidden value again, and sums the biases' gradients.
#include "call.h"
#include "kernels/gemm/gemm.h"

SwigluArgs fgi_swiglu_gate(fg_node *node, const SwigluBlock *b, bool with_packed) {
    fg_dtype dtype = fg_node_dtype(node);
    SwigluArgs gate = {.a_bias = b->weights.b1.data,
                       .b_bias = b->weights.b2.data,
                       .rows = b->rows,
                       .width = b->width};
    if (with_packed) gate.packed = fg_kept(node, KEPT_PACKED, dtype, b->rows, 2 * b->width);
    gate.hidden = fg_scratch(node, dtype, b->rows, b->width);
    return gate;
}

// (2.1), less the biases, for `width` of the pre-activations.
static void up(fg_node *node, const SwigluBlock *b, fg_rows weight, fg_rows result, int64_t width) {
    fg_gemm(node, (fg_gemm_args){fg_input(node, X), weight, result, .m = b->rows, .n = width,
                                 .k = b->in, .b_transposed = true});
}

static void gemm_with_hidden(fg_node *node, fg_gemm_args gemm) {
    ScaledGemmArgs args = {gemm, swiglu_headroom(fg_node_dtype(node))};
    if (args.factor == 1)
        fg_gemm(node, gemm);
    else if (gemm.c.data)
        LAUNCH(node, scaled_gemm, &args);
}

void fgi_swiglu_down(fg_node *node, const SwigluBlock *b, fg_rows hidden) {
    gemm_with_hidden(node, (fg_gemm_args){hidden, b->weights.w3, fg_output(node, 0),
                                          .bias = fg_input(node, B3).data, .m = b->rows,
                                          .n = b->out, .k = b->width, .b_transposed = true});
}

// (2.1), and then (2.2) in a pass of its own.
static void forward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_block(node);
    SwigluArgs gate = fgi_swiglu_gate(node, &b, true);
    fg_rows second = fg_columns_from(gate.packed, fg_node_dtype(node), b.width);
    up(node, &b, b.weights.w1, gate.packed, b.one_weight ? 2 * b.width : b.width);
    if (!b.one_weight) up(node, &b, b.weights.w2, second, b.width);
    LAUNCH(node, swiglu_forward, &gate);
    fgi_swiglu_down(node, &b, gate.hidden);
}

void *fgi_swiglu_bias_partials(fg_node *node, const SwigluBlock *b, int64_t blocks) {
    if (!b->gradients.b1.data && !b->gradients.b2.data) return NULL;
    return fg_scratch(node, fg_node_wide(node), blocks, 2 * b->width).data;
}

static void sum_biases(fg_node *node, const SwigluBlock *b, void *sums, int64_t blocks) {
    fg_dtype wide = fg_node_wide(node);
    fg_rows first = {sums, 2 * b->width}, second = fg_columns_from(first, wide, b->width);
    fg_column_sums(node, wide, first, blocks, b->one_bias ? 2 * b->width : b->width,
                   b->gradients.b1);
    if (!b->one_bias) fg_column_sums(node, wide, second, blocks, b->width, b->gradients.b2);
}

// d_weight [m, n] = dy^T x, for a linear layer from x to y.
static fg_gemm_args to_weight(const SwigluBlock *b, fg_rows dy, fg_rows x, fg_rows d_weight,
                              int64_t m, int64_t n) {
    return (fg_gemm_args){
        dy, x, d_weight, .m = m, .n = n, .k = b->rows, .a_transposed = true, .wide = !b->narrow};
}

static void up_backward(fg_node *node, const SwigluBlock *b, fg_rows d_packed) {
    int64_t width = b->one_weight ? 2 * b->width : b->width;
    fg_rows dx = fg_gradient(node, X);
    for (int half = 0; half < (b->one_weight ? 1 : 2); half++, dx.add = true) {
        fg_rows d_half = fg_columns_from(d_packed, fg_node_dtype(node), half * width);
        fg_gemm(node, (fg_gemm_args){d_half, half ? b->weights.w2 : b->weights.w1, dx, .m = b->rows,
                                     .n = b->in, .k = width});
        fg_rows d_weight = half ? b->gradients.w2 : b->gradients.w1;
        fg_gemm(node, to_weight(b, d_half, fg_input(node, X), d_weight, width, b->in));
    }
}

void fgi_swiglu_finish_backward(fg_node *node, const SwigluBlock *b, const SwigluArgs *gate,
                                int64_t blocks) {
    fg_rows dy = fg_cotangent(node, 0);
    sum_biases(node, b, gate->partials, blocks);
    fg_column_sums(node, fg_node_dtype(node), dy, b->rows, b->out, b->gradients.b3);
    gemm_with_hidden(node, to_weight(b, dy, gate->hidden, b->gradients.w3, b->out, b->width));
    up_backward(node, b, gate->packed);
    fgi_swiglu_close_gradients(node, b);
}

// d_hidden = dy w3 of (2.6), and then (2.7).
void fgi_swiglu_backward(fg_node *node, const SwigluBlock *b, SwigluArgs gate) {
    gate.partials = fgi_swiglu_bias_partials(node, b, swiglu_parts(&gate));
    fg_gemm(node, (fg_gemm_args){fg_cotangent(node, 0), b->weights.w3, gate.hidden, .m = b->rows,
                                 .n = b->width, .k = b->out});
    LAUNCH(node, swiglu_backward, &gate);
    fgi_swiglu_finish_backward(node, b, &gate, swiglu_parts(&gate));
}

static void backward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_open_gradients(node, false);
    fgi_swiglu_backward(node, &b, fgi_swiglu_gate(node, &b, true));
}

const fg_implementation fgi_swiglu_general = {"general", NULL, forward, backward};
