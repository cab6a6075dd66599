// What cosine_softmax's forward and backward agree on.
#ifndef KERNELS_SOFTMAX_HOPPER_SAMPLED_CUH
#define KERNELS_SOFTMAX_HOPPER_SAMPLED_CUH

#include "hopper_sampled.h"
#include "kernels/common/hopper/tile.cuh"

namespace {

constexpr uint32_t NO_ENTRY = 0xFFFF0000;

// exp(logit) fits bf16 as it is. In f16, weights have gains that keep them below this.
constexpr bool USES_GAINS = DTYPE == FG_F16;
constexpr float TOP = USES_GAINS ? 1 << 14 : 1;

// The item is permuted as a column of SwizzledTile is in that row, which spares backward the work.
inline __device__ uint32_t entry_of(int item, int64_t row, float weight) {
    return (item ^ uint32_t(row) % 8 * 8) << 16 | pack_pair(weight, 0);
}

// A warp holds a padded row as a pair of each panel's columns to each lane.
constexpr int PAIRS = COSINE_PANEL / 2;

template <int PANELS>
struct Row {
    float2 pair[PANELS];
};

template <int PANELS, class PairOf>
__device__ Row<PANELS> row_from(PairOf pair_of) {
    Row<PANELS> row;
#pragma unroll
    for (int panel = 0; panel < PANELS; panel++) row.pair[panel] = pair_of(panel);
    return row;
}

// In a matrix of padded rows, seen as pairs of numbers.
template <int PANELS>
__device__ int64_t first_pair(int64_t row, int panel) {
    return (row * PANELS + panel) * PAIRS;
}

inline __device__ float2 widened(uint32_t pair) {
    return {unpack_pair(pair, false), unpack_pair(pair, true)};
}

template <int PANELS>
__device__ float row_dot(const Row<PANELS> &a, const Row<PANELS> &b) {
    float sum = 0;
#pragma unroll
    for (int p = 0; p < PANELS; p++) sum += a.pair[p].x * b.pair[p].x + a.pair[p].y * b.pair[p].y;
    return warp_sum(sum);
}

// factor (a - times b).
template <int PANELS>
__device__ Row<PANELS> scaled_difference(float factor, const Row<PANELS> &a, float times,
                                         const Row<PANELS> &b) {
    return row_from<PANELS>([&](int p) {
        return float2{factor * (a.pair[p].x - times * b.pair[p].x),
                      factor * (a.pair[p].y - times * b.pair[p].y)};
    });
}

// Takes the gradient of a unit vector back through the norm that made it.
template <int PANELS>
__device__ Row<PANELS> through_norm(const Row<PANELS> &gradient, const Row<PANELS> &unit,
                                    float factor) {
    return scaled_difference(factor, gradient, row_dot(gradient, unit), unit);
}

} // namespace

#endif
