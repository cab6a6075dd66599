// Softmax losses whose rows share their classes, so that the logits are one GEMM.
#ifndef KERNELS_SOFTMAX_SOFTMAX_H
#define KERNELS_SOFTMAX_SOFTMAX_H

#include "loss.h"

// In f16, the probabilities of a large catalogue would round to 0. So dlogits, which are at most 1,
// are multiplied by this before they are rounded. `softmax_dlogits` leaves it in all its gradients.
SHARED float dlogit_gain(fg_dtype dtype) {
    return dtype == FG_F16 ? 1 << 15 : 1;
}

// `softmax_dlogits`: for a block of rows, from their logits, each row's
// loss and its dlogits = d row_loss / d logits = softmax(logits + bias) - one_hot(target).
//
// With `ids`, the classes are sampled negatives, and those that are the row's target are masked.
// The target is then one more column, x . positive. With s the dlogit there, the kernel starts off
// the two gradients: dx_unscaled = s * positive, and d_positives_unscaled = s * x.
//
// With `seen`, each row has a class, and those of a row and the positions[row] before it are
// masked, but for the row's target.
typedef struct {
    fg_rows logits;   // [rows, classes + 1], wide; overwritten
    fg_rows dlogits;  // likewise, in the build's type; may be the same memory
    const void *bias; // [classes], wide; optional
    const int64_t *ids;
    int64_t first, rows, classes, width;
    // These have all rows, of which the block's begin at `first`.
    fg_index_list targets, seen, positions;
    void *row_losses;
    fg_rows x, positives;
    fg_rows dx_unscaled, d_positives_unscaled; // wide; optional
} SoftmaxDlogitsArgs;

KERNEL(softmax_dlogits, SoftmaxDlogitsArgs);

DEVICE bool row_counts(const SoftmaxDlogitsArgs *a, int64_t row) {
    return has_target(a->targets, row, a->ids ? INT64_MAX : a->classes);
}

// The first of the rows, up to this one, whose classes it has seen.
DEVICE int64_t first_seen(const SoftmaxDlogitsArgs *a, int64_t row) {
    bool has_any = a->seen.data && index_within(a->positions, row, 0, row);
    return has_any ? row - a->positions.data[row] : row + 1;
}

DEVICE bool is_masked(const SoftmaxDlogitsArgs *a, int64_t row, int64_t earlier) {
    return index_within(a->seen, earlier, 0, a->classes - 1) &&
           a->seen.data[earlier] != a->targets.data[row];
}

enum { FUSED_SOFTMAX_WIDEST = 128, FUSED_SOFTMAX_STEP = 128 };

// A row's dlogit is inv_sum * exp(logit - row_max), but at its target.
typedef struct __attribute__((aligned(16))) {
    float row_max, inv_sum, target_dlogit;
    int32_t target;
} RowSummary;

// `fused_softmax`, on Hopper: the losses of logits = x table^T, with dx_unscaled = dlogits table
// and d_table_unscaled = dlogits^T x. x and the table are TMA-aligned, and their width is a
// multiple of 8.
typedef struct {
    fg_rows x, table;
    fg_index_list targets;
    int64_t rows, classes, width;
    void *row_losses;
    fg_rows dx_unscaled;    // wide and dense; optional
    void *d_table_unscaled; // likewise
    RowSummary *summaries;  // scratch, for the rows rounded up to whole steps
} FusedSoftmaxArgs;

KERNEL(fused_softmax, FusedSoftmaxArgs);

// `draw_candidates`: each negative is, with even odds, a uniform item or the target of a uniform
// row. A row with no target gives a uniform item too. So popular items, which hold most of a
// softmax's weight, come up often, and the probability of each is known exactly.
typedef struct {
    fg_index_list targets;
    int64_t *positives; // [rows]: the targets, with 0 for none
    int64_t *negatives; // [count]
    void *bias;         // [count], wide: -log(how often that item is expected among the negatives)
    int64_t rows, items, count;
    fg_draw draw;
} CandidateArgs;

KERNEL(draw_candidates, CandidateArgs);

// Negative n comes from block n of the draw.
DEVICE int64_t negative_from(const CandidateArgs *a, fg_random_block random) {
    int64_t row = word_to_id(random.word[1], a->rows);
    bool in_batch = random.word[2] % 2 && a->rows > 0 && has_target(a->targets, row, a->items);
    return in_batch ? a->targets.data[row] : word_to_id(random.word[0], a->items);
}

// For an item that is the target of `matches` rows, when `used` rows have a target at all.
SHARED double expected_draws(const CandidateArgs *a, int64_t matches, int64_t used) {
    double per_row = 0.5 / (double)larger(a->rows, 1);
    return (double)a->count *
           (per_row * (double)matches + (1 - per_row * (double)used) / (double)a->items);
}

#endif
