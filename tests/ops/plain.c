// The plain ops' values, against sums worked by hand or by libm. Their gradients follow from these
// and the gradient checker.
#include "tests/support.h"

START_TEST(activations_match_libm_from_end_to_end) {
    enum { COUNT = 401 };
    fg_context *fg = open_backend(_i);
    double x[COUNT];
    for (int i = 0; i < COUNT - 2; i++) x[i] = (i - 200) / 4.0;
    x[COUNT - 2] = -1024;
    x[COUNT - 1] = 1024;
    fg_tensor in = tensor_of(fg, fg_shape1(COUNT), x);
    const double *got[] = {values_of(fg_sigmoid(in)), values_of(fg_silu(in)),
                           values_of(fg_softplus(in)), values_of(fg_relu(in))};
    for (int i = 0; i < COUNT; i++) {
        double sigmoid = 1 / (1 + exp(-x[i]));
        double wanted[] = {sigmoid, x[i] * sigmoid, fmax(x[i], 0) + log1p(exp(-fabs(x[i]))),
                           fmax(x[i], 0)};
        for (int f = 0; f < 4; f++)
            ck_assert_msg(relative_error(&got[f][i], &wanted[f], 1) <= tolerance_of(fg),
                          "function %d at %g is %g", f, x[i], got[f][i]);
    }
}

START_TEST(activations_pass_nan_on) {
    fg_tensor x = tensor_of(open_backend(_i), fg_shape1(1), (double[]){NAN});
    ck_assert(isnan(fg_item(fg_silu(x))) && isnan(fg_item(fg_relu(x))));
    ck_assert(isnan(fg_item(fg_sigmoid(x))) && isnan(fg_item(fg_softplus(x))));
}

START_TEST(arithmetic_and_sums) {
    fg_context *fg = open_backend(_i);
    fg_tensor a = tensor_of(fg, fg_shape2(2, 2), (double[]){1, 2, 3, 4});
    fg_tensor b = tensor_of(fg, fg_shape2(2, 2), (double[]){0, -1, 5, 2});
    expect_exactly("add", fg_add(a, b), (double[]){1, 1, 8, 6});
    expect_exactly("multiply", fg_multiply(a, b), (double[]){0, -2, 15, 8});
    expect_exactly("scale", fg_scale(a, -0.5), (double[]){-0.5, -1, -1.5, -2});
    expect_exactly("matmul", fg_matmul(a, b), (double[]){10, 3, 20, 5});
    expect_exactly("linear", fg_linear(a, b, tensor_of(fg, fg_shape1(2), (double[]){10, 20})),
                   (double[]){8, 29, 6, 43});
    ck_assert_double_eq(fg_item(fg_sum(a)), 10);
    ck_assert_double_eq(fg_item(fg_mean(a)), 2.5);
    ck_assert_double_eq(fg_item(fg_squared_error(a, b)), (1 + 9 + 4 + 4) / 4.0);
}

START_TEST(products_of_random_sizes) {
    fg_context *fg = open_backend(_i);
    for (uint64_t seed = 0; seed < 12; seed++) {
        uint64_t state = seed;
        int64_t m = pick(&state, 1, seed % 2 ? 260 : 13), n = pick(&state, 1, seed % 3 ? 40 : 300);
        int64_t k = pick(&state, 1, seed % 2 ? 150 : 1500);
        fg_tensor a = exact_normal(fg, fg_shape2(m, k)), b = exact_normal(fg, fg_shape2(k, n));
        const double *left = values_of(a), *right = values_of(b);
        double *wanted = test_memory(m * n, sizeof *wanted);
        for (int64_t i = 0; i < m * n; i++)
            for (int64_t j = 0; j < k; j++) wanted[i] += left[i / n * k + j] * right[j * n + i % n];
        expect_close("matmul", fg_matmul(a, b), wanted);
    }
}

START_TEST(tf32_is_opt_in) {
    for (int tf32 = 0; tf32 <= 1; tf32++) {
        fg_config config = config_for(CUDA_F32);
        config.tf32 = tf32;
        fg_tensor a = fg_full(open_with(config), FG_F32, fg_shape2(512, 512), 1 + 0x1p-13);
        ck_assert_int_eq(values_of(fg_matmul(a, a))[0] == 512, tf32);
    }
}

START_TEST(norms) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = tensor_of(fg, fg_shape2(2, 2), (double[]){1, 7, 0, 0});
    fg_tensor weight = tensor_of(fg, fg_shape1(2), (double[]){2, 3});
    fg_tensor bias = tensor_of(fg, fg_shape1(2), (double[]){1, -1});
    expect_close("layer", fg_layer_norm(x, weight, bias, 7), (double[]){-0.5, 1.25, 1, -1});
    expect_close("rms", fg_rms_norm(x, weight, 11), (double[]){2 / 6.0, 21 / 6.0, 0, 0});
    expect_close("l2", fg_l2_norm(x, 14), (double[]){1 / 8.0, 7 / 8.0, 0, 0});
}

START_TEST(the_l2_norm_guards_its_gradient_too) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = leaf_of(fg, fg_shape1(2), (double[]){0, 0}), y = fg_l2_norm(x, 1e-6);
    fg_tensor cotangent = tensor_of(fg, fg_shape1(2), (double[]){1, -2});
    fg_backward_from(&y, &cotangent, 1);
    expect_close("dx", fg_grad(x), (double[]){1000, -2000});
}

START_TEST(split_and_concat) {
    fg_context *fg = open_backend(_i);
    double values[20];
    for (int i = 0; i < 20; i++) values[i] = i;
    fg_tensor x = tensor_of(fg, fg_shape2(2, 10), values), parts[10];
    fg_split(x, -1, (int64_t[]){1, 1, 1, 1, 1, 0, 1, 1, 2, 1}, 10, parts);
    expect_exactly("a part", parts[8], (double[]){7, 8, 17, 18});
    expect_exactly("joined again", fg_concat(parts, 10, 1), values);
    fg_tensor stacked = fg_concat(parts, 3, 0);
    ck_assert_str_eq(fg_show_shape(fg_shape_of(stacked)).text, "[6, 1]");
    expect_exactly("stacked", stacked, (double[]){0, 10, 1, 11, 2, 12});
}

START_TEST(embedding_reads_rows_and_names_a_bad_one) {
    fg_context *fg = open_backend(_i);
    fg_tensor table = leaf_of(fg, fg_shape2(3, 2), (double[]){1, 2, 3, 4, 5, 6});
    expect_exactly("rows", fg_embedding(table, fg_integers(fg, fg_shape1(2), (int64_t[]){2, 0})),
                   (double[]){5, 6, 1, 2});
    fg_backward(
        fg_sum(fg_embedding(table, fg_integers(fg, fg_shape1(2), (int64_t[]){1, 1LL << 40}))));
    expect_error(fg, "embedding: indices[1] is 1099511627776, outside 0 to 2");
}

START_TEST(the_convolution_stops_at_each_sequence) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = tensor_of(fg, fg_shape2(7, 1), (double[]){1, 2, 3, 4, 5, 6, 7});
    fg_tensor weight = tensor_of(fg, fg_shape2(3, 1), (double[]){16, -4, 1});
    expect_exactly("y", fg_causal_conv(x, weight, fg_offsets(fg, 3, (int64_t[]){0, 4, 4, 6})),
                   (double[]){1, -2, 11, 24, 5, -14, 0});
    fg_causal_conv(x, weight, fg_integers(fg, fg_shape1(2), (int64_t[]){0, 8}));
    expect_error(fg, "causal_conv: seq_offsets[1] is 8, outside 0 to 7");
}

START_TEST(embedding_gradients_repeat) {
    fg_context *fg = open_repeatable(_i, true);
    fg_tensor table = fg_parameter(fg_parameters_new(fg), "table", fg_shape2(9, 50), (fg_init){0});
    fg_tensor same_item = fg_full(fg, FG_I64, fg_shape1(4096), 4), first = fg_absent();
    fg_tensor cotangent = fg_normal(fg, fg_shape2(4096, 50), 1);
    for (int run = 0; run < 20; run++) {
        fg_tensor rows = fg_embedding(table, same_item);
        fg_zero_grad(table);
        fg_backward_from(&rows, &cotangent, 1);
        if (run == 0) first = fg_cast(fg_grad(table), FG_F64);
        ck_assert(values_of(first)[200] != 0 && same_bits(fg_grad(table), first));
    }
}

START_TEST(cross_entropy_skips_rows_without_a_target) {
    fg_context *fg = open_backend(_i);
    fg_tensor logits = tensor_of(fg, fg_shape2(3, 2), (double[]){1024, 1024, 5, -5, 0, 2});
    fg_tensor loss = fg_cross_entropy(logits, fg_integers(fg, fg_shape1(3), (int64_t[]){1, -1, 0}));
    ck_assert_double_eq_tol(fg_item(loss), (log(2) + log(1 + exp(2))) / 2, 1e-6);
    fg_cross_entropy(logits, fg_integers(fg, fg_shape1(3), (int64_t[]){1, 2, 0}));
    expect_error(fg, "cross_entropy: targets[1] is 2, outside -1 to 1");
}

// A logit of minus infinity is how a class is masked.
START_TEST(cross_entropy_takes_masked_classes) {
    fg_context *fg = open_backend(_i);
    fg_tensor logits = leaf_of(fg, fg_shape2(1, 3), (double[]){3, -INFINITY, 3});
    fg_backward(fg_cross_entropy(logits, fg_full(fg, FG_I64, fg_shape1(1), 0)));
    expect_close("gradient", fg_grad(logits), (double[]){-0.5, 0, 0.5});
}

START_TEST(rows_times_stride_may_pass_32_bits) {
    fg_context *fg = open_backend(CUDA_BF16);
    fg_tensor x = fg_full(fg, FG_BF16, fg_shape2(65537, 32768), 0), last = fg_slice(x, 0, 65536, 1);
    fg_copy(last, fg_normal(fg, fg_shape2(1, 32768), 1));
    fg_tensor y = fg_rms_norm(fg_silu(x), fg_absent(), 1e-6);
    ck_assert(same_bits(fg_slice(y, 0, 65536, 1), fg_rms_norm(fg_silu(last), fg_absent(), 1e-6)));
}

void ops_plain_tests(Tests *tests) {
    add_on_backends(tests, activations_match_libm_from_end_to_end);
    add_on_backends(tests, activations_pass_nan_on);
    add_on_backends(tests, arithmetic_and_sums);
    add_on_backends(tests, products_of_random_sizes);
    add_on_gpu(tests, tf32_is_opt_in);
    add_on_backends(tests, norms);
    add_on_backends(tests, the_l2_norm_guards_its_gradient_too);
    add_on_backends(tests, split_and_concat);
    add_on_backends(tests, embedding_reads_rows_and_names_a_bad_one);
    add_on_backends(tests, the_convolution_stops_at_each_sequence);
    add_on_backends(tests, embedding_gradients_repeat);
    add_on_backends(tests, cross_entropy_skips_rows_without_a_target);
    add_on_backends(tests, cross_entropy_takes_masked_classes);
    add_on_gpu(tests, rows_times_stride_may_pass_32_bits);
}
