// kda and gated_delta_rule, which differ only in the shape of the gate.
#include "call.h"
#include <fusegrad/delta.h>
#include <inttypes.h>

static bool check_gates(fg_node *node) {
    double lower_bound = fg_node_option(node, LOWER_BOUND);
    if (!is_set(node, USE_GATE) &&
        (fg_has_input(node, A_LOG) || fg_has_input(node, DT_BIAS) || lower_bound != 0))
        return fg_node_fail(node, "a_log, dt_bias and lower_bound need use_gate");
    if (lower_bound > 0)
        return fg_node_fail(node, "lower_bound is %g, but must be below 0", lower_bound);
    return is_set(node, USE_BETA_SIGMOID) || !is_set(node, ALLOW_NEG_EIGVAL) ||
           fg_node_fail(node, "allow_neg_eigval needs use_beta_sigmoid");
}

static bool check_intermediate_states(fg_node *node) {
    int64_t size = fgi_delta_chunk_size(node);
    if (size != DELTA_MAX_CHUNK && size != DELTA_MAX_CHUNK / 2)
        return fg_node_fail(node, "chunk_size is %" PRId64 ", but must be 32 or 64", size);
    if (fg_has_backward(node))
        return fg_node_fail(node, "no gradient flows through intermediate states, so a call that "
                                  "asks for them must need none");
    int64_t batch = fg_has_input(node, CU_SEQLENS) ? 1 : fg_size(node, 'N');
    int64_t chunks = fgi_delta_call_sizes(node, size).chunking.capacity;
    return fg_derive_size(node, 'B', batch, NULL) &&
           fg_derive_size(node, 'C', chunks / larger(batch, 1), NULL);
}

static bool check(fg_node *node) {
    int64_t heads = fg_size(node, 'H'), value_heads = fg_size(node, 'G');
    if (!fgi_delta_check_sizes(node, CU_SEQLENS) || !check_gates(node)) return false;
    if (value_heads == 0 || value_heads % heads != 0)
        return fg_node_fail(node, "v's %" PRId64 " heads are not a multiple of k's %" PRId64,
                            value_heads, heads);
    return fg_derive_size(node, 'N', fgi_delta_sequences(node, CU_SEQLENS),
                          "the number of sequences") &&
           (!is_set(node, OUTPUT_INTERMEDIATE_STATES) || check_intermediate_states(node));
}

extern const fg_implementation fgi_delta_reference;

static const fg_implementation *const implementations[] = {
    &fgi_delta_reference, &fgi_delta_recurrent, &fgi_delta_tiled,
    &fgi_delta_cpu,       &fgi_delta_cuda,      NULL};

static const char *const examples[] = {
    "...=2x5 H=1 G=2 K=3 V=2 g=-1:0 beta=0:1 k=-0.5:0.5 N=2 initial_state output_final_state=true",
    "...=76 H=1 G=1 K=3 V=2 g=-0.2:0 beta=0:1 cu_seqlens=0,3,3,73 use_qk_l2norm=true scale=2",
    "...=1x35 H=2 G=2 K=2 V=1 g=-9:0 beta=0:2 N=1 initial_state use_qk_l2norm=true",
    "...=2x6 H=1 G=4 K=6 V=3 use_qk_l2norm=true use_gate=true a_log=-2:0 dt_bias N=2 initial_state "
    "use_beta_sigmoid=true allow_neg_eigval=true state_v_first=true output_final_state=true",
    "...=40 H=1 G=4 K=8 V=8 cu_seqlens=0,35 use_qk_l2norm=true use_gate=true lower_bound=-2 "
    "a_log=-1:0 use_beta_sigmoid=true",
    NULL,
};

// A gate's shape is "G" or "G K" for each token.
// clang-format off
#define TOKEN_INPUTS(gate_shape)                                                                   \
    {"q", "... H K", .saved = true},                                                               \
    {"k", "... H K", .saved = true},                                                               \
    {"v", "... G V", .saved = true},                                                               \
    {"g", "... " gate_shape, FG_MAYBE_WIDE, .saved = true},                                        \
    {"beta", "... G", FG_MAYBE_WIDE, .saved = true}

#define GATE_INPUTS(gate_shape)                                                                    \
    {"a_log", "G", FG_WIDE, .optional = true, .saved = true, .dense = true},                       \
    {"dt_bias", gate_shape, FG_WIDE, .optional = true, .saved = true, .dense = true}

#define DELTA_OPTIONS                                                                              \
    {"scale", FG_NUMBER},                                                                          \
    {"use_qk_l2norm", FG_FLAG, .alias = "use_qk_l2norm_in_kernel"},                                \
    {"output_final_state", FG_FLAG},                                                               \
    {"use_gate", FG_FLAG, .alias = "use_gate_in_kernel"},                                          \
    {"lower_bound", FG_NUMBER},                                                                    \
    {"use_beta_sigmoid", FG_FLAG, .alias = "use_beta_sigmoid_in_kernel"},                          \
    {"allow_neg_eigval", FG_FLAG},                                                                 \
    {"state_v_first", FG_FLAG},                                                                    \
    {"output_intermediate_states", FG_FLAG, .alias = "return_intermediate_states"},                \
    {"chunk_size", FG_WHOLE}

#define DELTA_OP(op_name, gate_shape)                                                              \
    {                                                                                              \
        .name = (op_name),                                                                         \
        .inputs = {TOKEN_INPUTS(gate_shape),                                                       \
                   {"initial_state", "N G K V", FG_WIDE, .optional = true, .saved = true,          \
                    .when = {STATE_V_FIRST, "N G V K"}},                                           \
                   CU_SEQLENS_PORT,                                                                \
                   GATE_INPUTS(gate_shape)},                                                       \
        .outputs = {{"o", "... G V"},                                                              \
                    {"final_state", "N G K V", FG_WIDE, .optional = true,                          \
                     .when = {STATE_V_FIRST, "N G V K"}},                                          \
                    {"intermediate_states", "B C G K V", .optional = true,                         \
                     .when = {STATE_V_FIRST, "B C G V K"}}},                                       \
        .options = {DELTA_OPTIONS},                                                                \
        .check = check,                                                                            \
        .implementations = implementations,                                                        \
        .examples = examples,                                                                      \
    }

// The pool stands in the initial state's place.
#define DECODE_OP(op_name, gate_shape)                                                             \
    {                                                                                              \
        .name = (op_name),                                                                         \
        .inputs = {TOKEN_INPUTS(gate_shape),                                                       \
                   {"pool", "P G K V", FG_WIDE, .updated = true,                                   \
                    .when = {STATE_V_FIRST, "P G V K"}},                                           \
                   CU_SEQLENS_PORT,                                                                \
                   GATE_INPUTS(gate_shape),                                                        \
                   {"slots", "N", FG_INDEX,                                                        \
                    .rule = "each is a row of the pool that no other sequence has, or -1"}},       \
        .outputs = {{"o", "... G V"}},                                                             \
        .options = {DELTA_OPTIONS},                                                                \
        .check = check,                                                                            \
        .implementations = (const fg_implementation *const[]){&fgi_delta_in_pool, NULL},           \
    }
// clang-format on

const fg_op fgi_op_gated_delta_rule = DELTA_OP("gated_delta_rule", "G");
const fg_op fgi_op_kda = DELTA_OP("kda", "G K");

static const fg_op decode_ops[] = {DECODE_OP("gated_delta_rule_decode", "G"),
                                   DECODE_OP("kda_decode", "G K")};

static fg_delta_outputs apply(const fg_op *op, fg_call call, fg_delta_options options) {
    call.inputs[INITIAL_STATE] = options.initial_state;
    call.inputs[CU_SEQLENS] = options.cu_seqlens;
    call.inputs[A_LOG] = options.gates.a_log;
    call.inputs[DT_BIAS] = options.gates.dt_bias;
    call.options[SCALE] = options.scale;
    call.options[USE_QK_L2NORM] = options.use_qk_l2norm;
    call.options[OUTPUT_FINAL_STATE] = options.output_final_state;
    call.options[USE_GATE] = options.gates.use_gate;
    call.options[LOWER_BOUND] = options.gates.lower_bound;
    call.options[USE_BETA_SIGMOID] = options.gates.use_beta_sigmoid;
    call.options[ALLOW_NEG_EIGVAL] = options.gates.allow_neg_eigval;
    call.options[STATE_V_FIRST] = options.state_v_first;
    call.options[OUTPUT_INTERMEDIATE_STATES] = options.output_intermediate_states;
    call.options[CHUNK_SIZE] = options.chunk_size;
    fg_outputs outputs = fg_apply(op, &call);
    return (fg_delta_outputs){outputs.at[O], outputs.at[FINAL_STATE],
                              outputs.at[INTERMEDIATE_STATES]};
}

fg_delta_outputs fg_gated_delta_rule(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g,
                                     fg_tensor beta, fg_delta_options options) {
    return apply(&fgi_op_gated_delta_rule, (fg_call){{q, k, v, g, beta}}, options);
}

fg_delta_outputs fg_kda(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g, fg_tensor beta,
                        fg_delta_options options) {
    return apply(&fgi_op_kda, (fg_call){{q, k, v, g, beta}}, options);
}

fg_tensor fg_delta_decode(fg_tensor q, fg_tensor k, fg_tensor v, fg_tensor g, fg_tensor beta,
                          fg_decode_options options) {
    const fg_op *op = &decode_ops[fg_shape_of(g).rank == fg_shape_of(q).rank];
    fg_delta_options rule = {options.cu_seqlens,     options.pool,
                             options.scale,          options.use_qk_l2norm,
                             .gates = options.gates, .state_v_first = options.state_v_first};
    return apply(op, (fg_call){{q, k, v, g, beta, [SLOTS] = options.slots}}, rule).o;
}
