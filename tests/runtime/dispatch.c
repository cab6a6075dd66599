// Ops with several implementations, and what backward may ask of forward.
#include "tests/support.h"

static const char *passes[2];
static fg_rows seen[3]; // x, dy and dx

static bool is_wide(const fg_node *node) {
    return fg_size(node, 'D') >= 4;
}

static void keep_nothing(fg_node *node) {
    passes[0] = "plain";
    fg_output(node, 0);
}

static void keep_a_row(fg_node *node) {
    passes[0] = "keeping";
    fg_output(node, 0);
    fg_kept(node, 1, FG_F32, 1, 4);
}

static void plain_backward(fg_node *node) {
    passes[1] = "plain";
    fg_pass_gradient(node, 0, 0);
}

// dx = dy x, straight from the host.
static void keeping_backward(fg_node *node) {
    passes[1] = "keeping";
    fg_kept(node, (int)fg_node_option(node, 0), FG_F32, 1, fg_size(node, 'D'));
    fg_rows x = seen[0] = fg_input(node, 0), dy = seen[1] = fg_cotangent(node, 0);
    fg_rows dx = seen[2] = fg_gradient(node, 0);
    for (int64_t row = 0; dx.data && row < fg_size(node, 'T'); row++)
        for (int64_t i = 0; i < fg_size(node, 'D'); i++) {
            float *to = (float *)dx.data + row * dx.stride + i;
            *to = (dx.add ? *to : 0) +
                  ((float *)dy.data)[row * dy.stride + i] * ((float *)x.data)[row * x.stride + i];
        }
}

static const fg_implementation keeping = {"keeping", is_wide, keep_a_row, keeping_backward, true};
static const fg_implementation plain = {"plain", NULL, keep_nothing, plain_backward};

static const fg_op probe = {
    .name = "probe",
    .inputs = {{"x", "T D", .saved = true}},
    .outputs = {{"y", "T D"}},
    .options = {{"slot", FG_WHOLE}},
    .implementations = (const fg_implementation *const[]){&keeping, &plain, NULL},
};

static void run_probe(fg_context *fg, int64_t width, int slot) {
    fg_tensor x = fg_require_grad(fg_full(fg, FG_F32, fg_shape2(2, width), 1));
    fg_tensor y = fg_apply(&probe, &(fg_call){{x}, {slot}}).at[0];
    fg_backward_from(&y, &x, 1);
}

START_TEST(the_first_that_supports_a_call_runs_both_passes) {
    fg_context *fg = open_backend(CPU_F32);
    run_probe(fg, 3, 1);
    ck_assert(strcmp(passes[0], "plain") == 0 && strcmp(passes[1], "plain") == 0);
    run_probe(fg, 4, 1);
    ck_assert(strcmp(passes[0], "keeping") == 0 && strcmp(passes[1], "keeping") == 0);
}

START_TEST(a_call_that_none_supports_is_refused) {
    fg_context *fg = open_backend(CPU_F32);
    fg_op picky = probe;
    picky.implementations = (const fg_implementation *const[]){&keeping, NULL};
    fg_apply(&picky, &(fg_call){{fg_full(fg, FG_F32, fg_shape2(2, 3), 1)}});
    expect_error(fg, "probe: no implementation supports this call on CPU");
}

START_TEST(backward_reads_only_what_forward_kept) {
    fg_context *fg = open_backend(CPU_F32);
    run_probe(fg, 4, 2);
    expect_error(fg, "probe: backward reads slot 2, which forward (keeping) did not keep");
    fg = open_backend(CPU_F32);
    run_probe(fg, 8, 1);
    expect_error(fg, "probe: slot 1 was kept as 4 of f32, but is read as f32 [1, 8]");
}

static void keep_much(fg_node *node) {
    fg_output(node, 0);
    fg_kept(node, 0, FG_F32, 1024, 1024);
}

static void release_and_read(fg_node *node) {
    size_t before = fg_memory_use(fg_node_context(node)).live;
    fg_release_kept(node, 0);
    ck_assert_uint_eq(before - fg_memory_use(fg_node_context(node)).live, 4 << 20);
    fg_release_kept(node, 0);
    fg_kept(node, 0, FG_F32, 1024, 1024);
}

START_TEST(a_released_slot_frees_its_memory_and_cannot_be_read) {
    fg_context *fg = open_backend(CPU_F32);
    fg_op op = {"op", .inputs = {{"x", "T"}}, .outputs = {{"y", "T"}}, .forward = keep_much,
                .backward = release_and_read};
    fg_tensor x = leaf_of(fg, fg_shape1(1), (double[]){1}),
              y = fg_apply(&op, &(fg_call){{x}}).at[0];
    fg_backward_from(&y, &x, 1);
    expect_error(fg, "op: backward reads slot 0");
}

START_TEST(misaligned_tensors_are_copied_for_an_aligned_implementation) {
    static _Alignas(16) float cotangent[] = {0, 1, 1, 1, 1, 2, 2, 2, 2};
    fg_context *fg = open_backend(CPU_F32);
    fg_tensor all = leaf_of(fg, fg_shape2(2, 5), (double[]){9, 1, 2, 3, 4, 9, 5, 6, 7, 8});
    fg_tensor dy = fg_adopt(fg, (fg_block){cotangent + 1}, FG_F32, fg_shape2(2, 4), 0, 0);
    for (int pass = 1; pass <= 2; pass++) {
        fg_tensor y = fg_apply(&probe, &(fg_call){{fg_slice(all, 1, 1, 4)}, {1}}).at[0];
        fg_backward_from(&y, &dy, 1);
        for (int i = 0; i < 3; i++)
            ck_assert((uintptr_t)seen[i].data % 16 == 0 && seen[i].stride % 4 == 0);
    }
    expect_exactly("dx", fg_grad(all), (double[]){0, 2, 4, 6, 8, 0, 20, 24, 28, 32});
}

void runtime_dispatch_tests(Tests *tests) {
    add_on_cpu(tests, the_first_that_supports_a_call_runs_both_passes);
    add_on_cpu(tests, a_call_that_none_supports_is_refused);
    add_on_cpu(tests, backward_reads_only_what_forward_kept);
    add_on_cpu(tests, a_released_slot_frees_its_memory_and_cannot_be_read);
    add_on_cpu(tests, misaligned_tensors_are_copied_for_an_aligned_implementation);
}
