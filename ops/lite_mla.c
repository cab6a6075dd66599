// lite_mla: the projection to q, k and v, ReLU linear attention, and the output's projection.
//
// Forward keeps the first projection, attention's output, the summaries, and for the general
// kernels a scale for each token and head. Backward gathers dq, dk and dv in one packed matrix.
#include "kernels/lite_mla.h"
#include "projection.h"
#include <float.h>
#include <fusegrad/lite_mla.h>
#include <inttypes.h>

enum { X, QKV_WEIGHT, QKV_BIAS, PROJ_WEIGHT, PROJ_BIAS, SEQ_OFFSETS };
enum { NUM_HEADS, EPS, CAUSAL };
enum { KEPT_QKV, KEPT_OUT, KEPT_SUMMARIES, KEPT_SCALES };

static bool check(fg_node *node) {
    int64_t channels = fg_size(node, 'C'), heads = (int64_t)fg_node_option(node, NUM_HEADS);
    fg_shape shape = fg_input_shape(node, X);
    if (channels == 0 || channels % heads != 0)
        return fg_node_fail(node,
                            "x's %" PRId64 " channels do not make num_heads = %" PRId64 " heads",
                            channels, heads);
    if (!fg_has_input(node, SEQ_OFFSETS) && shape.rank != 3)
        return fg_node_fail(node, "x has shape %s, but without seq_offsets needs [B N C]",
                            fg_show_shape(shape).text);
    if (fg_has_input(node, SEQ_OFFSETS) && fg_size(node, 'E') == 0)
        return fg_node_fail(node, "seq_offsets is empty: it starts with 0");
    if (fg_node_option(node, EPS) < (fg_node_wide(node) == FG_F64 ? DBL_MIN : FLT_MIN))
        return fg_node_fail(node, "eps is %g, too small to divide by in %s",
                            fg_node_option(node, EPS), fg_dtype_name(fg_node_wide(node)));
    return fg_derive_size(node, 'W', 3 * channels, "3 * C");
}

static bool is_tuned(const fg_node *node) {
    int64_t size = fg_size(node, 'C') / (int64_t)fg_node_option(node, NUM_HEADS);
    int64_t rows = fg_input_rows(node, X);
    bool has_sequences = !fg_has_input(node, SEQ_OFFSETS) || fg_size(node, 'E') > 1;
    return fg_node_on_hopper(node) && fg_node_option(node, CAUSAL) == 0 && has_sequences &&
           rows > 0 && rows < INT32_MAX / 2 && (size == 16 || size == 32 || size == 64);
}

// Longer spans have fewer summaries to add up, but must leave a few for each multiprocessor.
static int64_t span_rows(const fg_node *node) {
    if (fg_node_option(node, CAUSAL) != 0) return MLA_CHUNK;
    enum { SHORTEST = 4 * MLA_CHUNK, LONGEST = 16 * MLA_CHUNK, PANEL = 64, LEAST_BLOCKS = 256 };
    int64_t span = SHORTEST, panel_rows = fg_input_rows(node, X) * fg_size(node, 'C') / PANEL;
    while (is_tuned(node) && span < LONGEST && panel_rows / (2 * span) >= LEAST_BLOCKS) span *= 2;
    return span;
}

static LiteMlaArgs describe_attention(fg_node *node) {
    fg_context *fg = fg_node_context(node);
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    int64_t rows = fg_input_rows(node, X), channels = fg_size(node, 'C');
    int64_t heads = (int64_t)fg_node_option(node, NUM_HEADS);
    LiteMlaArgs a = {.qkv = fg_kept(node, KEPT_QKV, dtype, rows, 3 * channels),
                     .out = fg_kept(node, KEPT_OUT, dtype, rows, channels),
                     .offsets = fg_input_indices(node, SEQ_OFFSETS),
                     .rows = rows,
                     .sequences = fg_has_input(node, SEQ_OFFSETS) ? fg_size(node, 'E') - 1
                                                                  : fg_input_shape(node, X).size[0],
                     .heads = heads,
                     .size = channels / heads,
                     .span = span_rows(node),
                     .eps = fg_node_option(node, EPS),
                     .causal = fg_node_option(node, CAUSAL) != 0};
    if (!is_tuned(node)) a.scales = fg_kept(node, KEPT_SCALES, wide, rows, heads).data;
    a.summaries =
        fg_kept(node, KEPT_SUMMARIES, wide, mla_slots(&a) * heads, mla_summary_size(&a)).data;
    if (fg_node_on_cpu(node))
        a.cpu_space = fg_scratch(node, wide, fg_config_of(fg).threads, mla_cpu_space(&a)).data;
    return a;
}

static Projection describe_projection(const fg_node *node, fg_rows x, int weight, int bias) {
    return (Projection){x,
                        weight,
                        bias,
                        fg_input_rows(node, X),
                        fg_size(node, 'C'),
                        fg_input_rows(node, weight),
                        .weight_transposed = true};
}

static Projection to_qkv(fg_node *node) {
    return describe_projection(node, fg_input(node, X), QKV_WEIGHT, QKV_BIAS);
}

static Projection to_output(const fg_node *node, fg_rows attention) {
    return describe_projection(node, attention, PROJ_WEIGHT, PROJ_BIAS);
}

static void forward(fg_node *node) {
    if (!check(node)) return;
    LiteMlaArgs a = describe_attention(node);
    fg_project(node, to_qkv(node), (fg_rows){0}, a.qkv);
    fg_run_kernel(node, is_tuned(node) ? "lite_mla_plain_forward" : "lite_mla_forward", &a,
                  sizeof a);
    fg_project(node, to_output(node, a.out), (fg_rows){0}, fg_output(node, 0));
}

// The tuned kernels work in place: d_out takes the place of out, and d_qkv that of qkv.
static void backward(fg_node *node) {
    LiteMlaArgs a = describe_attention(node);
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    fg_rows dy = fg_cotangent(node, 0);
    int64_t channels = fg_size(node, 'C');
    bool tuned = is_tuned(node);
    fg_project_backward(node, to_output(node, a.out), dy, (fg_rows){0});
    if (!fg_needs_gradient(node, X) && !fg_needs_gradient(node, QKV_WEIGHT) &&
        !fg_needs_gradient(node, QKV_BIAS))
        return;
    a.d_out = tuned ? a.out : fg_scratch(node, dtype, a.rows, channels);
    a.d_qkv = tuned ? a.qkv : fg_scratch(node, dtype, a.rows, 3 * channels);
    a.d_summaries = fg_scratch(node, wide, mla_slots(&a) * a.heads, mla_summary_size(&a)).data;
    if (!tuned) a.shifts = fg_scratch(node, wide, a.rows, a.heads).data;
    fg_project(node, (Projection){dy, PROJ_WEIGHT, NO_INPUT, a.rows, channels, channels},
               (fg_rows){0}, a.d_out);
    fg_run_kernel(node, tuned ? "lite_mla_plain_backward" : "lite_mla_backward", &a, sizeof a);
    fg_project_backward(node, to_qkv(node), a.d_qkv, fg_gradient(node, X));
}

// With heads this small, a token's weights can all be nearly 0; a large eps keeps that harmless.
static const char *const examples[] = {
    "...=2x5 C=6 W=18 num_heads=2 eps=0.5 qkv_weight=-0.6:0.6 qkv_bias proj_bias",
    "...=270 C=3 W=9 num_heads=1 eps=0.5 qkv_weight=-1:1 seq_offsets=0,3,3,267",
    "...=2x67 C=4 W=12 num_heads=2 eps=0.5 qkv_weight=-1:1 causal=true proj_bias",
    "...=140 C=3 W=9 num_heads=1 eps=0.5 causal=true qkv_bias seq_offsets=0,0,5,138",
    NULL,
};

const fg_op fg_op_lite_mla = {
    .name = "lite_mla",
    .inputs = {{"x", "... C", .saved = true},
               {"qkv_weight", "W C", FG_WEIGHT, .saved = true},
               {"qkv_bias", "W", FG_WEIGHT, .optional = true},
               {"proj_weight", "C C", FG_WEIGHT, .saved = true},
               {"proj_bias", "C", FG_WEIGHT, .optional = true},
               {"seq_offsets", "E", FG_INDEX, .optional = true, .saved = true,
                .rule = "offsets rise from 0, to at most the number of rows"}},
    .outputs = {{"y", "... C"}},
    .options = {{"num_heads", FG_SIZE, .required = true},
                {"eps", FG_POSITIVE, 1e-15},
                {"causal", FG_FLAG}},
    .forward = forward,
    .backward = backward,
    .examples = examples,
};

fg_tensor fg_lite_mla(fg_tensor x, fg_tensor seq_offsets, fg_lite_mla_options o) {
    fg_call call = {{x, o.qkv_weight, o.qkv_bias, o.proj_weight, o.proj_bias, seq_offsets},
                    {o.num_heads, o.eps != 0 ? o.eps : 1e-15, o.causal}};
    return fg_apply(&fg_op_lite_mla, &call).at[0];
}
