#include "tests/support.h"

enum { COUNT = 1000 };

static void square_and_back(void *x) {
    fg_backward(fg_sum(fg_multiply(*(fg_tensor *)x, *(fg_tensor *)x)));
}

START_TEST(each_pass_is_counted_in_its_own_place) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = fg_require_grad(fg_normal(fg, fg_shape1(COUNT), 1));
    fg_silu(x);
    fg_profile_start(fg);
    square_and_back(&x);
    square_and_back(&x);
    fg_replay(fg_capture(fg, square_and_back, &x));
    fg_inference(fg);
    fg_multiply(x, x);
    fg_profile_stop(fg);
    fg_relu(x);

    fg_op_profile multiply = fg_profile_at(fg, 0), sum = fg_profile_at(fg, 1);
    ck_assert_str_eq(multiply.op, "multiply");
    ck_assert_str_eq(sum.op, "sum");
    ck_assert(!fg_profile_at(fg, 2).op && !fg_profile_at(fg, -1).op);
    ck_assert(multiply.forward.calls == 2 && multiply.backward.calls == 2);
    ck_assert(multiply.inference.calls == 1 && sum.inference.calls == 0);
    size_t bytes = COUNT * fg_dtype_size(fg_dtype_of(x));
    ck_assert(multiply.forward.bytes == bytes && sum.backward.bytes == bytes);
    ck_assert(sum.backward.seconds > 0 && sum.inference.seconds == 0);
    fg_profile_start(fg);
    ck_assert_ptr_null(fg_profile_at(fg, 0).op);
}

void runtime_profile_tests(Tests *tests) {
    add_on_backends(tests, each_pass_is_counted_in_its_own_place);
}
