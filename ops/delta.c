// kda and gated_delta_rule. They differ only in the shape of the gate; kernels/delta.h has their
// stages. Nothing is saved but the inputs: backward first runs the stages up to the scan again.
#include "delta_sizes.h"
#include <fusegrad/delta.h>
#include <inttypes.h>

enum { Q, K, V, G, BETA, INITIAL_STATE, CU_SEQLENS };
enum { SCALE, USE_QK_L2NORM, OUTPUT_FINAL_STATE };
enum { O, FINAL_STATE };

static bool settle_sizes(fg_node *node, DeltaSizes *s) {
    bool on_cpu = fg_device_of(fg_node_context(node)) == FG_CPU;
    if (!fg_delta_sizes(node, CU_SEQLENS, on_cpu ? DELTA_CPU_CHUNK : DELTA_MAX_CHUNK,
                        fg_node_option(node, SCALE), s))
        return false;
    s->value_heads = fg_size(node, 'G');
    if (s->value_heads == 0 || s->value_heads % s->heads != 0)
        return fg_node_fail(node, "v's %" PRId64 " heads are not a multiple of k's %" PRId64,
                            s->value_heads, s->heads);
    s->gate_dim = fg_input_width(node, G) / s->value_heads;
    return fg_derive_size(node, 'N', s->chunking.sequences, "the number of sequences");
}

// A matrix with `width` columns for each value head.
static fg_rows by_head(fg_node *node, const DeltaSizes *s, fg_dtype dtype, int64_t width) {
    return fg_scratch(node, dtype, s->chunking.rows, s->value_heads * width);
}

static void *new_states(fg_node *node, const DeltaSizes *s) {
    return fg_scratch(node, fg_node_dtype(node), s->chunking.capacity, state_offset(s, 1, 0)).data;
}

static void allocate_forward(fg_node *node, DeltaArgs *a) {
    const DeltaSizes *s = &a->sizes;
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    int64_t rows = s->chunking.rows, size = s->chunking.size;
    a->q = a->normalise ? fg_scratch(node, dtype, rows, s->heads * s->key_dim) : a->given.q;
    a->k = a->normalise ? fg_scratch(node, dtype, rows, s->heads * s->key_dim) : a->given.k;
    a->g = by_head(node, s, wide, s->gate_dim);
    a->p = by_head(node, s, dtype, size);
    a->m = by_head(node, s, wide, size);
    a->inverse = by_head(node, s, dtype, size);
    a->minus_w = by_head(node, s, dtype, s->key_dim);
    a->q_in = by_head(node, s, dtype, s->key_dim);
    a->k_out = by_head(node, s, dtype, s->key_dim);
    a->u = by_head(node, s, dtype, s->value_dim);
    a->h = new_states(node, s);
}

static void run_stage(fg_node *node, const char *name, const DeltaArgs *a) {
    fg_run_kernel(node, name, a, sizeof *a);
}

static void run_up_to_scan(fg_node *node, DeltaArgs *a, fg_rows final_state) {
    a->normalise = fg_node_option(node, USE_QK_L2NORM) != 0;
    a->given = (DeltaInputs){fg_input(node, Q), fg_input(node, K), fg_input(node, V),
                             fg_input(node, G), fg_input(node, BETA)};
    fg_cut_chunks(node, &a->sizes.chunking);
    allocate_forward(node, a);
    run_stage(node, "delta_inputs", a);
    run_stage(node, "delta_scores", a);
    run_stage(node, "delta_solve", a);
    DeltaScanArgs scan = {a->sizes,
                          a->g,
                          .read = a->minus_w,
                          .write = a->k_out,
                          .values = a->u,
                          .slots = a->h,
                          .start = fg_input(node, INITIAL_STATE),
                          .end = final_state};
    fg_run_kernel(node, "delta_scan", &scan, sizeof scan);
}

static void forward(fg_node *node) {
    DeltaArgs a = {0};
    if (!settle_sizes(node, &a.sizes)) return;
    a.o = fg_output(node, O);
    bool with_state = fg_node_option(node, OUTPUT_FINAL_STATE) != 0;
    run_up_to_scan(node, &a, with_state ? fg_output(node, FINAL_STATE) : (fg_rows){0});
    run_stage(node, "delta_output", &a);
}

static void through_state(fg_node *node, DeltaArgs *a) {
    const DeltaSizes *s = &a->sizes;
    a->d_o = fg_cotangent(node, O);
    a->du = by_head(node, s, fg_node_dtype(node), s->value_dim);
    a->dh = new_states(node, s);
    run_stage(node, "delta_output_backward", a);
    DeltaScanArgs scan = {*s,
                          a->g,
                          .read = a->k_out,
                          .write = a->minus_w,
                          .values = a->du,
                          .slots = a->dh,
                          .start = fg_cotangent(node, FINAL_STATE),
                          .end = fg_gradient(node, INITIAL_STATE),
                          .reversed = true};
    fg_run_kernel(node, "delta_scan", &scan, sizeof scan);

    a->dq = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dk = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dg = by_head(node, s, fg_node_wide(node), s->key_dim);
    a->dw = a->minus_w; // which the scan was the last to read
    DqkwgArgs dqkwg = {*s,   a->q,  a->k,  a->g,  a->u,  a->d_o, a->du,
                       a->h, a->dh, a->dq, a->dk, a->dw, a->dg};
    fg_run_kernel(node, "kda_bwd_dqkwg", &dqkwg, sizeof dqkwg);
}

static void backward(fg_node *node) {
    DeltaArgs a = {0};
    if (!settle_sizes(node, &a.sizes)) return;
    run_up_to_scan(node, &a, (fg_rows){0});
    through_state(node, &a);
    a.gradients = (DeltaInputs){fg_gradient(node, Q), fg_gradient(node, K), fg_gradient(node, V),
                                fg_gradient(node, G), fg_gradient(node, BETA)};
    run_stage(node, "delta_solve_backward", &a);
    if (a.gradients.q.data || a.gradients.k.data || a.gradients.g.data)
        run_stage(node, "delta_scores_backward", &a);
    run_stage(node, "delta_inputs_backward", &a);
}

static const char *const examples[] = {
    "...=2x5 H=1 G=2 K=3 V=2 g=-1:0 beta=0:1 k=-0.5:0.5 N=2 initial_state output_final_state=true",
    "...=76 H=1 G=1 K=3 V=2 g=-0.2:0 beta=0:1 cu_seqlens=0,3,3,73 use_qk_l2norm=true scale=2",
    "...=1x35 H=2 G=2 K=2 V=1 g=-9:0 beta=0:2 N=1 initial_state use_qk_l2norm=true",
    NULL,
};

// clang-format off
#define DELTA_OP(op_name, gate_shape)                                                              \
    {                                                                                              \
        .name = (op_name),                                                                         \
        .inputs = {{"q", "... H K", .saved = true},                                                \
                   {"k", "... H K", .saved = true},                                                \
                   {"v", "... G V", .saved = true},                                                \
                   {"g", (gate_shape), FG_WIDE, .saved = true},                                    \
                   {"beta", "... G", .saved = true},                                               \
                   {"initial_state", "N G K V", FG_WIDE, .optional = true, .saved = true},         \
                   CU_SEQLENS_PORT},                                                               \
        .outputs = {{"o", "... G V"}, {"final_state", "N G K V", FG_WIDE, .optional = true}},      \
        .options = {{"scale", FG_NUMBER},                                                          \
                    {"use_qk_l2norm", FG_FLAG, .alias = "use_qk_l2norm_in_kernel"},                \
                    {"output_final_state", FG_FLAG}},                                              \
        .forward = forward,                                                                        \
        .backward = backward,                                                                      \
        .examples = examples,                                                                      \
    }
// clang-format on

const fg_op fg_op_gated_delta_rule = DELTA_OP("gated_delta_rule", "... G");
const fg_op fg_op_kda = DELTA_OP("kda", "... G K");

static fg_delta_outputs apply(const fg_op *op, fg_call call, fg_delta_options options) {
    call.inputs[INITIAL_STATE] = options.initial_state;
    call.inputs[CU_SEQLENS] = options.cu_seqlens;
    call.options[SCALE] = options.scale;
    call.options[USE_QK_L2NORM] = options.use_qk_l2norm;
    call.options[OUTPUT_FINAL_STATE] = options.output_final_state;
    fg_outputs outputs = fg_apply(op, &call);
    return (fg_delta_outputs){outputs.at[O], outputs.at[FINAL_STATE]};
}

fg_delta_outputs fg_gated_delta_rule(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g,
                                     fg_tensor beta, fg_delta_options options) {
    return apply(&fg_op_gated_delta_rule, (fg_call){{q, k, v, g, beta}}, options);
}

fg_delta_outputs fg_kda(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g, fg_tensor beta,
                        fg_delta_options options) {
    return apply(&fg_op_kda, (fg_call){{q, k, v, g, beta}}, options);
}
