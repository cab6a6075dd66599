// Philox, and the ops that draw from it.
#include "tests/support.h"

// The known-answer vectors published with Random123.
START_TEST(philox_gives_the_published_answers) {
    fg_random_block zeros = fg_philox(0, 0, 0);
    fg_random_block pi = fg_philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88);
    ck_assert_mem_eq(zeros.word, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}),
                     16);
    ck_assert_mem_eq(pi.word, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 16);
}

enum { ROWS = 40, WIDTH = 101 };

static fg_tensor ones(fg_context *fg, int64_t rows) {
    return fg_full(fg, fg_config_of(fg).dtype, fg_shape2(rows, WIDTH), 1);
}

START_TEST(dropout_keeps_its_share_and_backward_uses_its_mask) {
    fg_tensor x = fg_require_grad(ones(open_backend(_i), ROWS)), y = fg_dropout(x, 0.75);
    const double *values = values_of(y);
    for (int i = 0; i < ROWS * WIDTH; i++) ck_assert(values[i] == 0 || values[i] == 4);
    ck_assert_double_eq_tol(fg_item(fg_mean(y)), 1, 0.11); // four standard errors
    fg_dropout(x, 0.75);
    fg_backward(fg_sum(y));
    ck_assert(same_bits(fg_grad(x), y));
}

typedef struct {
    fg_tensor x, masks;
} Layers;

static void drop_twice(void *user) {
    const Layers *layers = user;
    for (int64_t layer = 0; layer < 2; layer++)
        fg_copy(fg_slice(layers->masks, 0, 2 * layer, 2), fg_dropout(layers->x, 0.5));
}

START_TEST(masks_differ_between_rows_layers_and_replays) {
    fg_context *fg = open_backend(_i);
    Layers layers = {ones(fg, 2), ones(fg, 4)};
    fg_graph *graph = fg_capture(fg, drop_twice, &layers);
    fg_tensor rows[12];
    for (int i = 0; i < 12; i++) {
        if (i % 4 == 0) fg_replay(graph);
        rows[i] = fg_cast(fg_slice(layers.masks, 0, i % 4, 1), FG_F32);
        for (int j = 0; j < i; j++) ck_assert(!same_bits(rows[i], rows[j]));
    }
}

START_TEST(a_mask_depends_on_neither_device_nor_capacity) {
    fg_tensor tall = fg_dropout(ones(open_backend(_i), 10L * ROWS), 0.5);
    ck_assert(
        same_bits(fg_slice(tall, 0, 0, ROWS), fg_dropout(ones(open_backend(CPU_F64), ROWS), 0.5)));
}

START_TEST(gaps_between_rows_change_no_mask) {
    fg_context *fg = open_backend(_i);
    fg_tensor wide = fg_full(fg, fg_config_of(fg).dtype, fg_shape2(ROWS, WIDTH + 3), 1);
    ck_assert(same_bits(fg_dropout(fg_slice(wide, 1, 2, WIDTH), 0.5),
                        fg_dropout(ones(open_backend(_i), ROWS), 0.5)));
}

START_TEST(inference_turns_dropout_off) {
    fg_context *fg = open_backend(CPU_F32);
    fg_inference(fg);
    ck_assert(same_bits(fg_dropout(ones(fg, 2), 0.5), ones(fg, 2)));
}

START_TEST(sampled_softmax_follows_its_definition) {
    enum { ITEMS = 7, DIM = 5, NEGATIVES = 38, BLOCKS = (NEGATIVES + 3) / 4 };
    static const int64_t targets[] = {3, -1, 0, 6};
    fg_context *fg = open_backend(_i);
    fg_tensor x = exact_normal(fg, fg_shape2(4, DIM)),
              table = exact_normal(fg, fg_shape2(ITEMS, DIM));
    const double *users = values_of(x), *items = values_of(table);
    double wanted = 0;
    for (int row = 0; row < 4; row++) {
        if (targets[row] < 0) continue;
        double weights[ITEMS] = {0};
        for (int i = 0; i < ITEMS * DIM; i++)
            weights[i / DIM] += users[row * DIM + i % DIM] * items[i] / 0.5;
        double sum = exp(weights[targets[row]]);
        for (int n = 0; n < NEGATIVES; n++) {
            fg_random_block block =
                fg_philox(7, fg_random_state(fg), (uint64_t)row * BLOCKS + n / 4);
            int item = (int)(block.word[n % 4] * 0x1p-32 * ITEMS);
            if (item != targets[row]) sum += exp(weights[item]);
        }
        wanted += (log(sum) - weights[targets[row]]) / 3;
    }
    fg_sampling sampling = {NEGATIVES, 0.5};
    expect_close("loss",
                 fg_sampled_softmax(x, table, fg_integers(fg, fg_shape1(4), targets), sampling),
                 &wanted);
    fg_sampled_softmax(x, table, fg_integers(fg, fg_shape1(4), (int64_t[]){0, 0, 7, 0}), sampling);
    expect_error(fg, "sampled_softmax: targets[2] is 7, outside -1 to 6");
}

START_TEST(sampled_softmax_never_holds_the_negatives_vectors) {
    enum { TOKENS = 64, DIM = 256, NEGATIVES = 128 };
    fg_context *fg = open_backend(_i);
    fg_tensor x = fg_require_grad(fg_normal(fg, fg_shape2(TOKENS, DIM), 0.1));
    fg_reset_peak(fg);
    fg_backward(fg_sampled_softmax(x, x, fg_full(fg, FG_I64, fg_shape1(TOKENS), 1),
                                   (fg_sampling){NEGATIVES}));
    ck_assert_uint_lt(fg_memory_use(fg).peak, TOKENS * NEGATIVES * DIM / 2);
}

START_TEST(a_large_example_is_normal_to_its_end) {
    enum { COUNT = 2500000, TAIL = 100000 };
    fg_context *fg = open_backend(_i);
    fg_tensor x = fg_example_like(fg_full(fg, fg_config_of(fg).dtype, fg_shape1(COUNT), 0));
    fg_tensor tail = fg_slice(x, 0, COUNT - TAIL, TAIL);
    ck_assert_double_eq_tol(fg_item(fg_mean(x)), 0, 0.01);
    ck_assert_double_eq_tol(fg_item(fg_mean(fg_multiply(tail, tail))), 1, 0.03);
}

void ops_random_tests(Tests *tests) {
    add_on_backends(tests, a_large_example_is_normal_to_its_end);
    add_on_cpu(tests, philox_gives_the_published_answers);
    add_on_backends(tests, dropout_keeps_its_share_and_backward_uses_its_mask);
    add_on_backends(tests, masks_differ_between_rows_layers_and_replays);
    add_on_backends(tests, a_mask_depends_on_neither_device_nor_capacity);
    add_on_backends(tests, gaps_between_rows_change_no_mask);
    add_on_cpu(tests, inference_turns_dropout_off);
    add_on_backends(tests, sampled_softmax_follows_its_definition);
    add_on_backends(tests, sampled_softmax_never_holds_the_negatives_vectors);
}
