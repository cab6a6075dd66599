// What the implementations of kda and gated_delta_rule share: the descriptor's order, and a call's
// sizes and matrices.
#ifndef OPS_DELTA_CALL_H
#define OPS_DELTA_CALL_H

#include "sizes.h"

enum { Q, K, V, G, BETA, INITIAL_STATE, CU_SEQLENS, A_LOG, DT_BIAS, SLOTS };
enum { O, FINAL_STATE, INTERMEDIATE_STATES };

// clang-format off
enum { SCALE, USE_QK_L2NORM, OUTPUT_FINAL_STATE, USE_GATE, LOWER_BOUND, USE_BETA_SIGMOID,
       ALLOW_NEG_EIGVAL, STATE_V_FIRST, OUTPUT_INTERMEDIATE_STATES, CHUNK_SIZE };
// clang-format on

extern const fg_implementation fgi_delta_cpu, fgi_delta_recurrent, fgi_delta_in_pool,
    fgi_delta_tiled, fgi_delta_cuda;

// The tokens between intermediate states, if the call asks for those, and else the GPU's chunk.
int64_t fgi_delta_chunk_size(const fg_node *node);

// Of a call that the op has checked, on chunks of this size. It has no table of chunks yet.
DeltaSizes fgi_delta_call_sizes(const fg_node *node, int64_t chunk_size);

// These also launch the kernel that fills in that table, unless chunk_size is 0.
DeltaCall fgi_delta_forward_call(fg_node *node, int64_t chunk_size);
DeltaCall fgi_delta_backward_call(fg_node *node, int64_t chunk_size);

// A backward call starts with only the gradients of v and the state. This adds the others, which
// may take memory that the scan has freed.
void fgi_ask_for_gradients(fg_node *node, DeltaCall *call, fg_rows dg);

Gate fgi_delta_gate(fg_node *node);
bool fgi_gate_needs_gradient(const fg_node *node); // g, a_log or dt_bias

// For kernels that take only ready gates. If the call was given others, these make the ready ones,
// give room for their gradient, and at the end go back from that to the inputs.
DeltaCall fgi_with_log_decays(fg_node *node, DeltaCall call);
fg_rows fgi_log_decays_gradient(fg_node *node, const DeltaSizes *sizes);
void fgi_log_decays_backward(fg_node *node, const DeltaCall *call);

// Room for the state before each chunk. Where they are to be an output, spare chunks have zeros.
void *fgi_new_chunk_states(fg_node *node, const DeltaSizes *sizes);

// Copies them to the output, if there is one. `v_first` is their own layout.
void fgi_output_chunk_states(fg_node *node, const DeltaSizes *sizes, void *states, bool v_first);

#endif
