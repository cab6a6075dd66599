// HSTU attention's kernels for long sequences in bf16, against its definition.
#include "tests/ops/hstu_problem.h"

// Only Hopper takes the last three.
static const int64_t sizes[] = {8, 25, 32, 50, 64, 72, 128, 136, 200, 256};

// It has too many rows for the short kernels.
static Problem long_attention(uint64_t seed, int size_count) {
    uint64_t state = seed;
    int64_t attn = sizes[seed % (uint64_t)size_count];
    Problem p =
        random_attention(seed, attn, seed % 3 ? attn : sizes[pick(&state, 0, size_count - 1)], 2);
    if (p.rows > 256) return p;
    int64_t *times = test_memory(p.rows + 257, sizeof *times);
    p.times = memcpy(times, p.times, (size_t)(p.rows + 1) * sizeof *times);
    p.rows += 256;
    return p;
}

START_TEST(heads_of_any_size_follow_the_definition) {
    fg_context *fg = open_level(_i, false);
    for (uint64_t seed = 1; seed <= 30; seed++)
        check_attention(fg, long_attention(seed, _i ? 10 : 7),
                        seed <= 20 ? EVERY_GRADIENT : 1 + seed % 6);
    ck_assert_pstr_eq(fg_kernel_variant(fg, "hstu_tiled_backward"), _i ? NULL : "cuda");
    ck_assert_pstr_eq(fg_kernel_variant(fg, "hstu_long_backward"), _i ? "wgmma" : NULL);
    ck_assert(!fg_kernel_variant(fg, "hstu_short_forward") &&
              !fg_kernel_variant(fg, "hstu_forward"));
}

START_TEST(bias_tables_follow_the_definition) {
    for (int deterministic = 0; deterministic <= 1; deterministic++) {
        fg_context *fg = open_level(_i, deterministic);
        uint64_t state = 5;
        for (uint64_t seed = 1; seed <= 15; seed++) {
            Problem p = long_attention(seed, _i ? 10 : 7);
            p.with_pos = seed % 4 != 0;
            p.with_time = seed % 4 != 1;
            check_attention(fg, p, seed <= 10 ? EVERY_GRADIENT : (unsigned)pick(&state, 1, 30));
        }
        ck_assert_pstr_eq(fg_kernel_variant(fg, "hstu_tiled_backward"), _i ? "hopper" : "cuda");
        ck_assert(!fg_kernel_variant(fg, "hstu_long_forward") &&
                  !fg_kernel_variant(fg, "hstu_forward"));
    }
}

START_TEST(table_gradients_repeat_to_the_bit_in_deterministic_mode) {
    fg_context *fg = open_level(_i, true);
    const fg_op *op = fg_find_op("hstu_attention");
    fg_call call =
        fg_example(fg, op,
                   "T=9000 H=4 A=32 V=32 seq_offsets=0,3000,5100,9000 max_seq_len=4000 "
                   "attn_alpha=0.2 P=7999 pos_bias C=30 time_bias q_time=..9999 k_time=..9999");
    fg_tensor tables[] = {call.inputs[fg_find_input(op, "pos_bias")],
                          call.inputs[fg_find_input(op, "time_bias")]},
              first[2];
    for (int pass = 0; pass < 3; pass++) {
        fg_backward(fg_sum(fg_apply(op, &call).at[0]));
        for (int i = 0; i < 2; i++) {
            if (pass == 0) first[i] = fg_scale(fg_grad(tables[i]), 1);
            ck_assert(same_bits(first[i], fg_grad(tables[i])));
            fg_zero_grad(tables[i]);
        }
    }
}

void tiled_hstu_tests(Tests *tests) {
    add_on_gpu_levels(tests, heads_of_any_size_follow_the_definition);
    add_on_gpu_levels(tests, bias_tables_follow_the_definition);
    add_on_gpu_levels(tests, table_gradients_repeat_to_the_bit_in_deterministic_mode);
}
