#include "tests/support.h"

static fg_tensor scalar_leaf(fg_context *fg, double value) {
    return leaf_of(fg, (fg_shape){0}, &value);
}

START_TEST(a_value_used_twice_accumulates) {
    fg_tensor x = scalar_leaf(open_backend(_i), 3);
    for (int pass = 1; pass <= 2; pass++) {
        fg_backward(fg_add(fg_multiply(x, x), x));
        ck_assert_double_eq(fg_item(fg_grad(x)), 7 * pass);
    }
    fg_zero_grad(x);
    ck_assert_double_eq(fg_item(fg_grad(x)), 0);
}

START_TEST(the_tape_grows) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor x = scalar_leaf(fg, 1), y = x;
    for (int i = 0; i < 10000; i++) y = fg_add(y, x);
    ck_assert_int_eq(fg_tape_length(fg), 10000);
    fg_backward(y);
    ck_assert_double_eq(fg_item(fg_grad(x)), 10001);
    ck_assert_int_eq(fg_tape_length(fg), 0);
}

// Sums of random slices of one value, each with a factor, in any overlap and order.
START_TEST(gradients_of_views_land_in_their_source) {
    enum { ROWS = 4, WIDTH = 12 };
    fg_context *fg = open_backend(_i);
    for (uint64_t seed = 0; seed < 60; seed++) {
        uint64_t state = seed;
        double wanted[ROWS][WIDTH] = {0};
        fg_tensor x = fg_require_grad(exact_normal(fg, fg_shape2(ROWS, WIDTH)));
        fg_tensor source = fg_scale(x, 1), loss = fg_sum(fg_slice(source, 0, 0, 0));
        for (int64_t terms = pick(&state, 1, 11); terms > 0; terms--) {
            int64_t column = pick(&state, 0, WIDTH - 1), row = seed % 2 ? pick(&state, 0, 1) : 0;
            int64_t width = seed % 3 ? 1 : pick(&state, 1, WIDTH - column);
            fg_tensor view = fg_slice(fg_slice(source, 1, column, width), 0, row, ROWS - row);
            loss = fg_add(loss, fg_sum(fg_scale(view, (double)terms)));
            for (int64_t i = row * width; i < ROWS * width; i++)
                wanted[i / width][column + i % width] += (double)terms;
        }
        fg_backward(loss);
        expect_exactly("gradient", fg_grad(x), &wanted[0][0]);
    }
}

START_TEST(unused_outputs_and_inputs_have_zero_gradients) {
    fg_context *fg = open_backend(_i);
    fg_call call = fg_example(fg, fg_find_op("hstu_preprocess_attention"),
                              "T=4 D=3 W=4 num_heads=1 attn_dim=1 hidden_dim=1 norm_eps=1e-6 "
                              "seq_offsets=0,4 max_seq_len=4 attn_alpha=1");
    const fg_op *op = fg_find_op("hstu_preprocess_attention");
    fg_backward(fg_sum(fg_apply(op, &call).at[0]));
    fg_tensor d_weight = fg_grad(call.inputs[fg_find_input(op, "uvqk_weight")]);
    ck_assert(values_of(d_weight)[0] != 0);
    expect_exactly("v, q and k's columns", fg_slice(d_weight, 1, 1, 3), (double[9]){0});
}

START_TEST(saved_tensors_are_released_during_backward) {
    enum { BYTES = 4000, DEPTH = 20 };
    fg_context *fg = open_backend(CPU_F32);
    fg_tensor x = fg_require_grad(fg_normal(fg, fg_shape1(BYTES / 4), 1)), y = x;
    fg_scope scope = fg_scope_open(fg);
    for (int i = 0; i < DEPTH; i++) y = fg_silu(fg_scale(y, 2));
    fg_tensor loss = fg_scope_return(scope, fg_sum(y));
    ck_assert_uint_eq(fg_memory_use(fg).live,
                      (1 + DEPTH) * BYTES + 4); // silu saves; scale does not
    fg_reset_peak(fg);
    fg_backward(loss);
    ck_assert_uint_le(fg_memory_use(fg).peak, (3 + DEPTH) * BYTES + 8);
    ck_assert_uint_eq(fg_memory_use(fg).live, 2 * BYTES + 4);
}

START_TEST(nodes_that_nothing_reaches_are_dropped) {
    fg_context *fg = open_backend(CPU_F32);
    fg_tensor x = scalar_leaf(fg, 2);
    fg_scope scope = fg_scope_open(fg);
    fg_tensor square = fg_multiply(x, x);
    fg_silu(fg_relu(square));
    fg_scope_return(scope, square);
    ck_assert_int_eq(fg_tape_length(fg), 1);
}

START_TEST(separate_losses_keep_their_nodes) {
    fg_tensor x = scalar_leaf(open_backend(CPU_F32), 2);
    fg_tensor first = fg_scale(x, 3), second = fg_multiply(x, x);
    fg_backward(first);
    ck_assert_double_eq(fg_item(fg_grad(x)), 3);
    fg_backward(second);
    ck_assert_double_eq(fg_item(fg_grad(x)), 7);
    fg_backward(fg_scale(second, 1));
    expect_error(x.context, "an earlier backward pass");
}

START_TEST(no_grad_lasts_until_its_scope_closes) {
    fg_context *fg = open_backend(CPU_F32);
    fg_tensor x = scalar_leaf(fg, 3);
    fg_scope scope = fg_scope_open(fg);
    fg_no_grad(fg);
    fg_tensor constant = fg_scope_return(scope, fg_multiply(x, x));
    fg_backward(fg_multiply(fg_add(constant, fg_detach(x)), x));
    ck_assert_double_eq(fg_item(fg_grad(x)), 12);
    fg_backward(constant);
    expect_error(fg, "depends on nothing that needs a gradient");
}

START_TEST(overwriting_a_saved_tensor_is_an_error) {
    fg_tensor x = scalar_leaf(open_backend(CPU_F32), 3), y = fg_silu(x);
    fg_fill(x, 4);
    fg_backward(y);
    expect_error(x.context, "silu: x was overwritten between forward and backward");
}

START_TEST(backward_needs_one_element) {
    fg_context *fg = open_backend(CPU_F32);
    fg_backward(fg_silu(leaf_of(fg, fg_shape1(2), (double[]){1, 2})));
    expect_error(fg, "an output of shape [2]");
}

static void keep_past_the_last_slot(fg_node *node) {
    ck_assert_ptr_null(fg_kept(node, FG_MAX_KEPT, FG_F32, 1, 1).data);
}

START_TEST(a_slot_that_does_not_exist_is_refused) {
    static const fg_op greedy = {"greedy", {{"x", "N"}}, .forward = keep_past_the_last_slot};
    fg_context *fg = open_backend(CPU_F32);
    fg_apply(&greedy, &(fg_call){{fg_normal(fg, fg_shape1(1), 1)}});
    expect_error(fg, "greedy: fg_kept's slot is");
}

START_TEST(no_kernel_runs_for_a_gradient_that_nobody_needs) {
    fg_context *fg = open_backend(_i);
    fg_tensor table = fg_normal(fg, fg_shape2(5, 3), 1);
    fg_tensor x = fg_require_grad(fg_normal(fg, fg_shape2(1, 3), 1));
    fg_tensor target = fg_integers(fg, fg_shape1(1), (int64_t[]){2});
    fg_backward(fg_sampled_softmax(x, table, target, (fg_sampling){0}));
    ck_assert_ptr_nonnull(fg_kernel_variant(fg, "loss_scale"));
    ck_assert_ptr_null(fg_kernel_variant(fg, "scatter"));
}

START_TEST(a_cotangent_is_copied_only_to_be_added_to) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = leaf_of(fg, fg_shape1(2), (double[]){1, 2}), y = fg_scale(x, 3);
    fg_tensor dy = tensor_of(fg, fg_shape1(2), (double[]){5, 7});
    fg_zero_grad(x);
    fg_reset_peak(fg);
    fg_backward_from(&y, &dy, 1);
    ck_assert_uint_eq(fg_memory_use(fg).peak, fg_memory_use(fg).live);

    fg_tensor chain[2] = {fg_scale(x, 2)};
    chain[1] = fg_scale(chain[0], 3);
    fg_backward_from(chain, (fg_tensor[]){dy, dy}, 2);
    expect_exactly("dy", dy, (double[]){5, 7});
    expect_exactly("dx", fg_grad(x), (double[]){55, 77});
}

START_TEST(a_gradient_may_be_a_cotangent_of_the_pass_that_adds_to_it) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = leaf_of(fg, fg_shape1(1), (double[]){1}), dx = fg_grad(x);
    fg_tensor outputs[2] = {fg_scale(x, 2)};
    outputs[1] = fg_scale(x, 3);
    fg_fill(dx, 1);
    fg_backward_from(outputs, (fg_tensor[]){dx, dx}, 2);
    expect_exactly("dx", dx, (double[]){6});
}

START_TEST(outputs_without_a_cotangent_are_left_out) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor x = leaf_of(fg, fg_shape1(1), (double[]){1});
    fg_tensor outputs[3] = {fg_absent(), fg_scale(x, 2), fg_scale(x, 3)};
    fg_tensor cotangents[3] = {[2] = tensor_of(fg, fg_shape1(1), (double[]){5})};
    ck_assert(fg_backward_from(outputs, cotangents, 3));
    expect_exactly("dx", fg_grad(x), (double[]){15});
    ck_assert(!fg_backward_from(outputs + 1, cotangents, 1));
    expect_error(fg, "no output has a cotangent");
}

void runtime_tape_tests(Tests *tests) {
    add_on_backends(tests, a_value_used_twice_accumulates);
    add_on_cpu(tests, the_tape_grows);
    add_on_cpu(tests, outputs_without_a_cotangent_are_left_out);
    add_on_backends(tests, a_cotangent_is_copied_only_to_be_added_to);
    add_on_backends(tests, a_gradient_may_be_a_cotangent_of_the_pass_that_adds_to_it);
    add_on_backends(tests, gradients_of_views_land_in_their_source);
    add_on_backends(tests, unused_outputs_and_inputs_have_zero_gradients);
    add_on_cpu(tests, saved_tensors_are_released_during_backward);
    add_on_cpu(tests, nodes_that_nothing_reaches_are_dropped);
    add_on_cpu(tests, separate_losses_keep_their_nodes);
    add_on_cpu(tests, no_grad_lasts_until_its_scope_closes);
    add_on_cpu(tests, overwriting_a_saved_tensor_is_an_error);
    add_on_cpu(tests, backward_needs_one_element);
    add_on_backends(tests, no_kernel_runs_for_a_gradient_that_nobody_needs);
    add_on_cpu(tests, a_slot_that_does_not_exist_is_refused);
}
