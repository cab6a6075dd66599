// What LiteMLA's tiled kernels share. A block is one warpgroup, and takes one head of one span, a
// chunk at a time. Zeros pad the head to SIZE.
#ifndef KERNELS_LITE_MLA_TILED_CUH
#define KERNELS_LITE_MLA_TILED_CUH

#include "kernels/chunks/cuda.cuh"
#include "kernels/common/tiled.cuh"
#include "lite_mla.h"
#include <algorithm>

namespace {

constexpr int CHUNK = MLA_CHUNK;

template <int SIZE>
using ChunkTile = SwizzledTile<CHUNK, std::max(SIZE, 64)>;

// In f16, sums and weights are multiplied by gains that bring the largest to this.
constexpr bool USES_GAINS = DTYPE == FG_F16;
constexpr float TOP = 1 << 14;

// A power of two.
inline __device__ float gain_for(float largest) {
    return TOP / __uint_as_float(__float_as_uint(fmaxf(largest, 0x1p-48F)) & 0x7F800000);
}

struct Job {
    LiteMlaArgs a;
    TensorMap<CHUNK> operands[4];  // by MlaOperand
    TensorMap<CHUNK> out[2];       // and out_low
    TensorMap<CHUNK> gradients[3]; // by MlaPass
};

inline Job job_for(const LiteMlaArgs &a, fg_queue *queue) {
    auto map = [&](fg_rows all, int third = 0) {
        if (all.data) all.data = static_cast<real *>(all.data) + third * a.heads * a.size;
        return tensor_map<CHUNK>(all, a.rows, a.size, queue, a.heads);
    };
    return {a,
            {map(a.qkv, MLA_Q), map(a.qkv, MLA_K), map(a.qkv, MLA_V), map(a.d_out)},
            {map(a.out), map(a.out_low)},
            {map(a.d_qkv, MLA_DQ), map(a.d_qkv, MLA_DK), map(a.d_qkv, MLA_DV)}};
}

inline __device__ Place place_of(const MlaRows &span, int first) {
    return {int(span.start) + first, 0, int(span.length) - first, int(span.head)};
}

// A token's entry of the scales or the shifts.
inline __device__ float &statistic(const LiteMlaArgs &a, void *all, Place chunk, int token) {
    return floats(all)[(chunk.row + token) * a.heads + chunk.head];
}

// Those of this lane's two tokens; 0 past the chunk's end.
inline __device__ RowPair own_statistics(const LiteMlaArgs &a, void *all, Place chunk) {
    RowPair pair;
#pragma unroll
    for (int e = 0; e <= 2; e += 2) {
        int token = warp_row() + Fragment<CHUNK>::row(e);
        pair.of(e) = token < chunk.rows ? statistic(a, all, chunk, token) : 0;
    }
    return pair;
}

inline __device__ void store_statistics(const LiteMlaArgs &a, void *all, Place chunk,
                                        RowPair pair) {
#pragma unroll
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2)
        if (int token = warp_row() + Fragment<CHUNK>::row(e); token < chunk.rows)
            statistic(a, all, chunk, token) = pair.of(e);
}

template <int SIZE, class Tile>
__device__ Fragment<SIZE> own_rows(const Tile &tile) {
    return unpacked(load_packed<SIZE>(tile, warp_row()));
}

// Replaces this warp's rows of q or k with their ReLU, times factor(entry). NaN stays NaN.
template <int SIZE, class Tile, class Factor>
__device__ void rectify(Tile &tile, Factor factor) {
    Fragment<SIZE> x = own_rows<SIZE>(tile);
    x = entries<SIZE>([&](int e) { return x.at[e] <= 0 ? 0 : x.at[e] * factor(e); });
    store_packed(tile, packed(x), warp_row());
}

template <int SIZE, class Tile>
__device__ void rectify(Tile &tile) {
    rectify<SIZE>(tile, [](int) { return 1.0F; });
}

// Lets every warp, TMA and wgmma see what the block has written to shared memory.
inline __device__ void share_writes() {
    fence_async_proxy();
    __syncthreads();
}

} // namespace

#endif
