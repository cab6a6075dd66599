#include "tests/support.h"

enum { ROWS = 150, DIM = 10, SEQUENCES = 3, KINDS = FG_KDA + 1 };

typedef struct {
    fg_context *fg;
    fg_parameters *set;
    fg_layer layers[KINDS];
    fg_tensor x, offsets, targets, loss;
} Step;

// One layer of each kind.
static Step make_step(int backend) {
    fg_config config = config_for(backend);
    config.deterministic = true;
    Step s = {open_with(config)};
    s.set = fg_parameters_new(s.fg);
    for (fg_layer_kind kind = 0; kind <= FG_KDA; kind++)
        s.layers[kind] = fg_make_layer(s.set, (char[]){(char)('a' + kind), 0},
                                       (fg_layer_options){kind, DIM, 2, ROWS, 0.3});
    s.x = fg_require_grad(fg_normal(s.fg, fg_shape2(ROWS, DIM), 1));
    s.offsets = fg_full(s.fg, FG_I64, fg_shape1(SEQUENCES + 1), 0);
    s.targets = fg_full(s.fg, FG_I64, fg_shape1(ROWS), 0);
    s.loss = fg_full(s.fg, fg_wide(config.dtype), (fg_shape){0}, 0);
    return s;
}

static void run_step(void *user) {
    const Step *s = user;
    fg_tensor y = s->x;
    for (int i = 0; i < KINDS; i++) y = fg_run_layer(s->layers[i], y, (fg_sequences){s->offsets});
    fg_tensor loss = fg_cross_entropy(y, s->targets);
    fg_backward(loss);
    fg_copy(s->loss, loss);
}

static void set_lengths(const Step *s, const int64_t *offsets) {
    int64_t targets[ROWS];
    for (int row = 0; row < ROWS; row++) targets[row] = row < offsets[SEQUENCES] ? row % DIM : -1;
    fg_write(s->offsets, FG_I64, offsets);
    fg_write(s->targets, FG_I64, targets);
}

// Gradients add up over the batches in both, and a direct draw comes between two replays.
START_TEST(replay_equals_calling_again_whatever_the_lengths) {
    static const int64_t batches[][SEQUENCES + 1] = {
        {0, 5, 5, 9}, {0, 70, 149, 150}, {0, 0, 0, 0}, {0, 0, 130, 131}};
    Step direct = make_step(_i), replayed = make_step(_i);
    fg_graph *graph = fg_capture(replayed.fg, run_step, &replayed);
    ck_assert_double_eq(fg_item(replayed.loss), 0);
    for (int batch = 0; batch < 4; batch++) {
        set_lengths(&direct, batches[batch]);
        set_lengths(&replayed, batches[batch]);
        run_step(&direct);
        fg_replay(graph);
        ck_assert(isfinite(fg_item(direct.loss)) && same_bits(direct.loss, replayed.loss));
        ck_assert(same_bits(fg_grad(direct.x), fg_grad(replayed.x)));
        ck_assert(same_bits(fg_parameters_flat(direct.set).gradients,
                            fg_parameters_flat(replayed.set).gradients));
        if (batch == 1)
            ck_assert(same_bits(fg_dropout(direct.x, 0.5), fg_dropout(replayed.x, 0.5)));
    }
}

START_TEST(spare_rows_get_no_gradient) {
    Step s = make_step(_i);
    set_lengths(&s, (int64_t[]){0, 40, 41, 100});
    run_step(&s);
    expect_exactly("spare rows", fg_slice(fg_grad(s.x), 0, 100, 50), (double[50 * DIM]){0});
}

typedef struct {
    fg_tensor in, out;
} Pair;

static void quadruple(void *user) {
    const Pair *pair = user;
    fg_copy(pair->out, fg_scale(fg_scale(pair->in, 2), 2));
}

START_TEST(a_graph_keeps_its_memory_to_itself) {
    fg_config config = config_for(_i);
    config.debug_memory = false;
    fg_context *fg = open_with(config);
    Pair pair = {.out = fg_full(fg, config.dtype, fg_shape1(2), 0)};
    fg_scope scope = fg_scope_open(fg);
    pair.in = tensor_of(fg, fg_shape1(2), (double[]){1, 2});
    fg_graph *graph = fg_capture(fg, quadruple, &pair);
    fg_scope_close(scope);
    fg_tensor later[6];
    for (int i = 0; i < 6; i++) later[i] = fg_full(fg, config.dtype, fg_shape1(2), 9);
    fg_replay(graph);
    expect_exactly("out", pair.out, (double[]){4, 8});
    for (int i = 0; i < 6; i++) expect_exactly("a later tensor", later[i], (double[]){9, 9});
}

START_TEST(a_replay_counts_as_overwriting) {
    fg_context *fg = open_backend(CPU_F32);
    Pair pair = {fg_normal(fg, fg_shape1(1), 1), fg_require_grad(fg_normal(fg, fg_shape1(1), 1))};
    fg_graph *graph = fg_capture(fg, quadruple, &pair);
    fg_tensor y = fg_silu(pair.out);
    fg_replay(graph);
    fg_backward(y);
    expect_error(fg, "was overwritten");
}

static void peek(void *x) {
    fg_item(*(const fg_tensor *)x);
}

START_TEST(host_data_is_refused_during_a_capture) {
    fg_context *fg = open_backend(_i);
    fg_tensor x = fg_normal(fg, fg_shape1(1), 1);
    ck_assert(!fg_replay(fg_capture(fg, peek, &x)));
    expect_error(fg, "fg_read: not possible while a graph is captured");
}

static void go_backward(void *loss) {
    fg_backward(*(const fg_tensor *)loss);
}

START_TEST(backward_cannot_be_captured_without_its_forward) {
    fg_context *fg = open_backend(_i);
    fg_tensor loss = fg_sum(fg_require_grad(fg_normal(fg, fg_shape1(3), 1)));
    ck_assert_ptr_null(fg_capture(fg, go_backward, &loss));
    expect_error(fg, "backward: sum ran before the capture");
}

START_TEST(bad_offsets_in_a_replay_are_reported) {
    Step s = make_step(_i);
    fg_graph *graph = fg_capture(s.fg, run_step, &s);
    set_lengths(&s, (int64_t[]){0, 5, 9000, 9});
    fg_replay(graph);
    expect_error(s.fg, "seq_offsets[2] is 9000");
}

void runtime_graph_tests(Tests *tests) {
    add_on_backends(tests, replay_equals_calling_again_whatever_the_lengths);
    add_on_backends(tests, spare_rows_get_no_gradient);
    add_on_backends(tests, a_graph_keeps_its_memory_to_itself);
    add_on_cpu(tests, a_replay_counts_as_overwriting);
    add_on_backends(tests, host_data_is_refused_during_a_capture);
    add_on_backends(tests, backward_cannot_be_captured_without_its_forward);
    add_on_backends(tests, bad_offsets_in_a_replay_are_reported);
}
