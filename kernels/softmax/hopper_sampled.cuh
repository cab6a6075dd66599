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

// A warp holds a padded row as a pair of columns to each lane.
constexpr int PAIRS = COSINE_WIDTH / 2;

inline __device__ float2 widened(uint32_t pair) {
    return {unpack_pair(pair, false), unpack_pair(pair, true)};
}

inline __device__ float row_dot(float2 a, float2 b) {
    return warp_sum(a.x * b.x + a.y * b.y);
}

// Takes the gradient of a unit vector back through the norm that made it.
inline __device__ float2 through_norm(float2 gradient, float2 unit, float factor) {
    float along = row_dot(gradient, unit);
    return {factor * (gradient.x - along * unit.x), factor * (gradient.y - along * unit.y)};
}

} // namespace

#endif
