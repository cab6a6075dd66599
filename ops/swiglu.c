// swiglu: (SiLU(x w1^T + b1) * (x w2^T + b2)) w3^T + b3.
//
// Forward keeps the two halves, side by side in one matrix. One pass of backward turns that matrix
// into its own gradient, forms the hidden value again, and sums the biases' gradients.
#include "kernels/swiglu.h"
#include "stages.h"
#include <fusegrad/swiglu.h>

enum { X, W1, W2, W12, W3, B1, B2, B12, B3 };
enum { KEPT_PACKED };

static bool check(fg_node *node) {
    bool packed = fg_has_input(node, W12);
    if (fg_has_input(node, W1) == packed || fg_has_input(node, W2) == packed)
        return fg_node_fail(node, "give either w12, or both w1 and w2");
    if (fg_has_input(node, B12) && (fg_has_input(node, B1) || fg_has_input(node, B2)))
        return fg_node_fail(node, "b12 stands for b1 and b2, so cannot be given with either");
    return fg_derive_size(node, 'G', 2 * fg_size(node, 'F'), "twice w3's columns");
}

static fg_rows second_half(const fg_node *node, fg_rows rows, fg_dtype dtype) {
    return fg_columns_from(rows, dtype, fg_size(node, 'F'));
}

static SwigluArgs describe_gate(fg_node *node) {
    fg_dtype dtype = fg_node_dtype(node);
    int64_t rows = fg_input_rows(node, X), width = fg_size(node, 'F');
    fg_rows b12 = fg_input(node, B12);
    return (SwigluArgs){.packed = fg_kept(node, KEPT_PACKED, dtype, rows, 2 * width),
                        .hidden = fg_scratch(node, dtype, rows, width),
                        .a_bias = (b12.data ? b12 : fg_input(node, B1)).data,
                        .b_bias =
                            (b12.data ? second_half(node, b12, dtype) : fg_input(node, B2)).data,
                        .rows = rows,
                        .width = width};
}

// From x, by w1, w2 or w12: (2.1), less the biases.
static Projection widening(fg_node *node, int weight) {
    return (Projection){fg_input(node, X),
                        weight,
                        NO_INPUT,
                        fg_input_rows(node, X),
                        fg_size(node, 'D'),
                        fg_input_rows(node, weight),
                        .weight_transposed = true};
}

static Projection narrowing(const fg_node *node, SwigluArgs gate) {
    return (Projection){
        gate.hidden, W3, B3, gate.rows, gate.width, fg_size(node, 'O'), .weight_transposed = true};
}

static void forward(fg_node *node) {
    if (!check(node)) return;
    SwigluArgs gate = describe_gate(node);
    bool packed = fg_has_input(node, W12);
    fg_project(node, widening(node, packed ? W12 : W1), (fg_rows){0}, gate.packed);
    if (!packed)
        fg_project(node, widening(node, W2), (fg_rows){0},
                   second_half(node, gate.packed, fg_node_dtype(node)));
    fg_run_kernel(node, "swiglu_forward", &gate, sizeof gate);
    fg_project(node, narrowing(node, gate), (fg_rows){0}, fg_output(node, 0));
}

static void gate_backward(fg_node *node, SwigluArgs gate) {
    fg_dtype wide = fg_node_wide(node);
    int64_t parts = swiglu_parts(&gate), width = gate.width;
    fg_rows partials = {0};
    if (fg_needs_gradient(node, B1) || fg_needs_gradient(node, B2) || fg_needs_gradient(node, B12))
        partials = fg_scratch(node, wide, parts, 2 * width);
    gate.partials = partials.data;
    fg_run_kernel(node, "swiglu_backward", &gate, sizeof gate);
    fg_run_column_sums(node, wide, partials, parts, 2 * width, fg_gradient(node, B12));
    fg_run_column_sums(node, wide, partials, parts, width, fg_gradient(node, B1));
    fg_run_column_sums(node, wide, second_half(node, partials, wide), parts, width,
                       fg_gradient(node, B2));
}

// The two products of (2.8).
static void widening_backward(fg_node *node, fg_rows d_packed) {
    bool packed = fg_has_input(node, W12);
    fg_rows dx = fg_gradient(node, X);
    fg_project_backward(node, widening(node, packed ? W12 : W1), d_packed, dx);
    if (packed) return;
    dx.add = true;
    fg_project_backward(node, widening(node, W2), second_half(node, d_packed, fg_node_dtype(node)),
                        dx);
}

// Of (2.6), d_hidden = dy w3 comes first, since w3's own gradient must wait for the hidden value.
static void backward(fg_node *node) {
    SwigluArgs gate = describe_gate(node);
    fg_rows dy = fg_cotangent(node, 0);
    fg_project(node, (Projection){dy, W3, NO_INPUT, gate.rows, fg_size(node, 'O'), gate.width},
               (fg_rows){0}, gate.hidden);
    gate_backward(node, gate);
    fg_project_backward(node, narrowing(node, gate), dy, (fg_rows){0});
    widening_backward(node, gate.packed);
}

static const char *const examples[] = {
    "...=2x3 D=5 F=7 O=4 w1 w2 b1 b2 b3",
    "...=35 D=3 F=9 G=18 O=2 w12 b12",
    "...=4 D=6 F=3 G=6 O=6 w12 b2",
    NULL,
};

const fg_op fg_op_swiglu = {
    .name = "swiglu",
    .inputs = {{"x", "... D", .saved = true},
               {"w1", "F D", FG_WEIGHT, .optional = true, .saved = true},
               {"w2", "F D", FG_WEIGHT, .optional = true, .saved = true},
               {"w12", "G D", FG_WEIGHT, .optional = true, .saved = true},
               {"w3", "O F", FG_WEIGHT, .saved = true},
               {"b1", "F", FG_WEIGHT, .optional = true, .saved = true},
               {"b2", "F", FG_WEIGHT, .optional = true, .saved = true},
               {"b12", "G", FG_WEIGHT, .optional = true, .saved = true},
               {"b3", "O", FG_WEIGHT, .optional = true}},
    .outputs = {{"y", "... O"}},
    .forward = forward,
    .backward = backward,
    .examples = examples,
};

fg_tensor fg_swiglu(fg_tensor x, fg_swiglu_weights w) {
    fg_call call = {{x, w.w1, w.w2, w.w12, w.w3, w.b1, w.b2, w.b12, w.b3}};
    return fg_apply(&fg_op_swiglu, &call).at[0];
}
