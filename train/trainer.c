// The training loop. A step is one graph: assemble the batch, forward, backward, AdamW. There is a
// graph for each number of rows that occurs, captured when it first does.
#include "evaluate.h"
#include <fusegrad/graph.h>
#include <fusegrad/ops.h>
#include <fusegrad/tape.h>
#include <math.h>
#include <time.h>

typedef struct StepGraph {
    int64_t rows;
    fg_graph *graph;
    struct StepGraph *next;
} StepGraph;

struct fg_trainer {
    fg_context *fg;
    fg_model model;
    fg_train_options options;
    fg_optimizer *optimizer;
    Batches batches;
    Evaluation evaluation;
    StepGraph *graphs;
    int64_t rows;       // of the selected batch
    fg_tensor loss_sum; // over the epoch so far
    fg_tensor best_weights;
    double best_ndcg;
    double epoch_start, *epoch_seconds; // the latter in rising order
    fg_progress progress;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool settle_options(fg_context *fg, fg_train_options *options) {
    if (options->max_len == 0) options->max_len = 200;
    if (options->batch == 0) options->batch = 128;
    if (options->epochs == 0) options->epochs = 101;
    if (options->max_len > 0 && options->batch > 0 && options->epochs > 0) return true;
    return fg_fail(fg, "trainer: max_len %d, batch %d and epochs %d must be positive",
                   options->max_len, options->batch, options->epochs);
}

fg_trainer *fg_trainer_new(fg_model model, const fg_data *data, fg_train_options options) {
    fg_context *fg = fg_parameters_context(model.parameters);
    if (!model.loss) fg_fail(fg, "trainer: the model has no loss");
    fg_trainer *t = fg_allocate(fg, 1, sizeof *t);
    if (!t || !settle_options(fg, &options) || !fg_check_data(fg, data, options.split)) return NULL;
    *t = (fg_trainer){.fg = fg, .model = model, .options = options, .best_ndcg = -1};
    t->optimizer = fg_adamw(model.parameters, options.adamw);
    t->batches = fg_batches(fg, data, options);
    t->evaluation = (Evaluation){fg, model, data, t->batches.events, options.max_len};
    t->loss_sum = fg_full(fg, fg_wide(fg_config_of(fg).dtype), (fg_shape){0}, 0);
    fg_tensor weights = fg_parameters_flat(model.parameters).weights;
    if (options.split == FG_SPLIT_VALID) t->best_weights = fg_cast(weights, fg_dtype_of(weights));
    t->epoch_seconds = fg_allocate(fg, (size_t)options.epochs, sizeof *t->epoch_seconds);
    t->progress = (fg_progress){.epochs = options.epochs, .steps_per_epoch = t->batches.steps};
    return fg_error(fg) ? NULL : t;
}

// Its scope closes before backward, so that only what nodes saved stays in memory.
static fg_tensor forward(const fg_trainer *t) {
    fg_scope scope = fg_scope_open(t->fg);
    fg_batch batch = fg_selected_batch(&t->batches, t->rows);
    fg_tensor loss = t->model.loss(t->model.state, &batch);
    if (fg_is_absent(loss) || fg_shape_of(loss).rank != 0)
        fg_fail(t->fg, "trainer: the model's loss must be a scalar");
    return fg_scope_return(scope, loss);
}

static void step(void *trainer) {
    const fg_trainer *t = trainer;
    fg_scope scope = fg_scope_open(t->fg);
    fg_tensor loss = forward(t);
    fg_backward(loss);
    fg_optimizer_step(t->optimizer);
    fg_copy(t->loss_sum, fg_add(t->loss_sum, fg_detach(loss)));
    fg_scope_close(scope);
}

static fg_graph *graph_for_rows(fg_trainer *t) {
    for (const StepGraph *known = t->graphs; known; known = known->next)
        if (known->rows == t->rows) return known->graph;
    StepGraph *added = fg_allocate(t->fg, 1, sizeof *added);
    if (!added) return NULL;
    *added = (StepGraph){t->rows, fg_capture(t->fg, step, t), t->graphs};
    t->graphs = added;
    return added->graph;
}

static void note_seconds(fg_trainer *t, double seconds) {
    int at = t->progress.epoch;
    for (; at > 0 && t->epoch_seconds[at - 1] > seconds; at--)
        t->epoch_seconds[at] = t->epoch_seconds[at - 1];
    t->epoch_seconds[at] = seconds;
    t->progress.epoch_seconds = t->epoch_seconds[(t->progress.epoch + 1) / 2];
}

static void choose_by_validation(fg_trainer *t) {
    fg_progress *progress = &t->progress;
    fg_flat_parameters flat = fg_parameters_flat(t->model.parameters);
    progress->validation = fg_evaluate(&t->evaluation, VALIDATION_EVENT);
    if (progress->validation.ndcg >= t->best_ndcg) {
        t->best_ndcg = progress->validation.ndcg;
        progress->chosen_epoch = progress->epoch;
        fg_copy(t->best_weights, flat.weights);
    }
    // Writing to the rounded copy writes its master too.
    if (progress->epoch == progress->epochs)
        fg_copy(fg_is_absent(flat.rounded) ? flat.weights : flat.rounded, t->best_weights);
}

static void end_epoch(fg_trainer *t) {
    fg_progress *progress = &t->progress;
    progress->loss = fg_item(t->loss_sum) / (double)progress->steps_per_epoch;
    fg_fill(t->loss_sum, 0);
    note_seconds(t, now() - t->epoch_start);
    progress->step = 0;
    progress->epoch++;
    if (!isfinite(progress->loss))
        fg_fail(t->fg, "the loss is not finite in epoch %d: try a lower learning rate",
                progress->epoch);
    if (t->options.split == FG_SPLIT_VALID)
        choose_by_validation(t);
    else
        progress->chosen_epoch = progress->epoch;
}

static bool has_work(const fg_trainer *t) {
    return t && !fg_error(t->fg) && t->progress.epoch < t->progress.epochs;
}

bool fg_train_step(fg_trainer *t) {
    if (!has_work(t)) return false;
    if (t->progress.step == 0) {
        t->epoch_start = now();
        fg_shuffle_batches(&t->batches, t->progress.epoch);
    }
    t->rows = fg_select_batch(&t->batches, t->progress.step);
    if (t->options.no_graphs)
        step(t);
    else
        fg_replay(graph_for_rows(t));
    if (++t->progress.step == t->progress.steps_per_epoch) end_epoch(t);
    return has_work(t);
}

fg_progress fg_trainer_progress(const fg_trainer *t) {
    return t ? t->progress : (fg_progress){0};
}

fg_metrics fg_test(fg_trainer *t) {
    return t ? fg_evaluate(&t->evaluation, TEST_EVENT) : (fg_metrics){0};
}
