// hstu_cached_attention: attention for each sequence's newest tokens alone, against a cache.
#include "attend.h"
#include <inttypes.h>

static bool check(fg_node *node) {
    if (!fgi_check_attention(node)) return false;
    int64_t queries = fg_size(node, 'N'), sequences = fg_size(node, 'B');
    int64_t newest = queries / larger(sequences, 1);
    if (newest * sequences != queries)
        return fg_node_fail(node, "%" PRId64 " sequences cannot share q's %" PRId64 " rows equally",
                            sequences, queries);
    return (queries <= fg_size(node, 'T') &&
            newest <= (int64_t)fg_node_option(node, MAX_SEQ_LEN)) ||
           fg_node_fail(
               node, "q has %" PRId64 " rows for each sequence, more than k or max_seq_len allows",
               newest);
}

static void forward(fg_node *node) {
    HstuArgs args = fgi_attention_op_args(node);
    if (fg_size(node, 'N') == 0) return;
    args.newest = (int)(fg_size(node, 'N') / args.sequences);
    args.lengths = fg_input_indices(node, CACHE_LENGTHS);
    fgi_attend(node, args);
}

const fg_op fgi_op_hstu_cached_attention = {
    .name = "hstu_cached_attention",
    .inputs = {ATTENTION_INPUTS(OFFSETS_RULE ", with room for each sequence's queries"),
               {"q", "N H A"},
               {"k", "T H A"},
               {"v", "T H V"},
               {"lengths", "B", FG_INDEX, .optional = true,
                .rule = "a length counts its sequence's queries, and fits between its offsets"}},
    .outputs = {{"out", "N H V"}},
    .options = {ATTENTION_OPTIONS},
    .check = check,
    .forward = forward,
    .examples =
        (const char *const[]){
            "N=4 T=90 H=2 A=3 V=5 seq_offsets=0,4,90 max_seq_len=90 attn_alpha=0.6",
            "N=6 T=40 H=1 A=8 V=8 seq_offsets=0,20,40 lengths=3,17 num_targets=2,3 max_seq_len=20 "
            "attn_alpha=0.5 P=39 pos_bias",
            NULL},
};

fg_tensor fg_hstu_cached_attention(fg_tensor q, fg_hstu_cache cache, fg_sequences sequences,
                                   fg_hstu_options options) {
    fg_call call = fgi_attention_call(sequences, options, fg_shape_of(q).size[2]);
    call.inputs[ATTENTION_Q] = q;
    call.inputs[ATTENTION_K] = cache.k;
    call.inputs[ATTENTION_V] = cache.v;
    call.inputs[CACHE_LENGTHS] = cache.lengths;
    return fg_apply(&fgi_op_hstu_cached_attention, &call).at[0];
}
