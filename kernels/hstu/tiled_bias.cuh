// The bias tables, for a warp that owns 16 tokens of a sequence of any length. Values are halved,
// as h is. pos_bias and the times come through the L1 cache.
#ifndef KERNELS_HSTU_TILED_BIAS_CUH
#define KERNELS_HSTU_TILED_BIAS_CUH

#include "cuda_bias.cuh"
#include "tasks.cuh"

namespace {

constexpr int ROWS = WARPGROUP_ROWS;

inline __device__ real2 both_halves() {
#ifdef BUILD_BF16
    return __float2bfloat162_rn(0.5F);
#else
    return __float2half2_rn(0.5F);
#endif
}

// A lane's entries of a [16, ROWS] lie on pairs of neighbouring diagonals, eight apart.
struct Diagonals {
    static constexpr int PAIRS = ROWS / 8 + 1;
    Packed<4 * PAIRS> halved;

    __device__ float of(int entry) const {
        return halved[(entry / 4 + 1 - half_of(entry)) * 2 + entry % 2];
    }

    // Tokens past the sequence's end may be beyond the table. Any entry serves for those.
    template <Pass PASS>
    __device__ void load(const HstuArgs &a, int own, int other) {
        int first = other + Fragment<ROWS>::column(0) - own - Fragment<ROWS>::row(0) - 8,
            reach = a.max_seq_len - 1;
        const real *middle = static_cast<const real *>(a.pos_bias) + reach;
        auto read = [&](auto within) {
            auto at = [&](int i) {
                return middle[owns_keys(PASS) ? -within(first + i) : within(first + i)];
            };
#pragma unroll
            for (int i = 0; i < PAIRS; i++) {
                real2 pair = real2(at(8 * i), at(8 * i + 1)) * both_halves();
                halved.pair[i] = reinterpret_cast<uint32_t &>(pair);
            }
        };
        if (abs(other - own) + 2 * ROWS < reach)
            read([](int ahead) { return ahead; });
        else
            read([&](int ahead) { return max(-reach, min(ahead, reach)); });
    }
};

// The bucket of each entry, four to a register.
struct Buckets {
    uint32_t words[Fragment<ROWS>::ENTRIES / 4];

    __device__ int operator[](int entry) const {
        return words[entry / 4] >> entry % 4 * 8 & 0xFF;
    }
};

// In shared memory.
struct TimeTable {
    uint64_t starts[HSTU_BUCKETS];
    float values[HSTU_BUCKETS];

    __device__ void load(const HstuArgs &a) {
        for (int b = threadIdx.x; b < a.buckets; b += blockDim.x) {
            starts[b] = a.bucket_starts[b];
            values[b] = entry_or(a.time_bias, b, 0) / 2;
        }
    }

    template <Pass PASS>
    __device__ Buckets add_to(Fragment<ROWS> &h, const HstuArgs &a, const Task &task, int own,
                              int other) const {
        auto time_of = [&](const int64_t *times, int token) {
            return times[task.start + min(token, task.mask.length - 1)];
        };
        Buckets buckets = {};
#pragma unroll
        for (int e = 0; e < h.ENTRIES; e++) {
            uint64_t gap =
                time_gap(time_of(owns_keys(PASS) ? a.k_time : a.q_time, own + h.row(e)),
                         time_of(owns_keys(PASS) ? a.q_time : a.k_time, other + h.column(e)));
            int bucket = bucket_of(gap, starts, a.buckets);
            buckets.words[e / 4] |= bucket << e % 4 * 8;
            h.at[e] += values[bucket];
        }
        return buckets;
    }
};

// Adds (4.6) to this warp's row of partials. In deterministic mode no other warp has that row.
inline __device__ void add_table_gradients(const HstuBackwardArgs &b, const Fragment<ROWS> &ds,
                                           const Buckets &buckets, int query, int key,
                                           float factor) {
    const HstuArgs &a = b.forward;
    unsigned row = (blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP) % unsigned(b.parts);
    float *partial = floats(b.partials) + row * hstu_partial_width(&a);
    if (a.pos_bias)
        for_each_diagonal(ds, [&](int ahead, float sum) {
            if (sum != 0 && abs(key + ahead - query) < a.max_seq_len)
                atomicAdd(partial + pos_index(&a, query, key + ahead), sum * factor);
        });
    if (a.time_bias)
        for_each_bucket(ds, buckets, [&](int bucket, float sum) {
            atomicAdd(partial + hstu_pos_entries(&a) + bucket, sum * factor);
        });
}

} // namespace

#endif
