// NULL for each pointer that the runtime and the ops take. A call names it on a context if it can
// reach one, and otherwise returns what it returns after a failure.
#include "tests/support.h"

static void do_nothing(void *user) {
    (void)user;
}

static void run_nothing(const void *arguments, fg_queue *queue) {
    (void)arguments, (void)queue;
}

static fg_tensor doubled(void *x) {
    return fg_scale(*(const fg_tensor *)x, 2);
}

static void pass_null_with_tensors(fg_context *fg, int which, fg_tensor x) {
    fg_tensor part = fg_absent();
    if (which == 0) fg_floats(fg, fg_shape1(1), NULL);
    if (which == 1) fg_integers(fg, fg_shape1(1), NULL);
    if (which == 2) fg_indices(fg, fg_shape1(1), NULL, 2);
    if (which == 3) fg_offsets(fg, 1, NULL);
    if (which == 4) fg_write(x, FG_F64, NULL);
    if (which == 5) fg_read(x, FG_F64, NULL);
    if (which == 6) fg_split(x, 0, NULL, 1, &part);
    if (which == 7) fg_split(x, 0, (int64_t[]){1}, 1, NULL);
    if (which == 8) fg_backward_from(&x, NULL, 1);
    if (which == 9) fg_backward_from(NULL, &x, 1);
    if (which == 10) fg_capture(fg, NULL, NULL);
    if (which == 11) fg_at_close(fg, NULL, NULL);
    if (which == 12) fg_set_stream(fg, NULL);
    if (which == 13) fg_launch(fg, (fg_kernel){"nothing", run_nothing}, NULL, 8);
    if (which == 14) fg_gradcheck(NULL, NULL, &(fg_probe){"x", x}, 1, (fg_gradcheck_options){0});
}

static void pass_null_with_ops(fg_context *fg, int which, fg_tensor x) {
    const fg_op *op = fg_find_op("scale");
    fg_call call = {{x}};
    fg_saved saved;
    fg_silu(x);
    fg_memo *memo = fg_suspend(fg, &saved);
    if (which == 0) fg_apply(NULL, &call);
    if (which == 1) fg_set_option(fg, NULL, &call, "factor", "2");
    if (which == 2) fg_set_option(fg, op, NULL, "factor", "2");
    if (which == 3) fg_set_option(fg, op, &call, NULL, "2");
    if (which == 4) fg_set_option(fg, op, &call, "factor", NULL);
    if (which == 5) fg_example(fg, NULL, "");
    if (which == 6) fg_example(fg, op, NULL);
    if (which == 7) fg_compare_op(NULL, &call, (fg_compare_op_options){0});
    if (which == 8) fg_gradcheck_op(NULL, &call, (fg_gradcheck_options){0});
    if (which == 9) fg_suspend(fg, NULL);
    if (which == 10) fg_resume(fg, NULL, &saved, &(fg_outputs){0});
    if (which == 11) fg_resume(fg, memo, NULL, &(fg_outputs){0});
    if (which == 12) fg_resume(fg, memo, &saved, NULL);
    fg_memo_free(memo);
}

static void pass_null_with_files(fg_context *fg, int which, fg_tensor x) {
    const char *path = test_path("x");
    fg_parameters *set = fg_parameters_new(fg);
    fg_save(fg, path, &(fg_named){"x", x}, 1, NULL, 0);
    fg_archive *archive = fg_archive_open(fg, path);
    ck_assert(archive && !fg_archive_find(archive, NULL).name);
    if (which == 0) fg_save(fg, NULL, NULL, 0, NULL, 0);
    if (which == 1) fg_save(fg, path, NULL, 1, NULL, 0);
    if (which == 2) fg_save(fg, path, NULL, 0, NULL, 1);
    if (which == 3) fg_save_text(fg, NULL, "");
    if (which == 4) fg_save_text(fg, path, NULL);
    if (which == 5) fg_archive_open(fg, NULL);
    if (which == 6) fg_archive_tensor(archive, NULL, FG_F64);
    if (which == 7) fg_archive_expect(archive, NULL, x);
    if (which == 8) fg_archive_read(archive, NULL, x);
    if (which == 9) fg_parameters_save(set, NULL, NULL, 0);
    if (which == 10) fg_parameters_save(set, path, NULL, 1);
    if (which == 11) fg_parameters_load(set, NULL);
    if (which == 12) fg_save_copy(fg, NULL, path);
    if (which == 13) fg_save_copy(fg, path, NULL);
    fg_archive_close(archive);
}

static void expect_each_named(void (*pass_null)(fg_context *, int, fg_tensor), int count) {
    for (int which = 0; which < count; which++) {
        fg_context *fg = open_backend(CPU_F64);
        pass_null(fg, which, leaf_of(fg, fg_shape1(1), (double[]){1}));
        expect_error(fg, "is NULL");
    }
}

START_TEST(a_null_argument_is_named) {
    expect_each_named(pass_null_with_tensors, 15);
    expect_each_named(pass_null_with_ops, 13);
    expect_each_named(pass_null_with_files, 14);
}

START_TEST(what_needs_a_name_is_refused_without_one) {
    fg_context *fg = open_backend(CPU_F64);
    fg_parameter(fg_parameters_new(fg), NULL, fg_shape1(1), (fg_init){0});
    expect_error(fg, "needs a name");
    fg = open_backend(CPU_F64);
    fg_save(fg, test_path("x"), &(fg_named){NULL, fg_normal(fg, fg_shape1(1), 1)}, 1,
            &(fg_note){NULL, NULL}, 1);
    expect_error(fg, "cannot write");
    fg = open_backend(CPU_F64);
    const char *no_format = NULL;
    fg_fail(fg, no_format, 0);
    expect_error(fg, "failed");
}

START_TEST(a_check_needs_no_names) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor x = leaf_of(fg, fg_shape1(1), (double[]){1});
    ck_assert(fg_gradcheck(doubled, &x, &(fg_probe){NULL, x}, 1, (fg_gradcheck_options){0}));
    expect_words(fg_compare(NULL, x, doubled(&x), (fg_compare_options){0}).diagnosis.text,
                 "tensor");
    ck_assert(fg_tape_graphviz(fg, &(fg_named){NULL, x}, 1) && fg_tape_graphviz(fg, NULL, 1));
    ck_assert_ptr_null(fg_kernel_variant(fg, NULL));
}

START_TEST(without_a_context_calls_fail) {
    ck_assert(fg_error(NULL) && !fg_fail(NULL, "lost") && !fg_synchronize(NULL));
    ck_assert(!fg_config_of(NULL).device && fg_device_of(NULL) == FG_CPU && !*fg_device_name(NULL));
    ck_assert(!fg_allocate(NULL, 1, 1) && !fg_at_close(NULL, do_nothing, NULL));
    ck_assert(!fg_capture(NULL, do_nothing, NULL) && !fg_parameters_new(NULL));
    ck_assert(!fg_set_stream(NULL, "") && !fg_clear_error(NULL) && !fg_suspend(NULL, NULL));
    ck_assert(!fg_tape_length(NULL) && !fg_tape_bytes(NULL) && !fg_tape_graphviz(NULL, NULL, 0));
    ck_assert(!fg_kernel_variant(NULL, "copy") && !fg_launched_kernel(NULL, 0));
    ck_assert(!fg_in_inference(NULL) && !fg_random_state(NULL) && !fg_memory_use(NULL).peak);
    ck_assert(!fg_save(NULL, "x", NULL, 0, NULL, 0) && !fg_save_text(NULL, "x", ""));
    ck_assert(!fg_archive_open(NULL, "x") && !fg_profile_at(NULL, 0).op &&
              !fg_multiprocessors(NULL));
    fg_tensor made[] = {fg_full(NULL, FG_F32, fg_shape1(1), 0),
                        fg_floats(NULL, fg_shape1(1), (float[]){1}),
                        fg_offsets(NULL, 0, (int64_t[]){0}),
                        fg_normal(NULL, fg_shape1(1), 1),
                        fg_adopt(NULL, (fg_block){0}, FG_F32, fg_shape1(0), 0, 0),
                        fg_example(NULL, fg_find_op("silu"), "").inputs[0],
                        fg_resume(NULL, NULL, NULL, NULL).at[0]};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++) ck_assert(fg_is_absent(made[i]));
    void (*const setters[])(fg_context *) = {fg_no_grad,       fg_inference,    fg_reset_peak,
                                             fg_profile_start, fg_profile_stop, fg_close};
    for (size_t i = 0; i < sizeof setters / sizeof *setters; i++) setters[i](NULL);
    fg_set_random_state(NULL, 1);
    fg_set_random_shift(NULL, NULL);
    fg_set_allocator(NULL, NULL, NULL);
    fg_launch(NULL, (fg_kernel){"nothing", run_nothing}, NULL, 0);
    fg_scope_close(fg_scope_open(NULL));
}

START_TEST(without_their_object_calls_fail) {
    const fg_op *op = fg_find_op("silu");
    ck_assert(!fg_find_op(NULL) && !fg_is_differentiable(NULL));
    ck_assert(fg_find_input(NULL, "x") == -1 && fg_find_input(op, NULL) == -1);
    ck_assert(fg_is_absent(fg_default_call(NULL).inputs[0]) && fg_is_absent(fg_find_offsets(NULL)));
    ck_assert(fg_is_absent(fg_apply(op, NULL).at[0]) && fg_is_absent(fg_concat(NULL, 2, 0)));
    ck_assert(!fg_backward_from(NULL, NULL, 1));
    ck_assert(!fg_compare_op(op, NULL, (fg_compare_op_options){0}).passed);
    ck_assert(!fg_gradcheck_op(op, NULL, (fg_gradcheck_options){0}).passed);
    ck_assert(!fg_gradcheck(doubled, NULL, NULL, 1, (fg_gradcheck_options){0}));
    ck_assert(!fg_replay(NULL) && isnan(fg_timed_replay(NULL)));
    ck_assert(fg_is_absent(fg_parameter(NULL, "x", fg_shape1(1), (fg_init){0})));
    ck_assert(fg_is_absent(fg_sparse_parameter(NULL, "x", 1, 1, (fg_init){0}).table));
    ck_assert(fg_is_absent(fg_sparse_table_at(NULL, 0).table) && !fg_parameter_at(NULL, 0).name);
    ck_assert(fg_is_absent(fg_parameters_flat(NULL).weights) && !fg_parameter_count(NULL));
    ck_assert(!fg_parameters_save(NULL, "x", NULL, 0) && !fg_parameters_load(NULL, NULL));
    ck_assert(!fg_archive_entry(NULL, 0).name && !fg_archive_note(NULL, 0).name);
    ck_assert(!fg_archive_find(NULL, "x").name &&
              fg_is_absent(fg_archive_tensor(NULL, "x", FG_F32)));
    ck_assert(!fg_archive_expect(NULL, "x", fg_absent()) &&
              !fg_archive_read(NULL, "x", fg_absent()));
    fg_archive_close(NULL);
    fg_memo_move_shift(NULL, NULL);
    fg_memo_free(NULL);
}

START_TEST(without_a_node_there_is_nothing_to_have) {
    ck_assert(!fg_node_context(NULL) && fg_node_dtype(NULL) == FG_F32 && !fg_node_option(NULL, 0));
    ck_assert(!fg_has_input(NULL, 0) && !fg_needs_gradient(NULL, 0) && !fg_has_backward(NULL));
    ck_assert(!fg_input_shape(NULL, 0).rank && fg_input_dtype(NULL, 0) == FG_F32);
    ck_assert(!fg_input_rows(NULL, 0) && !fg_input_width(NULL, 0) && !fg_size(NULL, 'A'));
    ck_assert(!fg_node_fail(NULL, "lost") && !fg_derive_size(NULL, 'A', 1, NULL));
    ck_assert(!fg_input(NULL, 0).data && !fg_input_indices(NULL, 0).data);
    ck_assert(!fg_output(NULL, 0).data && !fg_cotangent(NULL, 0).data && !fg_node_draw(NULL).base);
    ck_assert(!fg_scratch(NULL, FG_F32, 1, 1).data && !fg_kept(NULL, 0, FG_F32, 1, 1).data);
    ck_assert(!fg_gradient(NULL, 0).data && !fg_gradient_sum(NULL, 0).data);
    ck_assert(!fg_narrow_gradient(NULL, 0).data && fg_takes_narrow_gradient(NULL, 0));
    fg_pass_gradient(NULL, 0, 0);
    fg_release_kept(NULL, 0);
}

void runtime_null_tests(Tests *tests) {
    add_on_cpu(tests, a_null_argument_is_named);
    add_on_cpu(tests, what_needs_a_name_is_refused_without_one);
    add_on_cpu(tests, a_check_needs_no_names);
    add_on_cpu(tests, without_a_context_calls_fail);
    add_on_cpu(tests, without_their_object_calls_fail);
    add_on_cpu(tests, without_a_node_there_is_nothing_to_have);
}
