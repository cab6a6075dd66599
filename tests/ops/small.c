// The fused kernels of a narrow model's step, held against f64 row by row. fg_compare_op also gives
// them rows with gaps, and gradients to add to.
#include "tests/support.h"

typedef struct {
    const char *op, *kernel, *example;
} Case;

#define UVQK "hstu_preprocess_attention", "hstu_small_uvqk_backward"
#define OUTPUT "hstu_output", "hstu_small_output_backward"
#define COSINE "cosine_softmax", "cosine_softmax_backward"
#define ATTENTION " norm_eps=1e-6 attn_alpha=0.2 uvqk_weight=-0.3:0.3 "

// The widths take each size of copy, and 20,000 rows are more than one tile for each block.
static const Case blocks[] = {
    {UVQK, "T=300 D=50 W=200 num_heads=2 attn_dim=25 hidden_dim=25 silu_vqk=true" ATTENTION
           "seq_offsets=0,190,190,290 max_seq_len=211 P=421 pos_bias"},
    {UVQK, "T=129 D=64 W=256 num_heads=1 attn_dim=64 hidden_dim=64 recompute_uvqk=true" ATTENTION
           "seq_offsets=0,129 max_seq_len=129"},
    {UVQK, "T=17 D=37 W=72 num_heads=3 attn_dim=5 hidden_dim=7 silu_vqk=true" ATTENTION
           "seq_offsets=0,9,17 max_seq_len=9"},
    {UVQK, "T=20000 D=10 W=12 num_heads=1 attn_dim=2 hidden_dim=4 silu_vqk=true" ATTENTION
           "seq_offsets=0,5 max_seq_len=5"},
    {UVQK,
     "T=0 D=8 W=8 num_heads=1 attn_dim=2 hidden_dim=2" ATTENTION "seq_offsets=0 max_seq_len=5"},
    {UVQK, "T=70 D=20 W=96 num_heads=2 attn_dim=17 hidden_dim=7" ATTENTION
           "seq_offsets=0,30,61 max_seq_len=40"},
    {UVQK, "T=300 D=30 W=180 num_heads=5 attn_dim=9 hidden_dim=9 silu_vqk=true" ATTENTION
           "seq_offsets=0,300 max_seq_len=300"},
    {OUTPUT, "T=300 H=2 V=25 U=50 D=50 x bias dropout=0.2"},
    {OUTPUT, "T=129 H=1 V=64 U=64 D=64 x dropout=0.5"},
    {OUTPUT, "T=17 H=3 V=7 U=21 D=37 bias"},
    {OUTPUT, "T=20000 H=1 V=13 U=13 D=6 x bias dropout=0.1"},
    {OUTPUT, "T=0 H=1 V=8 U=8 D=8 bias"},
};

// With few items a row draws each many times; with many, they span several blocks.
static const Case losses[] = {
    {COSINE, "...=300 D=50 I=1100 targets=..1100 temperature=0.05"},
    {COSINE, "...=6 D=64 I=5 targets=4,-1,0,0,-1,2 negatives=301 temperature=0.5 eps=9"},
    {COSINE, "...=9000 D=9 I=700 negatives=3 targets=..700"},
    {COSINE, "...=0 D=8 I=4 targets=..4"},
    {COSINE, "...=70 D=33 I=32768 targets=..32768 negatives=129 temperature=0.25"},
    {COSINE, "...=130 D=16 I=2 targets=..2 negatives=1000 temperature=0.5"},
    {COSINE, "...=200 D=20 I=90 targets=..90 temperature=0.015625"},
    {COSINE, "...=2 D=8 I=4 targets=-1,-1"},
    {COSINE, "...=700 D=128 I=1100 targets=..1100 temperature=0.05"},
    {COSINE, "...=5 D=65 I=40 targets=4,-1,0,39,2 negatives=301 temperature=0.5"},
    {COSINE, "...=133 D=177 I=600 targets=..600 temperature=0.1"},
    {COSINE, "...=70 D=256 I=32768 targets=..32768 temperature=0.25"},
};

static void check(int backend, bool deterministic, Case c) {
    fg_context *fg = open_repeatable(backend, deterministic);
    const fg_op *op = fg_find_op(c.op);
    fg_call call = fg_example(fg, op, c.example);
    fg_op_comparison result =
        fg_compare_op(op, &call, (fg_compare_op_options){.reference = open_backend(CPU_F64)});
    ck_assert_msg(result.passed, "%s, %s: %s", c.op, c.example,
                  fg_error(fg) ? fg_error(fg) : result.diagnosis.text);
    ck_assert_msg(fg_kernel_variant(fg, c.kernel), "%s", c.example);
}

START_TEST(a_narrow_block_agrees_with_f64) {
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        check(CUDA_BF16, false, blocks[i]);
        check(CUDA_BF16, true, blocks[i]);
        check(CUDA_F16, false, blocks[i]);
    }
}

START_TEST(a_small_catalogues_softmax_agrees_with_f64) {
    for (size_t i = 0; i < sizeof losses / sizeof *losses; i++) {
        check(CUDA_BF16, false, losses[i]);
        bool one_group =
            !strstr(losses[i].example, "negatives=") || strstr(losses[i].example, "negatives=3 ");
        if (one_group) check(CUDA_F16, false, losses[i]);
    }
}

enum { ROWS = 700, DIM = 22, HEADS = 2, HEAD = 9, ITEMS = 40, LONGEST = 200 };

typedef struct {
    fg_tensor items, positions, uvqk, weight, bias;
    fg_tensor indices, places, targets, offsets;
} Model;

static fg_tensor leaf(fg_context *fg, fg_shape shape, double deviation) {
    return fg_require_grad(fg_normal(fg, shape, deviation));
}

static fg_tensor random_indices(fg_context *fg, uint64_t state, int64_t least, int64_t most) {
    int64_t values[ROWS];
    for (int i = 0; i < ROWS; i++) values[i] = pick(&state, least, most);
    return fg_integers(fg, fg_shape1(ROWS), values);
}

static Model make_model(fg_context *fg) {
    return (Model){leaf(fg, fg_shape2(ITEMS, DIM), 1),
                   leaf(fg, fg_shape2(LONGEST, DIM), 1),
                   leaf(fg, fg_shape2(DIM, 4L * HEADS * HEAD), 0.3),
                   leaf(fg, fg_shape2(DIM, 1L * HEADS * HEAD), 0.3),
                   leaf(fg, fg_shape1(DIM), 1),
                   random_indices(fg, 1, 0, ITEMS - 1),
                   random_indices(fg, 2, 0, LONGEST - 1),
                   random_indices(fg, 3, -1, ITEMS - 1),
                   fg_offsets(fg, 4, (int64_t[]){0, 200, 350, 500, 690})};
}

// Norm weights of 1 change no value, but a block that has them takes the general kernels.
static fg_tensor run_block(const Model *m, fg_tensor x, bool fused) {
    fg_hstu_projection projection = {HEADS, HEAD, HEAD, m->uvqk, .silu_vqk = true};
    fg_hstu_gate gate = {m->weight, m->bias, .dropout = 0.3};
    if (!fused) {
        projection.norm_weight = fg_full(x.context, fg_dtype_of(x), fg_shape1(DIM), 1);
        gate.norm_weight = fg_slice(projection.norm_weight, 0, 0, 1L * HEADS * HEAD);
    }
    fg_hstu_halves halves = fg_hstu_preprocess_attention(x, projection, (fg_sequences){m->offsets},
                                                         (fg_hstu_options){LONGEST});
    return fg_hstu_output(halves, x, gate);
}

static fg_tensor fused_loss(const Model *m) {
    fg_input_tables tables = {m->items, m->positions, .scale = 2, .dropout = 0.2};
    fg_tensor y = run_block(m, fg_input_embedding(tables, m->indices, m->places), true);
    return fg_cosine_softmax(y, m->items, m->targets, (fg_sampling){20, 0.25}, 1e-3);
}

static fg_tensor plain_loss(const Model *m) {
    fg_tensor x = fg_add(fg_scale(fg_embedding(m->items, m->indices), 2),
                         fg_embedding(m->positions, m->places));
    fg_tensor y = fg_l2_norm(run_block(m, fg_dropout(x, 0.2), false), 1e-3);
    return fg_sampled_softmax(y, fg_l2_norm(m->items, 1e-3), m->targets, (fg_sampling){20, 0.25});
}

typedef struct {
    fg_tensor at[6]; // the loss, and the gradients
} Results;

static Results results_of(fg_context *fg, fg_tensor (*loss_of)(const Model *)) {
    Model m = make_model(fg);
    fg_tensor loss = loss_of(&m);
    fg_backward(loss);
    return (Results){{loss, fg_grad(m.items), fg_grad(m.positions), fg_grad(m.uvqk),
                      fg_grad(m.weight), fg_grad(m.bias)}};
}

START_TEST(a_fused_model_equals_its_plain_stages) {
    fg_context *fused = open_backend(_i), *plain = open_backend(_i);
    Results got = results_of(fused, fused_loss), wanted = results_of(plain, plain_loss);
    for (int i = 0; i < 6; i++) expect_close("a result", got.at[i], values_of(wanted.at[i]));
    ck_assert_ptr_null(fg_kernel_variant(plain, "hstu_small_uvqk"));
    ck_assert_ptr_null(fg_kernel_variant(plain, "hstu_small_output"));
    if (_i >= CUDA_F32) return;
    ck_assert_ptr_nonnull(fg_kernel_variant(fused, "hstu_small_uvqk"));
    ck_assert_ptr_nonnull(fg_kernel_variant(fused, "hstu_small_output"));
}

START_TEST(it_repeats_bit_for_bit) {
    Results first = results_of(open_repeatable(_i, true), fused_loss);
    for (int run = 0; run < 3; run++) {
        Results again = results_of(open_repeatable(_i, true), fused_loss);
        for (int i = 0; i < 6; i++) ck_assert(same_bits(again.at[i], first.at[i]));
    }
}

void ops_small_tests(Tests *tests) {
    add_on_backends(tests, a_fused_model_equals_its_plain_stages);
    add_on_backends(tests, it_repeats_bit_for_bit);
    add_on_hopper(tests, a_narrow_block_agrees_with_f64);
    add_on_hopper(tests, a_small_catalogues_softmax_agrees_with_f64);
}
