// cosine_softmax on Hopper, whose kernels take both norms in passing.
#include "kernels/softmax/hopper_sampled.h"
#include "sampled_softmax.h"

enum {
    KEPT_DX_UNSCALED = KEPT_INV_COUNT + 1,
    KEPT_X,
    KEPT_UNITS,
    KEPT_FACTORS,
    KEPT_TARGET_ENTRIES,
    KEPT_ENTRIES
};

bool fgi_fused_cosine_softmax_supports(const fg_call *call) {
    fg_tensor x = call->inputs[X];
    fg_shape table = fg_shape_of(call->inputs[TABLE]);
    int most_negatives = fg_dtype_of(x) == FG_F16 ? (int)NEGATIVES_PER_GROUP : COSINE_MAX_ITEMS;
    return fgi_has_hopper(x.context, fg_dtype_of(x)) && table.size[0] <= COSINE_MAX_ITEMS &&
           table.size[1] > 0 && table.size[1] <= COSINE_MAX_WIDTH &&
           call->options[TEMPERATURE] * MAX_INVERSE_TEMPERATURE >= 1 &&
           call->options[NEGATIVES] <= most_negatives;
}

static CosineSoftmaxArgs arguments_for(fg_node *node) {
    int64_t rows = fg_input_rows(node, X), items = fg_size(node, 'I');
    CosineSoftmaxArgs a = {.rows = rows,
                           .items = items,
                           .negatives = (int64_t)fg_node_option(node, NEGATIVES),
                           .width = (int)fg_size(node, 'D'),
                           .inverse_temperature = (float)(1 / fg_node_option(node, TEMPERATURE)),
                           .eps = (float)fg_node_option(node, EPS)};
    int64_t padded = round_up(a.width, COSINE_PANEL);
    a.units = fg_kept(node, KEPT_UNITS, fg_node_dtype(node), items, padded).data;
    a.factors = fgi_kept_wide(node, KEPT_FACTORS, items, 1);
    a.scaled_x = fg_kept(node, KEPT_X, fg_node_dtype(node), rows, padded).data;
    a.target_entries = fg_kept(node, KEPT_TARGET_ENTRIES, FG_I32, rows, 1).data;
    a.entries =
        fg_kept(node, KEPT_ENTRIES, FG_I32, rows, negative_groups(&a) * NEGATIVES_PER_GROUP).data;
    a.dx_unscaled = fgi_kept_wide(node, KEPT_DX_UNSCALED, rows, padded);
    return a;
}

static void forward(fg_node *node) {
    CosineSoftmaxArgs args = arguments_for(node);
    args.x = fg_input(node, X);
    args.table = fg_input(node, TABLE);
    args.targets = fg_input_indices(node, TARGETS);
    args.row_losses = fgi_new_row_losses(node);
    args.draw = fg_node_draw(node);
    LAUNCH(node, cosine_softmax, &args);
    fgi_average_losses(node, args.row_losses);
}

static void backward(fg_node *node) {
    CosineSoftmaxBackwardArgs args = {arguments_for(node), fg_cotangent(node, 0).data,
                                      fgi_kept_wide(node, KEPT_INV_COUNT, 1, 1),
                                      fg_gradient(node, X), fg_gradient(node, TABLE)};
    LAUNCH(node, cosine_softmax_backward, &args);
}

const fg_op fgi_fused_cosine_softmax = {
    .name = "cosine_softmax",
    .inputs = {{"x", "... D"},
               {"targets", "...", FG_INDEX, .rule = TARGET_RULE},
               {"table", "I D", FG_WEIGHT}},
    .outputs = {{"loss", "", FG_WIDE}},
    .options = {{"negatives", FG_SIZE}, {"temperature", FG_POSITIVE}, {"eps", FG_POSITIVE}},
    .forward = forward,
    .backward = backward,
};
