// swiglu: (SiLU(x w1^T + b1) * (x w2^T + b2)) w3^T + b3.
//
// Forward keeps the two halves, side by side in one matrix. One pass of backward turns that matrix
// into its own gradient, forms the hidden value again, and sums the biases' gradients.
#include "kernels/swiglu.h"
#include "projection.h"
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

// The weights or their gradients, but for b3, with the halves of w12 and b12 apart.
static SwigluWeights split_weights(fg_node *node, fg_rows (*get)(fg_node *, int), fg_dtype dtype) {
    bool w12 = fg_has_input(node, W12), b12 = fg_has_input(node, B12);
    SwigluWeights w = {.w1 = get(node, w12 ? W12 : W1), .b1 = get(node, b12 ? B12 : B1)};
    w.w2 = w12 ? fg_rows_from(w.w1, dtype, fg_size(node, 'F')) : get(node, W2);
    w.b2 = b12 ? second_half(node, w.b1, dtype) : get(node, B2);
    w.w3 = get(node, W3);
    return w;
}

static SwigluWeights weights_of(fg_node *node) {
    return split_weights(node, fg_input, fg_node_dtype(node));
}

// Whether Hopper's kernels can read x and the weights, and write rows of the hidden width.
static bool is_tileable(fg_node *node) {
    int64_t rows = fg_input_rows(node, X), width = fg_size(node, 'F'), out = fg_size(node, 'O');
    SwigluWeights w = weights_of(node);
    return fg_node_on_hopper(node) && rows && width && out && fg_size(node, 'D') &&
           width % 8 == 0 && tileable(fg_input(node, X), rows, 2) && tileable(w.w1, width, 2) &&
           tileable(w.w2, width, 2) && tileable(w.w3, out, 2);
}

// A narrow block ---------------------------------------------------------------------------------

static bool is_narrow(fg_node *node) {
    int64_t in = fg_size(node, 'D'), out = fg_size(node, 'O');
    return larger(in, out) <= SWIGLU_NARROW && fg_size(node, 'F') <= SWIGLU_NARROW_HIDDEN &&
           in % 8 == 0 && out % 8 == 0 && is_tileable(node);
}

static SwigluNarrowArgs describe_narrow(fg_node *node) {
    return (SwigluNarrowArgs){.x = fg_input(node, X),
                              .weights = weights_of(node),
                              .rows = fg_input_rows(node, X),
                              .in = fg_size(node, 'D'),
                              .width = fg_size(node, 'F'),
                              .out = fg_size(node, 'O')};
}

static void narrow_forward(fg_node *node) {
    SwigluNarrowArgs a = describe_narrow(node);
    a.weights.b3 = fg_input(node, B3);
    a.y = fg_output(node, 0);
    fg_run_kernel(node, "swiglu_narrow_forward", &a, sizeof a);
}

// Forward kept nothing for the general kernels, so a misaligned dy or dx goes by way of a copy.
static void narrow_backward(fg_node *node) {
    SwigluNarrowArgs a = describe_narrow(node);
    fg_rows dy = fg_cotangent(node, 0), dx = fg_gradient(node, X);
    a.dy = tileable(dy, a.rows, 2) ? dy : fg_scratch(node, FG_BF16, a.rows, a.out);
    a.dx = tileable(dx, a.rows, 2) ? dx : fg_scratch(node, FG_BF16, a.rows, a.in);
    a.gradients = split_weights(node, fg_gradient, FG_F32);
    a.gradients.b3 = fg_gradient(node, B3);
    if (a.dy.data != dy.data)
        fg_run_map(node, (MapArgs){MAP_SCALE, dy, {0}, a.dy, a.rows, a.out, 1});
    fg_run_kernel(node, "swiglu_narrow_backward", &a, sizeof a);
    if (a.dx.data != dx.data)
        fg_run_map(node, (MapArgs){MAP_SCALE, a.dx, {0}, dx, a.rows, a.in, 1});
}

// Any other ---------------------------------------------------------------------------------------

static bool gates_in_product(fg_node *node, fg_rows left, int64_t depth) {
    int64_t rows = fg_input_rows(node, X);
    return is_tileable(node) && tileable(left, rows, 2) &&
           fg_suits_large_tiles(rows, fg_size(node, 'F'), depth);
}

static bool forward_gates_in_product(fg_node *node) {
    return gates_in_product(node, fg_input(node, X), fg_size(node, 'D'));
}

static SwigluArgs describe_gate(fg_node *node, bool with_packed) {
    fg_dtype dtype = fg_node_dtype(node);
    SwigluWeights w = weights_of(node);
    SwigluArgs gate = {.a_bias = w.b1.data,
                       .b_bias = w.b2.data,
                       .rows = fg_input_rows(node, X),
                       .width = fg_size(node, 'F')};
    if (with_packed) gate.packed = fg_kept(node, KEPT_PACKED, dtype, gate.rows, 2 * gate.width);
    gate.hidden = fg_scratch(node, dtype, gate.rows, gate.width);
    return gate;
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

// (2.1) and (2.2).
static SwigluArgs gate_forward(fg_node *node) {
    if (forward_gates_in_product(node)) {
        SwigluWeights w = weights_of(node);
        SwigluProductArgs a = {describe_gate(node, fg_has_backward(node)), fg_input(node, X), w.w1,
                               w.w2, fg_size(node, 'D')};
        fg_run_kernel(node, "swiglu_product_forward", &a, sizeof a);
        return a.gate;
    }
    SwigluArgs gate = describe_gate(node, true);
    bool packed = fg_has_input(node, W12);
    fg_project(node, widening(node, packed ? W12 : W1), (fg_rows){0}, gate.packed);
    if (!packed)
        fg_project(node, widening(node, W2), (fg_rows){0},
                   second_half(node, gate.packed, fg_node_dtype(node)));
    fg_run_kernel(node, "swiglu_forward", &gate, sizeof gate);
    return gate;
}

static void forward(fg_node *node) {
    if (!check(node)) return;
    if (is_narrow(node))
        narrow_forward(node);
    else
        fg_project(node, narrowing(node, gate_forward(node)), (fg_rows){0}, fg_output(node, 0));
}

// d_hidden = dy w3 of (2.6), then (2.7), and the biases' sums of (2.8).
static void gate_backward(fg_node *node, SwigluArgs gate, fg_rows dy) {
    fg_dtype wide = fg_node_wide(node);
    int64_t width = gate.width, out = fg_size(node, 'O');
    bool in_product = forward_gates_in_product(node) && gates_in_product(node, dy, out);
    int64_t parts = in_product ? divide_up(gate.rows, PRODUCT_TILE_ROWS) : swiglu_parts(&gate);
    fg_rows partials = {0};
    if (fg_needs_gradient(node, B1) || fg_needs_gradient(node, B2) || fg_needs_gradient(node, B12))
        partials = fg_scratch(node, wide, parts, 2 * width);
    gate.partials = partials.data;
    if (in_product) {
        SwigluProductArgs a = {gate, dy, fg_input(node, W3), .depth = out};
        fg_run_kernel(node, "swiglu_product_backward", &a, sizeof a);
    } else {
        fg_project(node, (Projection){dy, W3, NO_INPUT, gate.rows, out, width}, (fg_rows){0},
                   gate.hidden);
        fg_run_kernel(node, "swiglu_backward", &gate, sizeof gate);
    }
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

// w3's gradient must wait for the hidden value.
static void backward(fg_node *node) {
    if (is_narrow(node)) {
        narrow_backward(node);
        return;
    }
    SwigluArgs gate = describe_gate(node, true);
    if (forward_gates_in_product(node)) gate.a_bias = gate.b_bias = NULL; // it kept them added
    fg_rows dy = fg_cotangent(node, 0);
    gate_backward(node, gate, dy);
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
