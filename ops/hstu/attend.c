// Attention's arguments, its general kernels, and the choice among all.
#include "attend.h"
#include <inttypes.h>
#include <math.h>

// A gap is in bucket b from ceil(exp(b * width)) on. Gaps of 0 and 1 share bucket 0.
static void tabulate_buckets(HstuArgs *args, int64_t buckets) {
    args->buckets = (int)smaller(buckets, HSTU_BUCKETS);
    for (int b = 1; b < args->buckets; b++)
        args->bucket_starts[b] = (uint64_t)ceil(exp(b * HSTU_BUCKET_WIDTH));
}

HstuArgs fgi_attention_args(fg_node *node, Qkv qkv, fg_rows out) {
    HstuArgs args = {.q = qkv.q,
                     .k = qkv.k,
                     .v = qkv.v,
                     .out = out,
                     .offsets = fg_input_indices(node, SEQ_OFFSETS),
                     .num_targets = fg_input_indices(node, NUM_TARGETS),
                     .pos_bias = fg_input(node, POS_BIAS).data,
                     .time_bias = fg_input(node, TIME_BIAS).data,
                     .q_time = fg_input(node, Q_TIME).data,
                     .k_time = fg_input(node, K_TIME).data,
                     .rows = fg_size(node, 'T'),
                     .sequences = fg_size(node, 'B'),
                     .heads = fg_size(node, 'H'),
                     .attn_dim = fg_size(node, 'A'),
                     .out_dim = fg_size(node, 'V'),
                     .hidden_dim = fg_size(node, 'V'),
                     .max_seq_len = (int)fg_node_option(node, MAX_SEQ_LEN),
                     .window = (int)fg_node_option(node, MAX_ATTN_LEN),
                     .context = (int)fg_node_option(node, CONTEXTUAL_SEQ_LEN),
                     .causal = fg_node_option(node, CAUSAL) != 0,
                     .sort_by_length = fg_node_option(node, SORT_BY_LENGTH) != 0,
                     .alpha = fg_node_option(node, ATTN_ALPHA)};
    if (qkv.padded_heads) {
        args.attn_dim = head_pitch((int)args.attn_dim, true);
        args.hidden_dim = head_pitch((int)args.hidden_dim, true);
    }
    tabulate_buckets(&args, fg_size(node, 'C'));
    if (!fgi_on_cpu(node)) return args;
    int threads = fg_config_of(fg_node_context(node)).threads;
    args.cpu_space = fg_scratch(node, FG_F64, threads, hstu_cpu_bytes(&args) / 8).data;
    if (args.sort_by_length) args.cpu_order = fg_scratch(node, FG_I64, args.sequences, 1).data;
    return args;
}

HstuBackwardArgs fgi_attention_backward_args(fg_node *node, Qkv qkv, fg_rows d_out, Qkv gradients) {
    return (HstuBackwardArgs){fgi_attention_args(node, qkv, (fg_rows){0}), d_out, gradients.q,
                              gradients.k, gradients.v};
}

static Qkv each_of(fg_node *node, fg_rows (*get)(fg_node *, int)) {
    return (Qkv){get(node, ATTENTION_Q), get(node, ATTENTION_K), get(node, ATTENTION_V)};
}

HstuArgs fgi_attention_op_args(fg_node *node) {
    return fgi_attention_args(node, each_of(node, fg_input), fg_output(node, 0));
}

HstuBackwardArgs fgi_attention_op_backward_args(fg_node *node) {
    return fgi_attention_backward_args(node, each_of(node, fg_input), fg_cotangent(node, 0),
                                       each_of(node, fg_gradient));
}

// Enough workers to keep the device evenly busy, within 16 million partial sums.
void fgi_allocate_bias_partials(fg_node *node, HstuBackwardArgs *args, int64_t tasks) {
    if (!fg_needs_gradient(node, POS_BIAS) && !fg_needs_gradient(node, TIME_BIAS)) return;
    int64_t width = hstu_partial_width(&args->forward);
    int64_t most = smaller(fgi_on_cpu(node) ? 256 : 2048, (1 << 24) / larger(width, 1));
    args->parts = larger(smaller(tasks, most), fgi_on_cpu(node) ? 1 : HSTU_TILED_WARPS);
    args->partials = fg_scratch(node, fg_node_wide(node), args->parts, width).data;
}

// time_bias may have more buckets than any gap can reach, so its gradient starts from zeros.
void fgi_sum_bias_partials(fg_node *node, const HstuBackwardArgs *args) {
    const HstuArgs *a = &args->forward;
    fg_dtype wide = fg_node_wide(node);
    fg_rows positions = {args->partials, hstu_partial_width(a)};
    fg_rows times = fg_columns_from(positions, wide, hstu_pos_entries(a));
    fg_column_sums(node, wide, positions, args->parts, hstu_pos_entries(a),
                   fg_gradient(node, POS_BIAS));
    fg_column_sums(node, wide, times, args->parts, a->buckets, fg_gradient_sum(node, TIME_BIAS));
}

static void attend_general(fg_node *node, HstuArgs args) {
    int64_t widest = larger(args.attn_dim, args.hidden_dim);
    if (!fgi_on_cpu(node) && widest > HSTU_MAX_HEAD)
        fg_node_fail(node, "a head has size %" PRId64 ", over CUDA's limit of %d", widest,
                     HSTU_MAX_HEAD);
    LAUNCH(node, hstu_forward, &args);
}

// A task is a head of a sequence on the CPU, and of a tile of 64 rows on the GPU.
static void attend_general_backward(fg_node *node, HstuBackwardArgs args) {
    const HstuArgs *a = &args.forward;
    int64_t tiles = (fgi_on_cpu(node) ? 0 : a->rows / 64) + a->sequences;
    fgi_allocate_bias_partials(node, &args, tiles * a->heads);
    LAUNCH(node, hstu_backward, &args);
    fgi_sum_bias_partials(node, &args);
}

static void forward(fg_node *node) {
    attend_general(node, fgi_attention_op_args(node));
}

static void backward(fg_node *node) {
    attend_general_backward(node, fgi_attention_op_backward_args(node));
}

const fg_implementation fgi_attention_general = {"general", NULL, forward, backward};

void fgi_attend(fg_node *node, HstuArgs args) {
    if (fgi_attention_is_short(node) && !args.newest)
        LAUNCH(node, hstu_short_forward, &args);
    else if (fgi_attention_is_tiled(node))
        fgi_attend_tiled(node, args);
    else
        attend_general(node, args);
}

// Heads were padded for the short kernels, even if backward runs in a context that would not.
void fgi_attend_backward(fg_node *node, HstuBackwardArgs args) {
    bool padded = args.forward.attn_dim != fg_size(node, 'A') ||
                  args.forward.hidden_dim != fg_size(node, 'V');
    if (padded || fgi_attention_is_short(node))
        fgi_attend_short_backward(node, args);
    else if (fgi_attention_is_tiled(node))
        fgi_attend_tiled_backward(node, args);
    else
        attend_general_backward(node, args);
}
