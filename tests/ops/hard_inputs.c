// The fused ops on inputs that magnify rounding errors, row by row against the CPU in f64. On the
// GPU, each test runs on the best kernels that it has, and on the general ones.
#include "tests/support.h"

enum { GENERAL_BF16 = BACKENDS, GENERAL_F16 };

static fg_context *open_kernels(int kernels) {
    fg_config config = config_for(kernels < BACKENDS ? kernels : CUDA_BF16 + kernels - BACKENDS);
    if (kernels >= BACKENDS) config.gpu_level = "general";
    return open_with(config);
}

static fg_tensor input_of(const fg_op *op, const fg_call *call, const char *name) {
    return call->inputs[fg_find_input(op, name)];
}

// Each of x's rows of `width` becomes `own` times itself, plus `common` times one row for all.
static void add_common_row(fg_tensor x, int64_t width, double own, double common) {
    double *values = values_of(x), *row = values_of(exact_normal(x.context, fg_shape1(width)));
    for (int64_t i = 0; i < fg_count(x); i++) values[i] = own * values[i] + common * row[i % width];
    fg_write(x, FG_F64, values);
}

// `condition` times the dtype's tolerance is allowed, and 5 times that for any one row.
static void expect_f64_results(const fg_op *op, const fg_call *call, double condition,
                               fg_outputs cotangents) {
    fg_context *fg = NULL;
    for (int i = 0; !fg; i++) fg = call->inputs[i].context;
    double tolerance = condition * fg_tolerance(fg_config_of(fg).dtype);
    fg_op_comparison c = fg_compare_op(
        op, call, (fg_compare_op_options){tolerance, 5 * tolerance, cotangents, .quick = true});
    ck_assert_msg(c.passed, "%s: %s", op->name, fg_error(fg) ? fg_error(fg) : c.diagnosis.text);
}

static const char *const delta_rules[] = {"gated_delta_rule", "kda"};

// A repeated item gives nearly equal keys. At beta = 2, each token reflects the state, and an error
// fades only as the gates let it.
START_TEST(nearly_equal_keys_keep_their_precision_up_to_a_beta_of_2) {
    static const struct {
        double noise, beta, gate, condition;
    } cases[] = {{0.05, 0.9, -1e-3, 4},
                 {0.05, 1.9, -1e-3, 4},
                 {0, 1.9, -1e-3, 4},
                 {0, 2, -1e-2, 8},
                 {0, 2, -1e-3, 20}};
    fg_context *fg = open_kernels(_i);
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        const fg_op *op = fg_find_op(delta_rules[i % 2]);
        fg_call call = fg_example(fg, op, "...=1x256 H=2 G=2 K=128 V=64 use_qk_l2norm=true");
        add_common_row(input_of(op, &call, "k"), 256, cases[i / 2].noise, 1);
        fg_fill(input_of(op, &call, "beta"), cases[i / 2].beta);
        fg_fill(input_of(op, &call, "g"), cases[i / 2].gate);
        expect_f64_results(op, &call, cases[i / 2].condition, (fg_outputs){0});
    }
}

// With nothing written, the state only decays. The length makes Hopper cut the sequence into parts.
START_TEST(a_state_that_is_handed_on_gathers_no_error) {
    enum { TOKENS = 1024, CALLS = 16, SIZE = 64 };
    const float gate = -1.9e-3F / 256;
    fg_context *fg = open_kernels(_i);
    fg_tensor x = exact_normal(fg, (fg_shape){4, {1, TOKENS, 1, SIZE}});
    fg_tensor beta = fg_full(fg, FG_F32, fg_shape3(1, TOKENS, 1), 0);
    for (int kda = 0; kda <= 1; kda++) {
        fg_tensor g = fg_full(fg, FG_F32, fg_shape_of(kda ? x : beta), gate);
        fg_delta_options options = {.output_final_state = true};
        options.initial_state = fg_normal(fg, (fg_shape){4, {1, 1, SIZE, SIZE}}, 1);
        options.initial_state = fg_cast(options.initial_state, FG_F32);
        double *wanted = values_of(options.initial_state);
        for (int call = 0; call < CALLS; call++)
            options.initial_state =
                (kda ? fg_kda : fg_gated_delta_rule)(x, x, x, g, beta, options).final_state;
        for (int i = 0; i < SIZE * SIZE; i++) wanted[i] *= exp((double)gate * TOKENS * CALLS);
        double error = relative_error(values_of(options.initial_state), wanted, SIZE * SIZE);
        ck_assert_double_lt(error, fg_tolerance(FG_F32));
    }
}

// The initial state reaches the last token, and the last token's gradient reaches it. Every entry
// of dg is then nearly one number, the state's dot product with its cotangent. A random cotangent
// could make that vanish by chance, so the state is its own.
START_TEST(slow_gates_and_a_small_beta_forget_nothing) {
    fg_context *fg = open_kernels(_i);
    for (int i = 0; i < 2; i++) {
        const fg_op *op = fg_find_op(delta_rules[i]);
        fg_call call = fg_example(fg, op,
                                  "...=1x1100 H=1 G=1 K=64 V=64 g=-1e-5:0 beta=0:1e-3 N=1 "
                                  "initial_state output_final_state=true use_qk_l2norm=true");
        fg_outputs cotangents = {{[1] = fg_detach(input_of(op, &call, "initial_state"))}};
        expect_f64_results(op, &call, 0.25, cotangents);
    }
}

START_TEST(gentle_gates_keep_their_digits_after_steep_ones) {
    static const double steep[] = {-INFINITY, -60};
    fg_context *fg = open_kernels(_i);
    for (int i = 0; i < 4; i++) {
        const fg_op *op = fg_find_op(delta_rules[i % 2]);
        fg_call call = fg_example(fg, op,
                                  "...=1x128 H=2 G=2 K=64 V=64 g=-1e-3:0 beta=0:1 "
                                  "output_final_state=true use_qk_l2norm=true");
        fg_fill(fg_slice(input_of(op, &call, "g"), 1, 0, 48), steep[i / 2]);
        expect_f64_results(op, &call, 0.5, (fg_outputs){0});
    }
}

// dt_bias's gradient is a sum of dg over all tokens, so an error that a chunk's tokens share grows.
START_TEST(a_gates_bias_gathers_no_error) {
    static const char *const sizes[] = {"K=64 V=64", "K=128 V=64 lower_bound=-5", "K=60 V=60"};
    fg_context *fg = open_kernels(_i);
    const fg_op *op = fg_find_op("kda");
    for (int i = 0; i < 3; i++) {
        char text[160];
        snprintf(text, sizeof text,
                 "...=1x512 H=1 G=2 q=0:1 k=0:1 v=0:1 use_qk_l2norm=true use_gate=true dt_bias "
                 "use_beta_sigmoid=true %s",
                 sizes[i]);
        fg_call call = fg_example(fg, op, text);
        expect_f64_results(op, &call, 0.5, (fg_outputs){0});
    }
}

// One token with q = k = a unit vector, v = 0 and no decay leaves (1 - beta) of the state's row.
START_TEST(beta_may_be_narrow_or_wide) {
    enum { SIZE = 64 };
    fg_context *fg = open_kernels(_i);
    fg_shape head = {4, {1, 1, 1, SIZE}}, one = fg_shape3(1, 1, 1);
    fg_tensor unit = tensor_of(fg, head, (double[SIZE]){1}), zeros = fg_scale(unit, 0);
    fg_delta_options options = {.initial_state =
                                    fg_full(fg, FG_F32, (fg_shape){4, {1, 1, SIZE, SIZE}}, 1),
                                .output_final_state = true};
    // The wide one is 1 in bf16, and its own value survives only if no product rounds it.
    fg_tensor betas[] = {fg_full(fg, fg_dtype_of(unit), one, 0.75),
                         fg_full(fg, FG_F32, one, 0.999)};
    for (int i = 0; i < 2; i++) {
        fg_tensor beta = fg_require_grad(betas[i]);
        fg_delta_outputs got =
            fg_gated_delta_rule(unit, unit, zeros, fg_full(fg, FG_F32, one, 0), beta, options);
        fg_backward(fg_sum(got.final_state));
        ck_assert(fg_dtype_of(fg_grad(beta)) == fg_dtype_of(beta));
        ck_assert_double_eq_tol(fg_item(fg_grad(beta)), -SIZE, 1e-3);
        ck_assert_double_eq_tol(values_of(got.final_state)[0], 1 - fg_item(beta), 2e-3);
    }
}

// Rounded to bf16, this beta would be 2, and the state would not fade at all.
START_TEST(a_wide_beta_is_not_rounded) {
    fg_context *fg = open_kernels(_i);
    const fg_op *op = fg_find_op("gated_delta_rule");
    fg_call call = fg_example(fg, op, "...=1x256 H=1 G=1 K=64 V=64 g=0:0 use_qk_l2norm=true");
    add_common_row(input_of(op, &call, "k"), 64, 0, 1);
    fg_fill(input_of(op, &call, "beta"), 1.997);
    ck_assert(fg_dtype_of(input_of(op, &call, "beta")) == FG_F32);
    expect_f64_results(op, &call, 10, (fg_outputs){0});
}

// Whole weights make LiteMLA's projection exact, so that the error is attention's own.
static void make_projection_exact(fg_tensor qkv_weight) {
    int64_t channels = fg_shape_of(qkv_weight).size[1];
    double *weight = test_memory(fg_count(qkv_weight), sizeof *weight);
    for (int64_t row = 0; row < 3 * channels; row++)
        weight[row * channels + (row + row / channels * 7) % channels] = 1;
    fg_write(qkv_weight, FG_F64, weight);
}

// q's and k's gradients are then small differences of large terms.
START_TEST(lite_mla_keeps_its_gradients_under_a_common_offset) {
    static const char *const words[] = {"num_heads=2", "num_heads=2 causal=true", "num_heads=1"};
    enum { CHANNELS = 64 };
    fg_context *fg = open_kernels(_i);
    const fg_op *op = fg_find_op("lite_mla");
    for (int i = 0; i < 3; i++) {
        char text[128];
        snprintf(text, sizeof text, "...=2x600 C=64 W=192 proj_weight=-0.2:0.2 %s", words[i]);
        fg_call call = fg_example(fg, op, text);
        add_common_row(input_of(op, &call, "x"), CHANNELS, 1, 4);
        make_projection_exact(input_of(op, &call, "qkv_weight"));
        expect_f64_results(op, &call, 1, (fg_outputs){0});
    }
}

static double outlier(const fg_context *fg, double wanted) {
    return fg_config_of(fg).dtype == FG_F16 ? 1e3 : wanted;
}

// The first token sees only itself, so its cotangent reaches one entry of each table. The others
// must be what they are without it.
START_TEST(an_outlier_costs_the_other_table_entries_nothing) {
    enum { TOKENS = 200 };
    fg_config config = fg_config_of(open_kernels(_i));
    for (int deterministic = 0; deterministic <= 1; deterministic++) {
        fg_context *fg =
            open_with((fg_config){config.device, config.dtype, .deterministic = deterministic,
                                  .gpu_level = config.gpu_level});
        const fg_op *op = fg_find_op("hstu_attention");
        fg_call call = fg_example(fg, op,
                                  "T=200 H=1 A=64 V=64 seq_offsets=0,200 max_seq_len=200 "
                                  "attn_alpha=0.125 P=399 pos_bias C=40 time_bias");
        int64_t times[TOKENS];
        for (int64_t i = 0; i < TOKENS; i++) times[i] = i * i;
        call.inputs[fg_find_input(op, "q_time")] = call.inputs[fg_find_input(op, "k_time")] =
            fg_integers(fg, fg_shape1(TOKENS), times);
        fg_tensor dy = exact_normal(fg, fg_shape3(TOKENS, 1, 64));
        fg_tensor tables[] = {fg_slice(input_of(op, &call, "pos_bias"), 0, 0, TOKENS - 1),
                              fg_slice(input_of(op, &call, "time_bias"), 0, 1, 39)};
        double *wanted[2];
        for (int pass = 0; pass < 2; pass++) {
            fg_fill(fg_slice(dy, 0, 0, 1), pass ? outlier(fg, 1e9) : 0);
            fg_backward_from(fg_apply(op, &call).at, &dy, 1);
            for (int i = 0; i < 2; i++) {
                if (pass) expect_close("a table's gradient", fg_grad(tables[i]), wanted[i]);
                wanted[i] = values_of(fg_grad(tables[i]));
                fg_zero_grad(tables[i]);
            }
        }
    }
}

START_TEST(an_outlying_token_leaves_swiglus_other_rows_alone) {
    static const char *const words[] = {"...=300 D=64 F=128 O=64", "...=300 D=128 F=256 O=128"};
    fg_context *fg = open_kernels(_i);
    for (int i = 0; i < 2; i++) {
        char text[128];
        snprintf(text, sizeof text, "%s w1=-0.2:0.2 w2=-0.2:0.2 b1 b2", words[i]);
        fg_call call = fg_example(fg, fg_find_op("swiglu"), text);
        fg_tensor x = input_of(fg_find_op("swiglu"), &call, "x"), y[2];
        for (int pass = 0; pass < 2; pass++) {
            fg_fill(fg_slice(x, 0, 0, 1), pass ? outlier(fg, 1e6) : 0);
            y[pass] = fg_slice(fg_apply(fg_find_op("swiglu"), &call).at[0], 0, 1, 299);
        }
        ck_assert(same_bits(y[0], y[1]));
    }
}

// Each has inputs and results within f16's range, and numbers on the way that are not.
START_TEST(intermediates_may_leave_the_range_of_f16) {
    static const struct {
        const char *op, *words;
        double cotangent;
    } cases[] = {
        // The hidden value is near 90,000.
        {"swiglu", "...=70 D=64 F=64 O=64 x=8:9 w1=0.5:0.6 w2=0.5:0.6 w3=-0.02:0.02", 0x1p-7},
        {"swiglu", "...=130 D=128 F=128 O=128 x=4:4.5 w1=0.5:0.6 w2=0.5:0.6 w3=-0.01:0.01", 0x1p-7},
        // The summaries pass 1e6, and the scaled q is below 1e-6.
        {"lite_mla", "...=1x700 C=64 W=192 num_heads=2 x=-400:400", 1},
        {"lite_mla", "...=1x700 C=64 W=192 num_heads=2 x=-400:400 causal=true", 1},
        // The product of two norms' factors is below 1e-6.
        {"kda", "...=1x70 H=1 G=1 K=64 V=64 q=-400:400 k=-400:400 g=-0.1:0 use_qk_l2norm=true", 1},
        {"gated_delta_rule",
         "...=1x70 H=1 G=1 K=64 V=64 q=-400:400 k=-400:400 g=-0.1:0 use_qk_l2norm=true", 1},
        // The weights are near 1e-6.
        {"hstu_attention",
         "T=200 H=1 A=136 V=8 seq_offsets=0,200 max_seq_len=100000 attn_alpha=0.01 q=0:1 k=0:1 "
         "v=0:100",
         64},
    };
    fg_context *fg = open_kernels(_i);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const fg_op *op = fg_find_op(cases[i].op);
        fg_call call = fg_example(fg, op, cases[i].words);
        if (strcmp(op->name, "lite_mla") == 0)
            make_projection_exact(input_of(op, &call, "qkv_weight"));
        fg_tensor dy = exact_normal(fg, fg_shape_of(fg_apply(op, &call).at[0]));
        expect_f64_results(op, &call, 1, (fg_outputs){{fg_scale(dy, cases[i].cotangent)}});
    }
}

void ops_hard_inputs_tests(Tests *tests) {
    const TTest *all[] = {nearly_equal_keys_keep_their_precision_up_to_a_beta_of_2,
                          a_state_that_is_handed_on_gathers_no_error,
                          slow_gates_and_a_small_beta_forget_nothing,
                          gentle_gates_keep_their_digits_after_steep_ones,
                          a_gates_bias_gathers_no_error,
                          beta_may_be_narrow_or_wide,
                          a_wide_beta_is_not_rounded,
                          lite_mla_keeps_its_gradients_under_a_common_offset,
                          an_outlier_costs_the_other_table_entries_nothing,
                          an_outlying_token_leaves_swiglus_other_rows_alone,
                          intermediates_may_leave_the_range_of_f16};
    for (size_t i = 0; i < sizeof all / sizeof(const TTest *); i++)
        if (tests->gpu)
            tcase_add_loop_test(tests->cases, all[i], CUDA_F32, GENERAL_F16 + 1);
        else
            tcase_add_loop_test(tests->cases, all[i], CPU_F32, CPU_F32 + 1);
}
