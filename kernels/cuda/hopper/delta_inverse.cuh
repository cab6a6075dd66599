// N of (6.27), which stands for a chunk's inverse, by substitution in blocks. N is right within
// runs of tokens, and each step joins two runs. Up to 16 tokens a warp does that alone, on its
// square of the diagonal; then the warpgroup goes on.
#ifndef KERNELS_CUDA_HOPPER_DELTA_INVERSE_CUH
#define KERNELS_CUDA_HOPPER_DELTA_INVERSE_CUH

#include "delta.cuh"

namespace {

struct Solving {
    Panels<CHUNK, CHUNK> p, n, step;
};

// c += left right, by way of a tile.
inline __device__ void add_product(Square &c, const PackedSquare &left, const PackedSquare &right,
                                   Panels<CHUNK, CHUNK> &tile) {
    store_packed(tile, right, warp_row(), warp_row());
    __syncwarp();
    add_dots(c, left, load_packed<16, true>(tile, warp_row(), warp_row()));
}

inline __device__ void add_product(Sums &c, const Packed<CHUNK> &left, const Packed<CHUNK> &right,
                                   Panels<CHUNK, CHUNK> &tile) {
    store_packed(tile, right, warp_row());
    publish();
    __syncthreads();
    multiply_async(c, left, columns_of(tile), ADD);
    await_products(c);
}

// From runs of `half` tokens, at least 2, to runs of W.
template <int W>
__device__ Packed<W> join_runs(Packed<W> n, int half, const Packed<W> &m, const float *beta,
                               Solving &space) {
    Packed<W> minus_beta = packed(-across<W>(beta)), joining;
#pragma unroll
    for (; half < W; half *= 2) {
#pragma unroll
        for (int e = 0; e < Fragment<W>::ENTRIES; e += 2) {
            bool meet = meet_at(half, warp_row() % W + Sums::row(e), Sums::column(e));
            joining.pair[e / 2] = meet ? m.pair[e / 2] : 0;
        }
        Fragment<W> step = unpacked(joining);
        add_product(step, joining * minus_beta, n, space.n);
        add_product(step, n * minus_beta, packed(step), space.step);
        n = n + packed(step);
    }
    return n;
}

inline __device__ Packed<CHUNK> inverse_of(Packed<CHUNK> m, const float *beta, Solving &space) {
    PackedSquare own = {};
#pragma unroll
    for (int b = 0; b < BLOCKS; b++)
        if (b * WARP_ROWS == warp_row()) own = block_of(m, b);
    PackedSquare neighbours = where(own, [](int i, int j) { return meet_at(1, i, j); });
    own = join_runs(neighbours, 2, own, beta + warp_row(), space);
    Packed<CHUNK> n = {};
#pragma unroll
    for (int b = 0; b < BLOCKS; b++)
        if (b * WARP_ROWS == warp_row()) block_of(n, b) = own;
    return join_runs(n, WARP_ROWS, m, beta, space);
}

} // namespace

#endif
