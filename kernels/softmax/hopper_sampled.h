// The sampled softmax of loss.h over cosines, on Hopper, for a table that has not very many
// rows. Its rows then come from the caches, and its gradient is cheaper as a dense GEMM than
// by atomics. A cosine is bounded, so exp(logit) needs no shift, and is final as soon as it is
// known.
#ifndef KERNELS_SOFTMAX_HOPPER_SAMPLED_H
#define KERNELS_SOFTMAX_HOPPER_SAMPLED_H

#include "loss.h"

// The last is the most that 1 / temperature may be, for sums of exp(logit) to stay within f32.
enum { COSINE_MAX_WIDTH = 256, COSINE_MAX_ITEMS = 1 << 15, MAX_INVERSE_TEMPERATURE = 64 };

// Rows are padded to whole panels of this many columns.
enum { COSINE_PANEL = 64 };

// f16 takes only one group, whose weights wait for their total before they are rounded.
enum { NEGATIVES_PER_GROUP = 128 };

// `cosine_softmax` writes everything from `units` on; rows there end in zeros. An entry is a
// candidate: its upper 16 bits say which item, and the lower are a weight. The gradient of
// an item's unit vector is the sum of its entries' weights times their rows of scaled_x.
typedef struct {
    fg_rows x, table;
    fg_index_list targets;
    int64_t rows, items, negatives;
    int width;
    float inverse_temperature, eps;
    fg_draw draw;
    void *units;              // [items, padded width]: the table, normalised
    float *factors;           // [items]: what that multiplied each row by
    void *scaled_x;           // [rows, padded width]
    uint32_t *target_entries; // [rows]
    uint32_t *entries;        // [negative_groups, rows, NEGATIVES_PER_GROUP]
    float *dx_unscaled;       // [rows, padded width]: d row_loss / d x
    float *row_losses;        // [rows]
} CosineSoftmaxArgs;

KERNEL(cosine_softmax, CosineSoftmaxArgs);

// `cosine_softmax_backward`. Either gradient may be absent, and the table's is wide.
typedef struct {
    CosineSoftmaxArgs forward;
    const float *d_loss, *inv_count;
    fg_rows dx, d_table;
} CosineSoftmaxBackwardArgs;

KERNEL(cosine_softmax_backward, CosineSoftmaxBackwardArgs);

SHARED int panels_of(const CosineSoftmaxArgs *a) {
    return (a->width + COSINE_PANEL - 1) / COSINE_PANEL;
}

SHARED int64_t negative_groups(const CosineSoftmaxArgs *a) {
    return divide_up(a->negatives, NEGATIVES_PER_GROUP);
}

#endif
