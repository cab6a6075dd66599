// The gated delta rule and Kimi Delta Attention, by chunks. docs/reference/delta.md defines them.
#ifndef FUSEGRAD_DELTA_H
#define FUSEGRAD_DELTA_H

#include <fusegrad/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

// In shapes, "..." is B sequences of T tokens, [B, T]; or with cu_seqlens, one list of tokens, [T]
// or [1, T]. There are H key heads of size K, and G value heads of size V; H divides G, and K and V
// are at most 512. States are of the wide type, and g and beta may be.

// What the op does to g and beta before it uses them. By default, nothing.
typedef struct {
    bool use_gate;         // the log of the decay is -exp(a_log) * softplus(g + dt_bias)
    fg_tensor a_log;       // [G], wide, optional
    fg_tensor dt_bias;     // [G], or for KDA [G, K]; wide, optional
    double lower_bound;    // if below 0, it is lower_bound * sigmoid(exp(a_log) * (g + dt_bias))
    bool use_beta_sigmoid; // the step size is sigmoid(beta)
    bool allow_neg_eigval; // or twice that
} fg_delta_gates;

typedef struct {
    fg_tensor cu_seqlens;    // i64 [N + 1], optional; rows after the last are spare, and get zeros
    fg_tensor initial_state; // [N, G, K, V], optional
    double scale;            // of q; default 1 / sqrt(K)
    bool use_qk_l2norm;
    bool output_final_state;
    fg_delta_gates gates;
    bool state_v_first;              // all states are [V, K]
    bool output_intermediate_states; // in a call that needs no gradients
    int chunk_size;                  // the tokens between those: 32, or 64, the default
} fg_delta_options;

typedef struct {
    fg_tensor o;           // [..., G, V]
    fg_tensor final_state; // [N, G, K, V], or absent

    // [B, chunks, G, K, V] in q's type, or absent: the state before each chunk. With cu_seqlens, B
    // is 1, and all the sequences' chunks are followed by zeros.
    fg_tensor intermediate_states;
} fg_delta_outputs;

// q, k [..., H, K], v [..., G, V], beta [..., G]. g [..., G] is the log of the decay, so at most 0.
fg_delta_outputs fg_gated_delta_rule(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g,
                                     fg_tensor beta, fg_delta_options options);

// The same, with a gate for each channel: g [..., G, K].
fg_delta_outputs fg_kda(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g, fg_tensor beta,
                        fg_delta_options options);

typedef struct {
    fg_tensor pool;  // [P, G, K, V], in the wide type: the states of all open requests
    fg_tensor slots; // i64 [N]: each sequence's own row of the pool, or -1 for padding
    fg_tensor cu_seqlens;
    double scale;
    bool use_qk_l2norm;
    fg_delta_gates gates;
    bool state_v_first;
} fg_decode_options;

// Either rule, by the shape of g, a token at a time and without gradients. Each sequence starts
// from its state in the pool, and leaves its final state there. Padding starts from zeros, and
// changes nothing. On the GPU, K must be a multiple of 8 up to 256, and V a multiple of 4.
fg_tensor fg_delta_decode(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g, fg_tensor beta,
                          fg_decode_options options);

// One stage of KDA's backward pass: the gradients that flow through each chunk's incoming state.
typedef struct {
    fg_tensor q, k, w;    // [..., H, K]
    fg_tensor g;          // [..., H, K], wide, already summed within each chunk
    fg_tensor v, d_o, dv; // [..., H, V]; v is the corrected value, u - w h
    fg_tensor h, dh; // [B, chunks, H, K, V]: the state entering a chunk; the gradient leaving it
    fg_tensor cu_seqlens; // optional
    double scale;         // default 1 / sqrt(K)
    int chunk_size;       // at most 64, the default
} fg_dqkwg_inputs;

// Each is [..., H, K], and all but dw are wide. dg belongs to the gate before its sum.
typedef struct {
    fg_tensor dq, dk, dw, dg;
} fg_dqkwg_outputs;

// It has no backward, so no gradient flows through its outputs.
fg_dqkwg_outputs fg_kda_bwd_dqkwg(fg_dqkwg_inputs inputs);

// The gate of `use_gate` as an op of its own, for x [..., G, K], a_log [G] and dt_bias [G, K]. All
// but x are wide. K is 1 for the gated delta rule.
fg_tensor fg_log_decay(fg_tensor x, fg_tensor a_log, fg_tensor dt_bias);

#ifdef __cplusplus
}
#endif
#endif
