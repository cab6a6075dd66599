// The HSTU block of Zhai et al. (2024), with the paper's initial values.
#include "layer.h"
#include <math.h>
#include <stdlib.h>

enum { TIME_BUCKETS = 129 };

static const double NORM_EPS = 1e-6;

typedef struct {
    fg_hstu_projection projection;
    fg_hstu_options attention;
    fg_hstu_gate gate;
    int target_room;
} Block;

// Targets get room beyond max_seq_len. That also divides attention's output, whose norm takes the
// factor out again if its eps is scaled to match.
static fg_tensor run(const void *state, fg_tensor x, fg_sequences sequences) {
    Block block = *(const Block *)state;
    if (!fg_is_absent(sequences.num_targets) && block.target_room > 0) {
        double length = block.attention.max_seq_len;
        block.attention.max_seq_len += block.target_room;
        block.gate.norm_eps *= pow(length / block.attention.max_seq_len, 2);
    }
    fg_hstu_halves halves =
        fg_hstu_preprocess_attention(x, block.projection, sequences, block.attention);
    return fg_hstu_output(halves, x, block.gate);
}

// The state is a window of the last max_seq_len tokens, with the newest at its end. So each place
// in it always has the same position bias, and a place with no token yet has a value of 0.
enum { KEYS, VALUES, TIMES };

static fg_layer_state start(const void *state, fg_context *fg, int64_t sequences) {
    const Block *block = state;
    int64_t length = block->attention.max_seq_len;
    fg_shape window =
        FG_SHAPE(sequences, block->projection.num_heads, length, block->projection.attn_dim);
    fg_dtype dtype = fg_config_of(fg).dtype;
    fg_layer_state zeros = {
        {[KEYS] = fg_full(fg, dtype, window, 0), [VALUES] = fg_full(fg, dtype, window, 0)}};
    if (!fg_is_absent(block->attention.time_bias))
        zeros.at[TIMES] = fg_full(fg, FG_I64, FG_SHAPE(sequences, length), 0);
    return zeros;
}

static int64_t bucket_of(int64_t a, int64_t b) {
    uint64_t gap = a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a;
    return (int64_t)fmin(log(fmax((double)gap, 1)) / 0.301, TIME_BUCKETS - 1);
}

// [B, 1, 1, N]. No op subtracts integers, so the host keeps the window of times, and finds buckets.
static fg_tensor time_biases(const Block *block, fg_tensor window, fg_sequences times) {
    fg_context *fg = block->attention.time_bias.context;
    int64_t sequences = fg_shape_of(window).size[0], length = block->attention.max_seq_len,
            count = sequences * length;
    if (fg_count(window) != count || fg_count(times.q_time) != sequences ||
        fg_count(times.k_time) != sequences)
        fg_fail(fg, "layer: a time bias needs a q_time and a k_time for each sequence");
    int64_t *kept = calloc((size_t)(count + 2 * sequences + 1), sizeof *kept);
    if (!kept) fg_fail(fg, "layer: out of memory on the host");
    if (kept && !fg_error(fg) && fg_read(window, FG_I64, kept)) {
        int64_t *q_time = kept + count, *k_time = q_time + sequences;
        fg_read(times.q_time, FG_I64, q_time);
        fg_read(times.k_time, FG_I64, k_time);
        for (int64_t i = 0; i < count; i++)
            kept[i] = (i + 1) % length ? kept[i + 1] : k_time[i / length];
        fg_write(window, FG_I64, kept);
        for (int64_t i = 0; i < count; i++) kept[i] = bucket_of(q_time[i / length], kept[i]);
    }
    fg_tensor buckets = fg_integers(fg, FG_SHAPE(sequences, 1, 1, length), kept);
    free(kept);
    return fg_squeeze(fg_embedding(fg_unsqueeze(block->attention.time_bias, 1), buckets), -1);
}

static fg_tensor step(const void *state, fg_tensor x, fg_layer_state before, fg_sequences times) {
    const Block *block = state;
    fg_hstu_projection p = block->projection;
    int64_t sequences = fg_shape_of(x).size[0], heads = p.num_heads,
            length = block->attention.max_seq_len;
    fg_tensor packed = fg_matmul(fg_layer_norm(x, p.norm_weight, p.norm_bias, p.norm_eps),
                                 p.uvqk_weight),
              uvqk[4];
    if (!fg_is_absent(p.uvqk_bias)) packed = fg_add(packed, p.uvqk_bias);
    for (int i = 0; i < 4; i++) { // (4.10)
        uvqk[i] = fg_slice(fg_reshape(packed, FG_SHAPE(sequences, 4 * heads, 1, p.attn_dim)), 1,
                           i * heads, heads);
        if (i == 0 || p.silu_vqk) uvqk[i] = fg_silu(uvqk[i]);
    }
    fg_tensor keys = fgi_push(before.at[KEYS], uvqk[3], 2),
              values = fgi_push(before.at[VALUES], uvqk[1], 2);
    fg_tensor s = fg_reshape(fg_matmul(keys, fg_transpose(uvqk[2], 2, 3)),
                             FG_SHAPE(sequences, heads, 1, length));
    if (!fg_is_absent(block->attention.pos_bias))
        s = fg_add(s, fg_slice(block->attention.pos_bias, 0, 0, length)); // (4.1), where alpha is 1
    if (!fg_is_absent(block->attention.time_bias))
        s = fg_add(s, time_biases(block, before.at[TIMES], times));
    fg_tensor o = fg_scale(fg_matmul(fg_silu(s), values), 1 / (double)length); // (4.2)
    return fg_hstu_output((fg_hstu_halves){fg_reshape(uvqk[0], fg_shape_of(x)), fg_squeeze(o, 2)},
                          x, block->gate);
}

static void make_production_form(const LayerBuilder *builder, Block *block) {
    int64_t dim = builder->options.dim;
    fg_init zeros = {.no_decay = true};
    block->projection.silu_vqk = false;
    block->projection.norm_weight = fgi_norm_weight(builder, "norm_weight", dim);
    block->projection.norm_bias = fgi_layer_parameter(builder, "norm_bias", fg_shape1(dim), zeros);
    block->projection.uvqk_bias =
        fgi_layer_parameter(builder, "uvqk_bias", fg_shape1(4 * dim), zeros);
    block->gate.norm_weight = fgi_norm_weight(builder, "output_norm_weight", dim);
    block->gate.norm_bias = fgi_layer_parameter(builder, "output_norm_bias", fg_shape1(dim), zeros);
}

static fg_layer make(const LayerBuilder *builder) {
    fg_layer_options o = builder->options;
    int64_t dim = o.dim, length = o.max_seq_len;
    fg_init small = {.normal = 0.02}, xavier = {.uniform = sqrt(3.0 / o.dim)};
    Block *block = fg_allocate(builder->fg, 1, sizeof *block);
    if (!block) return (fg_layer){0};
    *block = (Block){.projection = {o.heads, o.dim / o.heads, o.dim / o.heads, .norm_eps = NORM_EPS,
                                    .silu_vqk = true},
                     .attention = {o.max_seq_len, .attn_alpha = 1, .non_causal = o.non_causal},
                     .gate = {.norm_eps = NORM_EPS, .dropout = o.dropout},
                     .target_room = o.target_room};
    block->projection.uvqk_weight =
        fgi_layer_parameter(builder, "uvqk_weight", fg_shape2(dim, 4 * dim), small);
    if (!o.no_position_bias)
        block->attention.pos_bias =
            fgi_layer_parameter(builder, "pos_bias", fg_shape1(2 * length - 1), small);
    if (o.time_bias)
        block->attention.time_bias =
            fgi_layer_parameter(builder, "time_bias", fg_shape1(TIME_BUCKETS), small);
    block->gate.weight = fgi_layer_parameter(builder, "output_weight", fg_shape2(dim, dim), xavier);
    block->gate.bias = fgi_layer_parameter(builder, "output_bias", fg_shape1(dim),
                                           (fg_init){.uniform = 1 / sqrt(o.dim)});
    if (o.kind == FG_HSTU_PRODUCTION) make_production_form(builder, block);
    return (fg_layer){run, block, start, o.non_causal ? NULL : step, .takes_targets = true};
}

const LayerKind fgi_hstu_layer = {
    make, FG_MAX_DIM, 256, .has_window = true, .has_biases = true, .may_be_non_causal = true};
