// hstu_preprocess_attention: LayerNorm, the projection to u, v, q and k (4.10), and attention.
#include "preprocess.h"
#include "kernels/kernel.h"

static bool derive_sizes(fg_node *node) {
    int64_t heads = (int64_t)fg_node_option(node, NUM_HEADS);
    int64_t attn = (int64_t)fg_node_option(node, ATTN_DIM);
    int64_t hidden = (int64_t)fg_node_option(node, HIDDEN_DIM);
    int64_t half = smaller(heads * (hidden + attn), INT64_MAX / 2);
    return fg_derive_size(node, 'H', heads, "num_heads") &&
           fg_derive_size(node, 'A', attn, "attn_dim") &&
           fg_derive_size(node, 'V', hidden, "hidden_dim") &&
           fg_derive_size(node, 'U', heads * hidden, "num_heads * hidden_dim") &&
           fg_derive_size(node, 'W', 2 * half, "2 * num_heads * (hidden_dim + attn_dim)");
}

static bool check(fg_node *node) {
    return derive_sizes(node) && fgi_check_attention(node);
}

extern const fg_implementation fgi_preprocess_reference;

static const fg_implementation *const implementations[] = {
    &fgi_preprocess_reference, &fgi_preprocess_small_padded, &fgi_preprocess_small,
    &fgi_preprocess_aligned,   &fgi_preprocess_general,      NULL};

static const char *const examples[] = {
    "T=11 D=6 W=20 num_heads=2 attn_dim=2 hidden_dim=3 norm_eps=1e-6 seq_offsets=0,4,4,10 "
    "max_seq_len=7 attn_alpha=0.2 uvqk_bias norm_weight norm_bias num_targets=1,0,2",
    "T=9 D=5 W=12 num_heads=1 attn_dim=3 hidden_dim=3 norm_eps=1e-6 seq_offsets=0,6,9 "
    "max_seq_len=6 "
    "attn_alpha=0.2 silu_vqk=true recompute_uvqk=true recompute_normed_x=true P=11 pos_bias C=12 "
    "time_bias q_time=..60 k_time=..60",
    NULL,
};

const fg_op fgi_op_hstu_preprocess_attention = {
    .name = "hstu_preprocess_attention",
    .inputs = {ATTENTION_INPUTS(OFFSETS_RULE),
               {"x", "T D", .saved = true},
               {"uvqk_weight", "D W", FG_WEIGHT, .saved = true},
               {"uvqk_bias", "W", FG_WEIGHT, .optional = true, .saved = true},
               {"norm_weight", "D", FG_WEIGHT, .optional = true, .saved = true},
               {"norm_bias", "D", FG_WEIGHT, .optional = true, .saved = true}},
    .outputs = {{"silu_u", "T U"}, {"out", "T H V"}},
    .options = {ATTENTION_OPTIONS,
                {"norm_eps", FG_POSITIVE, .required = true},
                {"num_heads", FG_SIZE, .required = true},
                {"attn_dim", FG_SIZE, .required = true},
                {"hidden_dim", FG_SIZE, .required = true},
                {"silu_vqk", FG_FLAG},
                {"recompute_uvqk", FG_FLAG, .alias = "recompute_uvqk_in_backward"},
                {"recompute_normed_x", FG_FLAG, .alias = "recompute_normed_x_in_backward"}},
    .check = check,
    .implementations = implementations,
    .examples = examples,
};

fg_hstu_halves fg_hstu_preprocess_attention(fg_tensor x, fg_hstu_projection projection,
                                            fg_sequences sequences, fg_hstu_options options) {
    fg_call call = fgi_attention_call(sequences, options, projection.attn_dim);
    call.inputs[X] = x;
    call.inputs[UVQK_WEIGHT] = projection.uvqk_weight;
    call.inputs[UVQK_BIAS] = projection.uvqk_bias;
    call.inputs[NORM_WEIGHT] = projection.norm_weight;
    call.inputs[NORM_BIAS] = projection.norm_bias;
    call.options[NORM_EPS] = projection.norm_eps != 0 ? projection.norm_eps : 1e-6;
    call.options[NUM_HEADS] = projection.num_heads;
    call.options[ATTN_DIM] = projection.attn_dim;
    call.options[HIDDEN_DIM] = projection.hidden_dim;
    call.options[SILU_VQK] = projection.silu_vqk;
    call.options[RECOMPUTE_UVQK] = projection.recompute_uvqk;
    call.options[RECOMPUTE_NORMED_X] = projection.recompute_normed_x;
    fg_outputs outputs = fg_apply(&fgi_op_hstu_preprocess_attention, &call);
    return (fg_hstu_halves){outputs.at[SILU_U], outputs.at[OUT]};
}
