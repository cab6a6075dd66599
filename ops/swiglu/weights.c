// From the op's weights to the kernels', and from the kernels' gradients back.
#include "call.h"
#include "kernels/pad/pad.h"

int64_t fgi_swiglu_width(const fg_node *node) {
    int64_t width = fg_size(node, 'F');
    return fgi_on_tensor_cores(node) && width % 8 != 0 ? round_up(width, 16) : width;
}

static bool is_padded(const fg_node *node) {
    return fgi_swiglu_width(node) != fg_size(node, 'F');
}

// Weights, or their gradients.
typedef struct {
    fg_rows (*get)(fg_node *node, int input);
    fg_dtype dtype;
} Source;

// All but b3, which backward does not read.
static SwigluWeights split(fg_node *node, Source matrices, Source biases) {
    bool w12 = fg_has_input(node, W12), b12 = fg_has_input(node, B12);
    SwigluWeights w = {.w1 = matrices.get(node, w12 ? W12 : W1),
                       .b1 = biases.get(node, b12 ? B12 : B1)};
    w.w2 = w12 ? fg_rows_from(w.w1, matrices.dtype, fg_size(node, 'F')) : matrices.get(node, W2);
    w.b2 = b12 ? fg_columns_from(w.b1, biases.dtype, fg_size(node, 'F')) : biases.get(node, B2);
    w.w3 = matrices.get(node, W3);
    return w;
}

// Padded scratch for each weight of `like` that is present.
static SwigluWeights new_padded(fg_node *node, fg_dtype matrices, fg_dtype biases,
                                const SwigluBlock *b, SwigluWeights like) {
    SwigluWeights w = {0};
    if (like.w1.data || like.w2.data) w.w1 = fg_scratch(node, matrices, 2 * b->width, b->in);
    w.w2 = fg_rows_from(w.w1, matrices, b->width);
    if (like.w3.data) w.w3 = fg_scratch(node, matrices, b->out, b->width);
    if (like.b1.data) w.b1 = fg_scratch(node, biases, 1, b->width);
    if (like.b2.data) w.b2 = fg_scratch(node, biases, 1, b->width);
    return w;
}

// From one hidden width to another. Padding's units have weights of zero, so they add nothing.
static void resize(fg_node *node, fg_dtype matrices, fg_dtype biases, SwigluWeights from,
                   int64_t before, SwigluWeights to, int64_t after) {
    enum { MATRICES = 3 };
    int64_t in = fg_size(node, 'D'), out = fg_size(node, 'O');
    ResizeArgs copies[] = {{{from.w1, before, in}, {to.w1, after, in}, 1},
                           {{from.w2, before, in}, {to.w2, after, in}, 1},
                           {{from.w3, out, before}, {to.w3, out, after}, 1},
                           {{from.b1, 1, before}, {to.b1, 1, after}, 1},
                           {{from.b2, 1, before}, {to.b2, 1, after}, 1}};
    for (size_t i = 0; i < sizeof copies / sizeof *copies; i++)
        if (copies[i].to.matrix.data)
            LAUNCH_IN(node, i < MATRICES ? matrices : biases, resize, &copies[i]);
}

SwigluBlock fgi_swiglu_block(fg_node *node) {
    fg_dtype dtype = fg_node_dtype(node);
    SwigluWeights given = split(node, (Source){fg_input, dtype}, (Source){fg_input, dtype});
    SwigluBlock b = {.weights = given,
                     .rows = fg_input_rows(node, X),
                     .in = fg_size(node, 'D'),
                     .width = fgi_swiglu_width(node),
                     .out = fg_size(node, 'O'),
                     .one_weight = fg_has_input(node, W12) || is_padded(node),
                     .one_bias = fg_has_input(node, B12) && !is_padded(node)};
    if (!is_padded(node)) return b;
    b.weights = new_padded(node, dtype, dtype, &b, given);
    resize(node, dtype, dtype, given, fg_size(node, 'F'), b.weights, b.width);
    return b;
}

// Stands for a gradient without claiming it.
static fg_rows if_needed(fg_node *node, int input) {
    return fg_needs_gradient(node, input) ? fg_input(node, input) : (fg_rows){0};
}

static Source gradients(const fg_node *node, bool narrow) {
    return narrow ? (Source){fg_narrow_gradient, fg_node_dtype(node)}
                  : (Source){fg_gradient, fg_node_wide(node)};
}

SwigluBlock fgi_swiglu_open_gradients(fg_node *node, bool one_kernel) {
    SwigluBlock b = fgi_swiglu_block(node);
    b.narrow = true;
    for (int weight = W1; weight <= (one_kernel ? B3 : W3); weight++)
        b.narrow &= fg_takes_narrow_gradient(node, weight);
    b.narrow_biases = b.narrow && one_kernel;
    Source matrices = gradients(node, b.narrow), biases = gradients(node, b.narrow_biases);
    Source needed = {if_needed, fg_node_dtype(node)};
    b.gradients = is_padded(node) ? new_padded(node, matrices.dtype, biases.dtype, &b,
                                               split(node, needed, needed))
                                  : split(node, matrices, biases);
    b.gradients.b3 = biases.get(node, B3);
    return b;
}

void fgi_swiglu_close_gradients(fg_node *node, const SwigluBlock *b) {
    Source matrices = gradients(node, b->narrow), biases = gradients(node, b->narrow_biases);
    if (is_padded(node))
        resize(node, matrices.dtype, biases.dtype, b->gradients, b->width,
               split(node, matrices, biases), fg_size(node, 'F'));
}
