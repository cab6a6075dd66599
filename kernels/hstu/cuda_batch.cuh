// A jagged batch, as HSTU's kernels divide it among their blocks.
//
// Tiles are numbered without a table. Sequence n's begin at slot offsets[n] / rows + n, where
// `rows` is a tile's height. That leaves at most one slot per sequence empty.
#ifndef KERNELS_HSTU_CUDA_BATCH_CUH
#define KERNELS_HSTU_CUDA_BATCH_CUH

#include "hstu.h"
#include "kernels/common/cuda/real.cuh"

namespace {

inline __device__ int64_t sequence_of_slot(const HstuArgs &a, int64_t slot, int rows) {
    int64_t low = 0, high = a.sequences;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        (a.offsets.data[middle] / rows + middle <= slot ? low : high) = middle;
    }
    return low;
}

// The same in fewer rounds, with a guess for each lane.
inline __device__ int64_t sequence_of_slot_by_warp(const HstuArgs &a, int64_t slot, int rows) {
    unsigned low = 0, end = a.sequences;
    while (end - low > 1) {
        unsigned step = (end - low + WARP - 1) / WARP, guess = low + lane() * step;
        bool before =
            guess < end && unsigned(a.offsets.data[guess]) / rows + guess <= unsigned(slot);
        low += (__popc(__ballot_sync(ALL_LANES, before) | 1) - 1) * step;
        end = min(end, low + step);
    }
    return low;
}

// Bad offsets can hide a sequence from that search, so the grid checks each one.
inline __device__ void check_sequences(const HstuArgs &a) {
    for (int64_t n = grid_thread(); n < a.sequences; n += grid_threads()) hstu_sequence(&a, n);
}

// This block is one of `workers` that share the job. The result may be absent.
inline __device__ void zero_spare_rows(const HstuArgs &a, fg_rows result, int64_t width,
                                       int64_t worker, int64_t workers) {
    if (!result.data || result.add) return;
#pragma unroll 1
    for (int64_t row = hstu_used_rows(&a) + worker; row < a.rows; row += workers)
#pragma unroll 1
        for (int64_t i = threadIdx.x; i < width; i += blockDim.x) row_of(result, row)[i] = 0;
}

} // namespace

#endif
