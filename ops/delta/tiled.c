// The delta rules on tensor cores: two kernels each way, which kernels/delta/tiled.h describes.
#include "kernels/delta/tiled.h"
#include "call.h"

enum { KEPT_FACTORS, KEPT_Q_IN, KEPT_K_IN, KEPT_K_OUT, KEPT_PN, KEPT_N_LOW, KEPT_Y, KEPT_H };

static int64_t state_rows(const DeltaSizes *s) {
    return s->chunking.capacity * s->value_heads * s->value_dim;
}

static bool supports(const fg_node *node) {
    DeltaSizes s = fgi_delta_call_sizes(node, fgi_delta_chunk_size(node));
    return fgi_on_tensor_cores(node) && s.chunking.sequences > 0 && s.chunking.capacity > 0 &&
           larger(s.chunking.rows, state_rows(&s)) < TMA_MAX_ROWS &&
           (s.key_dim | s.value_dim) % 8 == 0 &&
           s.key_dim <= (fgi_on_hopper(node) ? DELTA_TILED_MAX_KEY : DELTA_SMALL_KEY);
}

// As many as give each multiprocessor a scan. Two parts would take as long as one.
static int64_t count_parts(const fg_node *node, const DeltaSizes *s) {
    enum { LEAST_CHUNKS = 4, LEAST_PARTS = 3, MOST_PARTS = 16 };
    const Chunking *c = &s->chunking;
    int64_t scans = c->sequences * s->value_heads * padded_values(s) / DELTA_SLAB;
    int64_t parts = smaller(fg_multiprocessors(fg_node_context(node)) / scans,
                            c->capacity / c->sequences / LEAST_CHUNKS);
    return parts < LEAST_PARTS || s->key_dim > DELTA_SMALL_KEY ? 1 : smaller(parts, MOST_PARTS);
}

static fg_rows kept_by_head(fg_node *node, const DeltaSizes *s, int slot, int64_t width) {
    return fg_kept(node, slot, fg_node_dtype(node), s->chunking.rows, s->value_heads * width);
}

static DeltaTiledArgs arguments_for(fg_node *node, DeltaCall call) {
    const DeltaSizes *s = &call.sizes;
    DeltaTiledArgs a = {call, .parts = count_parts(node, s)};
    a.factors = fg_kept(node, KEPT_FACTORS, FG_F32, s->chunking.capacity * s->value_heads,
                        factor_bytes(s) / (int)sizeof(float))
                    .data;
    a.pn = kept_by_head(node, s, KEPT_PN, DELTA_MAX_CHUNK);
    a.n_low = kept_by_head(node, s, KEPT_N_LOW, DELTA_MAX_CHUNK);
    if (s->gate_dim > 1) {
        a.q_in = kept_by_head(node, s, KEPT_Q_IN, s->key_dim);
        a.k_in = kept_by_head(node, s, KEPT_K_IN, s->key_dim);
        a.k_out = kept_by_head(node, s, KEPT_K_OUT, s->key_dim);
    }
    if (fg_has_backward(node)) {
        a.y = kept_by_head(node, s, KEPT_Y, s->value_dim);
        a.h = fg_kept(node, KEPT_H, fg_node_dtype(node), state_rows(s), s->key_dim);
    }
    int64_t summaries = s->chunking.sequences * s->value_heads * (a.parts - 1);
    if (a.parts > 1)
        a.summaries = fg_scratch(node, FG_F32, summaries * (padded_values(s) + padded_keys(s)),
                                 padded_keys(s))
                          .data;
    return a;
}

// The kernels activate KDA's gates on the way. One gate for each head is not worth that.
static DeltaCall with_gates(fg_node *node, DeltaCall call) {
    return call.sizes.gate_dim > 1 ? call : fgi_with_log_decays(node, call);
}

static void forward(fg_node *node) {
    DeltaCall call = with_gates(node, fgi_delta_forward_call(node, fgi_delta_chunk_size(node)));
    DeltaTiledArgs a = arguments_for(node, call);
    if (is_set(node, OUTPUT_INTERMEDIATE_STATES))
        a.h = (fg_rows){fgi_new_chunk_states(node, &call.sizes), call.sizes.key_dim};
    LAUNCH(node, delta_tiled_prepare, &a);
    LAUNCH(node, delta_tiled_scan, &a);
    fgi_output_chunk_states(node, &call.sizes, a.h.data, true);
}

static void gradients_by_head(fg_node *node, DeltaTiledArgs a) {
    fgi_ask_for_gradients(node, &a.call, fgi_log_decays_gradient(node, &a.call.sizes));
    LAUNCH(node, delta_tiled_gradients, &a);
    fgi_log_decays_backward(node, &a.call);
}

static void gradients_by_channel(fg_node *node, DeltaTiledArgs a) {
    const DeltaSizes *s = &a.call.sizes;
    int64_t chunks = s->chunking.capacity, width = s->value_heads * s->key_dim;
    fgi_ask_for_gradients(node, &a.call, fg_gradient(node, G));
    if (fg_needs_gradient(node, A_LOG) || fg_needs_gradient(node, DT_BIAS)) {
        a.a_terms = fg_scratch(node, FG_F32, chunks, s->value_heads);
        a.bias_terms = fg_scratch(node, FG_F32, chunks, width);
    }
    LAUNCH(node, delta_tiled_gradients, &a);
    fg_column_sums(node, FG_F32, a.a_terms, chunks, s->value_heads, fg_gradient(node, A_LOG));
    fg_column_sums(node, FG_F32, a.bias_terms, chunks, width, fg_gradient(node, DT_BIAS));
}

// dv is beta r, so r waits in dv's memory unless that holds a sum already.
static void backward(fg_node *node) {
    DeltaTiledArgs a =
        arguments_for(node, with_gates(node, fgi_delta_backward_call(node, DELTA_MAX_CHUNK)));
    const DeltaSizes *s = &a.call.sizes;
    a.r = a.call.gradients.v;
    if (!a.r.data || a.r.add)
        a.r =
            fg_scratch(node, fg_node_dtype(node), s->chunking.rows, s->value_heads * s->value_dim);
    a.dh = fg_scratch(node, fg_node_dtype(node), state_rows(s), s->key_dim);
    LAUNCH(node, delta_tiled_scan_backward, &a);
    for (int slot = KEPT_Q_IN; slot <= KEPT_N_LOW; slot++) fg_release_kept(node, slot);
    (s->gate_dim > 1 ? gradients_by_channel : gradients_by_head)(node, a);
}

const fg_implementation fgi_delta_tiled = {"tiled", supports, forward, backward, .aligned = true};
