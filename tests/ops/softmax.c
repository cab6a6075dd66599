// The softmax losses whose rows share their classes, and the draw of shared negatives.
#include "tests/support.h"

// Both logits are 0 but for the bias, so the chances are 1/4 and 3/4.
START_TEST(one_row_by_hand) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = leaf_of(fg, fg_shape2(2, 2), (double[]){1, 2, 5, 5});
    fg_tensor table = leaf_of(fg, fg_shape2(2, 2), (double[]){2, -1, -4, 2});
    fg_tensor bias = fg_full(fg, fg_wide(fg_dtype_of(x)), fg_shape1(2), 0);
    fg_fill(fg_slice(bias, 0, 1, 1), log(3));
    bias = fg_require_grad(bias);
    fg_tensor loss =
        fg_softmax_loss(x, table, fg_integers(fg, fg_shape1(2), (int64_t[]){0, -1}), bias);
    expect_close("loss", loss, (double[]){log(4)});
    fg_backward(fg_scale(loss, 4));
    expect_close("dx", fg_grad(x), (double[]){-18, 9, 0, 0});
    expect_close("d_table", fg_grad(table), (double[]){-3, -6, 3, 6});
    expect_close("d_bias", fg_grad(bias), (double[]){-3, 3});
    fg_softmax_loss(x, table, fg_integers(fg, fg_shape1(2), (int64_t[]){0, 2}), bias);
    expect_error(fg, "softmax_loss: targets[1] is 2, outside -1 to 1");
}

typedef struct {
    fg_tensor x, table, targets;
} Problem;

// Half of the targets are among the first three items, and a few rows have none.
static Problem drawn_with(fg_context *fg, int64_t rows, int64_t items, int64_t dim) {
    uint64_t state = 5;
    int64_t *targets = test_memory(rows, sizeof *targets);
    for (int64_t row = 0; row < rows; row++)
        targets[row] = row % 2 ? pick(&state, -1, 2) : pick(&state, 0, items - 1);
    return (Problem){fg_require_grad(fg_scale(exact_normal(fg, fg_shape2(rows, dim)), 0.25)),
                     fg_require_grad(exact_normal(fg, fg_shape2(items, dim))),
                     fg_integers(fg, fg_shape1(rows), targets)};
}

static Problem drawn(fg_context *fg, int64_t rows, int64_t items) {
    return drawn_with(fg, rows, items, 8);
}

// `hidden` [rows, items] is optional, and is added to the logits.
static void expect_masked_ops_agree(Problem p, fg_tensor loss, const double *hidden) {
    fg_context *exact = open_backend(CPU_F64);
    fg_tensor x = fg_require_grad(moved_to(exact, p.x));
    fg_tensor table = fg_require_grad(moved_to(exact, p.table));
    fg_tensor logits = fg_linear(x, table, fg_absent());
    if (hidden) logits = fg_add(logits, tensor_of(exact, fg_shape_of(logits), hidden));
    fg_tensor wanted = fg_cross_entropy(logits, moved_to(exact, p.targets));
    expect_close("loss", loss, values_of(wanted));
    fg_backward(fg_scale(wanted, 1024)); // as f16 needs
    fg_backward(fg_scale(loss, 1024));
    expect_close("dx", fg_grad(p.x), values_of(fg_grad(x)));
    expect_close("d_table", fg_grad(p.table), values_of(fg_grad(table)));
}

static void expect_plain_ops_agree(Problem p, fg_tensor loss) {
    expect_masked_ops_agree(p, loss, NULL);
}

// Windows of 70 rows cross the blocks of rows. They repeat a few items, which are often targets
// too.
START_TEST(seen_items_are_left_out_but_for_the_target) {
    enum { ROWS = 500, ITEMS = 1500, WINDOW = 70 };
    fg_context *fg = open_backend(_i);
    Problem p = drawn(fg, ROWS, ITEMS);
    int64_t items[ROWS], positions[ROWS];
    double *hidden = test_memory((int64_t)ROWS * ITEMS, sizeof *hidden),
           *targets = values_of(p.targets);
    uint64_t state = 9;
    for (int row = 0; row < ROWS; row++) {
        items[row] = pick(&state, 0, row % 4 ? ITEMS - 1 : 2);
        positions[row] = row % WINDOW;
        for (int earlier = row / WINDOW * WINDOW; earlier <= row; earlier++)
            if ((double)items[earlier] != targets[row])
                hidden[(int64_t)row * ITEMS + items[earlier]] = -1e9;
    }
    fg_tensor seen = fg_integers(fg, fg_shape1(ROWS), items);
    expect_masked_ops_agree(p,
                            fg_unseen_softmax(p.x, p.table, p.targets, seen,
                                              fg_integers(fg, fg_shape1(ROWS), positions)),
                            hidden);
    static const char sizes[] = "T=2 D=3 I=4 targets=1,2";
    expect_op_refuses(_i, "unseen_softmax", sizes, "items=0,4 positions=0,1", "items[1] is 4");
    expect_op_refuses(_i, "unseen_softmax", sizes, "items=0,3 positions=0,2",
                      "before the first row");
}

// Each item's chance is far below f16's normal numbers.
START_TEST(a_large_catalogue_keeps_its_small_probabilities) {
    enum { ITEMS = 612000 };
    fg_context *fg = open_backend(_i);
    fg_dtype dtype = fg_config_of(fg).dtype;
    fg_tensor table = fg_require_grad(fg_full(fg, dtype, fg_shape2(ITEMS, 1), 0));
    fg_tensor x = fg_full(fg, dtype, fg_shape2(1, 1), 1),
              target = fg_full(fg, FG_I64, fg_shape1(1), 0);
    fg_backward(fg_scale(fg_softmax_loss(x, table, target, fg_absent()), 1024));
    expect_close("d_table", fg_slice(fg_grad(table), 0, 1, 1), (double[]){1024.0 / ITEMS});
}

START_TEST(blocks_of_rows_add_up_to_the_plain_loss) {
    Problem p = drawn(open_backend(_i), 500, 1500);
    expect_plain_ops_agree(p, fg_softmax_loss(p.x, p.table, p.targets, fg_absent()));
}

START_TEST(logits_are_never_all_in_memory) {
    enum { ROWS = 4000, ITEMS = 1000 };
    fg_context *fg = open_backend(CPU_F32);
    Problem p = drawn(fg, ROWS, ITEMS);
    fg_backward(fg_softmax_loss(p.x, p.table, p.targets, fg_absent()));
    ck_assert_uint_lt(fg_memory_use(fg).peak, sizeof(float) * ROWS * ITEMS / 4);
}

static fg_tensor fused_loss(Problem p) {
    fg_tensor loss = fg_softmax_loss(p.x, p.table, p.targets, fg_absent());
    ck_assert_pstr_eq(fg_kernel_variant(p.x.context, "fused_softmax"), "hopper");
    return loss;
}

// The last has enough classes to fill the GPU without splitting the rows.
START_TEST(the_fused_kernel_takes_ragged_edges) {
    static const int64_t shapes[][3] = {
        {2049, 515, 128}, {2200, 3, 64}, {2048, 128, 72}, {2111, 8500, 8}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        for (int backend = CUDA_BF16; backend <= CUDA_F16; backend++) {
            Problem p = drawn_with(open_backend(backend), shapes[i][0], shapes[i][1], shapes[i][2]);
            expect_plain_ops_agree(p, fused_loss(p));
        }
    }
}

START_TEST(the_fused_kernel_takes_views_and_huge_logits) {
    fg_context *fg = open_backend(CUDA_BF16);
    Problem p = drawn_with(fg, 2100, 300, 64);
    p.x = fg_require_grad(fg_slice(fg_scale(fg_detach(p.x), 256), 1, 8, 40));
    p.table = fg_require_grad(fg_slice(fg_scale(fg_detach(p.table), 1), 1, 16, 40));
    expect_plain_ops_agree(p, fused_loss(p));
}

// Each row's logits are 16 for its target and 0 for the other class, whose chance is about 1e-7.
START_TEST(the_fused_kernel_keeps_a_small_slope_with_either_gradient_alone) {
    enum { ROWS = 2048, DIM = 8 };
    double chance = 1 / (1 + exp(16));
    for (int on_table = 0; on_table < 2; on_table++) {
        fg_context *fg = open_backend(CUDA_BF16);
        Problem p = {fg_full(fg, FG_BF16, fg_shape2(ROWS, DIM), 2),
                     fg_full(fg, FG_BF16, fg_shape2(2, DIM), 0),
                     fg_full(fg, FG_I64, fg_shape1(ROWS), 0)};
        fg_fill(fg_slice(p.table, 0, 0, 1), 1);
        fg_tensor *leaf = on_table ? &p.table : &p.x;
        *leaf = fg_require_grad(*leaf);
        fg_backward(fused_loss(p));
        double wanted = -chance * (on_table ? 2 : 1.0 / ROWS);
        ck_assert_double_eq_tol(values_of(fg_grad(*leaf))[0] / wanted, 1, tolerance_of(fg));
        fg_fill(fg_slice(p.targets, 0, 70, 1), 2);
        fg_softmax_loss(p.x, p.table, p.targets, fg_absent());
        expect_error(fg, "softmax_loss: targets[70] is 2, outside -1 to 1");
    }
}

static fg_tensor shared_loss(Problem p, fg_candidates c) {
    return fg_shared_softmax(p.x, fg_embedding(p.table, c.positives),
                             fg_embedding(p.table, c.negatives), c);
}

START_TEST(with_every_item_as_a_negative_it_is_the_full_loss) {
    enum { ITEMS = 1500 };
    fg_context *fg = open_backend(_i);
    Problem p = drawn(fg, 500, ITEMS);
    int64_t items[ITEMS];
    for (int i = 0; i < ITEMS; i++) items[i] = ITEMS - 1 - i;
    fg_candidates c = fg_draw_candidates(p.targets, ITEMS, 1);
    c.negatives = fg_integers(fg, fg_shape1(ITEMS), items);
    c.bias = fg_absent();
    expect_plain_ops_agree(p, shared_loss(p, c));
}

// Of the draws from the batch, a quarter meet item 1, half item 3, and a quarter no target.
START_TEST(negatives_come_as_often_as_their_bias_says) {
    enum { COUNT = 16000 };
    static const double chances[] = {5 / 32.0, 9 / 32.0, 5 / 32.0, 13 / 32.0};
    fg_context *fg = open_backend(_i);
    fg_tensor targets = fg_integers(fg, fg_shape1(4), (int64_t[]){3, -1, 1, 3});
    fg_candidates c = fg_draw_candidates(targets, 4, COUNT);
    expect_exactly("positives", c.positives, (double[]){3, 0, 1, 3});
    const double *negatives = values_of(c.negatives), *bias = values_of(c.bias);
    double counts[4] = {0}, worst = 0;
    for (int n = 0; n < COUNT; n++) {
        counts[(int)negatives[n]]++;
        worst = fmax(worst, fabs(bias[n] + log(COUNT * chances[(int)negatives[n]])));
    }
    ck_assert_double_lt(worst, 1e-5);
    for (int i = 0; i < 4; i++) // four standard errors
        ck_assert_double_eq_tol(counts[i] / COUNT, chances[i], 0.016);
    ck_assert(!same_bits(fg_draw_candidates(targets, 4, COUNT).negatives, c.negatives));
    fg_draw_candidates(targets, 3, 1);
    expect_error(fg, "is 3, outside -1 to 2: each is an item, or -1");
}

START_TEST(corrected_negatives_estimate_the_full_loss) {
    fg_context *fg = open_backend(_i);
    Problem p = drawn(fg, 60, 40);
    double full = fg_item(fg_softmax_loss(p.x, p.table, p.targets, fg_absent()));
    fg_candidates c = fg_draw_candidates(p.targets, 40, 10000);
    ck_assert_double_eq_tol(fg_item(shared_loss(p, c)), full, 0.02);
}

void ops_softmax_tests(Tests *tests) {
    add_on_every_dtype(tests, one_row_by_hand);
    add_on_every_dtype(tests, a_large_catalogue_keeps_its_small_probabilities);
    add_on_every_dtype(tests, blocks_of_rows_add_up_to_the_plain_loss);
    add_on_every_dtype(tests, seen_items_are_left_out_but_for_the_target);
    add_on_cpu(tests, logits_are_never_all_in_memory);
    add_on_hopper(tests, the_fused_kernel_takes_ragged_edges);
    add_on_hopper(tests, the_fused_kernel_takes_views_and_huge_logits);
    add_on_hopper(tests, the_fused_kernel_keeps_a_small_slope_with_either_gradient_alone);
    add_on_backends(tests, with_every_item_as_a_negative_it_is_the_full_loss);
    add_on_backends(tests, negatives_come_as_often_as_their_bias_says);
    add_on_backends(tests, corrected_negatives_estimate_the_full_loss);
}
