// HSTU attention, as docs/derivations/hstu.md derives it. For each sequence and head, with
// N = max_seq_len:
//
//   s_ij  = alpha * q_i . k_j + pos_bias[j - i + N - 1]
//           + time_bias[bucket(|q_time_i - k_time_j|)]                   (4.1)
//   p_ij  = silu(s_ij) / N where token i sees token j, and 0 elsewhere   (4.2)
//   out_i = sum over j of p_ij v_j                                       (4.2)
//
// No row is normalised, so tiles of p are independent and forward saves nothing. Backward
// recomputes s a tile at a time:
//
//   ds_ij = (d_out_i . v_j) * silu'(s_ij) / N where i sees j             (4.4)
//   dv_j  = sum over i of p_ij d_out_i                                   (4.4)
//   dq_i  = alpha * sum over j of ds_ij k_j                              (4.5)
//   dk_j  = alpha * sum over i of ds_ij q_i                              (4.5)
//
// and each entry of a bias table gets the sum of the ds_ij that it went into (4.6).
#ifndef KERNELS_HSTU_HSTU_H
#define KERNELS_HSTU_HSTU_H

#include "mask.h"

enum {
    HSTU_MAX_HEAD = 256,       // on the GPU
    HSTU_MAX_LENGTH = 1 << 29, // so that positions within a sequence fit an int
    HSTU_BUCKETS = 148,        // enough for any gap between two 64-bit times
};

// A gap's bucket is floor(ln(gap) / HSTU_BUCKET_WIDTH), or the table's last.
#define HSTU_BUCKET_WIDTH 0.301

// `hstu_forward`. Rows from offsets[sequences] on are spare, and get zeros.
typedef struct {
    fg_rows q, k, v, out; // heads side by side: [rows, heads * attn_dim or hidden_dim]
    fg_index_list offsets, num_targets;
    const void *pos_bias, *time_bias;
    const int64_t *q_time, *k_time;
    int64_t rows, sequences, heads, attn_dim, hidden_dim;
    int64_t out_dim; // of the heads of out and d_out: hidden_dim, less any padding of v's
    int max_seq_len, window, context;
    bool causal, sort_by_length;
    double alpha;
    int buckets;                          // in use: at most HSTU_BUCKETS, and 0 without time_bias
    uint64_t bucket_starts[HSTU_BUCKETS]; // the least gap of each
    void *cpu_space;                      // hstu_cpu_bytes for each thread
    int64_t *cpu_order;                   // [sequences], under sort_by_length

    // hstu_forward and hstu_tiled_forward also take keys and values from a cache. Then q and out
    // have a row for only the newest tokens of each sequence, and no spare rows.
    int newest;            // how many those are; 0 without a cache
    fg_index_list lengths; // optional: how many of each sequence's rows are in use
} HstuArgs;

KERNEL(hstu_forward, HstuArgs);
KERNEL(hstu_tiled_forward, HstuArgs);
KERNEL(hstu_short_forward, HstuArgs);
KERNEL(hstu_long_forward, HstuArgs);

// `hstu_backward`. Any of dq, dk and dv may be absent; spare rows get no gradient.
typedef struct {
    HstuArgs forward;
    fg_rows d_out, dq, dk, dv;
    // If not NULL, [parts, hstu_partial_width], wide. The work is dealt to `parts` workers in a
    // fixed order, and each sums its part of both bias gradients in its own row.
    void *partials;
    int64_t parts;
    // For `hstu_short_backward` alone, in place of partials: wide, and added to in any order.
    void *d_pos_bias, *d_time_bias;
} HstuBackwardArgs;

KERNEL(hstu_backward, HstuBackwardArgs);
KERNEL(hstu_tiled_backward, HstuBackwardArgs);
KERNEL(hstu_short_backward, HstuBackwardArgs);
KERNEL(hstu_long_backward, HstuBackwardArgs);

// hstu_forward and hstu_backward take any call. The other pairs are for 16-bit types:
//
//   tiled   TMA-aligned heads, which only on Hopper may be over HSTU_SMALL_HEAD
//   long    on Hopper: TMA-aligned heads, and no bias tables
//   short   on Hopper: lengths and heads within their own limits, at any alignment
enum { HSTU_SMALL_HEAD = 128, HSTU_SHORT_LENGTH = 256, HSTU_SHORT_HEAD = 64 };

// A worker of hstu_tiled_backward is a warp, so `parts` must be at least a block's warps.
enum { HSTU_TILED_WARPS = 8 };

SHARED int64_t hstu_longest(const HstuArgs *a) {
    return smaller(a->max_seq_len, a->rows);
}

// The short schedule is faster on heads that are padded with zeros to whole pieces of 16 bytes.
SHARED int head_pitch(int size, bool padded) {
    return padded ? (size + 7) / 8 * 8 : size;
}

// A row of partials is pos_bias's gradient, if there is a pos_bias, and then time_bias's.
SHARED int64_t hstu_pos_entries(const HstuArgs *a) {
    return a->pos_bias ? 2 * (int64_t)a->max_seq_len - 1 : 0;
}

SHARED int64_t hstu_partial_width(const HstuArgs *a) {
    return hstu_pos_entries(a) + a->buckets;
}

// Room for the eight packed matrices of the longest sequence possible, at 8 bytes an element.
SHARED int64_t hstu_cpu_bytes(const HstuArgs *a) {
    int64_t length = round_up(hstu_longest(a), 32) + 16;
    return length * (5 * round_up(a->attn_dim, 16) + 3 * round_up(a->hidden_dim, 16)) * 8;
}

SHARED uint64_t time_gap(int64_t a, int64_t b) {
    return a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a;
}

SHARED int64_t pos_index(const HstuArgs *a, int query, int key) {
    return key - query + a->max_seq_len - 1;
}

// A sequence's rows and mask.
typedef struct {
    int64_t start;
    HstuMask mask;
} HstuSequence;

// The first token that has a query.
SHARED int hstu_first_query(const HstuArgs *a, HstuMask mask) {
    return a->newest && mask.length ? mask.length - a->newest : 0;
}

// Token t of sequence n has this row of q and out, plus t.
SHARED int64_t hstu_query_start(const HstuArgs *a, int64_t n, HstuSequence sequence) {
    return a->newest ? n * a->newest - hstu_first_query(a, sequence.mask) : sequence.start;
}

SHARED int64_t hstu_query_rows(const HstuArgs *a) {
    return a->newest ? a->sequences * a->newest : a->rows;
}

// Sequence n; or, with the error word set, an empty one if its offsets or targets are wrong.
DEVICE HstuSequence hstu_sequence(const HstuArgs *a, int64_t n) {
    HstuSequence sequence = {0, hstu_mask(0, 0, true, 0, 0)};
    if (!index_within(a->offsets, n, 0, n == 0 ? 0 : a->rows)) return sequence;
    int64_t start = a->offsets.data[n];
    if (!index_within(a->offsets, n + 1, start + a->newest,
                      smaller(start + a->max_seq_len, a->rows)))
        return sequence;
    int64_t length = a->offsets.data[n + 1] - start;
    if (a->lengths.data && !index_within(a->lengths, n, a->newest, length)) return sequence;
    if (a->lengths.data) length = a->lengths.data[n];
    if (a->num_targets.data && !index_within(a->num_targets, n, 0, length)) return sequence;
    int targets = a->num_targets.data ? (int)a->num_targets.data[n] : 0;
    sequence.start = start;
    sequence.mask = hstu_mask((int)length, targets, a->causal, a->window, a->context);
    return sequence;
}

// The first spare row of a result.
SHARED int64_t hstu_used_rows(const HstuArgs *a) {
    if (a->newest) return a->rows;
    return smaller(larger(a->offsets.data[a->sequences], 0), a->rows);
}

#endif
