// Runs' folders: resuming, damage, and recommending from what was saved.
#include "runtime/context.h"
#include "tests/support.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { USERS = 20, ITEMS = 30, LENGTH = 9, STEPS = 5, MAX_BYTES = 1 << 16 };

static const char FIXTURE[] = FUSEGRAD_TESTS "/train/format1";

static const fg_data *random_log(fg_context *fg, uint64_t state) {
    char *text = test_memory(MAX_BYTES, 1), *at = text;
    for (int event = 0; event < USERS * LENGTH; event++)
        at += sprintf(at, "u%d,0%d,%d\n", event % USERS,
                      event < ITEMS ? event : (int)pick(&state, 0, ITEMS - 1),
                      1600000000 + event * event);
    return fg_data_load(fg, write_file("log.csv", text, strlen(text)), (fg_data_options){0});
}

static fg_run_settings small(int epochs) {
    return (fg_run_settings){"a<b",
                             {.dim = 8,
                              .blocks = 1,
                              .heads = 2,
                              .max_len = 6,
                              .dropout = 0.2,
                              .time_bias = true,
                              .negatives = 5},
                             {.batch = USERS / STEPS,
                              .epochs = epochs,
                              .adamw = {.learning_rate = 0.02, .weight_decay = 0.1}}};
}

typedef struct {
    fg_context *fg;
    fg_run *run;
} Run;

static Run open_run(int backend, const char *folder, fg_run_settings settings, fg_run_mode mode) {
    fg_config config = config_for(backend);
    config.deterministic = true;
    config.threads = 1;
    fg_context *fg = open_with(config);
    return (Run){fg, fg_run_open(fg, test_path(folder), random_log(fg, 1), settings, mode)};
}

static Run finish(Run run) {
    while (fg_run_step(run.run)) continue;
    return run;
}

static fg_tensor weights_of(fg_model model) {
    return fg_parameters_flat(model.parameters).weights;
}

typedef struct {
    char *bytes;
    size_t count;
} File;

static File read_whole(const char *path) {
    File whole = {test_memory(MAX_BYTES, 1)};
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "%s", path);
    whole.count = fread(whole.bytes, 1, MAX_BYTES - 1, file);
    fclose(file);
    return whole;
}

static void expect_same_file(const char *a, const char *b) {
    File first = read_whole(test_path(a)), second = read_whole(test_path(b));
    ck_assert_msg(first.count == second.count &&
                      memcmp(first.bytes, second.bytes, first.count) == 0,
                  "%s differs from %s", a, b);
}

static fg_run_settings with_every_extra(fg_run_settings settings) {
    settings.model.loss = FG_SHARED_SOFTMAX;
    settings.model.sparse = true;
    settings.training.whole_history = true;
    settings.training.batch *= 2; // as there are two windows to a user
    settings.training.warmup = 9;
    settings.training.decay = FG_DECAY_COSINE;
    return settings;
}

START_TEST(resuming_gives_the_same_bits) {
    for (fg_split_kind split = FG_SPLIT_VALID; split <= FG_SPLIT_TIME; split++) {
        fg_run_settings settings = small(20 / STEPS);
        settings.training.split = split;
        if (split == FG_SPLIT_LAST) settings = with_every_extra(settings);
        Run whole = finish(open_run(_i, "whole", settings, FG_RUN_OVERWRITE));
        Run first = open_run(_i, "parts", settings, FG_RUN_OVERWRITE);
        for (int step = 0; step < 7; step++) fg_run_step(first.run);
        ck_assert(fg_run_save(first.run));
        close_early(first.fg);
        Run rest = open_run(_i, "parts", settings, FG_RUN_RESUME);
        ck_assert(fg_run_progress(rest.run).epoch == 1 && fg_run_progress(rest.run).step == 2);
        finish(rest);
        ck_assert_double_eq(fg_run_progress(rest.run).loss, fg_run_progress(whole.run).loss);
        expect_same_file("whole/model.safetensors", "parts/model.safetensors");
        expect_same_file("whole/curves.svg", "parts/curves.svg");
    }
}

// It goes on from the latest weights, though the model was left with the best.
START_TEST(a_finished_run_can_be_made_longer) {
    Run whole = finish(open_run(_i, "whole", small(9), FG_RUN_NEW));
    ck_assert_int_lt(
        fg_run_progress(finish(open_run(_i, "parts", small(8), FG_RUN_NEW)).run).chosen_epoch, 8);
    Run longer = finish(open_run(_i, "parts", small(9), FG_RUN_RESUME));
    ck_assert_double_eq(fg_run_progress(longer.run).loss, fg_run_progress(whole.run).loss);
    expect_same_file("whole/model.safetensors", "parts/model.safetensors");
}

START_TEST(settings_come_back_exactly) {
    fg_run_settings settings = small(1);
    settings.training.adamw.learning_rate = 0.1 + 0.2; // which is not 0.3
    settings.reading.user_col = "1";
    close_early(open_run(CPU_F32, "run", settings, FG_RUN_NEW).fg);
    fg_run_settings read = fg_read_settings(open_backend(CPU_F32), test_path("run"));
    ck_assert(read.training.adamw.learning_rate == 0.1 + 0.2 && read.context.seed == 7);
    ck_assert(strcmp(read.reading.user_col, "1") == 0 && !read.reading.item_col);
    ck_assert_ptr_nonnull(open_run(CPU_F32, "run", read, FG_RUN_RESUME).run);
    ck_assert_ptr_nonnull(strstr(read_whole(test_path("run/curves.svg")).bytes, ">a&#60;b<"));
}

START_TEST(a_run_is_neither_overwritten_nor_changed) {
    finish(open_run(CPU_F32, "run", small(1), FG_RUN_NEW));
    expect_error(open_run(CPU_F32, "run", small(1), FG_RUN_NEW).fg, "model.safetensors exists");
    expect_error(open_run(CPU_F32, "run", small(1), FG_RUN_OVERWRITE + 1).fg, "unknown mode 3");
    fg_run_settings other = small(2);
    other.model.heads = 4;
    expect_error(open_run(CPU_F32, "run", other, FG_RUN_RESUME).fg,
                 "with heads 2, so it cannot be resumed with 4");
    fg_context *fg = open_backend(CPU_F32);
    fg_run_open(fg, test_path("run"), random_log(fg, 2), small(2), FG_RUN_RESUME);
    expect_error(fg, "checkpoint.safetensors was trained on other data");
    unlink(test_path("run/checkpoint.safetensors"));
    expect_error(open_run(CPU_F32, "run", small(2), FG_RUN_RESUME).fg,
                 "checkpoint.safetensors is missing");
}

START_TEST(a_folder_takes_one_run_at_a_time) {
    Run first = open_run(CPU_F32, "run", small(1), FG_RUN_NEW);
    const char *draft = write_file("run/model.safetensors.1-0x1.part", "", 0);
    for (fg_run_mode mode = FG_RUN_NEW; mode <= FG_RUN_OVERWRITE; mode++)
        expect_error(open_run(CPU_F32, "run/.", small(1), mode).fg, "another run is training in");
    ck_assert_int_eq(access(draft, F_OK), 0);
    ck_assert_ptr_nonnull(fg_load_model(open_backend(CPU_F32), test_path("run")));
    finish(first);
    ck_assert_ptr_nonnull(open_run(CPU_F32, "run", small(2), FG_RUN_RESUME).run);
}

START_TEST(damage_is_refused_by_name) {
    static const char *const names[] = {"run/checkpoint.safetensors", "run/model.safetensors",
                                        "run/items.json"};
    finish(open_run(CPU_F32, "run", small(1), FG_RUN_NEW));
    for (int i = 0; i < 3; i++) {
        File file = read_whole(test_path(names[i]));
        for (size_t at = 0; at < file.count; at += file.count / 12) {
            file.bytes[at] ^= 1;
            write_file(names[i], file.bytes, file.count);
            file.bytes[at] ^= 1;
            fg_context *fg = i == 0 ? open_run(CPU_F32, "run", small(2), FG_RUN_RESUME).fg
                                    : open_backend(CPU_F32);
            fg_load_model(fg, test_path("run"));
            expect_error(fg, names[i]);
        }
        write_file(names[i], file.bytes, file.count);
    }
    fg_context *fg = open_backend(CPU_F32);
    fg_save(fg, test_path(names[1]), NULL, 0, &(fg_note){"fusegrad", "{\"format\": 2}"}, 1);
    fg_load_model(fg, test_path("run"));
    expect_error(fg, "model.safetensors: this is of format 2");
}

START_TEST(a_full_disk_leaves_the_last_checkpoint) {
    finish(open_run(CPU_F32, "whole", small(3), FG_RUN_NEW));
    Run run = open_run(CPU_F32, "parts", small(3), FG_RUN_NEW);
    for (int step = 0; step < STEPS + 1; step++) fg_run_step(run.run);
    fg_run_save(run.run);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
    finish(run);
    setrlimit(RLIMIT_FSIZE, &usual);
    expect_error(run.fg, "cannot write");
    ck_assert(!fg_load_model(open_backend(CPU_F32), test_path("parts"))->finished);
    finish(open_run(CPU_F32, "parts", small(3), FG_RUN_RESUME));
    expect_same_file("whole/model.safetensors", "parts/model.safetensors");
}

START_TEST(nan_leaves_the_last_good_weights) {
    fg_run_settings settings = small(2);
    settings.training.split = FG_SPLIT_LAST;
    Run good = finish(open_run(_i, "good", settings, FG_RUN_NEW));
    settings.training.epochs = 5;
    Run lost = open_run(_i, "lost", settings, FG_RUN_NEW);
    for (int step = 0; step < 2 * STEPS + 1; step++) fg_run_step(lost.run);
    fg_fill(weights_of(fg_run_model(lost.run)), NAN);
    expect_error(finish(lost).fg, "not finite in epoch 3");
    const fg_saved_model *saved = fg_load_model(open_backend(_i), test_path("lost"));
    ck_assert(saved && saved->epoch == 2 &&
              same_bits(weights_of(saved->model), weights_of(fg_run_model(good.run))));
    ck_assert(isfinite(fg_item(
        fg_sum(weights_of(fg_run_model(open_run(_i, "lost", settings, FG_RUN_RESUME).run))))));
}

START_TEST(a_model_loads_on_another_backend) {
    for (int trip = 0; trip < 2; trip++) {
        Run run = finish(open_run(trip ? _i : CPU_F32, "run", small(2), FG_RUN_OVERWRITE));
        const fg_saved_model *saved =
            fg_load_model(open_backend(trip ? CPU_F32 : _i), test_path("run"));
        fg_tensor trained = weights_of(fg_run_model(run.run));
        ck_assert(saved &&
                  same_bits(fg_cast(weights_of(saved->model), FG_F32), fg_cast(trained, FG_F32)));
    }
}

// All but the user's last event, asked for at the time of that one.
static fg_history before_last(const fg_data *data, int64_t user) {
    const char **items = test_memory(LENGTH, sizeof *items);
    for (int i = 0; i < LENGTH; i++)
        items[i] = data->item_ids[data->event_items[user * LENGTH + i]];
    const int64_t *times = data->event_times + user * LENGTH;
    return (fg_history){items, LENGTH - 1, times, &times[LENGTH - 1]};
}

START_TEST(recommendations_rank_as_the_test_does) {
    for (int keep_seen = 0; keep_seen < 2; keep_seen++) {
        fg_run_settings settings = small(2);
        settings.training.keep_seen = keep_seen;
        Run run = finish(open_run(_i, "run", settings, FG_RUN_OVERWRITE));
        const fg_saved_model *saved = fg_load_model(run.fg, test_path("run"));
        const fg_data *data = random_log(run.fg, 1);
        fg_history histories[USERS];
        fg_pick picks[USERS * ITEMS];
        for (int user = 0; user < USERS; user++) histories[user] = before_last(data, user);
        ck_assert(fg_recommend(saved, histories, USERS,
                               (fg_recommend_options){ITEMS, .keep_seen = keep_seen}, picks));
        double mrr = 0;
        for (int i = 0; i < USERS * ITEMS; i++)
            if (picks[i].item && strcmp(picks[i].item, histories[i / ITEMS].items[LENGTH - 1]) == 0)
                mrr += 1.0 / (i % ITEMS + 1) / USERS;
        ck_assert_double_eq_tol(mrr, fg_run_results(run.run).model.mrr, 1e-12);
        ck_assert_double_eq_tol(
            mrr, fg_test_model(saved->model, data, saved->settings.training).mrr, 1e-12);
    }
}

// Only the differences between times count.
START_TEST(a_request_at_time_zero_is_like_any_other) {
    Run run = finish(open_run(CPU_F32, "run", small(2), FG_RUN_NEW));
    const fg_saved_model *saved = fg_load_model(run.fg, test_path("run"));
    const int64_t early[] = {-9000, -5000, 0}, late[] = {1000, 5000, 10000};
    fg_history histories[] = {{saved->item_ids, 2, early, &early[2]},
                              {saved->item_ids, 2, late, &late[2]},
                              {saved->item_ids, 2, early}};
    fg_pick picks[3];
    for (int i = 0; i < 3; i++)
        ck_assert(fg_recommend(saved, &histories[i], 1, (fg_recommend_options){1}, &picks[i]));
    ck_assert_double_eq(picks[0].score, picks[1].score);
    ck_assert_double_ne(picks[0].score, picks[2].score);
}

START_TEST(unknown_items_are_skipped_and_candidates_obeyed) {
    const fg_saved_model *saved = fg_load_model(open_backend(CPU_F32), FIXTURE);
    const char *candidates[] = {"tea", "nothing", "007", "jam"};
    fg_history histories[] = {{(const char *[]){"jam"}, 1},
                              {(const char *[]){"what", "jam"}, 2},
                              {(const char *[]){"what"}, 1},
                              {0}};
    fg_pick picks[4][3];
    ck_assert(
        fg_recommend(saved, histories, 4, (fg_recommend_options){3, candidates, 4}, picks[0]));
    ck_assert(picks[0][1].item && !picks[0][2].item && !picks[0][0].popular); // jam has been seen
    ck_assert(picks[1][0].item == picks[0][0].item && picks[1][0].score == picks[0][0].score);
    for (int list = 2; list < 4; list++) { // the fixture's log has tea in 6 of its 22 events
        ck_assert(picks[list][0].popular && strcmp(picks[list][0].item, "tea") == 0);
        ck_assert_double_eq_tol(picks[list][0].score, 6.0 / 22, 1e-7);
    }
    ck_assert(fg_knows_item(saved, "007") && !fg_knows_item(saved, "7"));
}

// Release 0.1.0 wrote the folder, and gave these numbers; the loss is an unbroken run's fourth.
START_TEST(format_1_still_loads_and_resumes) {
    static const char *const names[] = {"checkpoint.safetensors", "config.json"};
    for (int i = 0; i < 2; i++) {
        char path[1024];
        snprintf(path, sizeof path, "%s/%s", FIXTURE, names[i]);
        File file = read_whole(path);
        write_file(names[i], file.bytes, file.count);
    }
    fg_context *fg = open_with((fg_config){.device = "cpu", .threads = 1});
    const fg_data *data =
        fg_data_load(fg, FUSEGRAD_TESTS "/train/format1/events.csv", (fg_data_options){0});
    const fg_saved_model *saved = fg_load_model(fg, FIXTURE);
    ck_assert_msg(saved, "%s", fg_error(fg));
    fg_pick best;
    fg_recommend(saved, &(fg_history){(const char *[]){"tea", "jam"}, 2}, 1,
                 (fg_recommend_options){1}, &best);
    ck_assert_str_eq(best.item, "milk");
    ck_assert_double_eq_tol(best.score, 0.7211856, 1e-5);
    fg_run_settings settings = fg_read_settings(fg, test_path(""));
    settings.training.epochs++;
    Run run = {fg, fg_run_open(fg, test_path(""), data, settings, FG_RUN_RESUME)};
    ck_assert_int_eq(fg_run_progress(run.run).epoch, 3);
    ck_assert_double_eq_tol(fg_run_progress(finish(run).run).loss, 7.14383, 1e-3);
}

// Leaks show in the build with AddressSanitizer.
START_TEST(each_allocation_may_fail_in_loading_and_recommending) {
    int failures = 0;
    for (int64_t doomed = 1, reached = 1; reached; doomed++) {
        fg_context *fg = fg_open((fg_config){.device = "cpu", .threads = 1});
        fg->allocator.fail_in = doomed;
        fg_data_load(fg, FUSEGRAD_TESTS "/train/format1/events.csv", (fg_data_options){0});
        fg_recommend(fg_load_model(fg, FIXTURE), &(fg_history){(const char *[]){"tea"}, 1}, 1,
                     (fg_recommend_options){1}, &(fg_pick){0});
        reached = fg->allocator.fail_in == 0;
        const char *error = fg_error(fg);
        ck_assert_msg(!error || (reached && strstr(error, "out of memory")), "%s", error);
        failures += error != NULL;
        fg_close(fg);
    }
    ck_assert_int_gt(failures, 50);
}

void train_run_tests(Tests *tests) {
    add_on_backends(tests, resuming_gives_the_same_bits);
    add_on_backends(tests, a_finished_run_can_be_made_longer);
    add_on_cpu(tests, settings_come_back_exactly);
    add_on_cpu(tests, a_run_is_neither_overwritten_nor_changed);
    add_on_cpu(tests, a_folder_takes_one_run_at_a_time);
    add_on_cpu(tests, damage_is_refused_by_name);
    add_on_cpu(tests, a_full_disk_leaves_the_last_checkpoint);
    add_on_backends(tests, nan_leaves_the_last_good_weights);
    add_on_backends(tests, a_model_loads_on_another_backend);
    add_on_backends(tests, recommendations_rank_as_the_test_does);
    add_on_cpu(tests, a_request_at_time_zero_is_like_any_other);
    add_on_cpu(tests, unknown_items_are_skipped_and_candidates_obeyed);
    add_on_cpu(tests, each_allocation_may_fail_in_loading_and_recommending);
    add_on_cpu(tests, format_1_still_loads_and_resumes);
}
