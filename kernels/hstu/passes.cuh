// What HSTU's 16-bit kernels share. In each, a worker owns some tokens and loops over the
// tiles on the other side, in one of three passes:
//
//   pass      owns      forms        and sums               equation
//   OUT       queries   p            out = p v              (4.2)
//   QUERIES   queries   ds           dq = ds k              (4.5)
//   KEYS      keys      p^T, ds^T    dv = p^T d_out, dk = ds^T q   (4.4), (4.5)
//   VALUES    keys      p^T          dv, for heads too wide to sum both at once
//
// So every row has one writer, and the results do not depend on who ran when.
//
// With h = s / 2 and t = tanh(h), which is one instruction,
//
//   silu(s) = h + h t        2 silu'(s) = 1 + t + silu(s) (1 - t).
//
// The factors 1 / N and 1 / 2 are left out of p and ds, and put into the sums at the end.
#ifndef KERNELS_HSTU_PASSES_CUH
#define KERNELS_HSTU_PASSES_CUH

#include "cuda_batch.cuh"
#include "kernels/common/cuda/silu.cuh"
#include "kernels/common/tiled.cuh"

namespace {

enum Pass { OUT, QUERIES, KEYS, VALUES };

constexpr __host__ __device__ bool owns_keys(Pass pass) {
    return pass >= KEYS;
}

constexpr __host__ __device__ bool sums_ds(Pass pass) {
    return pass == QUERIES || pass == KEYS;
}

constexpr __host__ __device__ bool sums_p(Pass pass, int head) {
    return !sums_ds(pass) || (pass == KEYS && head <= HSTU_SMALL_HEAD);
}

// The two matrices of a side: q and d_out, or k and v.
enum { QK, VO };

// What the sums of p, and of ds, are multiplied by.
struct Factors {
    float half_alpha, of_p, of_ds;
};

inline Factors factors_of(const HstuArgs &a) {
    return {float(a.alpha / 2), float(1.0 / a.max_seq_len), float(a.alpha / 2 / a.max_seq_len)};
}

// Between the OWN tokens from `own` on, and the OTHER tokens from `other` on.
template <int OWN, int OTHER = OWN>
__device__ bool tile_matters(HstuMask mask, Pass pass, int own, int other) {
    return owns_keys(pass) ? hstu_tile_matters(mask, other, OTHER, own, OWN)
                           : hstu_tile_matters(mask, own, OWN, other, OTHER);
}

// Tokens past a sequence's end need no mask: their rows are zeros, so they add nothing to any sum.
template <int OWN, int OTHER = OWN>
__device__ bool tile_is_open(HstuMask mask, Pass pass, int own, int other) {
    return owns_keys(pass) ? hstu_tile_is_open(mask, other, OTHER, own, OWN)
                           : hstu_tile_is_open(mask, own, OWN, other, OTHER);
}

// Sends the unseen pairs' h to where t is -1, so that p and ds are exactly 0.
template <Pass PASS, int N, class Sees>
__device__ void hide_unless(Fragment<N> &h, int own, int other, Sees sees) {
#pragma unroll
    for (int e = 0; e < h.ENTRIES; e++) {
        int row = own + h.row(e), column = other + h.column(e);
        h.at[e] = (owns_keys(PASS) ? sees(column, row) : sees(row, column)) ? h.at[e] : -1024;
    }
}

// A warp's 16 tokens from `own` on, against the N from `other` on, which is a multiple of N.
template <Pass PASS, int N>
__device__ void hide_unseen(Fragment<N> &h, HstuMask mask, int own, int other) {
    if (own / N == other / N && own % WARP_ROWS == 0 && hstu_is_triangle(mask, other, N))
        return hide_unless<PASS>(h, own % N, 0, [](int query, int key) { return key <= query; });
    mask.length = INT32_MAX;
    hide_unless<PASS>(h, own, other,
                      [&](int query, int key) { return hstu_sees(mask, query, key); });
}

template <int N>
__device__ void scale(Fragment<N> &x, float factor) {
#pragma unroll
    for (float &entry : x.at) entry *= factor;
}

// Returns p, and leaves 2 silu'(s) - 1 in place of h.
template <int N>
__device__ Packed<N> activate(Fragment<N> &h) {
    Fragment<N> p;
#pragma unroll
    for (int e = 0; e < h.ENTRIES; e++) {
        float t = quick_tanh(h.at[e]);
        p.at[e] = fmaf(h.at[e], t, h.at[e]);
        h.at[e] = fmaf(-p.at[e], t, p.at[e]) + t;
    }
    return packed(p);
}

// Turns dp into ds, given what activate left.
template <int N>
__device__ void silu_backward(Fragment<N> &dp, const Fragment<N> &derivatives) {
#pragma unroll
    for (int e = 0; e < dp.ENTRIES; e++) dp.at[e] = fmaf(dp.at[e], derivatives.at[e], dp.at[e]);
}

// By the whole grid.
template <bool BACKWARD>
__device__ void zero_spare_results(const HstuBackwardArgs &b) {
    const HstuArgs &a = b.forward;
    zero_spare_rows(a, BACKWARD ? b.dv : a.out, a.heads * (BACKWARD ? a.hidden_dim : a.out_dim),
                    blockIdx.x, gridDim.x);
    if (!BACKWARD) return;
    zero_spare_rows(a, b.dq, a.heads * a.attn_dim, blockIdx.x, gridDim.x);
    zero_spare_rows(a, b.dk, a.heads * a.attn_dim, blockIdx.x, gridDim.x);
}

} // namespace

#endif
