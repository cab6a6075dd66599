// LiteMLA's attention, as docs/derivations/lite_mla.md derives it. For each sequence and head, with
// q and k after their ReLU, v' = [v, 1], and sums over the tokens j that token i sees:
//
//   [m_i, t_i] = sum of (q_i . k_j) v'_j                   (3.3)
//   scale_i = 1 / (t_i + eps),  out_i = scale_i m_i        (3.2)
//
// Each gradient has the same form. Here the last two sum over the tokens i that see j, and ReLU's
// derivative is left out:
//
//   shift_i = -d_out_i . out_i,  g' = [d_out, shift]       (3.6)
//   dq_i = scale_i * sum of (g'_i . v'_j) k_j              (3.7)
//   dk_j = sum of (v'_j . g'_i) scale_i q_i                (3.8)
//   dv_j = sum of (k_j . scale_i q_i) d_out_i              (3.9)
//
// So each of these four passes gives a token the sum of (own . other) mixed, which is linear in its
// own vector. The other tokens enter only through a summary, a matrix [size + 1, size]: the sum of
// v' k^T for out and dq, and the sum of g' (scale q)^T for dk and dv. Both kernels take three
// steps:
//
//   1. summarise each span of a sequence;
//   2. add up each sequence's summaries: all of them, or if causal, for each span those it sees;
//   3. apply the summary to each token, and if causal, add the terms within its own span directly.
#ifndef KERNELS_LITE_MLA_LITE_MLA_H
#define KERNELS_LITE_MLA_LITE_MLA_H

#include "kernels/chunks/chunks.h"

// Tokens are handled a chunk at a time. A causal span is one chunk, and a plain one several.
enum { MLA_CHUNK = 64 };

// The tiled kernels take 16-bit heads that are multiples of 8. Only Hopper has room for causal ones
// of over 64.
enum { MLA_TILED_MAX_SIZE = 128 };

// `lite_mla_forward` and `lite_mla_backward`. Rows from offsets[sequences] on are spare, and get
// zeros. Untyped memory is of the wide type.
//
// On Hopper, `lite_mla_hopper_forward` and `lite_mla_hopper_backward` take the plain form with
// heads of 16, 32 or 64. Backward reads none of `out`, `out_low`, `scales` and `shifts`, and d_qkv
// may be qkv.
typedef struct {
    fg_rows qkv, out;      // [rows, 3 * heads * size] and [rows, heads * size]
    fg_index_list offsets; // without them, the sequences are equally long
    int64_t rows, sequences, heads, size, span;
    double eps;
    bool causal;
    void *summaries; // [mla_slots, heads, mla_summary_size], from forward
    void *scales;    // [rows, heads], from forward
    fg_rows out_low; // what rounding to 16 bits took from out; absent if nothing needs it
    void *cpu_space; // [threads, mla_cpu_space]

    // Backward's alone. It overwrites all but the first.
    fg_rows d_out, d_qkv;
    void *d_summaries, *shifts;
} LiteMlaArgs;

KERNEL(lite_mla_forward, LiteMlaArgs);
KERNEL(lite_mla_backward, LiteMlaArgs);
KERNEL(lite_mla_tiled_forward, LiteMlaArgs);
KERNEL(lite_mla_tiled_backward, LiteMlaArgs);
KERNEL(lite_mla_hopper_forward, LiteMlaArgs);
KERNEL(lite_mla_hopper_backward, LiteMlaArgs);

// The first three are in their order in qkv. In backward, MLA_Q is multiplied by its scale.
typedef enum { MLA_Q, MLA_K, MLA_V, MLA_D_OUT } MlaOperand;

// The first three are in their order in d_qkv.
typedef enum { MLA_DQ, MLA_DK, MLA_DV, MLA_OUT } MlaPass;

typedef struct {
    MlaOperand own, other, mixed;
} MlaRoles;

SHARED MlaRoles mla_roles(MlaPass pass) {
    const MlaRoles roles[] = {{MLA_D_OUT, MLA_V, MLA_K},
                              {MLA_V, MLA_D_OUT, MLA_Q},
                              {MLA_K, MLA_Q, MLA_D_OUT},
                              {MLA_Q, MLA_K, MLA_V}};
    return roles[pass];
}

// q and k pass through ReLU; v and d_out have one more column instead.
SHARED bool mla_is_rectified(MlaOperand operand) {
    return operand == MLA_Q || operand == MLA_K;
}

// Whether the pass sums over later tokens, and so reads d_summaries.
SHARED bool mla_looks_ahead(MlaPass pass) {
    return pass == MLA_DK || pass == MLA_DV;
}

// A summary's rows are padded to whole vectors.
SHARED int64_t mla_pitch(const LiteMlaArgs *a) {
    return round_up(a->size, 16);
}

SHARED int64_t mla_summary_size(const LiteMlaArgs *a) {
    return (a->size + 1) * mla_pitch(a);
}

// Room for a summary either way round, four chunks of operands, and a chunk's weights.
SHARED int64_t mla_cpu_space(const LiteMlaArgs *a) {
    return (a->size + 1 + 4 * MLA_CHUNK) * round_up(a->size + 1, 16) + MLA_CHUNK * MLA_CHUNK;
}

// Each span has a slot for its summary, found without a table. A jagged batch leaves at most one
// slot per sequence unused.
SHARED int64_t mla_first_slot(const LiteMlaArgs *a, int64_t n) {
    if (a->offsets.data) return a->offsets.data[n] / a->span + n;
    return n * divide_up(a->rows / a->sequences, a->span);
}

SHARED int64_t mla_slots(const LiteMlaArgs *a) {
    if (a->sequences == 0) return 0;
    if (a->offsets.data) return a->rows / a->span + a->sequences;
    return mla_first_slot(a, a->sequences);
}

// Some rows of one head, and where a summary of theirs starts.
typedef struct {
    int64_t start, length, head, summary;
} MlaRows;

SHARED Chunking mla_batch(const LiteMlaArgs *a) {
    Chunking batch = {a->offsets, a->rows, a->sequences};
    return batch;
}

// Sequence n, with its first summary. Wrong offsets make it empty, and set the error word.
DEVICE MlaRows mla_sequence(const LiteMlaArgs *a, int64_t n, int64_t head) {
    Chunking batch = mla_batch(a);
    Chunk whole = whole_sequence(&batch, n);
    MlaRows rows = {whole.start, whole.length, head, 0};
    if (rows.length) rows.summary = (mla_first_slot(a, n) * a->heads + head) * mla_summary_size(a);
    return rows;
}

SHARED int64_t mla_sequence_of_slot(const LiteMlaArgs *a, int64_t slot) {
    if (!a->offsets.data) return slot / mla_first_slot(a, 1);
    int64_t low = 0, high = a->sequences;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(mla_first_slot(a, middle) <= slot ? &low : &high) = middle;
    }
    return low;
}

// A task of steps 1 and 3 is one head of one slot; an unused slot has no rows. Step 1 writes the
// span's own summary. Step 3 reads that too if causal, and otherwise the sequence's first.
DEVICE MlaRows mla_span(const LiteMlaArgs *a, int64_t task, bool own_summary) {
    int64_t slot = task / a->heads, n = mla_sequence_of_slot(a, slot);
    MlaRows rows = mla_sequence(a, n, task % a->heads);
    int64_t skipped = rows.length ? (slot - mla_first_slot(a, n)) * a->span : -1;
    rows.length = skipped < 0 ? 0 : larger(smaller(rows.length - skipped, a->span), 0);
    rows.start += skipped;
    if (own_summary) rows.summary = task * mla_summary_size(a);
    return rows;
}

SHARED MlaRows mla_chunk(MlaRows span, int64_t first) {
    span.start += first;
    span.length = smaller(span.length - first, MLA_CHUNK);
    return span;
}

#endif
