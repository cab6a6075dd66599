// HSTU attention of new rows against a cache, held to the rows that the definition gives them.
#include "hstu_problem.h"

static void expect_definition(fg_context *fg) {
    static const int64_t sizes[] = {8, 25, 64, 72, 128, 200}, newest[] = {1, 3, 16, 15, 70, 130, 1};
    for (uint64_t seed = 1; seed <= 28; seed++) {
        Problem p = random_attention(seed, sizes[seed % 6], sizes[seed / 2 % 6], 1 + (int)seed % 2);
        p.with_pos = seed % 3 == 0;
        p.with_time = seed % 5 == 0;
        check_cached_attention(fg, p, newest[seed % 7], seed % 4 < 2 ? 0 : 5);
    }
}

START_TEST(new_rows_follow_the_definition) {
    expect_definition(open_backend(_i));
}

START_TEST(so_they_do_at_each_gpu_level) {
    fg_context *fg = open_level(_i, false);
    expect_definition(fg);
    ck_assert_pstr_eq(fg_kernel_variant(fg, "hstu_tiled_forward"), _i ? "hopper" : "cuda");
}

START_TEST(a_cache_must_hold_its_queries) {
    static const char *const wrong[][2] = {
        {"N=5 seq_offsets=0,4,10", "2 sequences cannot share q's 5 rows"},
        {"N=2 seq_offsets=0", "0 sequences cannot share"},
        {"N=12 seq_offsets=0,4,10", "6 rows for each sequence"},
        {"N=6 seq_offsets=0,2,10", "with room for each sequence's queries"},
        {"N=6 seq_offsets=0,4,10 lengths=2,6", "a length counts"},
        {"N=6 seq_offsets=0,4,10 lengths=5,6", "a length counts"},
        {"N=2 seq_offsets=0,4,10 lengths=2,6 num_targets=3,0", "no more targets than tokens"},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        expect_op_refuses(_i, "hstu_cached_attention",
                          "T=10 H=1 A=8 V=8 max_seq_len=9 attn_alpha=1", wrong[i][0], wrong[i][1]);
}

void ops_hstu_cached_tests(Tests *tests) {
    add_on_every_dtype(tests, new_rows_follow_the_definition);
    add_on_gpu_levels(tests, so_they_do_at_each_gpu_level);
    add_on_backends(tests, a_cache_must_hold_its_queries);
}
