// Gates in a pass of their own: as the op log_decay, and for those kernels of the delta rules that
// take only the logs of decays.
#include "call.h"
#include <fusegrad/delta.h>

static void differentiate(fg_node *node, DecayArgs a, fg_rows d_a_log, fg_rows d_dt_bias) {
    fg_dtype wide = fg_node_wide(node);
    fg_rows bias_terms = fg_scratch(node, wide, a.rows, a.heads * a.channels);
    fg_rows a_terms = fg_scratch(node, wide, a.rows * a.channels, a.heads);
    a.bias_terms = bias_terms.data;
    a.a_terms = a_terms.data;
    LAUNCH(node, log_decay_backward, &a);
    fg_column_sums(node, wide, bias_terms, a.rows, a.heads * a.channels, d_dt_bias);
    fg_column_sums(node, wide, a_terms, a.rows * a.channels, a.heads, d_a_log);
}

static DecayArgs for_call(fg_node *node, const DeltaSizes *s, fg_rows g) {
    return (DecayArgs){fgi_delta_gate(node),     fg_input(node, G),       g,
                       .rows = s->chunking.rows, .heads = s->value_heads, .channels = s->gate_dim};
}

static fg_rows new_gates(fg_node *node, const DeltaSizes *s) {
    return fg_scratch(node, fg_node_wide(node), s->chunking.rows, s->value_heads * s->gate_dim);
}

DeltaCall fgi_with_log_decays(fg_node *node, DeltaCall call) {
    if (is_ready(call.given.gate)) return call;
    DecayArgs args = for_call(node, &call.sizes, new_gates(node, &call.sizes));
    LAUNCH(node, log_decay, &args);
    call.given.g = args.g;
    call.given.gate = (Gate){.wide = true};
    return call;
}

fg_rows fgi_log_decays_gradient(fg_node *node, const DeltaSizes *s) {
    if (is_ready(fgi_delta_gate(node))) return fg_gradient(node, G);
    return fgi_gate_needs_gradient(node) ? new_gates(node, s) : (fg_rows){0};
}

void fgi_log_decays_backward(fg_node *node, const DeltaCall *call) {
    DecayArgs args = for_call(node, &call->sizes, call->gradients.g);
    if (is_ready(args.gate) || !args.g.data) return;
    args.dx = fg_gradient(node, G);
    differentiate(node, args, fg_gradient(node, A_LOG), fg_gradient(node, DT_BIAS));
}

enum { OWN_X, OWN_A_LOG, OWN_DT_BIAS };

static DecayArgs for_op(fg_node *node, fg_rows g) {
    Gate gate = {true, false, fg_input(node, OWN_A_LOG).data, fg_input(node, OWN_DT_BIAS).data};
    return (DecayArgs){gate,
                       fg_input(node, OWN_X),
                       g,
                       .rows = fg_input_rows(node, OWN_X),
                       .heads = fg_size(node, 'G'),
                       .channels = fg_size(node, 'K')};
}

static void forward(fg_node *node) {
    DecayArgs args = for_op(node, fg_output(node, 0));
    LAUNCH(node, log_decay, &args);
}

static void backward(fg_node *node) {
    DecayArgs args = for_op(node, fg_cotangent(node, 0));
    args.dx = fg_gradient(node, OWN_X);
    differentiate(node, args, fg_gradient(node, OWN_A_LOG), fg_gradient(node, OWN_DT_BIAS));
}

const fg_op fgi_op_log_decay = {
    .name = "log_decay",
    .inputs = {{"x", "... G K", .saved = true},
               {"a_log", "G", FG_WIDE, .saved = true},
               {"dt_bias", "G K", FG_WIDE, .saved = true, .dense = true}},
    .outputs = {{"g", "... G K", FG_WIDE}},
    .forward = forward,
    .backward = backward,
    .examples = (const char *const[]){"...=4 G=3 K=9", "...=2x3 G=2 K=1", NULL},
};

fg_tensor fg_log_decay(fg_tensor x, fg_tensor a_log, fg_tensor dt_bias) {
    return fg_apply(&fgi_op_log_decay, &(fg_call){{x, a_log, dt_bias}}).at[0];
}
