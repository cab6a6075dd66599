// The presets from C, and their table in the manual.
#include "tests/train/small_run.h"

static const char *choice_of(const fg_run_settings *settings, const char *name) {
    const fg_setting *setting = settings->architecture->settings;
    while (strcmp(setting->name, name) != 0) setting++;
    return setting->choices[(int)fg_setting_value(setting, &settings->model)];
}

START_TEST(each_opens_a_run_with_the_settings_that_the_manual_lists) {
    const char *page = read_whole(FUSEGRAD_TESTS "/../docs/reference/presets.md").bytes;
    int count = 0;
    for (; fg_preset_at(count).name; count++) {
        fg_context *fg = open_backend(CPU_F32);
        fg_run_settings preset = fg_preset(fg, fg_preset_at(count).name);
        fg_run *run = fg_run_open(fg, NULL, random_log(fg, 1), preset, FG_RUN_NEW);
        ck_assert_msg(run, "%s", fg_error(fg));
        fg_run_settings s = fg_run_settings_of(run);
        if (s.architecture != fg_recommender_architecture()) continue;
        char row[256];
        snprintf(row, sizeof row, "| `%s` | %s | %d | %d | %d | %s | %g | %g | %d |", s.name,
                 choice_of(&s, "layer"), s.model.dim, s.model.blocks, s.model.heads,
                 choice_of(&s, "loss"), s.model.temperature, s.training.adamw.learning_rate,
                 s.training.epochs);
        ck_assert_msg(strstr(page, row), "docs/reference/presets.md lacks %s", row);
    }
    ck_assert_int_ge(count, 6);
}

START_TEST(the_default_has_whole_histories_and_an_unknown_name_fails) {
    fg_context *fg = open_backend(CPU_F32);
    ck_assert(fg_preset(fg, NULL).training.whole_history &&
              !fg_preset(fg, "hstu").training.whole_history);
    ck_assert_str_eq(fg_preset(fg, NULL).name, "hstu");
    ck_assert(!fg_preset_at(-1).name && !fg_preset(fg, "hst").name);
    expect_error(fg, "there is no preset 'hst'");
}

// A model that never learned seen items' scores could not be tested with them kept.
START_TEST(seen_items_are_masked_only_where_they_are_filtered) {
    fg_context *fg = open_backend(CPU_F32);
    fg_run_settings settings = fg_preset(fg, "hstu-best");
    for (int keep = 0; keep <= 1; keep++) {
        settings.training.keep_seen = keep;
        settings.training.filter_seen = !keep;
        fg_run *run = fg_run_open(fg, NULL, random_log(fg, 1), settings, FG_RUN_NEW);
        ck_assert(fg_run_settings_of(run).model.mask_seen == !keep);
    }
    settings.model.loss = FG_SAMPLED_SOFTMAX;
    fg_run_open(fg, NULL, random_log(fg, 1), settings, FG_RUN_NEW);
    expect_error(fg, "--mask-seen needs --loss full");
}

void models_presets_tests(Tests *tests) {
    add_on_cpu(tests, seen_items_are_masked_only_where_they_are_filtered);
    add_on_cpu(tests, each_opens_a_run_with_the_settings_that_the_manual_lists);
    add_on_cpu(tests, the_default_has_whole_histories_and_an_unknown_name_fails);
}
