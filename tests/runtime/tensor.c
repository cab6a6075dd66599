#include "tests/support.h"
#include <pthread.h>

static fg_tensor counting(fg_context *fg, fg_shape shape) {
    double values[64];
    for (int i = 0; i < 64; i++) values[i] = i;
    return tensor_of(fg, shape, values);
}

START_TEST(halves_round_to_nearest_even) {
    fg_context *fg = open_backend(_i);
    const double values[] = {1 + 0x1p-8, 1 + 0x3p-8, -2.5, 1e39, 0x1p-24, 65520, 1 + 0x3p-11};
    const uint16_t bf16[] = {0x3F80, 0x3F82, 0xC020, 0x7F80, 0x3380, 0x4780, 0x3F80};
    const uint16_t f16[] = {0x3C04, 0x3C0C, 0xC100, 0x7C00, 0x0001, 0x7C00, 0x3C02};
    fg_tensor x = fg_full(fg, FG_F64, fg_shape1(7), 0);
    uint16_t bits[7];
    fg_write(x, FG_F64, values);
    ck_assert(fg_read(x, FG_BF16, bits));
    ck_assert_mem_eq(bits, bf16, sizeof bits);
    ck_assert(fg_read(x, FG_F16, bits));
    ck_assert_mem_eq(bits, f16, sizeof bits);
    fg_write(x, FG_F16, f16);
    expect_exactly(
        "f16", x,
        (double[]){1 + 0x1p-8, 1 + 0x3p-8, -2.5, INFINITY, 0x1p-24, INFINITY, 1 + 0x1p-9});
}

START_TEST(integers_keep_every_bit) {
    fg_context *fg = open_backend(_i);
    const int64_t values[] = {INT64_MAX, (1LL << 53) + 1, -3};
    int64_t back[3];
    ck_assert(fg_read(fg_cast(fg_integers(fg, fg_shape1(3), values), FG_I64), FG_I64, back));
    ck_assert_mem_eq(back, values, sizeof back);
    fg_cast(fg_full(fg, FG_F32, fg_shape1(1), 0.5), FG_I64);
    expect_error(fg, "cannot convert f32 to i64");
}

START_TEST(slices_are_views) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = counting(fg, fg_shape3(2, 3, 4));
    size_t live = fg_memory_use(fg).live;
    fg_tensor columns = fg_slice(x, -1, 1, 2), middle = fg_slice(x, 1, 1, 1);
    fg_tensor corner = fg_slice(fg_slice(columns, 0, 1, 1), 2, 1, 1);
    ck_assert_uint_eq(fg_memory_use(fg).live, live);
    expect_exactly("columns", fg_reshape(columns, fg_shape2(-1, 4)),
                   (double[]){1, 2, 5, 6, 9, 10, 13, 14, 17, 18, 21, 22});
    expect_exactly("middle", middle, (double[]){4, 5, 6, 7, 16, 17, 18, 19});
    expect_exactly("corner", corner, (double[]){14, 18, 22});
    expect_exactly("copied", fg_slice(columns, 1, 2, 1), (double[]){9, 10, 21, 22});
    fg_write(corner, FG_F32, (float[]){-1, -2, -3});
    expect_exactly("written through", middle, (double[]){4, 5, 6, 7, 16, 17, -2, 19});
}

START_TEST(a_stale_handle_is_named) {
    fg_context *fg = open_backend(CPU_F32);
    fg_scope scope = fg_scope_open(fg);
    fg_tensor lost = counting(fg, fg_shape1(2));
    fg_tensor kept = fg_scope_return(scope, fg_scale(lost, 3));
    counting(fg, fg_shape1(2)); // takes the freed slot
    expect_exactly("kept", kept, (double[]){0, 3});
    fg_add(kept, lost);
    expect_error(fg, "add: b is stale");
}

START_TEST(closing_a_scope_closes_those_inside) {
    fg_context *fg = open_backend(CPU_F32);
    fg_scope outer = fg_scope_open(fg), inner = fg_scope_open(fg);
    counting(fg, fg_shape1(9));
    fg_scope_close(outer);
    ck_assert_uint_eq(fg_memory_use(fg).live, 0);
    fg_scope_close(inner);
    expect_error(fg, "closed already");
}

START_TEST(the_first_error_sticks) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = counting(fg, fg_shape2(3, 5)), w = counting(fg, fg_shape2(4, 6));
    fg_tensor failed = fg_linear(x, w, fg_absent());
    ck_assert(!fg_is_absent(failed));
    ck_assert(isnan(fg_item(fg_sum(fg_reshape(x, fg_shape1(7))))));
    ck_assert(!fg_save(fg, test_path("x"), &(fg_named){"x", x}, 1, NULL, 0));
    ck_assert_ptr_null(fopen(test_path("x"), "r"));
    expect_error(
        fg, "linear: weight [O D] has shape [4, 6], which does not fit x [... D] of shape [3, 5]");
}

static void misuse(fg_context *fg, int which) {
    fg_tensor x = counting(fg, fg_shape2(2, 3)), parts[2];
    if (which == 0) fg_add(x, fg_absent());
    if (which == 1) fg_add(x, fg_cast(x, FG_F64));
    if (which == 2) fg_add(x, counting(open_backend(CPU_F32), fg_shape2(2, 3)));
    if (which == 3) fg_silu(fg_cast(x, FG_BF16));
    if (which == 4) fg_embedding(x, x);
    if (which == 5) fg_matmul(x, counting(fg, fg_shape1(3)));
    if (which == 6) fg_reshape(x, fg_shape2(-1, 4));
    if (which == 7) fg_slice(x, 1, 2, 2);
    if (which == 8) fg_split(x, 1, (int64_t[]){1, 1}, 2, parts);
    if (which == 9) fg_concat((fg_tensor[]){x, counting(fg, fg_shape2(3, 3))}, 2, 1);
    if (which == 10) fg_dropout(x, 1);
    if (which == 11) fg_full(fg, FG_F32, fg_shape2(-2, 3), 0);
    if (which == 12) fg_full(fg, FG_F32, fg_shape3(1LL << 40, 1LL << 40, 2), 0);
    if (which == 13) fg_offsets(fg, 2, (int64_t[]){0, 5, 4});
    if (which == 14) fg_indices(fg, fg_shape1(2), (int64_t[]){1, 3}, 3);
    if (which == 15) fg_copy(fg_slice(x, 1, 0, 2), fg_slice(x, 1, 1, 2));
    if (which == 16) fg_item(x);
    if (which == 17) fg_floats(fg, fg_shape1(2), NULL);
}

START_TEST(misuse_is_named) {
    static const char *const messages[] = {
        "add: b is missing",
        "add: b is f64, but must be f32",
        "add: b belongs to another context",
        "silu: device cpu does not compute in bf16",
        "embedding: indices is f32, but must be i64",
        "matmul: b has shape [3], but needs [K N]",
        "reshape: x has shape [2, 3], which cannot become [-1, 4]",
        "slice: x has shape [2, 3], with no 2 entries from 2 on axis 1",
        "split: the sizes add up to 2 on axis 1",
        "concat: part 1 has shape [3, 3], which does not fit part 0 of shape [2, 3]",
        "dropout: rate is 1, but must be at least 0 and below 1",
        "[-2, 3] has a negative size",
        "is too large",
        "offsets[2] is 4",
        "values[1] is 3, outside 0 to 2",
        "fg_copy: to and from overlap",
        "fg_item: x has shape [2, 3]",
        "values is NULL",
    };
    for (size_t which = 0; which < sizeof messages / sizeof *messages; which++) {
        fg_context *fg = open_backend(CPU_F32);
        misuse(fg, (int)which);
        expect_error(fg, messages[which]);
    }
}

START_TEST(a_bad_configuration_is_named) {
    expect_error(open_with((fg_config){.device = "tpu"}), "unknown device 'tpu'");
    expect_error(open_with((fg_config){.device = "cpu", .dtype = FG_BF16}), "not bf16");
    fg_context *fg = open_with((fg_config){.device = "cpu", .cpu_level = "mmx"});
    ck_assert(!fg_train_step(fg_trainer_new(fg_recommender(fg, (fg_recommender_options){5}),
                                            fg_data_generate(fg), (fg_train_options){0})));
    expect_error(fg, "no cpu_level 'mmx'");
}

static fg_context *open_at(int backend, const char *gpu_level) {
    fg_config config = config_for(backend);
    config.gpu_level = gpu_level;
    return open_with(config);
}

START_TEST(a_gpu_level_is_one_that_the_device_has) {
    expect_error(open_at(_i, "volta"), "has no gpu_level 'volta'");
    ck_assert_str_eq(fg_config_of(open_at(_i, "general")).gpu_level, "general");
    if (_i < CUDA_F32) expect_error(open_at(_i, "hopper"), "has no gpu_level 'hopper'");
}

START_TEST(hopper_is_the_default_level_where_it_runs) {
    ck_assert_str_eq(fg_config_of(open_at(CUDA_BF16, NULL)).gpu_level, "hopper");
}

typedef struct {
    fg_context *fg;
    double result;
} Job;

static void *work(void *argument) {
    Job *job = argument;
    fg_tensor w = fg_require_grad(fg_normal(job->fg, fg_shape2(40, 40), 0.2)), x = w;
    for (int i = 0; i < 30; i++) x = fg_dropout(fg_silu(fg_add(fg_matmul(x, w), w)), 0.1);
    fg_backward(fg_mean(x));
    job->result = fg_item(fg_sum(fg_grad(w)));
    return NULL;
}

START_TEST(contexts_on_two_threads_are_independent) {
    Job alone = {open_backend(_i)}, jobs[] = {{open_backend(_i)}, {open_backend(_i)}};
    pthread_t threads[2];
    work(&alone);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, &jobs[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    ck_assert(alone.result != 0 && jobs[0].result == alone.result &&
              jobs[1].result == alone.result);
}

void runtime_tensor_tests(Tests *tests) {
    add_on_backends(tests, halves_round_to_nearest_even);
    add_on_backends(tests, integers_keep_every_bit);
    add_on_backends(tests, slices_are_views);
    add_on_cpu(tests, a_stale_handle_is_named);
    add_on_cpu(tests, closing_a_scope_closes_those_inside);
    add_on_backends(tests, the_first_error_sticks);
    add_on_cpu(tests, misuse_is_named);
    add_on_cpu(tests, a_bad_configuration_is_named);
    add_on_backends(tests, a_gpu_level_is_one_that_the_device_has);
    add_on_hopper(tests, hopper_is_the_default_level_where_it_runs);
    add_on_backends(tests, contexts_on_two_threads_are_independent);
}
