// fusegrad train: data in, a trained model and its test scores out.
#include "cli.h"
#include "progress.h"
#include "report.h"
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *data, *out, *model, *split, *dtype;
    bool json, no_time, overwrite;
    fg_config config;
    fg_recommender_options recommender;
    fg_train_options training;
    char weights_path[PATH_MAX];
} Settings;

static int read_flags(int argc, char **argv, Settings *s) {
    fg_recommender_options *model = &s->recommender;
    fg_adamw_options *adamw = &s->training.adamw;
    const Flag flags[] = {
        {"model", CHOICE, &s->model, "hstu|hstu-large", "2 blocks of 1 head (default), or 8 of 2"},
        {"split", CHOICE, &s->split, "valid|last", "test the best epoch (default), or the last"},
        {"out", TEXT, &s->out, "DIR", "save the weights as DIR/model.safetensors"},
        {"overwrite", SWITCH, &s->overwrite, NULL, "replace weights that are there already"},
        {"json", SWITCH, &s->json, NULL, "print the results as one JSON object"},
        {"dim", COUNT, &model->dim, "N", "default 50"},
        {"blocks", COUNT, &model->blocks, "N", "default from --model"},
        {"heads", COUNT, &model->heads, "N", "must divide dim; default from --model"},
        {"max-len", COUNT, &model->max_len, "N", "a user's newest events to use; default 200"},
        {"dropout", FRACTION, &model->dropout, "P", "default 0.2"},
        {"negatives", COUNT, &model->negatives, "N", "for each position; default 128"},
        {"no-time", SWITCH, &s->no_time, NULL, "no time bias, even if the data has times"},
        {"batch", COUNT, &s->training.batch, "N", "users a step; default 128"},
        {"epochs", COUNT, &s->training.epochs, "N", "default 101, or 40 on the generated set"},
        {"lr", POSITIVE, &adamw->learning_rate, "RATE", "default 0.001"},
        {"weight-decay", FRACTION, &adamw->weight_decay, "D", "default 0"},
        {"clip", POSITIVE, &adamw->max_norm, "NORM", "the most that the gradients' norm may be"},
        {"seed", SEED, &s->config.seed, "N", "default 0"},
        {"device", CHOICE, &s->config.device, "auto|cpu|cuda",
         "default auto: CUDA if there is one"},
        {"dtype", CHOICE, &s->dtype, "f64|f32|bf16", "default bf16 on CUDA, f32 on the CPU"},
        {"threads", COUNT, &s->config.threads, "N", "CPU threads; default all"},
        {"deterministic", SWITCH, &s->config.deterministic, NULL, "the same bits on every GPU run"},
        {"no-graphs", SWITCH, &s->training.no_graphs, NULL,
         "launch each step's kernels one by one"},
        {0},
    };
    Syntax syntax = {
        "[DATA]",
        "Trains a next-item model on DATA, or on a generated set, and ranks each user's last\n"
        "event. DATA has rows of user, item, rating and time; or, if it is named *.seq.txt,\n"
        "a user and their items on each line.",
        flags, 0, 1};
    return parse_flags(argc, argv, syntax, &s->data);
}

static int settle_model(Settings *s) {
    fg_recommender_options *model = &s->recommender;
    bool large = strcmp(s->model, "hstu-large") == 0;
    if (model->blocks == 0) model->blocks = large ? 8 : 2;
    if (model->heads == 0) model->heads = large ? 2 : 1;
    if (s->training.epochs == 0 && !s->data) s->training.epochs = 40;
    s->training.max_len = model->max_len;
    s->training.split = strcmp(s->split, "last") == 0 ? FG_SPLIT_LAST : FG_SPLIT_VALID;
    if (model->dim % model->heads == 0) return KEEP_GOING;
    return wrong_usage("train", "%d heads do not divide dim %d", model->heads, model->dim);
}

// With no dtype given: bf16 if the device can, else f32.
static fg_context *open_context(const Settings *s) {
    fg_config config = s->config;
    config.dtype = s->dtype ? dtype_named(s->dtype) : FG_BF16;
    fg_context *fg = fg_open(config);
    if (s->dtype || !fg_error(fg)) return fg;
    fg_close(fg);
    config.dtype = FG_F32;
    return fg_open(config);
}

// Done before training, so that no run is lost to a folder that cannot take it.
static bool prepare_folder(fg_context *fg, Settings *s) {
    char *path = s->weights_path;
    if (snprintf(path, PATH_MAX, "%s/model.safetensors", s->out) >= PATH_MAX)
        return fg_fail(fg, "--out: the path is too long");
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return fg_fail(fg, "cannot make the folder %s: %s", path, strerror(errno));
        *slash = '/';
    }
    struct stat status;
    if (stat(path, &status) == 0 && !(s->overwrite && S_ISREG(status.st_mode)))
        return fg_fail(fg, "%s exists: choose another --out, or pass --overwrite", path);
    if (stat(s->out, &status) == 0 && !S_ISDIR(status.st_mode))
        return fg_fail(fg, "--out: %s is not a folder", s->out);
    return access(s->out, W_OK) == 0 ||
           fg_fail(fg, "cannot write to %s: %s", s->out, strerror(errno));
}

static void announce(fg_context *fg, const Settings *s, const fg_data *data, fg_model model) {
    const fg_recommender_options *o = &s->recommender;
    int64_t parameters = 0;
    for (int i = 0; i < fg_parameter_count(model.parameters); i++)
        parameters += fg_count(fg_parameter_at(model.parameters, i).tensor);
    fprintf(stderr,
            "data    %s: %s\n        %" PRId64 " users, %" PRId64 " items, %" PRId64 " events\n",
            s->data ? s->data : "generated", data->layout, data->users, data->items, data->events);
    fprintf(stderr, "model   %s: dim %d, blocks %d, heads %d, %" PRId64 " parameters\n", s->model,
            o->dim, o->blocks, o->heads, parameters);
    if (o->time_bias)
        fputs("        with a time bias, which is told when each predicted event happens "
              "(--no-time turns it off)\n",
              stderr);
    fprintf(stderr, "device  %s, %s\n", fg_device_name(fg), fg_dtype_name(fg_config_of(fg).dtype));
}

static void train_with_progress(fg_context *fg, fg_trainer *trainer) {
    ProgressBar bar = start_progress();
    for (bool more = true; more;) {
        more = fg_train_step(trainer);
        if (!fg_error(fg)) show_progress(&bar, fg_trainer_progress(trainer));
    }
    end_progress(&bar);
}

// With what it takes to make the model again, and to read its rows in the user's own ids.
static void save_weights(const Settings *s, const fg_data *data, fg_model model) {
    const fg_recommender_options *o = &s->recommender;
    json_t *ids = json_array();
    for (int64_t item = 0; data->item_ids && item < data->items; item++)
        json_array_append_new(ids, json_string(data->item_ids[item]));
    json_t *about = json_pack("{s:s, s:i, s:i, s:i, s:i, s:b, s:o}", "model", s->model, "dim",
                              o->dim, "blocks", o->blocks, "heads", o->heads, "max_len", o->max_len,
                              "time_bias", o->time_bias, "item_ids", ids);
    char *text = json_dumps(about, JSON_COMPACT);
    if (fg_parameters_save(model.parameters, s->weights_path, &(fg_note){"fusegrad", text}, 1))
        fprintf(stderr, "saved %s\n", s->weights_path);
    free(text);
    json_decref(about);
}

static void run(fg_context *fg, Settings *s) {
    const fg_data *data = s->data ? fg_data_load(fg, s->data) : fg_data_generate(fg);
    if (!data || (s->out && !prepare_folder(fg, s))) return;
    s->recommender.items = data->items;
    s->recommender.time_bias = data->event_times && !s->no_time;
    fg_model model = fg_recommender(fg, s->recommender);
    fg_trainer *trainer = fg_trainer_new(model, data, s->training);
    if (!trainer) return;
    announce(fg, s, data, model);
    train_with_progress(fg, trainer);
    if (s->out) save_weights(s, data, model);
    Report report = {fg,
                     s->model,
                     s->split,
                     data,
                     fg_trainer_progress(trainer),
                     fg_test(trainer),
                     fg_test_baselines(fg, data, s->training.split)};
    if (!fg_error(fg)) print_report(&report, s->json);
}

int train_command(int argc, char **argv) {
    Settings settings = {.model = "hstu",
                         .split = "valid",
                         .recommender = {.dim = 50, .max_len = 200, .dropout = 0.2},
                         .training.adamw.beta2 = 0.98};
    int status = read_flags(argc, argv, &settings);
    if (status == KEEP_GOING) status = settle_model(&settings);
    if (status != KEEP_GOING) return status;
    fg_context *fg = open_context(&settings);
    run(fg, &settings);
    return finish(fg);
}
