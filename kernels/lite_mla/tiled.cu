// LiteMLA on tensor cores, plain or causal, for heads of up to 128. This file has step 3, in which
// each token meets its summary and, if causal, the tokens of its own chunk.
#include "cuda_steps.cuh"
#include "tiled_summary.cuh"

namespace {

// In dq and dk, the last row cancels nearly all that a common offset in the values gives. So it
// stays in f32, and the other rows are split.
template <int SIZE>
struct SplitSummary {
    SwizzledTile<SIZE, std::max(SIZE, 64)> high, low;
};

// A kernel is named for its first pass. The plain MLA_DK also does MLA_DV, and the causal MLA_DQ
// does both of those, since all three read the same tiles.
template <int HEAD_SIZE, bool IS_CAUSAL, MlaPass FIRST_PASS>
struct Shared {
    static constexpr int SIZE = HEAD_SIZE;
    static constexpr bool CAUSAL = IS_CAUSAL;
    static constexpr MlaPass PASS = FIRST_PASS;
    static constexpr int SUMMARIES = CAUSAL && PASS == MLA_DQ ? 2 : 1;

    ChunkTile<SIZE> tiles[CAUSAL ? 4 : 2];
    union {
        SplitSummary<SIZE> summaries[SUMMARIES];
        ChunkTile<SIZE> dq; // of the causal form, in the first summary's place
    };
    float last[SUMMARIES][SIZE], largest[SUMMARIES][WARPGROUP / WARP], shifts[CHUNK], roots[CHUNK];
    Barrier landed;

    // The plain form reads only a token's own vectors: k and v, or q and perhaps d_out.
    static constexpr __device__ bool reads(MlaOperand x) {
        if (PASS == MLA_OUT && x == MLA_D_OUT) return false;
        return CAUSAL || (PASS == MLA_DK) == (x == MLA_K || x == MLA_V);
    }
    __device__ ChunkTile<SIZE> &tile(MlaOperand x) {
        return tiles[CAUSAL ? x : x / 2];
    }
    static __device__ int summary_for(MlaPass pass) {
        return SUMMARIES > 1 && mla_looks_ahead(pass);
    }
    __device__ float gain_of(int summary) const {
        const float *of_warp = largest[summary];
        return gain_for(fmaxf(fmaxf(of_warp[0], of_warp[1]), fmaxf(of_warp[2], of_warp[3])));
    }
};

template <int SIZE>
__device__ Fragment<SIZE> summary_rows(const LiteMlaArgs &a, const float *from, int top) {
    int size = a.size, pitch = mla_pitch(&a);
    Fragment<SIZE> x;
#pragma unroll
    for (int e = 0; e < x.ENTRIES; e += 2) {
        int row = top + x.row(e), column = x.column(e);
        float2 pair = row < size && column < size
                          ? *reinterpret_cast<const float2 *>(from + row * pitch + column)
                          : float2{};
        x.at[e] = pair.x, x.at[e + 1] = pair.y;
    }
    return x;
}

template <class S>
__device__ float find_gain(S &shared, int which, const LiteMlaArgs &a, const float *from) {
    float largest = 0;
#pragma unroll 1
    for (int top = warp_row(); top < S::SIZE; top += WARPGROUP_ROWS)
        for (float x : summary_rows<S::SIZE>(a, from, top).at) largest = fmaxf(largest, fabsf(x));
    shared.largest[which][threadIdx.x / WARP] = warp_max(largest);
    __syncthreads();
    return shared.gain_of(which);
}

// A small summary leaves warps idle, so two are loaded by different ones.
template <class S>
__device__ void load_summary(S &shared, int which, const LiteMlaArgs &a, const float *from) {
    if (int column = threadIdx.x; column < S::SIZE)
        shared.last[which][column] = column < a.size ? from[a.size * mla_pitch(&a) + column] : 0;
    float gain = USES_GAINS ? find_gain(shared, which, a, from) : 1;
#pragma unroll 1
    for (int top = warp_row() ^ which * WARP; top < S::SIZE; top += WARPGROUP_ROWS) {
        Split<S::SIZE> parts = split(summary_rows<S::SIZE>(a, from, top) * filled<S::SIZE>(gain));
        store_packed(shared.summaries[which].high, parts.high, top);
        store_packed(shared.summaries[which].low, parts.low, top);
    }
}

template <class S>
__device__ void load_chunk(S &shared, const Job &job, Place chunk) {
    await_stores();
#pragma unroll
    for (MlaOperand x : {MLA_Q, MLA_K, MLA_V, MLA_D_OUT})
        if (S::reads(x)) load_async(shared.tile(x), job.operands[x], chunk, shared.landed);
    shared.landed.arrive();
}

// masked(own other^T), with the shifts that belong to d_out. In f16, the scaled q could overflow,
// so it has the square root of each scale, and the weights have the rest.
template <MlaPass PASS, class S>
__device__ Fragment<CHUNK> weights_of(S &shared) {
    Fragment<CHUNK> w;
    gemm_async<S::SIZE>(w, rows_of(shared.tile(mla_roles(PASS).own)),
                        rows_of(shared.tile(mla_roles(PASS).other)), OVERWRITE);
    await_gemms(w);
    if (PASS == MLA_DQ) w = w + down(shared.shifts + warp_row());
    if (PASS == MLA_DK) w = w + across(shared.shifts);
    if (USES_GAINS && mla_looks_ahead(PASS)) w = w * across(shared.roots);
    return entries<CHUNK>([&](int e) {
        int ahead = w.column(e) - warp_row() - w.row(e);
        return (mla_looks_ahead(PASS) ? ahead >= 0 : ahead <= 0) ? w.at[e] : 0;
    });
}

inline __device__ RowPair row_gains(const Fragment<CHUNK> &w) {
    RowPair gains = {};
#pragma unroll
    for (int e = 0; e < w.ENTRIES; e++) gains.of(e) = fmaxf(gains.of(e), fabsf(w.at[e]));
    for (float &x : gains.at) {
        x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
        x = gain_for(fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2)));
    }
    return gains;
}

template <int N>
__device__ Fragment<N> times_rows(const Fragment<N> &x, RowPair factors) {
    return entries<N>([&](int e) { return x.at[e] * factors.of(e); });
}

// A pass's sums, but for the summary's last row. Sets each token's part of its weights' total.
template <MlaPass PASS, class S>
__device__ Fragment<S::SIZE> sums_of(S &shared, RowPair &totals) {
    Fragment<S::SIZE> sums;
    auto own = rows_of(shared.tile(mla_roles(PASS).own));
    auto side = [](const auto &summary) {
        if constexpr (PASS == MLA_OUT || PASS == MLA_DV)
            return rows_of(summary);
        else
            return columns_of(summary);
    };
    Packed<CHUNK> weights;
    RowPair gains = {{1, 1}};
    totals = {};
    if constexpr (S::CAUSAL) {
        Fragment<CHUNK> w = weights_of<PASS>(shared);
        if (USES_GAINS) gains = row_gains(w);
        weights = packed(times_rows(w, gains));
        totals.add_products(unpacked(weights), filled<CHUNK>(1));
    }
    int which = S::summary_for(PASS);
    gemm_async<S::SIZE>(sums, own, side(shared.summaries[which].low), OVERWRITE);
    gemm_async<S::SIZE>(sums, own, side(shared.summaries[which].high), ADD);
    if constexpr (USES_GAINS) {
        float undo = 1 / shared.gain_of(which);
        await_gemms(sums);
        sums = times_rows(sums, {{undo * gains.at[0], undo * gains.at[1]}});
    }
    if constexpr (S::CAUSAL)
        gemm_async(sums, weights, columns_of(shared.tile(mla_roles(PASS).mixed)), ADD);
    await_gemms(sums);
    for (int i = 0; i < 2; i++) gains.at[i] = 1 / gains.at[i], totals.at[i] *= gains.at[i];
    return times_rows(sums, gains);
}

// Results leave by way of the operands' tiles, once no warp reads those any more.
template <class S, int COUNT>
__device__ void store_results(S &shared, const Packed<S::SIZE> (&results)[COUNT],
                              const TensorMap<CHUNK> *to, Place chunk) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; i++) store_packed(shared.tiles[i], results[i], warp_row());
    share_writes();
    if (starts_copies())
        for (int i = 0; i < COUNT; i++) store_async(to[i], shared.tiles[i], chunk);
}

// (3.3) and (3.2).
template <class S>
__device__ void write_out(S &shared, const Job &job, Place chunk) {
    RowPair scales;
    Fragment<S::SIZE> out = sums_of<MLA_OUT>(shared, scales);
    scales.add_products(own_rows<S::SIZE>(shared.tile(MLA_Q)), across<S::SIZE>(shared.last[0]));
    scales.sum_lanes();
    // A token with no weight has no output and passes no gradient, and 1 / eps would swamp f16.
    for (float &x : scales.at) x = x == 0 ? 0 : 1 / (x + float(job.a.eps));
    store_statistics(job.a, job.a.scales, chunk, scales);
    Split<S::SIZE> parts = split(times_rows(out, scales));
    store_results(shared, {parts.high, parts.low}, job.out, chunk);
}

// Back through the ReLU of q or k.
template <int SIZE, class Tile>
__device__ Packed<SIZE> where_positive(const Tile &tile, const Fragment<SIZE> &gradient) {
    Fragment<SIZE> x = own_rows<SIZE>(tile);
    return packed(entries<SIZE>([&](int e) { return x.at[e] > 0 ? gradient.at[e] : 0; }));
}

// (3.7).
template <class S>
__device__ Packed<S::SIZE> find_dq(S &shared, RowPair scales) {
    RowPair unused;
    Fragment<S::SIZE> dq =
        sums_of<MLA_DQ>(shared, unused) +
        down<S::SIZE>(shared.shifts + warp_row()) * across<S::SIZE>(shared.last[0]);
    return where_positive(shared.tile(MLA_Q), times_rows(dq, scales));
}

// (3.8).
template <class S>
__device__ Packed<S::SIZE> find_dk(S &shared) {
    RowPair unused;
    Fragment<S::SIZE> dk = sums_of<MLA_DK>(shared, unused);
    return where_positive(shared.tile(MLA_K),
                          dk + across<S::SIZE>(shared.last[S::summary_for(MLA_DK)]));
}

// (3.9).
template <class S>
__device__ Packed<S::SIZE> find_dv(S &shared) {
    RowPair unused;
    return packed(sums_of<MLA_DV>(shared, unused));
}

// Of the causal form. Only dq's ReLU needs q as it was given.
template <class S>
__device__ void write_all_gradients(S &shared, const Job &job, Place chunk, RowPair scales) {
    Packed<S::SIZE> dq = find_dq(shared, scales);
    for (int e = 0; USES_GAINS && e <= 2; e += 2)
        shared.roots[warp_row() + Fragment<CHUNK>::row(e)] = scales.of(e) = sqrtf(scales.of(e));
    rectify<S::SIZE>(shared.tile(MLA_Q), [&](int e) { return scales.of(e); });
    share_writes();
    store_packed(shared.dq, dq, warp_row());
    store_results(shared, {find_dk(shared), find_dv(shared)}, &job.gradients[MLA_DK], chunk);
    if (starts_copies()) store_async(job.gradients[MLA_DQ], shared.dq, chunk);
}

// The chunk's loads have been started.
template <class S>
__device__ void run_chunk(S &shared, const Job &job, Place chunk, int round) {
    const LiteMlaArgs &a = job.a;
    RowPair scales = S::PASS == MLA_DQ ? own_statistics(a, a.scales, chunk) : RowPair{};
    if (int token = threadIdx.x; S::PASS == MLA_DQ && token < CHUNK)
        shared.shifts[token] = token < chunk.rows ? statistic(a, a.shifts, chunk, token) : 0;
    shared.landed.await(round);
    if (S::PASS == MLA_OUT) rectify<S::SIZE>(shared.tile(MLA_Q));
    if (S::reads(MLA_K)) rectify<S::SIZE>(shared.tile(MLA_K));
    share_writes();
    if constexpr (S::PASS == MLA_OUT)
        write_out(shared, job, chunk);
    else if constexpr (S::CAUSAL)
        write_all_gradients(shared, job, chunk, scales);
    else if constexpr (S::PASS == MLA_DQ)
        store_results(shared, {find_dq(shared, scales)}, &job.gradients[MLA_DQ], chunk);
    else
        store_results(shared, {find_dk(shared), find_dv(shared)}, &job.gradients[MLA_DK], chunk);
}

template <class S>
__global__ void __launch_bounds__(WARPGROUP, S::SIZE <= 32 ? 4 : 0)
    apply_kernel(const __grid_constant__ Job job) {
    S &shared = shared_as<S>();
    const LiteMlaArgs &a = job.a;
    if (S::PASS == MLA_OUT) zero_spare_rows(mla_batch(&a), a.out, a.heads * a.size);
    if (S::PASS == MLA_DQ) zero_spare_rows(mla_batch(&a), a.d_qkv, 3 * a.heads * a.size);
    MlaRows span = mla_span(&a, blockIdx.x, S::CAUSAL);
    if (span.length == 0) return;
    if (starts_copies()) shared.landed.start(1);
    __syncthreads();
    for (int first = 0; first < span.length; first += CHUNK) {
        if (starts_copies()) load_chunk(shared, job, place_of(span, first));
#pragma unroll
        for (int which = 0; which < S::SUMMARIES && first == 0; which++)
            load_summary(shared, which, a,
                         floats(which || S::PASS == MLA_DK ? a.d_summaries : a.summaries) +
                             span.summary);
        run_chunk(shared, job, place_of(span, first), first / CHUNK);
    }
    await_stores();
}

template <int SIZE, MlaPass PASS>
void launch_apply(const Job &job, int64_t blocks, fg_queue *queue) {
    using Plain = Shared<SIZE, false, PASS>;
    static_assert(sizeof(Plain) <= MAX_SHARED_BYTES);
    if constexpr (PASS != MLA_DK && (HAS_TMA || SIZE <= 64)) {
        using Causal = Shared<SIZE, true, PASS>;
        if (job.a.causal)
            return launch_with<Causal>(apply_kernel<Causal>, blocks, WARPGROUP, queue, job);
    }
    launch_with<Plain>(apply_kernel<Plain>, blocks, WARPGROUP, queue, job);
}

template <bool BACKWARD, int SIZE = 32>
void launch_steps(const LiteMlaArgs &a, fg_queue *queue) {
    if constexpr (SIZE < MLA_TILED_MAX_SIZE)
        if (a.size > SIZE) return launch_steps<BACKWARD, 2 * SIZE>(a, queue);
    Job job = job_for(a, queue);
    int64_t blocks = mla_slots(&a) * a.heads;
    launch_with<SummaryShared<SIZE, BACKWARD>>(summary_kernel<SIZE, BACKWARD>, blocks, WARPGROUP,
                                               queue, job);
    add_up(a, BACKWARD, queue);
    launch_apply<SIZE, BACKWARD ? MLA_DQ : MLA_OUT>(job, blocks, queue);
    if (BACKWARD && !a.causal) launch_apply<SIZE, MLA_DK>(job, blocks, queue);
}

} // namespace

DEFINE_KERNEL(lite_mla_tiled_forward, launch_steps<false>)
DEFINE_KERNEL(lite_mla_tiled_backward, launch_steps<true>)
