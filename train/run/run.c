// When a run saves, and in what order. Each file is replaced whole, the checkpoint first: whenever
// the process dies, the checkpoint can make all the others again.
#include "run.h"
#include "train/checks.h"
#include "train/metrics.h"

enum { TRAINING_PER_SAVING = 20 }; // in time

static void save_all(fg_run *run) {
    if (!run->folder.path || fg_error(run->fg)) return;
    double start = fg_now();
    if (!run->trainer->diverged) fg_save_checkpoint(run);
    fg_save_model(run);
    fg_save_log(run);
    fg_save_chart(run);
    run->next_save = fg_now() + TRAINING_PER_SAVING * (fg_now() - start);
}

// A run that has ended saves no more, so it leaves the folder to others.
static bool goes_on(fg_run *run) {
    bool ended = run->trainer->concluded || fg_error(run->fg);
    if (ended) fg_unlock_folder(&run->folder);
    return !ended;
}

// Saving at once finds a folder that cannot take the run before any time has gone into it.
static void start_folder(fg_run *run, fg_run_mode mode) {
    const Split *split = &run->trainer->split;
    if (fg_prepare_folder(&run->folder, mode)) fg_restore_checkpoint(run);
    if (fg_error(run->fg)) return;
    if (split->validation.count > 0)
        run->validation_baselines = fg_baselines_on(run->fg, split, &split->validation);
    run->config.items_checksum = fg_save_items(run);
    fg_save_config(&run->folder, &run->config);
    save_all(run);
}

fg_run *fg_run_open(fg_context *fg, const char *folder, const fg_data *data,
                    fg_run_settings settings, fg_run_mode mode) {
    fg_run *run = fg_allocate(fg, 1, sizeof *run);
    if (!run || !fg_check_data(fg, data)) return NULL;
    if ((unsigned)mode > FG_RUN_OVERWRITE) fg_fail(fg, "fg_run_open: unknown mode %d", mode);
    if (settings.model.time_bias && !data->event_times)
        fg_fail(fg, "the model has a time bias, but the data has no times");
    settings.model = fg_recommender_defaults(settings.model);
    settings.model.items = data->items;
    settings.training.max_len = settings.model.max_len;
    fg_settle_training(fg, &settings.training);
    run->fg = fg;
    run->trainer = fg_trainer_new(fg_recommender(fg, settings.model), data, settings.training);
    if (!run->trainer || !folder) return run->trainer ? run : NULL;
    run->config = fg_run_config(fg, settings, data);
    run->folder = fg_folder(fg, folder);
    start_folder(run, mode);
    return goes_on(run) ? run : NULL;
}

static void conclude(fg_run *run) {
    fg_trainer *t = run->trainer;
    save_all(run);
    fg_conclude(t);
    run->results =
        (fg_results){fg_trainer_test(t), fg_baselines_on(run->fg, &t->split, &t->split.test)};
    if (!run->folder.path) return;
    fg_save_log(run);
    fg_save_chart(run);
}

bool fg_run_step(fg_run *run) {
    if (!run || run->trainer->concluded) return false;
    if (!fg_has_work(run->trainer))
        conclude(run);
    else if (fg_advance(run->trainer) && run->trainer->progress.step == 0 &&
             fg_now() >= run->next_save)
        save_all(run);
    return goes_on(run);
}

bool fg_run_save(fg_run *run) {
    if (!run) return false;
    if (run->trainer->concluded) return !fg_error(run->fg);
    if (fg_check_divergence(run->trainer))
        conclude(run);
    else
        save_all(run);
    return goes_on(run);
}

fg_model fg_run_model(const fg_run *run) {
    return run ? run->trainer->model : (fg_model){0};
}

fg_progress fg_run_progress(const fg_run *run) {
    return fg_trainer_progress(run ? run->trainer : NULL);
}

fg_results fg_run_results(const fg_run *run) {
    return run ? run->results : (fg_results){0};
}
