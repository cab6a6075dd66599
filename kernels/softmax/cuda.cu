// A warp to a row, or to a negative. Once a row is masked, only lane j % WARP touches its column j.
#include "kernels/common/cuda/normaliser.cuh"
#include "kernels/common/cuda/philox.cuh"
#include "softmax.h"

namespace {

__device__ float positive_logit(const SoftmaxDlogitsArgs &a, int64_t row) {
    float sum = 0;
    for (int64_t i = lane(); i < a.width; i += WARP)
        sum += get(a.x, row, i) * get(a.positives, row, i);
    return warp_sum(sum);
}

// Returns the dlogit in the positive's column, if there is one.
__device__ float dlogits_of_row(const SoftmaxDlogitsArgs &a, int64_t row) {
    float *logits = row_of<float>(a.logits, row - a.first);
    real *dlogits = row_of(a.dlogits, row - a.first);
    int64_t target = a.targets.data[row];
    int64_t columns = a.ids ? a.classes + 1 : a.classes, wanted = a.ids ? a.classes : target;
    for (int64_t earlier = first_seen(&a, row) + lane(); earlier <= row; earlier += WARP)
        if (is_masked(&a, row, earlier)) logits[a.seen.data[earlier]] = -INFINITY;
    __syncwarp();
    float positive = a.ids ? positive_logit(a, row) : 0;
    for (int64_t j = lane(); j < columns; j += WARP) {
        if (j == a.classes)
            logits[j] = positive;
        else if (a.ids && a.ids[j] == target)
            logits[j] = -INFINITY;
        else if (a.bias)
            logits[j] += floats(a.bias)[j];
    }
    Normaliser normaliser = normaliser_of(logits, columns);
    for (int64_t j = lane(); j < columns; j += WARP) {
        float log_probability = log_softmax(normaliser, logits[j]);
        if (j == wanted) floats(a.row_losses)[row] = -log_probability;
        dlogits[j] = real(dlogit_gain(DTYPE) * (__expf(log_probability) - (j == wanted)));
    }
    return dlogit_gain(DTYPE) * (__expf(log_softmax(normaliser, positive)) - 1);
}

__global__ void dlogits_kernel(SoftmaxDlogitsArgs a) {
    for_each_row(a.rows, [&](int64_t in_block) {
        int64_t row = a.first + in_block;
        bool counts = row_counts(&a, row);
        for (int64_t j = lane(); !counts && j < a.classes; j += WARP)
            row_of(a.dlogits, in_block)[j] = real(0.f);
        if (!counts && lane() == 0) floats(a.row_losses)[row] = 0;
        float dlogit = counts ? dlogits_of_row(a, row) : 0;
        for (int64_t i = lane(); a.ids && i < a.width; i += WARP) {
            if (a.dx_unscaled.data)
                put<float>(a.dx_unscaled, row, i, dlogit * get(a.positives, row, i));
            if (a.d_positives_unscaled.data)
                put<float>(a.d_positives_unscaled, row, i, dlogit * get(a.x, row, i));
        }
    });
}

void softmax_dlogits(const SoftmaxDlogitsArgs &a, fg_queue *queue) {
    launch(dlogits_kernel, a.rows * WARP, queue, a);
}

__global__ void candidates_kernel(CandidateArgs a) {
    for (int64_t row = grid_thread(); row < a.rows; row += grid_threads())
        a.positives[row] = has_target(a.targets, row, a.items) ? a.targets.data[row] : 0;
    for_each_row(a.count, [&](int64_t n) {
        int64_t item = negative_from(&a, random_block(a.draw, n));
        int matches = 0, used = 0;
#pragma unroll 8
        for (int64_t row = lane(); row < a.rows; row += WARP) {
            matches += a.targets.data[row] == item;
            used += a.targets.data[row] != NO_TARGET;
        }
        double expected = expected_draws(&a, warp_sum(matches), warp_sum(used));
        if (lane() > 0) return;
        a.negatives[n] = item;
        floats(a.bias)[n] = -log(expected);
    });
}

void draw_candidates(const CandidateArgs &a, fg_queue *queue) {
    launch(candidates_kernel, larger(a.rows, a.count * WARP), queue, a);
}

} // namespace

DEFINE_KERNEL(softmax_dlogits, softmax_dlogits)
DEFINE_KERNEL(draw_candidates, draw_candidates)
