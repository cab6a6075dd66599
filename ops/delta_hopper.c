#include "delta_hopper.h"
#include "kernels/delta_hopper.h"

enum { KEPT_FACTORS, KEPT_Q_IN, KEPT_K_IN, KEPT_K_OUT, KEPT_PN, KEPT_Y, KEPT_H };

static int64_t state_rows(const DeltaSizes *s) {
    return s->chunking.capacity * s->value_heads * s->value_dim;
}

bool fg_delta_suits_hopper(const fg_node *node, const DeltaCall *call) {
    const DeltaSizes *s = &call->sizes;
    const DeltaInputs *given = &call->given;
    int64_t rows = larger(s->chunking.rows, state_rows(s));
    const fg_rows tiled[] = {given->q,          given->k,          given->v,         call->o,
                             call->gradients.q, call->gradients.k, call->gradients.v};
    for (size_t i = 0; i < sizeof tiled / sizeof *tiled; i++)
        if (!tileable(tiled[i], rows, 2)) return false;
    if (s->gate_dim > 1 && !(tileable(given->g, rows, 4) && tileable(call->gradients.g, rows, 4)))
        return false;
    return fg_node_on_hopper(node) && s->chunking.sequences > 0 && s->chunking.capacity > 0 &&
           s->value_dim % DELTA_SLAB == 0 &&
           (s->key_dim == 64 || s->key_dim == DELTA_HOPPER_MAX_KEY);
}

// As many as give each multiprocessor a walk. Two parts would take as long as one. Each part's
// matrix is rounded to bf16, and along a state that hardly decays those errors add up.
static int64_t count_parts(const DeltaSizes *s) {
    enum { MULTIPROCESSORS = 132, LEAST_CHUNKS = 4, LEAST_PARTS = 3, MOST_PARTS = 16 };
    const Chunking *c = &s->chunking;
    int64_t walks = c->sequences * s->value_heads * s->value_dim / DELTA_SLAB;
    int64_t parts = smaller(MULTIPROCESSORS / walks, c->capacity / c->sequences / LEAST_CHUNKS);
    return parts < LEAST_PARTS ? 1 : smaller(parts, MOST_PARTS);
}

static fg_rows kept_by_head(fg_node *node, const DeltaSizes *s, int slot, int64_t width) {
    return fg_kept(node, slot, FG_BF16, s->chunking.rows, s->value_heads * width);
}

static DeltaHopperArgs arguments_for(fg_node *node, const DeltaCall *call) {
    const DeltaSizes *s = &call->sizes;
    DeltaHopperArgs a = {*call, .parts = count_parts(s)};
    a.factors = fg_kept(node, KEPT_FACTORS, FG_F32, s->chunking.capacity * s->value_heads,
                        sizeof *a.factors / sizeof(float))
                    .data;
    a.pn = kept_by_head(node, s, KEPT_PN, s->chunking.size);
    if (s->gate_dim > 1) {
        a.q_in = kept_by_head(node, s, KEPT_Q_IN, s->key_dim);
        a.k_in = kept_by_head(node, s, KEPT_K_IN, s->key_dim);
        a.k_out = kept_by_head(node, s, KEPT_K_OUT, s->key_dim);
    }
    if (fg_has_backward(node)) {
        a.y = kept_by_head(node, s, KEPT_Y, s->value_dim);
        a.h = fg_kept(node, KEPT_H, FG_BF16, state_rows(s), s->key_dim);
    }
    int64_t summaries = s->chunking.sequences * a.parts * s->value_heads;
    if (a.parts > 1)
        a.summaries =
            fg_scratch(node, FG_BF16, summaries * (s->value_dim + s->key_dim), s->key_dim);
    return a;
}

void fg_delta_on_hopper(fg_node *node, const DeltaCall *call) {
    DeltaHopperArgs a = arguments_for(node, call);
    fg_run_kernel(node, "delta_prepare", &a, sizeof a);
    fg_run_kernel(node, "delta_walk", &a, sizeof a);
}

void fg_delta_on_hopper_backward(fg_node *node, const DeltaCall *call) {
    const DeltaSizes *s = &call->sizes;
    DeltaHopperArgs a = arguments_for(node, call);
    a.r = fg_scratch(node, FG_BF16, s->chunking.rows, s->value_heads * s->value_dim);
    a.dh = fg_scratch(node, FG_BF16, state_rows(s), s->key_dim);
    fg_run_kernel(node, "delta_walk_backward", &a, sizeof a);
    fg_run_kernel(node, "delta_gradients", &a, sizeof a);
}
