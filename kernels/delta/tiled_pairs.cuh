// The middle of tiled_gradients.cu: what each pair of a chunk's tokens adds to dq and dk
// (6.21), and from those, dg. Channels are rows, 16 to a warp, and tokens are columns. So a
// channel's decays and its sums over tokens stay within four lanes, and the warps need not wait for
// each other.
#ifndef KERNELS_DELTA_TILED_PAIRS_CUH
#define KERNELS_DELTA_TILED_PAIRS_CUH

#include "tiled_gates.cuh"

namespace {

template <int K>
struct Slab {
    SwizzledTile<CHUNK, DELTA_SLAB> d_o, y, r;
    SwizzledTile<DELTA_SLAB, K> h, dh;
};

// Over the channels so far: q . dq and k . dk, for the norms.
struct TokenSums {
    float q, k;
};

// What takes the gates' place if the head has only one.
template <int K>
struct OneGate {
    SwizzledTile<CHUNK, CHUNK> dm_low; // what rounding took from dM
    float terms[K / WARP_ROWS][CHUNK]; // of dg, over each warp's channels
};

// For K of a head's channels.
template <int K>
struct Shared {
    static constexpr int GROUPS = K / WARPGROUP_ROWS;
    SwizzledTile<CHUNK, K> q, k;
    union {
        GateTile<K> g; // then its gradient
        OneGate<K> one_gate;
    };
    union {
        Slab<K> slabs[GROUPS];
        struct {
            SwizzledTile<CHUNK, K> dq, dk;
            SwizzledTile<CHUNK, K> later_q, later_k, earlier_k; // decayed within their blocks
        };
    };
    SwizzledTile<CHUNK, CHUNK> triangles[2]; // dP and dM, below the diagonal
    DeltaFactors factors;
    float diagonal[CHUNK]; // dP's
    TokenSums sums[CHUNK];
    float block_decay[BLOCKS][K];
    Activation activation;  // of raw gates
    GateTerms gate_sums[K]; // and their terms, over the tokens
    Barrier landed, slab_landed[GROUPS];
};

// The triangles have the factors of two norms in them, and a gradient has one. So that f16 holds
// the first wherever it holds the second, they and the adjoints are multiplied by the longest key's
// norm.
inline __device__ float range_gain(const DeltaFactors &f) {
    if constexpr (DTYPE != FG_F16) return 1;
    return -1 / warp_max(-fminf(f.k_unit[lane()], f.k_unit[lane() + WARP]));
}

// The gradients of q and k as they were given, but with their norms held still. A key's is in two
// parts, as in (6.21); what reaches it through k_in counts as later, and through k_out as earlier.
template <int TOKENS>
struct Parts {
    Fragment<TOKENS> q, k_later, k_earlier;
};

struct Adjoints : Parts<CHUNK> {
    RowPair gate; // the part of dg that all tokens share, and then the sum from the end

    // Removes the last block. Registers cannot be indexed, so a loop over blocks moves them up.
    __device__ Parts<WARP_ROWS> pop() {
        Parts<WARP_ROWS> last = {block_of(q, BLOCKS - 1), block_of(k_later, BLOCKS - 1),
                                 block_of(k_earlier, BLOCKS - 1)};
#pragma unroll
        for (int n = BLOCKS - 1; n > 0; n--) {
            block_of(q, n) = block_of(q, n - 1);
            block_of(k_later, n) = block_of(k_later, n - 1);
            block_of(k_earlier, n) = block_of(k_earlier, n - 1);
        }
        return last;
    }
};

// Block n of a tile of tokens, for this warp's channels.
template <int K>
__device__ Square block_in(const SwizzledTile<CHUNK, K> &tile, int n) {
    return unpacked(load_packed<16, true>(tile, warp_row(), n * WARP_ROWS));
}

template <int K>
__device__ void store_block(SwizzledTile<CHUNK, K> &tile, int n, const Square &x) {
    store_packed<true>(tile, packed(x), warp_row(), n * WARP_ROWS);
}

template <int K>
__device__ float &gate_at(Shared<K> &shared, int n, int entry) {
    // Rows 8 apart are permuted alike, which leaves a lane only four addresses to work out.
    float *first = &shared.g.at(Square::column(entry % 4), warp_row() + Square::row(entry));
    return first[(n * WARP_ROWS + entry / 4 * 8) * shared.g.WIDTH];
}

template <int K>
__device__ Square gates_in(Shared<K> &shared, int n) {
    return entries([&](int e) { return gate_at(shared, n, e); });
}

// A block's whole dq and dk, and its terms of (6.22).
struct Totals {
    Square dq, dk, terms;
};

template <int K>
__device__ void store_adjoints(Shared<K> &shared, int n, const Square &dq, const Square &dk) {
    float undo = 1 / range_gain(shared.factors);
    store_block(shared.dq, n, dq * filled(undo));
    store_block(shared.dk, n, dk * filled(undo));
}

// A block's dg, by (6.23). Takes the blocks from the last to the first.
inline __device__ Square sum_from_end(const Square &terms, RowPair &gate) {
    Square dg;
#pragma unroll
    for (int e = terms.ENTRIES - 2; e >= 0; e -= 2) {
        float sum = terms.at[e] + terms.at[e + 1];
#pragma unroll
        for (int reach = 1; reach <= 2; reach *= 2) {
            float next = __shfl_down_sync(ALL_LANES, sum, reach);
            if (lane() % 4 + reach < 4) sum += next;
        }
        sum += gate.of(e);
        dg.at[e] = sum, dg.at[e + 1] = sum - terms.at[e];
        gate.of(e) = __shfl_sync(ALL_LANES, sum, 0, 4);
    }
    return dg;
}

// Replaces a block's dg with dz, and adds its terms to each channel's sums.
template <int K>
__device__ void through_activation(Shared<K> &shared, int n, Square &dg) {
    Square g = gates_in(shared, n);
    RowPair dz = {}, d_a_log = {};
    with_formula(shared.activation, [&](Activation f) {
#pragma unroll
        for (int e = 0; e < g.ENTRIES; e++) {
            GateTerms terms = terms_from_gate(f, g.at[e], dg.at[e]);
            dg.at[e] = terms.dz, dz.of(e) += terms.dz, d_a_log.of(e) += terms.d_a_log;
        }
    });
    dz.sum_lanes(), d_a_log.sum_lanes();
#pragma unroll
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2) {
        GateTerms &sums = shared.gate_sums[warp_row() + g.row(e)];
        GateTerms later = n < BLOCKS - 1 ? sums : GateTerms{};
        sums = {later.dz + dz.of(e), later.d_a_log + d_a_log.of(e)};
    }
}

// In each round, a lane keeps half of its columns, and trades the others for a neighbour's terms.
template <int HALF>
__device__ void trade_columns(float (&sums)[CHUNK / 4]) {
    bool upper = lane() & 2 * HALF;
#pragma unroll
    for (int i = 0; i < HALF; i++) {
        float low = sums[i], high = sums[i + HALF];
        sums[i] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, 2 * HALF);
    }
    if constexpr (HALF > 2) trade_columns<HALF / 2>(sums);
}

// Sums each column over a warp's rows, and returns columns 2 lane() and the next.
inline __device__ float2 column_sums(const Sums &x) {
    float sums[CHUNK / 4];
#pragma unroll
    for (int i = 0; i < CHUNK / 4; i++)
        sums[i] = x.at[i / 2 * 4 + i % 2] + x.at[i / 2 * 4 + i % 2 + 2];
    trade_columns<CHUNK / 8>(sums);
    return {sums[0], sums[1]};
}

// (6.21) with one gate for the head, whose decays are in the triangles. Under nearly equal keys, dg
// is a sum of a thousand entries of dM that nearly cancel, so dM has a low part.
template <int K>
__device__ void add_pairs_of_head(Shared<K> &shared, Adjoints &d) {
    d.gate.add_products(unpacked(load_packed<CHUNK, true>(shared.k, warp_row())), d.k_earlier);
    d.gate.sum_lanes();
    int channel = warpgroup() * WARPGROUP_ROWS;
    auto q = columns_of(shared.q, channel), k = columns_of(shared.k, channel);
    const auto &dp = shared.triangles[0], &dm = shared.triangles[1];
    gemm_async<CHUNK>(d.q, k, rows_of(dp), ADD);
    gemm_async<CHUNK>(d.k_later, k, rows_of(dm), ADD);
    gemm_async<CHUNK>(d.k_earlier, q, columns_of(dp), ADD);
    gemm_async<CHUNK>(d.k_earlier, k, columns_of(dm), ADD);
    gemm_async<CHUNK>(d.k_later, k, rows_of(shared.one_gate.dm_low), ADD);
    gemm_async<CHUNK>(d.k_earlier, k, columns_of(shared.one_gate.dm_low), ADD);
    await_gemms(d.q, d.k_later, d.k_earlier);
    Sums terms;
#pragma unroll
    for (int n = BLOCKS - 1; n >= 0; n--) {
        Parts<WARP_ROWS> own = d.pop();
        store_adjoints(shared, n, own.q, own.k_later + own.k_earlier);
        block_of(terms, n) =
            block_in(shared.q, n) * own.q + block_in(shared.k, n) * (own.k_later + -own.k_earlier);
    }
    // What all tokens share goes to the last, from which the sums start.
    if (lane() % 4 == 3) terms.at[terms.ENTRIES - 1] += d.gate.at[0] + d.gate.at[1];
    reinterpret_cast<float2 *>(shared.one_gate.terms[threadIdx.x / WARP])[lane()] =
        column_sums(terms);
}

// Of dP (0) or dM (1): the pairs of block `own`, whose tokens are the rows, with block `other`.
template <bool OWN_IS_EARLIER, int K>
__device__ PackedSquare pairs(const Shared<K> &shared, int triangle, int own, int other) {
    return load_packed<16, OWN_IS_EARLIER>(shared.triangles[triangle], own * WARP_ROWS,
                                           other * WARP_ROWS);
}

template <int K>
__device__ void decay_within_block(Shared<K> &shared, int n) {
    Decays<false> decays(gates_in(shared, n));
#pragma unroll
    for (int half = 1; half < WARP_ROWS; half *= 2) decays.join(half);
    Square k = block_in(shared.k, n);
    store_block(shared.later_q, n, block_in(shared.q, n) * decays.since_start);
    store_block(shared.later_k, n, k * decays.since_start);
    store_block(shared.earlier_k, n, k * decays.until_end);
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2)
        shared.block_decay[n][warp_row() + k.row(e)] = decays.whole.at[e];
}

// (6.21) for tokens in different blocks. Each block's sums start as the state's terms, at an end of
// the chunk, and decay towards their own block, meeting the others on the way.
template <int K>
__device__ void add_pairs_between_blocks(Shared<K> &shared, Adjoints &d) {
    auto block = [](const auto &tile, int n) {
        return load_packed<16, true>(tile, warp_row(), n * WARP_ROWS);
    };
    RowPair through_k_out = {};
#pragma unroll
    for (int n = 0; n < BLOCKS; n++) {
        PackedSquare k = block(shared.earlier_k, n);
        Square decay = down<16>(&shared.block_decay[n][warp_row()]);
        for (int e = 0; e <= 2; e += 2) through_k_out.of(e) *= decay.at[e];
        through_k_out.add_products(unpacked(k), block_of(d.k_earlier, n));
#pragma unroll
        for (int own = n + 1; own < BLOCKS; own++) {
            Square &dq = block_of(d.q, own), &dk = block_of(d.k_later, own);
            dq = dq * decay, dk = dk * decay;
            add_dots(dq, k, pairs<false>(shared, 0, own, n));
            add_dots(dk, k, pairs<false>(shared, 1, own, n));
        }
    }
#pragma unroll
    for (int n = BLOCKS - 1; n > 0; n--) {
        PackedSquare q = block(shared.later_q, n), k = block(shared.later_k, n);
#pragma unroll
        for (int own = 0; own < n; own++) {
            Square &dk = block_of(d.k_earlier, own);
            dk = dk * down<16>(&shared.block_decay[n][warp_row()]);
            add_dots(dk, q, pairs<true>(shared, 0, own, n));
            add_dots(dk, k, pairs<true>(shared, 1, own, n));
        }
    }
    for (int e = 0; e <= 2; e += 2) d.gate.of(e) += through_k_out.of(e);
    d.gate.sum_lanes();
}

// a[i] . b[j], over only those entries of b whose tokens meet_at `half`.
__device__ Square dots_at(int half, const PackedSquare &a, const PackedSquare &b,
                          Square sums = {}) {
    add_dots(sums, a, where(b, [&](int i, int j) { return meet_at(half, i, j); }));
    return sums;
}

// (6.21) for tokens that are both in block n. At each level a token is either the later of its
// pairs or the earlier, so one rounded k and one symmetric dM serve both.
template <int K>
__device__ Totals add_pairs_within_block(Shared<K> &shared, int n, Decays<false> &decays) {
    Square q = block_in(shared.q, n), k = block_in(shared.k, n);
    PackedSquare dp = pairs<false>(shared, 0, n, n), dp_turned = pairs<true>(shared, 0, n, n);
    PackedSquare dm = pairs<false>(shared, 1, n, n) + pairs<true>(shared, 1, n, n);
    Totals sums = {};
#pragma unroll
    for (int half = 1; half < WARP_ROWS; half *= 2) {
        auto by_side = [&](const Square &later, const Square &earlier) {
            return entries([&](int e) { return q.column(e) & half ? later.at[e] : earlier.at[e]; });
        };
        Square decay = by_side(decays.since_start, decays.until_end);
        PackedSquare decayed_q = packed(q * decay), decayed_k = packed(k * decay);
        Square dq = dots_at(half, decayed_k, dp);
        Square dk = dots_at(half, decayed_k, dm, dots_at(half, decayed_q, dp_turned));
        Square terms = sums.terms + unpacked(decayed_q) * dq;
        sums = {sums.dq + decay * dq, sums.dk + decay * dk,
                terms + unpacked(decayed_k) * by_side(dk, -dk)};
        decays.join(half);
    }
    return sums;
}

// A pair adds to its later token's term what it takes from the earlier's, and (6.23) needs the two
// to cancel: any remainder would reach every gate before them. So the terms have q and k as they
// were rounded for the GEMMs.
template <int K>
__device__ Totals finish_block(Shared<K> &shared, int n, const Parts<WARP_ROWS> &d) {
    Decays<false> decays(gates_in(shared, n));
    Totals own = add_pairs_within_block(shared, n, decays);
    return {own.dq + decays.since_start * d.q,
            own.dk + decays.since_start * d.k_later + decays.until_end * d.k_earlier,
            own.terms + block_in(shared.later_q, n) * d.q +
                block_in(shared.later_k, n) * d.k_later +
                -block_in(shared.earlier_k, n) * d.k_earlier};
}

template <int K>
__device__ void add_pairs_of_channels(Shared<K> &shared, Adjoints &d, bool raw_gates) {
#pragma unroll 2
    for (int n = 0; n < BLOCKS; n++) decay_within_block(shared, n);
    __syncwarp();
    add_pairs_between_blocks(shared, d);
#pragma unroll 1
    for (int n = BLOCKS - 1; n >= 0; n--) {
        Totals whole = finish_block(shared, n, d.pop());
        store_adjoints(shared, n, whole.dq, whole.dk);
        Square dg = sum_from_end(whole.terms, d.gate) * filled(1 / range_gain(shared.factors));
        if (raw_gates) through_activation(shared, n, dg);
#pragma unroll
        for (int e = 0; e < dg.ENTRIES; e++) gate_at(shared, n, e) = dg.at[e];
    }
}

} // namespace

#endif
