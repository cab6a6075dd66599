// LiteMLA's tiled kernels, against the general ones in f32, which ops/lite_mla holds to the
// definition.
#include "tests/support.h"

typedef struct {
    fg_dtype dtype;
    double gain; // of q, k and v
    const char *eps;
} Range;

static void expect_general_results(int hopper, Range range, int size, bool causal,
                                   const char *batch) {
    fg_config config = config_for(range.dtype == FG_F16 ? CUDA_F16 : CUDA_BF16);
    config.gpu_level = hopper ? "hopper" : "general";
    fg_context *fg = open_with(config);
    const fg_op *op = fg_find_op("lite_mla");
    char words[256];
    snprintf(words, sizeof words,
             "%s C=%d W=%d num_heads=3 eps=%s causal=%s qkv_weight=-0.2:0.2 qkv_bias "
             "proj_weight=-0.2:0.2",
             batch, 3 * size, 9 * size, range.eps, causal ? "true" : "false");
    fg_call call = fg_example(fg, op, words);
    // Whole inputs and weights of -1/4, 0 and 1/4 make the projection exact, so no ReLU flips.
    for (int i = 0; i < 3; i++) {
        double *values = values_of(call.inputs[i]), step = i == 0 ? 1 : 0.25;
        for (int64_t n = 0; n < fg_count(call.inputs[i]); n++)
            values[n] = (i == 0 ? 1 : range.gain) * step * round(values[n] / step);
        fg_write(call.inputs[i], FG_F64, values);
    }
    fg_op_comparison c = fg_compare_op(op, &call, (fg_compare_op_options){.reference = fg});
    ck_assert_msg(c.passed, "%s: %s", words, fg_error(fg) ? fg_error(fg) : c.diagnosis.text);
    ck_assert_pstr_eq(fg_kernel_variant(fg, "lite_mla_tiled_backward"), hopper ? "hopper" : "cuda");
    close_early(fg);
}

START_TEST(any_multiple_of_8_agrees_in_both_forms) {
    static const int sizes[] = {8, 24, 40, 56, 72, 112, 128};
    static const char *const batches[] = {"...=2x300",
                                          "...=1000 seq_offsets=0,0,1,65,65,321,578,930"};
    for (int n = 0; n < 14; n++) {
        int i = n / 2;
        Range range = {n % 2 ? FG_F16 : FG_BF16, 1, "0.5"};
        expect_general_results(_i, range, sizes[i], false, batches[i % 2]);
        if (_i || sizes[i] <= 64)
            expect_general_results(_i, range, sizes[i], true, batches[1 - i % 2]);
    }
}

// q . k overflows f16 in the first range, and underflows it in the second. With heads of 8, some
// tokens have no weight at all.
START_TEST(f16_holds_weights_of_any_size) {
    static const Range ranges[] = {{FG_F16, 128, "1e-15"}, {FG_F16, 1.0 / 1024, "1e-15"}};
    for (int i = 0; i < 8; i++)
        expect_general_results(_i, ranges[i % 2], i / 2 % 2 ? 8 : 40, i < 4, "...=2x700");
}

void tiled_lite_mla_tests(Tests *tests) {
    add_on_gpu_levels(tests, f16_holds_weights_of_any_size);
    add_on_gpu_levels(tests, any_multiple_of_8_agrees_in_both_forms);
}
