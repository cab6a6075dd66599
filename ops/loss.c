// cross_entropy and sampled_softmax, and the steps that all softmax losses share.
#include "loss.h"

enum { TABLE = TARGETS + 1 };
enum { NEGATIVES, TEMPERATURE };
enum { KEPT_NORMALISERS = KEPT_SHARE + 1, KEPT_IDS, KEPT_SLOPES, KEPT_PULLS };

static void *kept_wide(fg_node *node, int slot, int64_t rows, int64_t width) {
    return fg_kept(node, slot, fg_node_wide(node), rows, width).data;
}

void *fg_new_row_losses(fg_node *node) {
    return fg_scratch(node, fg_node_wide(node), fg_input_rows(node, X), 1).data;
}

void fg_average_losses(fg_node *node, const void *row_losses) {
    LossMeanArgs args = {.row_losses = row_losses,
                         .targets = fg_input(node, TARGETS).data,
                         .loss = fg_output(node, 0).data,
                         .share = kept_wide(node, KEPT_SHARE, 1, 1),
                         .rows = fg_input_rows(node, X)};
    fg_run_kernel(node, "loss_mean", &args, sizeof args);
}

void fg_run_loss_scale(fg_node *node, fg_dtype dtype, LossScaleArgs args) {
    args.d_loss = fg_cotangent(node, 0).data;
    args.share = kept_wide(node, KEPT_SHARE, 1, 1);
    if (args.dx.data || args.slopes)
        fg_run_kernel_in(node, dtype, "loss_scale", &args, sizeof args);
}

static CrossEntropyArgs describe_cross_entropy(fg_node *node) {
    return (CrossEntropyArgs){.logits = fg_input(node, X),
                              .targets = fg_input_indices(node, TARGETS),
                              .normalisers =
                                  kept_wide(node, KEPT_NORMALISERS, fg_input_rows(node, X), 2),
                              .rows = fg_input_rows(node, X),
                              .classes = fg_size(node, 'C')};
}

static void cross_entropy_forward(fg_node *node) {
    CrossEntropyArgs args = describe_cross_entropy(node);
    args.row_losses = fg_new_row_losses(node);
    fg_run_kernel(node, "cross_entropy", &args, sizeof args);
    fg_average_losses(node, args.row_losses);
}

static void cross_entropy_backward(fg_node *node) {
    CrossEntropyArgs args = describe_cross_entropy(node);
    args.d_loss = fg_cotangent(node, 0).data;
    args.share = kept_wide(node, KEPT_SHARE, 1, 1);
    args.d_logits = fg_gradient(node, X);
    fg_run_kernel(node, "cross_entropy_backward", &args, sizeof args);
}

const fg_op fg_op_cross_entropy = {
    .name = "cross_entropy",
    .inputs = {{"logits", "... C", .saved = true},
               {"targets", "...", FG_INDEX, .saved = true, .rule = "each is a class, or -1"}},
    .outputs = {{"loss", "", FG_WIDE}},
    .forward = cross_entropy_forward,
    .backward = cross_entropy_backward,
    .examples =
        (const char *const[]){"...=2x3 C=7 targets=0,6,-1,3,3,1", "...=2 C=70 targets=..70", NULL},
};

fg_tensor fg_cross_entropy(fg_tensor logits, fg_tensor targets) {
    return fg_apply(&fg_op_cross_entropy, &(fg_call){{logits, targets}}).at[0];
}

static SampledSoftmaxArgs describe_sampled(fg_node *node) {
    int64_t rows = fg_input_rows(node, X), width = fg_size(node, 'D');
    int64_t candidates = 1 + (int64_t)fg_node_option(node, NEGATIVES);
    return (SampledSoftmaxArgs){
        .x = fg_input(node, X),
        .ids = fg_kept(node, KEPT_IDS, FG_I64, rows, candidates).data,
        .slopes = kept_wide(node, KEPT_SLOPES, rows, candidates),
        .pulls = fg_needs_gradient(node, X) ? kept_wide(node, KEPT_PULLS, rows, width) : NULL,
        .rows = rows,
        .width = width,
        .table_rows = fg_size(node, 'I'),
        .candidates = candidates,
        .temperature = fg_node_option(node, TEMPERATURE)};
}

static void sampled_forward(fg_node *node) {
    if (fg_size(node, 'I') > INT32_MAX) fg_node_fail(node, "table has 2^31 rows or more");
    SampledSoftmaxArgs args = describe_sampled(node);
    args.table = fg_input(node, TABLE);
    args.targets = fg_input_indices(node, TARGETS);
    args.row_losses = fg_new_row_losses(node);
    args.draw = fg_node_draw(node);
    fg_run_kernel(node, "sampled_softmax", &args, sizeof args);
    fg_average_losses(node, args.row_losses);
}

static void sampled_backward(fg_node *node) {
    SampledSoftmaxArgs a = describe_sampled(node);
    fg_run_loss_scale(node, fg_node_dtype(node),
                      (LossScaleArgs){.dx = fg_gradient(node, X),
                                      .pulls = a.pulls,
                                      .slopes = a.slopes,
                                      .rows = a.rows,
                                      .width = a.width,
                                      .candidates = a.candidates});
    fg_scatter_gradient(node, TABLE, a.x, a.ids, a.slopes, a.rows, a.candidates);
}

const fg_op fg_op_sampled_softmax = {
    .name = "sampled_softmax",
    .inputs = {{"x", "... D", .saved = true},
               {"targets", "...", FG_INDEX, .rule = "each is a row of the table, or -1"},
               {"table", "I D", FG_WEIGHT}},
    .outputs = {{"loss", "", FG_WIDE}},
    .options = {{"negatives", FG_SIZE, 128}, {"temperature", FG_POSITIVE, 1}},
    .forward = sampled_forward,
    .backward = sampled_backward,
    .examples = (const char *const[]){"...=5 D=11 I=6 targets=0,5,-1,2,2 negatives=7 temperature=2",
                                      "...=2x2 D=35 I=20 targets=..20 temperature=8", NULL},
};

fg_tensor fg_sampled_softmax(fg_tensor x, fg_tensor table, fg_tensor targets,
                             fg_sampling sampling) {
    fg_call call = fg_default_call(&fg_op_sampled_softmax);
    call.inputs[X] = x;
    call.inputs[TARGETS] = targets;
    call.inputs[TABLE] = table;
    if (sampling.negatives != 0) call.options[NEGATIVES] = sampling.negatives;
    if (sampling.temperature != 0) call.options[TEMPERATURE] = sampling.temperature;
    return fg_apply(&fg_op_sampled_softmax, &call).at[0];
}
