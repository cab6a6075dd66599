// fusegrad train: data in, a trained model and its test scores out. The flags are read twice: to
// learn which preset or saved run supplies the defaults, and then over those.
#include "presets.h"
#include "profile.h"
#include "progress.h"
#include "reading.h"
#include "report.h"
#include "setup.h"
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

enum { GENERATED_EPOCHS = 40, SIGNALLED = 128 };

typedef struct {
    const char *data, *out, *seen;
    bool json, no_time, overwrite, resume, profile;
    fg_run_settings run;
    DeviceChoice device;
} Settings;

static volatile sig_atomic_t interruption;

static int read_flags(int argc, char **argv, Settings *s) {
    fg_recommender_options *model = &s->run.model;
    fg_train_options *training = &s->run.training;
    const Flag flags[] = {
        {"model", CHOICE, &s->run.name, preset_names(), "default hstu"},
        {"split", ENUM, &training->split, SPLIT_NAMES, "default valid"},
        {"test-share", POSITIVE, &training->test_share, "P",
         "of the events, under --split time; default 0.1"},
        {"seen", CHOICE, &s->seen, "filter|keep", "a user's earlier items; default filter"},
        {"out", TEXT, &s->out, "DIR", "save the run in this folder"},
        {"resume", SWITCH, &s->resume, NULL, "go on from its checkpoint, with its settings"},
        {"overwrite", SWITCH, &s->overwrite, NULL, "replace a run that is there already"},
        {"json", SWITCH, &s->json, NULL, "print the results as one JSON object"},
        {"dim", COUNT, &model->dim, "N", "default from --model"},
        {"blocks", COUNT, &model->blocks, "N", "default from --model"},
        {"heads", COUNT, &model->heads, "N", "must divide dim; default from --model"},
        {"max-len", COUNT, &model->max_len, "N", "events in a window; default 200"},
        {"whole-history", SWITCH, &training->whole_history, NULL,
         "train on all of a user's windows, not only the newest"},
        {"no-whole-history", OFF_SWITCH, &training->whole_history, NULL,
         "only the newest; default from --model"},
        {"dropout", FRACTION, &model->dropout, "P", "default from --model"},
        {"loss", ENUM, &model->loss, "sampled|shared|full", "which softmax; default from --model"},
        {"negatives", COUNT, &model->negatives, "N",
         "default 128 for each position, or 2048 shared"},
        {"temperature", POSITIVE, &model->temperature, "T",
         "divides the cosines; default from --model"},
        {"sparse", SWITCH, &model->sparse, NULL,
         "update only the items that a step meets; needs --loss shared"},
        {"no-time", SWITCH, &s->no_time, NULL, "no time bias, even if the data has times"},
        {"batch", COUNT, &training->batch, "N", "windows a step; default 128"},
        {"epochs", COUNT, &training->epochs, "N", "default from --model; 40 on the generated set"},
        {"patience", WHOLE, &training->patience, "N",
         "epochs to wait for better validation; default 20, 0 for ever"},
        {"lr", POSITIVE, &training->adamw.learning_rate, "RATE", "default from --model"},
        {"warmup", WHOLE, &training->warmup, "STEPS",
         "over which that rate is reached; default from --model"},
        {"decay", ENUM, &training->decay, "none|cosine", "of the rate; default from --model"},
        {"weight-decay", NUMBER, &training->adamw.weight_decay, "D", "default from --model"},
        {"clip", POSITIVE, &training->adamw.max_norm, "NORM",
         "the most that the gradients' norm may be"},
        {"seed", SEED, &s->device.config.seed, "N", "default 0"},
        {"deterministic", SWITCH, &s->device.config.deterministic, NULL,
         "the same bits on every GPU run"},
        {"no-graphs", SWITCH, &training->no_graphs, NULL, "launch each step's kernels one by one"},
        {"profile", SWITCH, &s->profile, NULL,
         "print each op's time and memory; implies --no-graphs"},
        {0},
    };
    DeviceFlags device = device_flags(&s->device);
    ReadingFlags reading = reading_flags(&s->run.reading);
    Syntax syntax = {
        "[DATA]",
        "Trains a next-item model on an interaction log (- for standard input), or on a\n"
        "generated set, and ranks the held-out events beside two baselines.",
        flags,
        0,
        1,
        {device.at, reading.at}};
    return parse_flags(argc, argv, syntax, &s->data);
}

static void announce(fg_context *fg, const Settings *s, const fg_run *run) {
    const fg_recommender_options *o = &s->run.model;
    const fg_parameters *set = fg_run_model(run).parameters;
    fg_progress progress = fg_run_progress(run);
    int64_t parameters = 0;
    for (int i = 0; i < fg_parameter_count(set); i++)
        parameters += fg_count(fg_parameter_at(set, i).tensor);
    fprintf(stderr, "model   %s: dim %d, blocks %d, heads %d, %" PRId64 " parameters\n",
            s->run.name ? s->run.name : "saved", o->dim, o->blocks, o->heads, parameters);
    if (o->time_bias)
        fputs("        with a time bias, which is told when each predicted event happens "
              "(--no-time turns it off)\n",
              stderr);
    describe_device(fg);
    if (progress.idle_users > 0)
        fprintf(
            stderr,
            "note: %" PRId64
            " users are not trained on, having fewer than two events before the held-out ones\n",
            progress.idle_users);
    if (s->resume)
        fprintf(stderr, "resumed after %d epochs and %" PRId64 " steps\n", progress.epoch,
                progress.step);
}

static void interrupt(int number) {
    interruption = number;
}

// Signals after the first are the same request: `timeout` sends two, and so may a terminal.
static void catch_interruptions(void) {
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN); // so that a limit on files' sizes is an error like a full disk
}

// Returns whether it got to the end.
static bool train_with_progress(fg_context *fg, fg_run *run) {
    ProgressBar bar = start_progress(fg_run_progress(run));
    bool more = true;
    while (more && !interruption) {
        more = fg_run_step(run);
        if (!fg_error(fg)) show_progress(&bar, fg_run_progress(run));
    }
    end_progress(&bar);
    return !more;
}

static int64_t steps_taken(const fg_run *run) {
    fg_progress progress = fg_run_progress(run);
    return progress.epoch * progress.steps_per_epoch + progress.step;
}

// This process took `steps` of the run's steps.
static void report(fg_context *fg, const Settings *s, const fg_data *data, const fg_run *run,
                   int64_t steps) {
    fg_progress progress = fg_run_progress(run);
    Report r = {fg, s->run, data, progress.chosen_epoch, fg_run_results(run)};
    fprintf(stderr, "trained %d epochs of %.3g s%s\n", progress.epoch, progress.epoch_seconds,
            progress.epoch < progress.epochs
                ? ", and stopped early: validation had ceased to improve"
                : "");
    if (s->out) fprintf(stderr, "saved   %s\n", s->out);
    print_warnings(&r);
    if (!s->json) {
        print_table(&r);
        if (s->profile) print_profile(fg, steps);
        return;
    }
    json_t *object = report_as_json(&r);
    json_object_update_new(object,
                           json_pack("{s:f, s:i, s:f, s:I, s:f}", "loss", progress.loss, "epochs",
                                     progress.epoch, "epoch_s", progress.epoch_seconds,
                                     "steps_per_epoch", (json_int_t)progress.steps_per_epoch,
                                     "peak_mib", (double)fg_memory_use(fg).peak / (1 << 20)));
    if (s->profile) json_object_set_new(object, "profile", profile_as_json(fg, steps));
    print_json(object);
}

// Returns whether it was interrupted.
static bool train(fg_context *fg, Settings *s) {
    const fg_data *data = read_data(fg, s->data, s->run.reading);
    if (!data) return false;
    s->run.model.time_bias &= data->event_times && !s->no_time;
    if (s->out) catch_interruptions();
    fg_run_mode mode = s->resume ? FG_RUN_RESUME : s->overwrite ? FG_RUN_OVERWRITE : FG_RUN_NEW;
    fg_run *run = fg_run_open(fg, s->out, data, s->run, mode);
    if (!run) return false;
    describe_data(stderr, s->data, data);
    announce(fg, s, run);
    int64_t earlier = steps_taken(run);
    if (s->profile) fg_profile_start(fg);
    if (!train_with_progress(fg, run)) return fg_run_save(run);
    if (!fg_error(fg)) report(fg, s, data, run, steps_taken(run) - earlier);
    return false;
}

static int train_from(int argc, char **argv, fg_run_settings defaults) {
    Settings s = {.run = defaults, .device.config = defaults.context};
    read_flags(argc, argv, &s);
    choose_seen(&s.run.training, s.seen);
    if (s.run.model.heads > 0 && s.run.model.dim % s.run.model.heads != 0)
        return wrong_usage("train", "%d heads do not divide dim %d", s.run.model.heads,
                           s.run.model.dim);
    if (s.run.model.sparse && s.run.model.loss != FG_SHARED_SOFTMAX)
        return wrong_usage("train", "--sparse needs --loss shared");
    s.run.training.no_graphs |= s.profile;
    fg_context *fg = open_context(s.device);
    if (!train(fg, &s)) return finish(fg);
    fprintf(stderr, "fusegrad: interrupted, and saved in %s: --resume goes on from here\n", s.out);
    fg_close(fg);
    return SIGNALLED + interruption;
}

static bool has_settings(const char *folder) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/config.json", folder) < PATH_MAX &&
           access(path, F_OK) == 0;
}

int train_command(int argc, char **argv) {
    Settings s = {0};
    int status = read_flags(argc, argv, &s);
    if (status != KEEP_GOING) return status;
    if (s.resume && (!s.out || s.overwrite))
        return wrong_usage("train", "--resume needs --out, and excludes --overwrite");
    if (s.resume && has_settings(s.out)) return with_settings_of(s.out, train_from, argc, argv);
    fg_run_settings defaults = preset_settings(s.run.name);
    if (!s.data) defaults.training.epochs = GENERATED_EPOCHS;
    return train_from(argc, argv, defaults);
}
