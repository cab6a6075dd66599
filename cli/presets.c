#include "presets.h"
#include <string.h>

static const struct {
    const char *name;
    fg_recommender_options model;
    double learning_rate;
} PRESETS[] = {
    {"hstu", {.dim = 50, .blocks = 2, .heads = 1, .dropout = 0.2}, 1e-3},
    {"hstu-large", {.dim = 50, .blocks = 8, .heads = 2, .dropout = 0.2}, 1e-3},
    {"lite-mla", {.dim = 64, .blocks = 2, .heads = 2, .dropout = 0.2, .layer = FG_LITE_MLA}, 3e-3},
    {"gdn",
     {.dim = 64, .blocks = 2, .heads = 2, .dropout = 0.2, .layer = FG_GATED_DELTA_NET},
     3e-3},
    {"kda", {.dim = 64, .blocks = 2, .heads = 2, .dropout = 0.2, .layer = FG_KDA}, 3e-3},
};

enum { PRESET_COUNT = sizeof PRESETS / sizeof *PRESETS };

static const char *const SPLITS[] = {"valid", "last", "time"};

const char *preset_names(void) {
    static char names[PRESET_COUNT * 32];
    char *end = names;
    for (int i = 0; i < PRESET_COUNT; i++)
        end += sprintf(end, "%s%.30s", i ? "|" : "", PRESETS[i].name);
    return names;
}

const char *preset_name(int index) {
    return index < PRESET_COUNT ? PRESETS[index].name : NULL;
}

// Nothing is left to the library's defaults, so that a run's configuration says it all. Only the
// number of negatives waits for the loss to be chosen.
fg_run_settings preset_settings(const char *name) {
    int i = PRESET_COUNT - 1;
    while (i > 0 && !(name && strcmp(name, PRESETS[i].name) == 0)) i--;
    fg_run_settings settings = {.name = PRESETS[i].name,
                                .model = PRESETS[i].model,
                                .training = {.batch = 128,
                                             .epochs = 101,
                                             .patience = 20,
                                             .adamw = {PRESETS[i].learning_rate, 0.9, 0.98, 1e-8}},
                                .context.dtype = FG_BF16};
    settings.model.max_len = 200;
    settings.model.time_bias = settings.model.layer == FG_HSTU;
    settings.model.temperature = 0.05;
    return settings;
}

const char *split_name(fg_split_kind split) {
    return SPLITS[split];
}

void choose_evaluation(fg_train_options *options, const char *split, const char *seen) {
    for (fg_split_kind kind = FG_SPLIT_VALID; split && kind <= FG_SPLIT_TIME; kind++)
        if (strcmp(split, SPLITS[kind]) == 0) options->split = kind;
    if (seen) options->keep_seen = strcmp(seen, "keep") == 0;
}
