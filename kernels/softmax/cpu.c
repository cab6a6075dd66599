#include "kernels/common/cpu/normaliser.h"
#include "softmax.h"

static void start_gradient(fg_rows dx_unscaled, int64_t row, real dlogit, fg_rows along,
                           int64_t width) {
    if (dx_unscaled.data)
        put_scaled(row_of(dx_unscaled, row), dlogit, row_of(along, row), width, false);
}

// Returns the row's loss.
static real dlogits_of_row(const SoftmaxDlogitsArgs *a, int64_t row, real *logits) {
    int64_t target = a->targets.data[row], classes = a->classes;
    if (a->bias) put_row(logits, a->bias, classes, true);
    for (int64_t earlier = first_seen(a, row); earlier <= row; earlier++)
        if (is_masked(a, row, earlier)) logits[a->seen.data[earlier]] = -INFINITY;
    if (!a->ids) return logits_to_dlogits(logits, classes, target, 1);
#pragma omp simd
    for (int64_t j = 0; j < classes; j++) logits[j] = a->ids[j] == target ? -INFINITY : logits[j];
    logits[classes] = dot(row_of(a->x, row), row_of(a->positives, row), a->width);
    return logits_to_dlogits(logits, classes + 1, classes, 1);
}

// The CPU's types are all wide, so the dlogits take the logits' place.
static void softmax_dlogits(const SoftmaxDlogitsArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->classes))
    for (int64_t row = a->first; row < a->first + a->rows; row++) {
        real *logits = row_of(a->logits, row - a->first);
        bool counts = row_counts(a, row);
        if (!counts) zero_row(logits, a->classes + 1);
        ((real *)a->row_losses)[row] = counts ? dlogits_of_row(a, row, logits) : 0;
        if (!a->ids) continue;
        start_gradient(a->dx_unscaled, row, logits[a->classes], a->positives, a->width);
        start_gradient(a->d_positives_unscaled, row, logits[a->classes], a->x, a->width);
    }
}

static void draw_candidates(const CandidateArgs *a, fg_queue *queue) {
    const int64_t *targets = a->targets.data;
    int64_t used = 0;
    for (int64_t row = 0; row < a->rows; row++) {
        bool counts = has_target(a->targets, row, a->items);
        a->positives[row] = counts ? targets[row] : 0;
        used += counts;
    }
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->count))
    for (int64_t n = 0; n < a->count; n++) {
        int64_t item = negative_from(a, fg_philox(a->draw.seed, draw_number(a->draw), (uint64_t)n));
        int64_t matches = 0;
#pragma omp simd reduction(+ : matches)
        for (int64_t row = 0; row < a->rows; row++) matches += targets[row] == item;
        a->negatives[n] = item;
        ((real *)a->bias)[n] = (real)-log(expected_draws(a, matches, used));
    }
}

DEFINE_KERNEL(softmax_dlogits, softmax_dlogits)
DEFINE_KERNEL(draw_candidates, draw_candidates)
