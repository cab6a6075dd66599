#include "tests/support.h"

static fg_comparison compare(fg_tensor got, fg_tensor wanted) {
    return fg_compare("y", got, wanted, (fg_compare_options){0});
}

static void expect_cause(fg_comparison c, const char *cause, const char *words) {
    ck_assert_msg(!c.passed && strcmp(c.diagnosis.cause, cause) == 0 &&
                      strstr(c.diagnosis.text, words),
                  "wanted %s, got: %s", cause, c.diagnosis.text);
}

// The reference's rows have norms 5, 0 and 10, and so a mean square of 125 / 3.
START_TEST(errors_are_as_worked_by_hand) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor wanted = tensor_of(fg, fg_shape2(3, 2), (double[]){3, 4, 0, 0, 6, 8});
    fg_tensor got =
        tensor_of(open_backend(CPU_F32), fg_shape2(3, 2), (double[]){3, 4, 0, 3, 6, 12});
    fg_comparison c = compare(got, wanted);
    ck_assert_double_eq_tol(c.error, 5 / sqrt(125), 1e-15);
    ck_assert_double_eq_tol(c.row_error, 3 / sqrt(125.0 / 3), 1e-15); // the last row's is 0.4
    ck_assert(c.worst_row == 1 && c.worst == 3 && c.got == 3 && c.wanted == 0);
    expect_cause(c, "unknown", "y[1, 1] is 3 here, but 0 in the reference (2 of 6 wrong)");
    ck_assert(fg_compare("y", got, wanted, (fg_compare_options){.tolerance = 0.45}).passed);
    ck_assert(!fg_compare("y", got, wanted, (fg_compare_options){.tolerance = 0.44}).passed);
    ck_assert(!fg_compare("y", got, wanted, (fg_compare_options){0.45, 0.46}).passed);
}

// The row is in the last of several blocks, and too small a share of the whole to fail that.
START_TEST(one_wrong_row_among_many_fails) {
    fg_tensor wanted = fg_full(open_backend(CPU_F32), FG_F32, fg_shape3(3, 2000, 100), 1);
    fg_tensor got = fg_cast(wanted, FG_BF16);
    fg_fill(fg_slice(fg_reshape(got, fg_shape2(-1, 100)), 0, 5998, 1), -1);
    fg_comparison c = fg_compare("y", got, wanted, (fg_compare_options){.tolerance = 0.03});
    ck_assert(c.error < 0.03 && c.row_error == 2 && c.worst_row == 5998);
    expect_cause(c, "sign", "y[2, 1998, 0] is -1 here");
    ck_assert(fg_compare("y", got, wanted, (fg_compare_options){0.03, INFINITY}).passed);
}

START_TEST(misfits_are_named) {
    fg_context *fg = open_backend(CPU_F32);
    fg_tensor x = fg_normal(fg, fg_shape2(2, 3), 1), ones = fg_full(fg, FG_I64, fg_shape2(2, 3), 1);
    expect_cause(compare(fg_absent(), x), "missing", "y is missing");
    expect_cause(compare(x, fg_absent()), "extra", "y is extra");
    expect_cause(compare(fg_reshape(x, fg_shape1(6)), x), "shape", "[6] here, but [2, 3]");
    expect_cause(compare(ones, x), "dtype", "i64 here, but f32");
    expect_cause(compare(fg_full(fg, FG_F32, fg_shape2(2, 3), NAN), x), "not_finite", "6 of 6");
    expect_cause(compare(x, fg_full(fg, FG_F32, fg_shape2(2, 3), INFINITY)), "reference", "inf");
    ck_assert(compare(fg_cast(ones, FG_I32), ones).passed);
    ck_assert(compare(fg_slice(x, 1, 0, 0), fg_slice(x, 1, 0, 0)).passed);
    expect_cause(compare(fg_sum(fg_scale(x, 2)), fg_sum(x)), "factor", "y is ");
}

enum { ROWS = 100, WIDTH = 24, COUNT = ROWS * WIDTH };

// What a kernel in bf16 would give for these values.
static fg_tensor rounded(fg_context *fg, const double *values) {
    return fg_cast(tensor_of(fg, fg_shape2(ROWS, WIDTH), values), FG_BF16);
}

START_TEST(causes_show_through_rounding) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor wanted = fg_normal(fg, fg_shape2(ROWS, WIDTH), 1);
    const double *right = values_of(wanted), *term = values_of(fg_example_like(wanted));
    double *v = values_of(wanted);
    ck_assert(compare(rounded(fg, v), wanted).passed);
    expect_cause(compare(fg_cast(rounded(fg, v), FG_F32), wanted), "rounding", "narrower type");
    for (int i = 0; i < COUNT; i++) v[i] = -right[i];
    expect_cause(compare(rounded(fg, v), wanted), "sign", "flipped");
    for (int i = 0; i < COUNT; i++) v[i] = 1.1 * right[i];
    expect_cause(compare(rounded(fg, v), wanted), "factor", "a constant factor");
    for (int i = 0; i < COUNT; i++) v[i] = right[i] + 0.3 * term[i];
    expect_cause(compare(rounded(fg, v), wanted), "unknown", "a term");
    for (int i = 0; i < COUNT; i++)
        v[i] = right[i] + (i / WIDTH < 96 ? pow(0.7, 31 - i / WIDTH % 32) * term[i] : 0);
    expect_cause(compare(rounded(fg, v), wanted), "chunk_edge", "stop at multiples of 32, first");
    for (int i = 0; i < COUNT; i++) v[i] = i % WIDTH < 16 ? right[i] : term[i];
    expect_cause(compare(rounded(fg, v), wanted), "chunk_edge", "axis 1 the errors start");
    for (int i = 0; i < COUNT; i++) v[i] = right[i % ROWS * WIDTH + i / ROWS];
    expect_cause(compare(rounded(fg, v), wanted), "transposed", "swapped");
}

// A gate's gradient is 0 at each sequence's first token, however wrong the rest is.
START_TEST(zeros_in_the_reference_are_no_edge) {
    fg_context *fg = open_backend(CPU_F64);
    fg_tensor both = fg_normal(fg, fg_shape3(20, 2, 9), 1);
    for (int64_t row = 0; row < 20; row += 8) fg_fill(fg_slice(both, 0, row, 1), 0);
    fg_compare_options jagged = {.offsets = fg_offsets(fg, 3, (int64_t[]){0, 8, 16, 20})};
    expect_cause(fg_compare("y", fg_slice(both, 1, 0, 1), fg_slice(both, 1, 1, 1), jagged),
                 "unknown", "a term");
}

START_TEST(a_device_and_dtype_are_held_against_f64) {
    fg_context *fg = open_backend(_i);
    const fg_op *op = fg_find_op("dropout"); // the reference must draw the same mask
    fg_call call = fg_example(fg, op, "...=7x9 rate=0.3");
    fg_op_comparison result = fg_compare_op(op, &call, (fg_compare_op_options){0});
    ck_assert_msg(result.passed && result.count == 2, "%s", result.diagnosis.text);
    result = fg_compare_op(op, &call, (fg_compare_op_options){.tolerance = 1e-12});
    ck_assert(result.passed == (_i == CPU_F64));
}

START_TEST(the_callers_cotangents_are_used) {
    fg_context *fg = open_backend(CPU_F32);
    const fg_op *op = fg_find_op("scale");
    fg_call call = fg_example(fg, op, "...=1 factor=3");
    fg_compare_op_options options = {.cotangents = {{fg_full(fg, FG_F32, fg_shape1(1), 5)}}};
    fg_op_comparison result = fg_compare_op(op, &call, options);
    ck_assert(result.passed && result.tensors[1].got == 15 && result.tensors[1].wanted == 15);
}

START_TEST(a_reference_that_cannot_serve_is_an_error) {
    const fg_op *op = fg_find_op("silu");
    fg_context *fg = open_backend(CPU_F32), *other_seed = open_with((fg_config){.dtype = FG_F64});
    fg_call call = fg_example(fg, op, "...=3");
    ck_assert(!fg_compare_op(op, &call, (fg_compare_op_options){.reference = other_seed}).passed);
    expect_error(fg, "the reference has another seed");

    fg_context *broken = open_with((fg_config){.device = "abacus"});
    call = fg_example(fg = open_backend(CPU_F32), op, "...=3");
    ck_assert(!fg_compare_op(op, &call, (fg_compare_op_options){.reference = broken}).passed);
    expect_error(fg, "in the reference: unknown device");
    expect_error(broken, "unknown device");
}

void runtime_compare_tests(Tests *tests) {
    add_on_cpu(tests, errors_are_as_worked_by_hand);
    add_on_cpu(tests, one_wrong_row_among_many_fails);
    add_on_cpu(tests, misfits_are_named);
    add_on_cpu(tests, causes_show_through_rounding);
    add_on_cpu(tests, zeros_in_the_reference_are_no_edge);
    add_on_backends(tests, a_device_and_dtype_are_held_against_f64);
    add_on_cpu(tests, the_callers_cotangents_are_used);
    add_on_cpu(tests, a_reference_that_cannot_serve_is_an_error);
}
