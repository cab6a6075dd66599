#include "call.h"
#include "ops/basic/strided.h"

int64_t fgi_delta_chunk_size(const fg_node *node) {
    bool given = is_set(node, OUTPUT_INTERMEDIATE_STATES) && is_set(node, CHUNK_SIZE);
    return given ? (int64_t)fg_node_option(node, CHUNK_SIZE) : DELTA_MAX_CHUNK;
}

DeltaSizes fgi_delta_call_sizes(const fg_node *node, int64_t chunk_size) {
    DeltaSizes s = fgi_delta_sizes(node, CU_SEQLENS, chunk_size, fg_node_option(node, SCALE));
    s.value_heads = fg_size(node, 'G');
    s.gate_dim = fg_input_width(node, G) / s.value_heads;
    s.v_first = is_set(node, STATE_V_FIRST);
    return s;
}

Gate fgi_delta_gate(fg_node *node) {
    return (Gate){is_set(node, USE_GATE), fg_input_dtype(node, G) == fg_node_wide(node),
                  fg_input(node, A_LOG).data, fg_input(node, DT_BIAS).data,
                  fg_node_option(node, LOWER_BOUND)};
}

bool fgi_gate_needs_gradient(const fg_node *node) {
    return fg_needs_gradient(node, G) || fg_needs_gradient(node, A_LOG) ||
           fg_needs_gradient(node, DT_BIAS);
}

static DeltaCall start_call(fg_node *node, int64_t chunk_size) {
    DeltaCall call = {.sizes = fgi_delta_call_sizes(node, larger(chunk_size, 1)),
                      .normalise = is_set(node, USE_QK_L2NORM),
                      .given = {fg_input(node, Q), fg_input(node, K), fg_input(node, V),
                                fg_input(node, G), fg_input(node, BETA)}};
    call.given.wide_beta = fg_input_dtype(node, BETA) == fg_node_wide(node);
    call.given.beta_limit = is_set(node, USE_BETA_SIGMOID) + is_set(node, ALLOW_NEG_EIGVAL);
    call.given.gate = fgi_delta_gate(node);
    call.sizes.chunking.offsets = fg_input_indices(node, CU_SEQLENS);
    if (chunk_size > 0) fgi_cut_chunks(node, CU_SEQLENS, &call.sizes.chunking);
    return call;
}

DeltaCall fgi_delta_forward_call(fg_node *node, int64_t chunk_size) {
    DeltaCall call = start_call(node, chunk_size);
    call.o = fg_output(node, O);
    call.start = fg_input(node, INITIAL_STATE);
    if (is_set(node, OUTPUT_FINAL_STATE)) call.end = fg_output(node, FINAL_STATE);
    return call;
}

DeltaCall fgi_delta_backward_call(fg_node *node, int64_t chunk_size) {
    DeltaCall call = start_call(node, chunk_size);
    call.o = fg_cotangent(node, O);
    call.start = fg_cotangent(node, FINAL_STATE);
    call.end = fg_gradient(node, INITIAL_STATE);
    call.gradients.v = fg_gradient(node, V);
    return call;
}

void fgi_ask_for_gradients(fg_node *node, DeltaCall *call, fg_rows dg) {
    call->gradients.q = fg_gradient(node, Q);
    call->gradients.k = fg_gradient(node, K);
    call->gradients.g = dg;
    call->gradients.beta = fg_gradient(node, BETA);
}

// With the axes in the output's order.
static Operand states_at(void *data, const DeltaSizes *s, bool v_first) {
    int64_t count = s->chunking.capacity * s->value_heads;
    int64_t rows = s->v_first ? s->value_dim : s->key_dim,
            width = s->v_first ? s->key_dim : s->value_dim;
    Operand states = fgi_dense_operand(data, false, fg_shape3(count, rows, width));
    if (v_first != s->v_first) states.step[1] = 1, states.step[2] = rows;
    return states;
}

void *fgi_new_chunk_states(fg_node *node, const DeltaSizes *s) {
    void *states =
        fg_scratch(node, fg_node_dtype(node), s->chunking.capacity, state_offset(s, 1, 0)).data;
    if (is_set(node, OUTPUT_INTERMEDIATE_STATES) && fg_has_input(node, CU_SEQLENS))
        fgi_map(node, states_at(states, s, s->v_first), (Map){MAP_SCALE});
    return states;
}

void fgi_output_chunk_states(fg_node *node, const DeltaSizes *s, void *states, bool v_first) {
    if (!is_set(node, OUTPUT_INTERMEDIATE_STATES)) return;
    fgi_map(node, states_at(fg_output(node, INTERMEDIATE_STATES).data, s, s->v_first),
            (Map){MAP_SCALE, {states_at(states, s, v_first)}});
}
