// HSTU's position and time biases on the GPU: looking them up, and summing their gradients.
#ifndef KERNELS_CUDA_HSTU_BIAS_CUH
#define KERNELS_CUDA_HSTU_BIAS_CUH

#include "kernels/hstu.h"
#include "tile.cuh"

namespace {

constexpr int NO_BUCKET = HSTU_BUCKETS;

// A block's copy of the time bias, in shared memory.
template <int WARPS>
struct TimeBias {
    uint64_t starts[HSTU_BUCKETS];
    float values[HSTU_BUCKETS];
    float gradients[WARPS][HSTU_BUCKETS]; // each warp's own, so that no addition races

    __device__ void load(const HstuArgs &a) {
        for (int b = threadIdx.x; b < a.buckets; b += blockDim.x) {
            starts[b] = a.bucket_starts[b];
            values[b] = entry_or(a.time_bias, b, 0);
            for (int warp = 0; warp < WARPS; warp++) gradients[warp][b] = 0;
        }
    }

    // A fast logarithm, nudged down, gives the bucket or the one before. The table settles which.
    __device__ int bucket_of(uint64_t gap, int buckets) const {
        int bucket = fmaxf(__log2f(float(gap)) * float(M_LN2 / HSTU_BUCKET_WIDTH) - 0.01F, 0);
        if (bucket >= buckets - 1) return buckets - 1;
        return bucket + (gap >= starts[bucket + 1]);
    }

    // Visits the buckets that occur in the warp's tile, in rising order.
    template <int KEYS>
    __device__ void add_gradients(const Fragment<KEYS> &ds, const Fragment<KEYS, int> &buckets) {
        for (int bucket = -1, next; bucket != NO_BUCKET;
             bucket = __reduce_min_sync(ALL_LANES, next)) {
            float sum = 0;
            next = NO_BUCKET;
#pragma unroll
            for (int e = 0; e < ds.ENTRIES; e++) {
                if (buckets.at[e] == bucket) sum += ds.at[e];
                if (buckets.at[e] > bucket) next = min(next, buckets.at[e]);
            }
            sum = warp_sum(sum);
            if (lane() == 0 && bucket >= 0) gradients[threadIdx.x / WARP][bucket] += sum;
        }
    }

    __device__ void store_gradients(int buckets, float *d_time_bias) const {
        for (int b = threadIdx.x; b < buckets; b += blockDim.x) {
            float sum = 0;
            for (int warp = 0; warp < WARPS; warp++) sum += gradients[warp][b];
            d_time_bias[b] = sum;
        }
    }
};

// A diagonal of the tile of ds shares one entry of pos_bias. Each thread sums one diagonal.
template <int ROWS>
__device__ void add_pos_gradients(const HstuArgs &a, const Tile<ROWS, ROWS> &ds, int query, int key,
                                  float *d_pos_bias) {
    int diagonal = int(threadIdx.x) - (ROWS - 1);
    int64_t index = pos_index(&a, query, key + diagonal);
    if (index < 0 || index >= hstu_pos_entries(&a)) return;
    float sum = 0;
#pragma unroll 16
    for (int row = 0; row < ROWS; row++)
        if (row + diagonal >= 0 && row + diagonal < ROWS) sum += float(ds.at[row][row + diagonal]);
    d_pos_bias[index] += sum;
}

} // namespace

#endif
