// Step 1: a span's part of S in (3.3) or, in backward, of R in (3.8), and the shifts of (3.6).
#ifndef KERNELS_LITE_MLA_TILED_SUMMARY_CUH
#define KERNELS_LITE_MLA_TILED_SUMMARY_CUH

#include "tiled.cuh"

namespace {

// In backward, d_out stands for the values and the scaled q for the keys.
template <int SIZE, bool BACKWARD>
struct SummaryShared {
    ChunkTile<SIZE> tiles[BACKWARD ? 4 : 2]; // values and keys; out and out_low
    float shifts[CHUNK], column_gains[SIZE];
    Barrier landed;
};

template <int SIZE>
__device__ void find_shifts(SummaryShared<SIZE, true> &shared, const LiteMlaArgs &a, Place chunk) {
    RowPair shifts = {};
    shifts.add_products(-own_rows<SIZE>(shared.tiles[0]),
                        own_rows<SIZE>(shared.tiles[2]) + own_rows<SIZE>(shared.tiles[3]));
    shifts.sum_lanes();
    store_statistics(a, a.shifts, chunk, shifts);
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2)
        shared.shifts[warp_row() + Fragment<CHUNK>::row(e)] = shifts.of(e);
}

// The values' last column, as the left side of a GEMM: even rows have it rounded, and odd ones what
// that rounding took.
template <bool BACKWARD>
__device__ Packed<CHUNK> last_column(const float *shifts, float gain) {
    Fragment<CHUNK> x = BACKWARD ? across(shifts) * filled<CHUNK>(gain) : filled<CHUNK>(1);
    return packed(
        entries<CHUNK>([&](int e) { return x.row(0) % 2 ? rounding_error(x.at[e]) : x.at[e]; }));
}

// A summary's rows, 64 at a time, and its last row.
template <int SIZE>
struct Summary {
    static constexpr int STRIPS = (SIZE + WARPGROUP_ROWS - 1) / WARPGROUP_ROWS;
    Fragment<SIZE> strips[STRIPS], last;
    float last_gain = 1; // of the shifts

    // The gain falls if this chunk's shifts are the largest so far.
    __device__ void fit_shifts(const float *shifts, bool first) {
        float gain = gain_for(warp_max(fmaxf(fabsf(shifts[lane()]), fabsf(shifts[lane() + WARP]))));
        if (!first) gain = fminf(gain, last_gain);
        last = last * filled<SIZE>(gain / last_gain);
        last_gain = gain;
    }

    // undo(column) is the inverse of that column's gain.
    template <class Undo>
    __device__ void store(float *to, const LiteMlaArgs &a, Undo undo) const {
        int size = a.size, pitch = mla_pitch(&a);
#pragma unroll
        for (int e = 0; e < last.ENTRIES; e++) {
            float sum = last.at[e] + __shfl_xor_sync(ALL_LANES, last.at[e], 4);
            if (last.column(e) >= size) continue;
            float factor = undo(last.column(e));
            if (warp_row() + last.row(e) == 0)
                to[size * pitch + last.column(e)] = __fdividef(sum, last_gain) * factor;
#pragma unroll
            for (int i = 0; i < STRIPS; i++)
                if (int row = i * WARPGROUP_ROWS + warp_row() + last.row(e); row < size)
                    to[row * pitch + last.column(e)] = strips[i].at[e] * factor;
        }
    }
};

template <int SIZE, bool BACKWARD>
__device__ void load_for_summary(SummaryShared<SIZE, BACKWARD> &shared, const Job &job,
                                 Place chunk) {
    load_async(shared.tiles[0], job.operands[BACKWARD ? MLA_D_OUT : MLA_V], chunk, shared.landed);
    load_async(shared.tiles[1], job.operands[BACKWARD ? MLA_Q : MLA_K], chunk, shared.landed);
    if constexpr (BACKWARD) {
        load_async(shared.tiles[2], job.out[0], chunk, shared.landed);
        load_async(shared.tiles[3], job.out[1], chunk, shared.landed);
    }
    shared.landed.arrive();
}

// The scaled q has no bound. But its product with the sum of a column's keys is a share of its
// token's total weight, so f16 holds TOP times that. A column with no key counts for nothing.
template <int SIZE>
__device__ void find_column_gains(float (&gains)[SIZE], const LiteMlaArgs &a) {
    const float *summary = floats(a.summaries) + mla_span(&a, blockIdx.x, a.causal).summary;
    if (int column = threadIdx.x; column < SIZE)
        gains[column] = column < a.size ? TOP * summary[a.size * mla_pitch(&a) + column] : 0;
}

template <int SIZE, bool BACKWARD>
__global__ void __launch_bounds__(WARPGROUP) summary_kernel(const __grid_constant__ Job job) {
    auto &shared = shared_as<SummaryShared<SIZE, BACKWARD>>();
    const LiteMlaArgs &a = job.a;
    auto &values = shared.tiles[0], &keys = shared.tiles[1];
    MlaRows span = mla_span(&a, blockIdx.x, true);
    if (span.length == 0) return;
    if (starts_copies()) shared.landed.start(1);
    constexpr bool GAINS = BACKWARD && USES_GAINS;
    if (GAINS) find_column_gains(shared.column_gains, a);
    Summary<SIZE> summary = {};
    for (int first = 0; first < span.length; first += CHUNK) {
        Place chunk = place_of(span, first);
        __syncthreads();
        if (starts_copies()) load_for_summary(shared, job, chunk);
        RowPair scales = BACKWARD ? own_statistics(a, a.scales, chunk) : RowPair{{1, 1}};
        shared.landed.await(first / CHUNK);
        rectify<SIZE>(keys, [&](int e) {
            return scales.of(e) * (GAINS ? shared.column_gains[Fragment<SIZE>::column(e)] : 1);
        });
        if constexpr (BACKWARD) find_shifts(shared, a, chunk);
        share_writes();
        if (GAINS) summary.fit_shifts(shared.shifts, first == 0);
        gemm_async(summary.last, last_column<BACKWARD>(shared.shifts, summary.last_gain),
                   columns_of(keys), ADD);
#pragma unroll
        for (int i = 0; i < summary.STRIPS; i++)
            gemm_async<CHUNK>(summary.strips[i], columns_of(values, i * WARPGROUP_ROWS),
                              columns_of(keys), ADD);
        await_gemms(summary.last, summary.strips[0], summary.strips[summary.STRIPS - 1]);
    }
    summary.store(floats(BACKWARD ? a.d_summaries : a.summaries) + span.summary, a,
                  [&](int column) {
                      float gain = GAINS ? shared.column_gains[column] : 1;
                      return gain > 0 ? __fdividef(1, gain) : 0;
                  });
}

} // namespace

#endif
