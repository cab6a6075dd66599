// The delta rules on any GPU: a kernel for each stage of kernels/delta/delta.h. Forward keeps
// nothing, and backward runs its stages again.
#include "call.h"

// A matrix with `width` columns for each value head.
static fg_rows by_head(fg_node *node, const DeltaSizes *s, fg_dtype dtype, int64_t width) {
    return fg_scratch(node, dtype, s->chunking.rows, s->value_heads * width);
}

static void allocate_forward(fg_node *node, DeltaArgs *a) {
    const DeltaSizes *s = &a->sizes;
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    int64_t rows = s->chunking.rows, size = DELTA_MAX_CHUNK;
    a->q = a->normalise ? fg_scratch(node, dtype, rows, s->heads * s->key_dim) : a->given.q;
    a->k = a->normalise ? fg_scratch(node, dtype, rows, s->heads * s->key_dim) : a->given.k;
    a->g = by_head(node, s, wide, s->gate_dim);
    a->g_rest = by_head(node, s, wide, s->gate_dim);
    a->p = by_head(node, s, dtype, size);
    a->m = by_head(node, s, wide, size);
    a->inverse = by_head(node, s, dtype, (dtype == wide ? 1 : 2) * size);
    a->minus_w = by_head(node, s, dtype, s->key_dim);
    a->q_in = by_head(node, s, dtype, s->key_dim);
    a->k_out = by_head(node, s, dtype, s->key_dim);
    a->u = by_head(node, s, dtype, s->value_dim);
    a->h = fgi_new_chunk_states(node, s);
}

static DeltaArgs arguments_for(const DeltaCall *call) {
    return (DeltaArgs){call->sizes, call->normalise, call->given, call->gradients};
}

static void run_up_to_scan(fg_node *node, DeltaArgs *a, fg_rows start, fg_rows end) {
    allocate_forward(node, a);
    LAUNCH(node, delta_inputs, a);
    LAUNCH(node, delta_scores, a);
    LAUNCH(node, delta_solve, a);
    DeltaScanArgs scan = {a->sizes,       a->g,          .read = a->minus_w, .write = a->k_out,
                          .values = a->u, .slots = a->h, .start = start,     .end = end};
    LAUNCH(node, delta_scan, &scan);
}

static void forward(fg_node *node) {
    DeltaCall call =
        fgi_with_log_decays(node, fgi_delta_forward_call(node, fgi_delta_chunk_size(node)));
    DeltaArgs a = arguments_for(&call);
    a.o = call.o;
    run_up_to_scan(node, &a, call.start, call.end);
    LAUNCH(node, delta_output, &a);
    fgi_output_chunk_states(node, &a.sizes, a.h, false);
}

static void through_state(fg_node *node, DeltaArgs *a, const DeltaCall *call) {
    const DeltaSizes *s = &a->sizes;
    a->d_o = call->o;
    a->du = by_head(node, s, fg_node_dtype(node), s->value_dim);
    a->dh = fgi_new_chunk_states(node, s);
    LAUNCH(node, delta_output_backward, a);
    DeltaScanArgs scan = {*s,
                          a->g,
                          .read = a->k_out,
                          .write = a->minus_w,
                          .values = a->du,
                          .slots = a->dh,
                          .start = call->start,
                          .end = call->end,
                          .reversed = true};
    LAUNCH(node, delta_scan, &scan);

    a->dq = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dk = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dg = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dw = a->minus_w; // which the scan was the last to read
    DqkwgArgs dqkwg = {*s,   a->q,  a->k,  a->g,  a->u,  a->d_o, a->du,
                       a->h, a->dh, a->dq, a->dk, a->dw, a->dg,  .g_rest = a->g_rest};
    LAUNCH(node, kda_bwd_dqkwg, &dqkwg);
}

static void backward(fg_node *node) {
    DeltaCall call = fgi_with_log_decays(node, fgi_delta_backward_call(node, DELTA_MAX_CHUNK));
    fgi_ask_for_gradients(node, &call, fgi_log_decays_gradient(node, &call.sizes));
    DeltaArgs a = arguments_for(&call);
    run_up_to_scan(node, &a, fg_input(node, INITIAL_STATE), (fg_rows){0});
    through_state(node, &a, &call);
    LAUNCH(node, delta_solve_backward, &a);
    if (a.gradients.q.data || a.gradients.k.data || a.gradients.g.data)
        LAUNCH(node, delta_scores_backward, &a);
    LAUNCH(node, delta_inputs_backward, &a);
    fgi_log_decays_backward(node, &call);
}

const fg_implementation fgi_delta_cuda = {"cuda", NULL, forward, backward};
