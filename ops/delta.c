// kda and gated_delta_rule, which differ only in the shape of the gate. The CPU has one kernel each
// way (kernels/delta_fused.h), Hopper two (kernels/delta_hopper.h), and general CUDA one for each
// stage (kernels/delta.h).
#include "delta_hopper.h"
#include "delta_stages.h"
#include "kernels/delta_fused.h"
#include <fusegrad/delta.h>
#include <inttypes.h>

enum { Q, K, V, G, BETA, INITIAL_STATE, CU_SEQLENS };
enum { SCALE, USE_QK_L2NORM, OUTPUT_FINAL_STATE };
enum { O, FINAL_STATE };
enum { KEPT_P, KEPT_M, KEPT_E, KEPT_H };

static bool settle_sizes(fg_node *node, DeltaSizes *s) {
    if (!fg_delta_sizes(node, CU_SEQLENS,
                        fg_node_on_cpu(node) ? DELTA_FUSED_CHUNK : DELTA_MAX_CHUNK,
                        fg_node_option(node, SCALE), s))
        return false;
    s->value_heads = fg_size(node, 'G');
    if (s->value_heads == 0 || s->value_heads % s->heads != 0)
        return fg_node_fail(node, "v's %" PRId64 " heads are not a multiple of k's %" PRId64,
                            s->value_heads, s->heads);
    s->gate_dim = fg_input_width(node, G) / s->value_heads;
    return fg_derive_size(node, 'N', s->chunking.sequences, "the number of sequences");
}

static bool start_call(fg_node *node, DeltaCall *call) {
    if (!settle_sizes(node, &call->sizes)) return false;
    fg_cut_chunks(node, &call->sizes.chunking);
    call->normalise = fg_node_option(node, USE_QK_L2NORM) != 0;
    call->given = (DeltaInputs){fg_input(node, Q), fg_input(node, K), fg_input(node, V),
                                fg_input(node, G), fg_input(node, BETA)};
    return true;
}

static void run_fused(fg_node *node, const char *name, const DeltaCall *call) {
    const DeltaSizes *s = &call->sizes;
    DeltaFusedArgs a = {*call, fg_delta_space(node, s)};
    if (fg_has_backward(node)) {
        fg_dtype dtype = fg_node_dtype(node);
        int64_t rows = s->chunking.rows;
        a.p = fg_kept(node, KEPT_P, dtype, rows, s->value_heads * s->chunking.size);
        a.m = fg_kept(node, KEPT_M, dtype, rows, s->value_heads * s->chunking.size);
        a.e = fg_kept(node, KEPT_E, dtype, rows, s->value_heads * s->value_dim);
        a.h = fg_kept(node, KEPT_H, dtype, s->chunking.capacity, state_offset(s, 1, 0)).data;
    }
    fg_run_kernel(node, name, &a, sizeof a);
}

static void forward(fg_node *node) {
    DeltaCall call = {0};
    if (!start_call(node, &call)) return;
    call.o = fg_output(node, O);
    call.start = fg_input(node, INITIAL_STATE);
    if (fg_node_option(node, OUTPUT_FINAL_STATE) != 0) call.end = fg_output(node, FINAL_STATE);
    if (fg_node_on_cpu(node))
        run_fused(node, "delta_fused", &call);
    else if (fg_delta_suits_hopper(node, &call))
        fg_delta_on_hopper(node, &call);
    else
        fg_delta_stages(node, &call);
}

static void backward(fg_node *node) {
    DeltaCall call = {0};
    if (!start_call(node, &call)) return;
    call.o = fg_cotangent(node, O);
    call.start = fg_cotangent(node, FINAL_STATE);
    call.end = fg_gradient(node, INITIAL_STATE);
    call.gradients = (DeltaInputs){fg_gradient(node, Q), fg_gradient(node, K), fg_gradient(node, V),
                                   fg_gradient(node, G), fg_gradient(node, BETA)};
    if (fg_node_on_cpu(node))
        run_fused(node, "delta_fused_backward", &call);
    else if (fg_delta_suits_hopper(node, &call))
        fg_delta_on_hopper_backward(node, &call);
    else
        fg_delta_stages_backward(node, &call, fg_input(node, INITIAL_STATE));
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
