// What the delta rule's tiled kernels share. A chunk has as many tokens as a warpgroup has rows,
// and is four blocks of 16. Equations are cited from docs/derivations/kda.md.
#ifndef KERNELS_DELTA_TILED_CUH
#define KERNELS_DELTA_TILED_CUH

#include "cuda_gates.cuh"
#include "kernels/common/tiled.cuh"
#include "tiled.h"

namespace {

constexpr int CHUNK = DELTA_MAX_CHUNK, BLOCKS = CHUNK / WARP_ROWS;

using Sums = Fragment<CHUNK>;
using Square = Fragment<WARP_ROWS>;
using PackedSquare = Packed<WARP_ROWS>;

template <class T = real>
using ChunkMap = TensorMap<CHUNK, T>;

// Of a matrix with a row for each token, which holds `heads` heads of `size`.
template <class T = real>
ChunkMap<T> token_map(const DeltaSizes &s, fg_rows matrix, int64_t heads, int64_t size,
                      fg_queue *queue) {
    return tensor_map<CHUNK, T>(matrix, s.chunking.rows, size, queue, heads);
}

inline ChunkMap<> state_map(const DeltaSizes &s, fg_rows states, fg_queue *queue) {
    return tensor_map<CHUNK>(states, s.chunking.capacity * s.value_heads * s.value_dim, s.key_dim,
                             queue);
}

// One chunk of one value head.
struct Task {
    Chunk chunk;
    int head, key_head, index;

    __device__ Task(const DeltaSizes &s, int number, int value_head)
        : chunk(s.chunking.chunks[number]), head(value_head),
          key_head(value_head / (int(s.value_heads) / int(s.heads))),
          index(number * int(s.value_heads) + value_head) {}

    __device__ Place tokens(int of_head, int column = 0) const {
        return {int(chunk.start), column, int(chunk.length), of_head};
    }
    __device__ DeltaFactors *factors(const DeltaTiledArgs &a) const {
        return reinterpret_cast<DeltaFactors *>(a.factors +
                                                int64_t{index} * factor_bytes(&a.call.sizes));
    }
    __device__ Place state(const DeltaSizes &s, int slab, int channel = 0) const {
        int value = slab * DELTA_SLAB;
        return {index * int(s.value_dim) + value, channel, int(s.value_dim) - value};
    }
};

// Columns 16 n to 16 n + 15.
inline __device__ Square &block_of(Sums &x, int n) {
    return reinterpret_cast<Square &>(x.at[n * Square::ENTRIES]);
}

inline __device__ PackedSquare &block_of(Packed<CHUNK> &x, int n) {
    return reinterpret_cast<PackedSquare *>(&x)[n];
}

// The entries (i, j) of a square of tokens that pass a test, and zeros.
template <class Test>
__device__ PackedSquare where(PackedSquare x, Test test) {
#pragma unroll
    for (int e = 0; e < Square::ENTRIES; e += 2) {
        int i = Square::row(e), j = Square::column(e);
        x.pair[e / 2] &= (test(i, j) ? 0xFFFF : 0) | (test(i, j + 1) ? 0xFFFF0000 : 0);
    }
    return x;
}

// The same for a whole chunk, and a test that treats all blocks on one side of the diagonal alike.
template <class Test>
__device__ Packed<CHUNK> where(Packed<CHUNK> x, Test test) {
#pragma unroll
    for (int n = 0; n < BLOCKS; n++) {
        int first = n * WARP_ROWS;
        if (first == group_row())
            block_of(x, n) = where(block_of(x, n), test);
        else if (!test(group_row(), first))
            block_of(x, n) = {};
    }
    return x;
}

// c[i][j] += a[i] . b[j], by one warp.
inline __device__ void add_dots(Square &c, const PackedSquare &a, const PackedSquare &b) {
    mma(&c.at[0], a.square(0), b.pair[0], b.pair[2]);
    mma(&c.at[4], a.square(0), b.pair[1], b.pair[3]);
}

// exp(G_i - G_j) under one gate for the head. Above the diagonal it may be infinite.
inline __device__ Sums decays_between(const float *summed_gates) {
    Sums gaps = down(summed_gates + group_row()) + -across(summed_gates);
    return entries<CHUNK>([&](int e) { return fast_exp(gaps.at[e]); });
}

inline __device__ float decay_of_chunk(const float *summed_gates) {
    return fast_exp(summed_gates[CHUNK - 1]);
}

// Whether two tokens lie in the two halves of one run of 2 * half.
inline __device__ bool meet_at(int half, int i, int j) {
    return ((i ^ j) & -half) == half;
}

// The halving of (6.10) within a block, from the bottom up. Tokens are in runs, at first of one.
// Two tokens that meet_at the runs' length have the decay since_start[later] * until_end[earlier].
// These are products of factors of at most 1, so no gate is too steep, and none needs a floor.
// Tokens go DOWN the square and channels across, or the other way.
template <bool DOWN>
struct Decays {
    Square since_start, until_end, whole; // of the token's run; the first includes its own gate

    __device__ explicit Decays(const Square &gates) {
        since_start = whole = entries([&](int e) { return fast_exp(gates.at[e]); });
        until_end = filled(1);
    }

    // Joins each two runs of length `half`.
    __device__ void join(int half) {
        Square other;
#pragma unroll
        for (int e = 0; e < Square::ENTRIES; e++) {
            if (half == 8)
                other.at[e] = whole.at[e ^ (DOWN ? 2 : 4)];
            else if (!DOWN && half == 1)
                other.at[e] = whole.at[e ^ 1];
            else if (!DOWN && e % 2) // in one run with its neighbour
                other.at[e] = other.at[e - 1];
            else
                other.at[e] = __shfl_xor_sync(ALL_LANES, whole.at[e], DOWN ? 4 * half : half / 2);
            bool later = (DOWN ? Square::row(e) : Square::column(e)) & half;
            since_start.at[e] *= later ? other.at[e] : 1;
            until_end.at[e] *= later ? 1 : other.at[e];
        }
        whole = whole * other;
    }
};

} // namespace

#endif
