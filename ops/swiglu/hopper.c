// SwiGLU on Hopper. A small block is one kernel each way, and keeps nothing. In a larger one, the
// gate is the epilogue of the GEMM before it.
#include "call.h"
#include "kernels/gemm/gemm.h"

// TMA needs rows of whole 16-byte pieces.
static bool suits_tma(const fg_node *node) {
    int64_t rows = fg_input_rows(node, X), in = fg_size(node, 'D'), width = fgi_swiglu_width(node),
            out = fg_size(node, 'O');
    return fgi_on_hopper(node) && rows && in && width && out && in % 8 == 0 &&
           larger(rows, larger(width, out)) < TMA_MAX_ROWS;
}

static bool is_small(const fg_node *node) {
    int64_t in = fg_size(node, 'D'), out = fg_size(node, 'O');
    return suits_tma(node) && larger(in, out) <= SWIGLU_SMALL_WIDTH && out % 8 == 0 &&
           fgi_swiglu_width(node) <= SWIGLU_SMALL_HIDDEN;
}

static SwigluSmallArgs describe_small(fg_node *node, const SwigluBlock *b) {
    return (SwigluSmallArgs){.x = fg_input(node, X),
                             .weights = b->weights,
                             .gradients = b->gradients,
                             .rows = b->rows,
                             .in = b->in,
                             .width = b->width,
                             .out = b->out,
                             .narrow = b->narrow};
}

static void small_forward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_block(node);
    SwigluSmallArgs a = describe_small(node, &b);
    a.weights.b3 = fg_input(node, B3);
    a.y = fg_output(node, 0);
    LAUNCH(node, swiglu_small_forward, &a);
}

static void small_backward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_open_gradients(node, true);
    SwigluSmallArgs a = describe_small(node, &b);
    a.dy = fg_cotangent(node, 0);
    a.dx = fg_gradient(node, X);
    LAUNCH(node, swiglu_small_backward, &a);
    fgi_swiglu_close_gradients(node, &b);
}

const fg_implementation fgi_swiglu_hopper_small = {"hopper small", is_small, small_forward,
                                                   small_backward, .aligned = true};

// `k` names the size that the GEMM sums over: D in forward, and O in backward.
static bool suits_epilogue(const fg_node *node, char k) {
    return fg_size(node, k) % 8 == 0 &&
           suits_large_tiles(fg_input_rows(node, X), fgi_swiglu_width(node), fg_size(node, k));
}

static bool suits_gemm(const fg_node *node) {
    return suits_tma(node) && suits_epilogue(node, 'D');
}

// The pre-activations are kept with their biases added.
static void gemm_forward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_block(node);
    SwigluGemmArgs a = {fgi_swiglu_gate(node, &b, fg_has_backward(node)), fg_input(node, X),
                        b.weights.w1, b.weights.w2, b.in};
    LAUNCH(node, swiglu_gemm_forward, &a);
    fgi_swiglu_down(node, &b, a.gate.hidden);
}

static void gemm_backward(fg_node *node) {
    SwigluBlock b = fgi_swiglu_open_gradients(node, false);
    SwigluArgs gate = fgi_swiglu_gate(node, &b, true);
    gate.a_bias = gate.b_bias = NULL;
    if (!suits_epilogue(node, 'O')) {
        fgi_swiglu_backward(node, &b, gate);
        return;
    }
    int64_t blocks = divide_up(b.rows, GEMM_TILE_ROWS);
    gate.partials = fgi_swiglu_bias_partials(node, &b, blocks);
    SwigluGemmArgs a = {gate, fg_cotangent(node, 0), b.weights.w3, .depth = b.out};
    LAUNCH(node, swiglu_gemm_backward, &a);
    fgi_swiglu_finish_backward(node, &b, &gate, blocks);
}

const fg_implementation fgi_swiglu_hopper_gemm = {"hopper GEMM", suits_gemm, gemm_forward,
                                                  gemm_backward, .aligned = true};
