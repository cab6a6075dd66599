// The named recipes. The library knows an architecture by its having one here.
#include <fusegrad/presets.h>
#include <string.h>

// What a preset leaves at zero is as in the published HSTU recipe: see fg_preset_at.
// clang-format off
static const fg_run_settings PRESETS[] = {
    {"hstu", {.dim = 50, .blocks = 2, .heads = 1}, {.adamw = {1e-3}}},
    {"hstu-large", {.dim = 50, .blocks = 8, .heads = 2}, {.adamw = {1e-3}}},
    {"hstu-tuned",
     {.dim = 128, .blocks = 8, .heads = 2, .dropout = 0.3, .loss = FG_FULL_SOFTMAX,
      .temperature = 0.07},
     {.adamw = {8e-3, .weight_decay = 0.3}, .epochs = 100, .whole_history = true, .warmup = 100,
      .decay = FG_DECAY_COSINE}},
    {"hstu-best",
     {.dim = 128, .blocks = 8, .heads = 2, .dropout = 0.3, .loss = FG_FULL_SOFTMAX,
      .temperature = 0.07, .mask_seen = true},
     {.adamw = {8e-3, .weight_decay = 0.3}, .epochs = 100, .whole_history = true, .warmup = 100,
      .decay = FG_DECAY_COSINE}},
    {"lite-mla", {.dim = 64, .blocks = 2, .heads = 2, .layer = FG_LITE_MLA}, {.adamw = {3e-3}}},
    {"gdn", {.dim = 64, .blocks = 2, .heads = 2, .layer = FG_GATED_DELTA_NET}, {.adamw = {3e-3}}},
    {"kda", {.dim = 64, .blocks = 2, .heads = 2, .layer = FG_KDA}, {.adamw = {3e-3}}},
    {"sasrec", {.dim = 50, .blocks = 2, .heads = 1, .layer = FG_SOFTMAX_ATTENTION},
     {.adamw = {1e-3}}},
};
// clang-format on

enum { PRESET_COUNT = sizeof PRESETS / sizeof *PRESETS };

// The default number of negatives waits for the loss to be chosen.
static void complete_recommender(fg_recommender_options *model) {
    int negatives = model->negatives;
    *model = fg_recommender_defaults(*model);
    model->negatives = negatives;
    if (model->dropout == 0) model->dropout = 0.2;
    model->time_bias = model->layer == FG_HSTU;
}

fg_run_settings fg_preset_at(int index) {
    if (index < 0 || index >= PRESET_COUNT) return (fg_run_settings){0};
    fg_run_settings settings = PRESETS[index];
    if (!settings.architecture) {
        settings.architecture = fg_recommender_architecture();
        complete_recommender(&settings.model);
    }
    settings.training.patience = 20;
    settings.training.auto_seen = true;
    settings.training.adamw.beta1 = 0.9;
    settings.training.adamw.beta2 = 0.98;
    settings.training.adamw.eps = 1e-8;
    settings.context.dtype = FG_BF16;
    return settings;
}

// Weight decay and averaging hold back a small log's model, without slowing a large one's as
// dropout does.
static fg_run_settings as_default(fg_run_settings settings) {
    settings.model.dim = 64;
    settings.model.blocks = 3;
    settings.model.dropout = 0.1;
    settings.model.temperature = 0.2;
    settings.model.learn_temperature = true;
    settings.model.popularity = true;
    settings.model.repeats = 32;
    fg_train_options *training = &settings.training;
    training->whole_history = training->average = true;
    training->adamw.learning_rate = 8e-3;
    training->adamw.weight_decay = 0.3;
    training->forget_epochs = 2;
    training->epochs = 40;
    training->patience = 10;
    return settings;
}

fg_run_settings fg_preset(fg_context *fg, const char *name) {
    for (int i = 0; i < PRESET_COUNT; i++) {
        fg_run_settings settings = fg_preset_at(i);
        if (!name) return as_default(settings);
        if (strcmp(name, settings.name) == 0) return settings;
    }
    fg_fail(fg, "there is no preset '%s'", name);
    return (fg_run_settings){0};
}

// A label is one noisy bit, so the weights are held back by decay and by averaging. Dropout would
// leave the probabilities too sure of themselves once it is off.
fg_run_settings fg_ranking_preset(fg_context *fg, const char *name) {
    fg_run_settings settings = fg_preset(fg, name ? name : PRESETS->name);
    settings.model.dropout = 0;
    settings.model.popularity = true;
    fg_train_options *training = &settings.training;
    training->whole_history = training->average = true;
    training->adamw.learning_rate = 2e-3;
    training->adamw.weight_decay = 7;
    training->forget_epochs = 0.35;
    training->epochs = 30;
    training->patience = 10;
    return settings;
}
