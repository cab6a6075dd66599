// Training the recommender into a folder, from which it can be resumed or loaded. docs/runs.md
// describes the files.
#ifndef FUSEGRAD_RUN_H
#define FUSEGRAD_RUN_H

#include <fusegrad/train.h>

#ifdef __cplusplus
extern "C" {
#endif

// The format that this release writes. It reads this one and every earlier one.
#define FG_RUN_FORMAT 1

typedef struct {
    const char *name;             // of the model, for people
    fg_recommender_options model; // `items` comes from the data
    fg_train_options training;    // `max_len` comes from the model
    fg_data_options reading;      // kept so that the data can be read the same way again
    fg_config context;            // a record, not read: its seed, dtype, threads and deterministic
} fg_run_settings;

typedef enum {
    FG_RUN_NEW,       // refuses a folder that holds a run
    FG_RUN_RESUME,    // goes on from the checkpoint, if there is one
    FG_RUN_OVERWRITE, // replaces what the folder holds of a run
} fg_run_mode;

typedef struct fg_run fg_run;

// Makes the model and the folder; with a NULL folder, nothing is saved. To resume, the data, the
// seed and the settings must be the checkpoint's, but for `epochs` and `patience`. `data` and the
// settings' strings must outlast the run. Its tensors are the current scope's. NULL on failure.
// No other run can open the folder until this one finishes or fails, or its context is closed.
fg_run *fg_run_open(fg_context *fg, const char *folder, const fg_data *data,
                    fg_run_settings settings, fg_run_mode mode);

// As fg_train_step. It saves at the ends of epochs, as often as takes a twentieth of the time, and
// the call after the last step saves and tests.
bool fg_run_step(fg_run *run);

// Saves now, even within an epoch. If the loss is not finite, it ends the run and fails instead.
bool fg_run_save(fg_run *run);

// The run's own model, with its current weights, and how far it has come. Zeroed for a NULL run.
fg_model fg_run_model(const fg_run *run);
fg_progress fg_run_progress(const fg_run *run);

// On the test events. Zeros until the run has finished.
typedef struct {
    fg_metrics model;
    fg_baselines baselines;
} fg_results;

fg_results fg_run_results(const fg_run *run);

// What a folder's config.json says; its strings last until fg_close. A context on the CPU will do
// for this, to learn what context the run had.
fg_run_settings fg_read_settings(fg_context *fg, const char *folder);

#ifdef __cplusplus
}
#endif
#endif
