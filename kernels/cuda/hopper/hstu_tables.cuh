// The bias tables in shared memory, for a block that holds a whole short sequence.
#ifndef KERNELS_CUDA_HOPPER_HSTU_TABLES_CUH
#define KERNELS_CUDA_HOPPER_HSTU_TABLES_CUH

#include "../hstu_bias.cuh"
#include "hstu.cuh"

namespace {

// A warp owns BAND tokens, and meets STEP of the other side's at a time.
constexpr int LONGEST = HSTU_SHORT_LENGTH, BAND = WARP_ROWS, STEP = 32;

using Scores = Fragment<STEP>;
using Buckets = Fragment<STEP, int>;

// Which of 2 LONGEST diagonals an entry lies on, among the tokens from `own` and `other` on.
template <Pass PASS>
__device__ int diagonal_of(int entry, int own, int other) {
    int ahead = other + Scores::column(entry) - own - Scores::row(entry);
    return LONGEST + (PASS == KEYS ? -ahead : ahead);
}

// A diagonal's entry of pos_bias, or -1.
inline __device__ int entry_of_diagonal(const HstuArgs &a, int diagonal) {
    int ahead = diagonal - LONGEST;
    return abs(ahead) < a.max_seq_len ? pos_index(&a, 0, ahead) : -1;
}

// Their values are halved, as h is.
struct Tables {
    float pos[2 * LONGEST], time[HSTU_BUCKETS];
    uint64_t starts[HSTU_BUCKETS];
    int64_t q_time[LONGEST], k_time[LONGEST];

    __device__ void load(const HstuArgs &a, HstuSequence sequence) {
#pragma unroll 2
        for (int i = threadIdx.x; a.pos_bias && i < 2 * LONGEST; i += blockDim.x) {
            int entry = entry_of_diagonal(a, i);
            pos[i] = entry < 0 ? 0 : entry_or(a.pos_bias, entry, 0) / 2;
        }
#pragma unroll 1
        for (int i = threadIdx.x; a.time_bias && i < LONGEST; i += blockDim.x) {
            int64_t row = sequence.start + min(i, sequence.mask.length - 1);
            q_time[i] = a.q_time[row];
            k_time[i] = a.k_time[row];
            if (i >= a.buckets) continue;
            time[i] = entry_or(a.time_bias, i, 0) / 2;
            starts[i] = a.bucket_starts[i];
        }
    }

    template <Pass PASS>
    __device__ void add_positions(Scores &h, int own, int other) const {
#pragma unroll
        for (int e = 0; e < h.ENTRIES; e++) h.at[e] += pos[diagonal_of<PASS>(e, own, other)];
    }

    template <Pass PASS>
    __device__ Buckets add_times(Scores &h, int own, int other, int count) const {
        const int64_t *rows = (PASS == KEYS ? k_time : q_time) + own;
        const int64_t *columns = (PASS == KEYS ? q_time : k_time) + other;
        Buckets buckets;
#pragma unroll
        for (int e = 0; e < h.ENTRIES; e++) {
            buckets.at[e] =
                bucket_of(time_gap(rows[h.row(e)], columns[h.column(e)]), starts, count);
            h.at[e] += time[buckets.at[e]];
        }
        return buckets;
    }
};

// The tables' gradients over one head of one sequence. They are summed as integers, because those
// shared memory adds by itself, and to the same result in any order. Each entry has a cell for each
// lane that can reach it at once. No cell gets over 2^11 terms, so a term may be up to 2^20 units.
struct TableSums {
    int pos[2 * LONGEST][4], time[HSTU_BUCKETS][WARP];
    unsigned longest_squared[2]; // of the rows of d_out, and of v: the bits of a float

    __device__ void clear(const HstuArgs &a) {
        int cells = (sizeof pos + a.buckets * sizeof *time) / sizeof(int4);
        for (int i = threadIdx.x; i < cells; i += blockDim.x)
            reinterpret_cast<int4 *>(this)[i] = {};
        if (threadIdx.x < 2) longest_squared[threadIdx.x] = __float_as_uint(1e-30F);
    }

    // `dots` are those of 16 rows with one another. Compared as bits, NaN is the largest.
    __device__ void measure(int which, const Fragment<BAND> &dots) {
        unsigned most = 0;
#pragma unroll
        for (float dot : dots.at) most = max(most, __float_as_uint(fabsf(dot)));
        most = __reduce_max_sync(ALL_LANES, most);
        if (lane() == 0) atomicMax(&longest_squared[which], most);
    }

    // dp is at most the product of those two lengths, and twice SiLU's slope is at most 2.2.
    __device__ float per_unit() const {
        return rsqrtf(__uint_as_float(longest_squared[0])) *
               rsqrtf(__uint_as_float(longest_squared[1])) * ((1 << 20) / 2.25F);
    }

    __device__ void add(const HstuArgs &a, const Scores &ds, float per_unit, const Buckets &buckets,
                        int query, int key) {
        int terms[Scores::ENTRIES];
#pragma unroll
        for (int e = 0; e < ds.ENTRIES; e++) terms[e] = __float2int_rn(ds.at[e] * per_unit);
        if (a.time_bias)
#pragma unroll
            for (int e = 0; e < ds.ENTRIES; e++) atomicAdd(&time[buckets.at[e]][lane()], terms[e]);
        if (!a.pos_bias) return;
#pragma unroll
        for (int e = 0; e < ds.ENTRIES; e++) {
            // Entry e + 6 is 8 rows down and 8 columns on, so on the same diagonal.
            if (e % 4 >= 2 && e >= 6) continue;
            int twin = e % 4 < 2 && e + 6 < ds.ENTRIES ? terms[e + 6] : 0;
            atomicAdd(&pos[diagonal_of<QUERIES>(e, query, key)][lane() % 4], terms[e] + twin);
        }
    }

    template <int CELLS>
    static __device__ void add_cells(float *to, const int (&cells)[CELLS], float factor) {
        float sum = 0;
#pragma unroll 4
        for (int i = 0; i < CELLS; i++) sum += cells[(i + lane()) % CELLS];
        if (sum * factor != 0) atomicAdd(to, sum * factor);
    }

    // Either gradient may be absent.
    __device__ void add_to(const HstuArgs &a, float *d_pos, float *d_time, float factor) const {
#pragma unroll 1
        for (int i = threadIdx.x; d_pos && i < 2 * LONGEST; i += blockDim.x)
            if (int entry = entry_of_diagonal(a, i); entry >= 0)
                add_cells(d_pos + entry, pos[i], factor);
#pragma unroll 1
        for (int i = threadIdx.x; d_time && i < a.buckets; i += blockDim.x)
            add_cells(d_time + i, time[i], factor);
    }
};

} // namespace

#endif
