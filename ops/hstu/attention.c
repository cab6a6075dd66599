// hstu_attention: SiLU attention over a jagged batch, with biases by position and by time.
#include "attention.h"
#include "kernels/hstu/hstu.h"
#include <inttypes.h>
#include <math.h>

bool fgi_check_attention(fg_node *node) {
    int64_t max_seq_len = (int64_t)fg_node_option(node, MAX_SEQ_LEN);
    if (fg_size(node, 'E') == 0)
        return fg_node_fail(node, "seq_offsets is empty: it starts with 0");
    if (max_seq_len > HSTU_MAX_LENGTH)
        return fg_node_fail(node, "max_seq_len is %" PRId64 ", over the limit of 2^29",
                            max_seq_len);
    bool has_times = fg_has_input(node, Q_TIME) && fg_has_input(node, K_TIME);
    if (fg_has_input(node, TIME_BIAS) && (!has_times || fg_size(node, 'C') == 0))
        return fg_node_fail(node, "time_bias needs at least one bucket, q_time and k_time");
    return fg_derive_size(node, 'B', fg_size(node, 'E') - 1, "the number of sequences") &&
           fg_derive_size(node, 'P', 2 * max_seq_len - 1, "2 * max_seq_len - 1");
}

fg_call fgi_attention_call(fg_sequences sequences, fg_hstu_options options, int64_t attn_dim) {
    double usual_alpha = 1 / sqrt((double)larger(attn_dim, 1));
    return (fg_call){
        .inputs = {[SEQ_OFFSETS] = sequences.offsets,
                   [NUM_TARGETS] = sequences.num_targets,
                   [POS_BIAS] = options.pos_bias,
                   [TIME_BIAS] = options.time_bias,
                   [Q_TIME] = sequences.q_time,
                   [K_TIME] = sequences.k_time},
        .options = {[MAX_SEQ_LEN] = options.max_seq_len,
                    [ATTN_ALPHA] = options.attn_alpha != 0 ? options.attn_alpha : usual_alpha,
                    [CAUSAL] = !options.non_causal,
                    [MAX_ATTN_LEN] = options.max_attn_len,
                    [CONTEXTUAL_SEQ_LEN] = options.contextual_seq_len,
                    [SORT_BY_LENGTH] = options.sort_by_length}};
}

extern const fg_implementation fgi_attention_reference;

static const fg_implementation *const implementations[] = {
    &fgi_attention_reference, &fgi_attention_hopper_short, &fgi_attention_tiled,
    &fgi_attention_general, NULL};

static const char *const examples[] = {
    "T=12 H=2 A=3 V=5 seq_offsets=0,4,4,10 max_seq_len=7 attn_alpha=0.6",
    "T=140 H=1 A=2 V=1 seq_offsets=0,3,140 max_seq_len=137 attn_alpha=1 sort_by_length=true",
    "T=33 H=1 A=3 V=2 seq_offsets=0,5,33 max_seq_len=28 attn_alpha=0.5 num_targets=1,6 "
    "max_attn_len=4 contextual_seq_len=3 causal=false",
    "T=14 H=2 A=2 V=2 seq_offsets=0,9,14 max_seq_len=9 attn_alpha=1 P=17 pos_bias C=20 time_bias "
    "q_time=..900 k_time=..900",
    NULL,
};

const fg_op fgi_op_hstu_attention = {
    .name = "hstu_attention",
    .inputs = {ATTENTION_INPUTS(OFFSETS_RULE),
               {"q", "T H A", .saved = true},
               {"k", "T H A", .saved = true},
               {"v", "T H V", .saved = true}},
    .outputs = {{"out", "T H V"}},
    .options = {ATTENTION_OPTIONS},
    .check = fgi_check_attention,
    .implementations = implementations,
    .examples = examples,
};

fg_tensor fg_hstu_attention(fg_tensor q, fg_tensor k, fg_tensor v, fg_sequences sequences,
                            fg_hstu_options options) {
    fg_call call = fgi_attention_call(sequences, options, fg_shape_of(q).size[2]);
    call.inputs[ATTENTION_Q] = q;
    call.inputs[ATTENTION_K] = k;
    call.inputs[ATTENTION_V] = v;
    return fg_apply(&fgi_op_hstu_attention, &call).at[0];
}
