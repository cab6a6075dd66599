// Each kind of layer, inside the recommender.
#include "tests/support.h"

enum { ROWS = 100, MAX_PARAMETERS = 48 };

typedef struct {
    fg_model model;
    fg_batch batch;
} Problem;

// Item, position and time all count up. The first sequence is long enough to cross a chunk's edge.
static Problem problem_of(fg_context *fg, fg_layer_kind kind, int64_t rows) {
    int64_t counting[ROWS + 1];
    for (int i = 0; i <= ROWS; i++) counting[i] = i;
    fg_tensor numbers = fg_integers(fg, fg_shape1(rows), counting);
    bool timed = kind == FG_HSTU || kind == FG_HSTU_PRODUCTION;
    fg_recommender_options options = {rows + 1, 6, 2, 2, (int)rows, 0.2, timed, 5, 1, kind};
    fg_sequences sequences = {fg_offsets(fg, 2, (int64_t[]){0, rows - 5, rows}), .q_time = numbers,
                              .k_time = numbers};
    return (Problem){fg_recommender(fg, options),
                     {fg_cast(numbers, FG_I64), numbers,
                      fg_integers(fg, fg_shape1(rows), counting + 1), sequences}};
}

static fg_tensor loss_of(void *user) {
    const Problem *problem = user;
    return problem->model.loss(problem->model.state, &problem->batch);
}

START_TEST(every_whole_model_passes_gradcheck) {
    for (fg_layer_kind kind = 0; kind <= FG_SOFTMAX_ATTENTION; kind++) {
        Problem problem = problem_of(open_backend(CPU_F64), kind, 40);
        fg_probe probes[MAX_PARAMETERS];
        int count = fg_parameter_count(problem.model.parameters);
        ck_assert(count > 2 && count <= MAX_PARAMETERS);
        for (int i = 0; i < count; i++) {
            fg_named parameter = fg_parameter_at(problem.model.parameters, i);
            probes[i] = (fg_probe){parameter.name, parameter.tensor};
        }
        fg_gradcheck(loss_of, &problem, probes, count, (fg_gradcheck_options){.max_elements = 6});
        for (int i = 0; i < count; i++)
            ck_assert_msg(probes[i].passed, "kind %d, %s: %g", kind, probes[i].name,
                          probes[i].error);
    }
}

START_TEST(later_items_change_no_earlier_output) {
    enum { KEPT = 71 };
    fg_context *fg = open_backend(_i);
    fg_inference(fg);
    for (fg_layer_kind kind = 0; kind <= FG_SOFTMAX_ATTENTION; kind++) {
        Problem p = problem_of(fg, kind, ROWS);
        fg_tensor before = p.model.encode(p.model.state, &p.batch);
        fg_fill(fg_slice(p.batch.items, 0, KEPT, ROWS - 5 - KEPT), 3);
        fg_tensor after = p.model.encode(p.model.state, &p.batch);
        ck_assert(same_bits(fg_slice(before, 0, 0, KEPT), fg_slice(after, 0, 0, KEPT)));
        ck_assert(!same_bits(before, after));
        expect_close("the next user", fg_slice(after, 0, ROWS - 5, 5),
                     values_of(fg_slice(before, 0, ROWS - 5, 5)));
    }
}

enum { SEQUENCES = 3, TOKENS = 37, DIM = 12 };

typedef struct {
    fg_layer layer;
    fg_layer_state state;
    fg_tensor x, y; // [SEQUENCES, DIM]
    fg_sequences times;
} Stepper;

static void take_step(void *user) {
    const Stepper *s = user;
    fg_copy(s->y, fg_step_layer(s->layer, s->x, s->state, s->times));
}

// Token t of each sequence.
static fg_tensor tokens_at(fg_tensor rows, int64_t t) {
    return fg_squeeze(fg_slice(fg_reshape(rows, FG_SHAPE(SEQUENCES, TOKENS, -1)), 1, t, 1), 1);
}

// Each parameter is drawn afresh, so that no bias is 0 and no norm's weight 1. Without a time bias,
// the steps are replays of one graph.
static void expect_steps_to_match(fg_context *fg, fg_layer_options options) {
    fg_parameters *set = fg_parameters_new(fg);
    fg_layer layer = fg_make_layer(set, "layer", options);
    for (int i = 0; i < fg_parameter_count(set); i++) {
        fg_tensor parameter = fg_parameter_at(set, i).tensor;
        fg_copy(parameter,
                fg_add(fg_detach(parameter), fg_normal(fg, fg_shape_of(parameter), 0.15)));
    }
    int64_t clock[SEQUENCES * TOKENS + 1];
    for (int64_t i = 0; i <= SEQUENCES * TOKENS; i++) clock[i] = 1700000000000 + i * i * i;
    fg_sequences sequences = {
        fg_offsets(fg, SEQUENCES, (int64_t[]){0, TOKENS, 2 * TOKENS, 3 * TOKENS}),
        .q_time = fg_integers(fg, fg_shape1(SEQUENCES * TOKENS), clock + 1),
        .k_time = fg_integers(fg, fg_shape1(SEQUENCES * TOKENS), clock)};
    fg_tensor x = exact_normal(fg, fg_shape2(SEQUENCES * TOKENS, DIM)), stepped = fg_scale(x, 0);
    Stepper s = {layer, fg_start_layer(fg, layer, SEQUENCES), fg_scale(tokens_at(x, 0), 0),
                 fg_scale(tokens_at(x, 0), 0)};
    fg_graph *graph = options.time_bias ? NULL : fg_capture(fg, take_step, &s);
    for (int64_t t = 0; t < TOKENS; t++) {
        fg_copy(s.x, tokens_at(x, t));
        s.times = (fg_sequences){.q_time = tokens_at(sequences.q_time, t),
                                 .k_time = tokens_at(sequences.k_time, t)};
        if (!fg_replay(graph)) take_step(&s);
        fg_copy(tokens_at(stepped, t), s.y);
    }
    ck_assert_int_eq(fg_tape_length(fg), 0);
    fg_inference(fg);
    expect_close("the steps", stepped, values_of(fg_run_layer(layer, x, sequences)));
}

START_TEST(steps_give_what_the_whole_sequence_does) {
    for (fg_layer_kind kind = 0; kind <= FG_SOFTMAX_ATTENTION; kind++)
        expect_steps_to_match(open_backend(_i), (fg_layer_options){kind, DIM, 2, TOKENS, 0.5});
    expect_steps_to_match(open_backend(_i),
                          (fg_layer_options){FG_HSTU, DIM, 1, TOKENS + 3, .time_bias = true});
}

START_TEST(a_step_that_cannot_be_taken_is_named) {
    static const struct {
        fg_layer_options options;
        int64_t rows;
        const char *message;
    } cases[] = {{{FG_LITE_MLA, 4, .non_causal = true}, 2, "the layer has no step"},
                 {{FG_HSTU, 4, 1, 5, .non_causal = true}, 2, "the layer has no step"},
                 {{FG_SOFTMAX_ATTENTION, 4, 1, 5, .non_causal = true}, 2, "the layer has no step"},
                 {{FG_HSTU, 4, 1, 5, .time_bias = true}, 2, "needs a q_time and a k_time"},
                 {{FG_KDA, 4}, 1, "needs a row for each of the state's 2 sequences"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fg_context *fg = open_backend(CPU_F32);
        fg_layer layer = fg_make_layer(fg_parameters_new(fg), "layer", cases[i].options);
        fg_tensor x = fg_normal(fg, fg_shape2(cases[i].rows, 4), 1);
        fg_step_layer(layer, x, fg_start_layer(fg, layer, 2), (fg_sequences){0});
        expect_error(fg, cases[i].message);
    }
}

enum { HISTORY = 70, TARGETS = 3 };

// Through two layers, so that what a target leaked into the history would show too.
static void expect_targets_to_stand_alone(fg_context *fg, fg_layer_options options) {
    fg_tensor x = exact_normal(fg, fg_shape2(HISTORY + TARGETS, DIM));
    fg_tensor last = fg_slice(x, 0, HISTORY + TARGETS - 1, 1),
              alone = fg_concat((fg_tensor[]){fg_slice(x, 0, 0, HISTORY), last}, 2, 0);
    fg_sequences all = {fg_offsets(fg, 1, (int64_t[]){0, HISTORY + TARGETS}),
                        fg_integers(fg, fg_shape1(1), (int64_t[]){TARGETS})},
                 one = {fg_offsets(fg, 1, (int64_t[]){0, HISTORY + 1})};
    fg_layer layer = fg_make_layer(fg_parameters_new(fg), "layer", options);
    x = fg_run_layer(layer, fg_run_layer(layer, x, all), all);
    alone = fg_run_layer(layer, fg_run_layer(layer, alone, one), one);
    expect_close("the last target", fg_slice(x, 0, HISTORY + TARGETS - 1, 1),
                 values_of(fg_slice(alone, 0, HISTORY, 1)));
}

START_TEST(each_target_gets_what_it_would_alone) {
    fg_context *fg = open_backend(_i);
    fg_inference(fg);
    expect_targets_to_stand_alone(fg, (fg_layer_options){FG_SOFTMAX_ATTENTION, DIM, 2, 80});
    expect_targets_to_stand_alone(fg,
                                  (fg_layer_options){FG_HSTU, DIM, 2, HISTORY + 1,
                                                     .no_position_bias = true, .target_room = 100});
}

START_TEST(a_layer_takes_targets_or_refuses_them) {
    for (fg_layer_kind kind = 0; kind <= FG_SOFTMAX_ATTENTION; kind++) {
        fg_context *fg = open_backend(CPU_F32);
        fg_layer layer =
            fg_make_layer(fg_parameters_new(fg), "layer", (fg_layer_options){kind, 4, 1, 5});
        fg_sequences sequences = {fg_offsets(fg, 1, (int64_t[]){0, 3}),
                                  fg_integers(fg, fg_shape1(1), (int64_t[]){2})};
        fg_run_layer(layer, fg_normal(fg, fg_shape2(3, 4), 1), sequences);
        ck_assert_int_eq(layer.takes_targets, kind < FG_LITE_MLA || kind > FG_KDA);
        if (!layer.takes_targets) expect_error(fg, "this layer cannot keep targets apart");
    }
}

static fg_parameters *kda_layer(fg_context *fg) {
    fg_parameters *set = fg_parameters_new(fg);
    fg_make_layer(set, "kda", (fg_layer_options){FG_KDA, 8, 2});
    return set;
}

static fg_tensor parameter_named(const fg_parameters *set, const char *name) {
    int index = 0;
    while (strcmp(fg_parameter_at(set, index).name, name) != 0) index++;
    return fg_parameter_at(set, index).tensor;
}

START_TEST(gate_parameters_neither_decay_nor_are_drawn_again) {
    fg_context *fg = open_backend(_i);
    fg_parameters *set = kda_layer(fg), *loaded = kda_layer(fg);
    ck_assert(fg_parameters_save(set, test_path("kda"), NULL, 0));
    fg_archive *archive = fg_archive_open(fg, test_path("kda"));
    fg_parameters_load(loaded, archive);
    fg_archive_close(archive);
    fg_optimizer_step(fg_adamw(set, (fg_adamw_options){0.1, .weight_decay = 0.5}));
    ck_assert(same_bits(parameter_named(set, "kda.a_log"), parameter_named(loaded, "kda.a_log")));
    ck_assert(
        same_bits(parameter_named(set, "kda.dt_bias"), parameter_named(loaded, "kda.dt_bias")));
    ck_assert(!same_bits(parameter_named(set, "kda.qkv_weight"),
                         parameter_named(loaded, "kda.qkv_weight")));
}

START_TEST(bad_options_are_named) {
    static const struct {
        fg_layer_options options;
        const char *message;
    } cases[] = {{{FG_KDA, 10, 3}, "3 heads do not divide dim 10"},
                 {{FG_HSTU, 10}, "needs a max_seq_len"},
                 {{FG_SOFTMAX_ATTENTION, 10}, "attention needs a max_seq_len"},
                 {{FG_SOFTMAX_ATTENTION, 10, 1, 5, .time_bias = true}, "has no time bias"},
                 {{FG_LITE_MLA, 10, .time_bias = true}, "lite-mla has no time bias"},
                 {{FG_GATED_DELTA_NET, 10, .non_causal = true}, "always causal"},
                 {{FG_KDA, 1026, 2}, "a head has size 513, over the limit of 512"},
                 {{FG_LITE_MLA, FG_MAX_DIM + 1}, "may be at most 4096"},
                 {{FG_LITE_MLA, 10, .hidden = INT32_MAX}, "may be at most 4096 and 32768"},
                 {{FG_HSTU, 10, 1, INT32_MAX}, "from 1 to 1048576"},
                 {{FG_HSTU, 10, 1, 5, .target_room = 1}, "needs no_position_bias"},
                 {{FG_KDA, 10, .dropout = 1}, "dropout is 1"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fg_context *fg = open_backend(CPU_F32);
        fg_tensor x = fg_normal(fg, fg_shape2(2, 10), 1);
        fg_run_layer(fg_make_layer(fg_parameters_new(fg), "layer", cases[i].options), x,
                     (fg_sequences){0});
        expect_error(fg, cases[i].message);
    }
}

START_TEST(an_oversized_model_is_refused_before_it_takes_memory) {
    static const struct {
        fg_recommender_options options;
        const char *message;
    } cases[] = {{{9, .blocks = 257}, "blocks is 257, but must be from 1 to the limit of 256"},
                 {{9, .max_len = 65537}, "max_len is 65537"},
                 {{9, .dim = 4097}, "dim is 4097"},
                 {{9, .negatives = 65537}, "negatives is 65537"},
                 {{9, 4096, 17, 16}, "blocks * dim * dim is 285212672"},
                 {{INT64_C(1) << 31}, "items is 2147483648"},
                 {{9, 1024, .layer = FG_GATED_DELTA_NET}, "a head has size 1024"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fg_context *fg = open_backend(_i);
        size_t before = fg_memory_use(fg).peak;
        fg_recommender(fg, cases[i].options);
        expect_error(fg, cases[i].message);
        ck_assert_uint_eq(fg_memory_use(fg).peak, before);
    }
    fg_context *fg = open_backend(_i);
    ck_assert(fg_check_recommender(fg, (fg_recommender_options){9, 1024, 256, 4, 65536}));
    if (!fg_check_recommender(fg, (fg_recommender_options){9, 257}))
        expect_error(fg, "a head has size 257, over the limit of 256");
    ck_assert_int_eq(fg_error(fg) != NULL, fg_device_of(fg) == FG_CUDA);
}

void models_layers_tests(Tests *tests) {
    add_on_cpu(tests, every_whole_model_passes_gradcheck);
    add_on_backends(tests, later_items_change_no_earlier_output);
    add_on_backends(tests, gate_parameters_neither_decay_nor_are_drawn_again);
    add_on_backends(tests, steps_give_what_the_whole_sequence_does);
    add_on_cpu(tests, a_step_that_cannot_be_taken_is_named);
    add_on_backends(tests, each_target_gets_what_it_would_alone);
    add_on_cpu(tests, a_layer_takes_targets_or_refuses_them);
    add_on_cpu(tests, bad_options_are_named);
    add_on_backends(tests, an_oversized_model_is_refused_before_it_takes_memory);
}
