// The fused ops of HSTU (Zhai et al., 2024). docs/reference/hstu.md defines them.
#ifndef FUSEGRAD_HSTU_H
#define FUSEGRAD_HSTU_H

#include <fusegrad/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

// A jagged batch: sequences laid end to end in T rows. All tensors are i64.
// Rows from offsets[B] on are spare: attention gives them zeros, and no gradient.
typedef struct {
    fg_tensor offsets;        // [B + 1]
    fg_tensor num_targets;    // [B], optional: a sequence's last tokens that do not see each other
    fg_tensor q_time, k_time; // [T], for a time bias
} fg_sequences;

typedef struct {
    int max_seq_len;        // required: divides the weights, and bounds each length
    double attn_alpha;      // scales q . k; default 1 / sqrt(A)
    bool non_causal;        // tokens see ahead too
    int max_attn_len;       // how far a token sees; default without limit
    int contextual_seq_len; // a sequence's first tokens that see all of it but the targets
    bool sort_by_length;    // starts on the longest work first; changes no output
    fg_tensor pos_bias;     // [2 * max_seq_len - 1], optional
    fg_tensor time_bias;    // [buckets], optional
} fg_hstu_options;

// q, k [T, H, A], v [T, H, V] -> [T, H, V]. On CUDA, A and V are at most 256.
fg_tensor fg_hstu_attention(fg_tensor q, fg_tensor k, fg_tensor v, fg_sequences sequences,
                            fg_hstu_options options);

// The keys and values of whole sequences, their newest tokens included.
typedef struct {
    fg_tensor k, v;    // [T, H, A] and [T, H, V]
    fg_tensor lengths; // i64 [B], optional: the rows in use from each offset on. The rest are room
} fg_hstu_cache;

// The rows that fg_hstu_attention would give the last n tokens of each sequence, from only their
// queries: q [B n, H, A] -> [B n, H, V]. No gradient flows through it.
fg_tensor fg_hstu_cached_attention(fg_tensor q, fg_hstu_cache cache, fg_sequences sequences,
                                   fg_hstu_options options);

// What comes before attention in a block.
typedef struct {
    int num_heads, attn_dim, hidden_dim; // H, A and V; required
    fg_tensor uvqk_weight;               // [D, 2H(V + A)], with columns u, v, q, k
    fg_tensor uvqk_bias;                 // [2H(V + A)], optional
    fg_tensor norm_weight, norm_bias;    // [D], optional
    double norm_eps;                     // default 1e-6
    bool silu_vqk;                       // SiLU on v, q and k as well as on u
    bool recompute_uvqk;                 // backward forms the projection again instead of saving it
    bool recompute_normed_x;             // likewise the LayerNorm's output
} fg_hstu_projection;

typedef struct {
    fg_tensor silu_u; // [T, HV]
    fg_tensor out;    // [T, H, V]
} fg_hstu_halves;

// A block's first half, as one node: LayerNorm of x [T, D], projection, attention.
fg_hstu_halves fg_hstu_preprocess_attention(fg_tensor x, fg_hstu_projection projection,
                                            fg_sequences sequences, fg_hstu_options options);

// What comes after attention.
typedef struct {
    fg_tensor weight;                 // [D, HV]
    fg_tensor bias;                   // [D], optional
    fg_tensor norm_weight, norm_bias; // [HV], optional
    double norm_eps;                  // default 1e-6
    double dropout;
} fg_hstu_gate;

// The second half, as one node: x + Linear(dropout(silu_u * LayerNorm(out))). x may be absent.
fg_tensor fg_hstu_output(fg_hstu_halves halves, fg_tensor x, fg_hstu_gate gate);

#ifdef __cplusplus
}
#endif
#endif
