// The softmax losses on any device, a block of rows at a time, so that only one block of logits
// ever exists.
#include "kernels/pointwise/pointwise.h"
#include "softmax.h"

// The logits in a block: what the CPU's caches hold, and what keeps a GPU busy. Below LEAST_ROWS,
// reading the table would cost more than the arithmetic.
enum { CPU_LOGITS = 1 << 18, CUDA_LOGITS = 1 << 24, LEAST_ROWS = 192 };

fg_rows fgi_unscaled_gradient(fg_node *node, int input) {
    if (!fg_needs_gradient(node, input)) return (fg_rows){0};
    return fg_kept(node, KEPT_INV_COUNT + 1 + input, fg_node_wide(node), fg_input_rows(node, input),
                   fg_input_width(node, input));
}

static void run_block(fg_node *node, const SoftmaxDlogitsArgs *a) {
    fg_dtype dtype = fg_node_dtype(node);
    fg_rows x = fg_rows_from(a->x, dtype, a->first), table = fg_input(node, TABLE);
    fg_gemm(node, (fg_gemm_args){x, table, a->logits, .m = a->rows, .n = a->classes, .k = a->width,
                                 .b_transposed = true, .wide = true});
    LAUNCH(node, softmax_dlogits, a);

    fg_rows dx = fg_rows_from(a->dx_unscaled, fg_node_wide(node), a->first);
    fg_rows d_table = fgi_unscaled_gradient(node, TABLE),
            d_bias = fgi_unscaled_gradient(node, BIAS);
    dx.add = a->ids != NULL;
    d_table.add = d_bias.add = a->first > 0;
    fg_gemm(node, (fg_gemm_args){a->dlogits, table, dx, .m = a->rows, .n = a->width,
                                 .k = a->classes, .wide = true});
    fg_gemm(node, (fg_gemm_args){a->dlogits, x, d_table, .m = a->classes, .n = a->width,
                                 .k = a->rows, .a_transposed = true, .wide = true});
    fg_column_sums(node, dtype, a->dlogits, a->rows, a->classes, d_bias);
}

// Backward multiplies every gradient by the inverse count.
static void undo_gain(fg_node *node) {
    fg_rows inv_count = {fgi_kept_wide(node, KEPT_INV_COUNT, 1, 1), 1};
    fg_map_args args = {
        FG_MAP_SCALE, inv_count, {0}, inv_count, 1, 1, 1 / dlogit_gain(fg_node_dtype(node))};
    LAUNCH_IN(node, fg_node_wide(node), map, &args);
}

static void forward(fg_node *node) {
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    int64_t rows = fg_input_rows(node, X), classes = fg_size(node, 'I');
    int64_t pitch = round_up(classes + 1, 16);
    int64_t most = (fgi_on_cpu(node) ? CPU_LOGITS : CUDA_LOGITS) / pitch;
    int64_t block = smaller(larger(most / LEAST_ROWS, 1) * LEAST_ROWS, larger(rows, 1));
    SoftmaxDlogitsArgs a = {.logits = fg_scratch(node, wide, block, pitch),
                            .bias = fg_input(node, BIAS).data,
                            .classes = classes,
                            .width = fg_size(node, 'D'),
                            .targets = fg_input_indices(node, TARGETS),
                            .row_losses = fgi_new_row_losses(node),
                            .x = fg_input(node, X),
                            .dx_unscaled = fgi_unscaled_gradient(node, X),
                            .d_positives_unscaled = fgi_unscaled_gradient(node, POSITIVES)};
    if (fg_node_variant(node) == UNSEEN) {
        a.seen = fg_input_indices(node, SEEN);
        a.positions = fg_input_indices(node, SEEN_POSITIONS);
    } else {
        a.ids = fg_input(node, IDS).data;
        a.positives = fg_input(node, POSITIVES);
    }
    a.dlogits = dtype == wide ? a.logits : fg_scratch(node, dtype, block, pitch);
    for (; a.first == 0 || a.first < rows; a.first += block) {
        a.rows = smaller(block, rows - a.first);
        run_block(node, &a);
    }
    fgi_average_losses(node, a.row_losses);
    if (dlogit_gain(dtype) != 1) undo_gain(node);
}

static void scale_gradient(fg_node *node, int input, fg_dtype dtype) {
    fgi_scale_loss_gradient(node, dtype,
                            (LossScaleArgs){.dx = fg_gradient(node, input),
                                            .dx_unscaled = fgi_unscaled_gradient(node, input).data,
                                            .rows = fg_input_rows(node, input),
                                            .width = fg_input_width(node, input)});
}

void fgi_softmax_backward(fg_node *node) {
    scale_gradient(node, X, fg_node_dtype(node));
    scale_gradient(node, POSITIVES, fg_node_dtype(node));
    scale_gradient(node, TABLE, fg_node_wide(node));
    scale_gradient(node, BIAS, fg_node_wide(node));
}

const fg_implementation fgi_softmax_general = {"general", NULL, forward, fgi_softmax_backward};
