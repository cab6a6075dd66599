// Training a next-item model, and ranking held-out events.
#ifndef FUSEGRAD_TRAIN_H
#define FUSEGRAD_TRAIN_H

#include <fusegrad/data.h>
#include <fusegrad/models.h>
#include <fusegrad/optimizer.h>

#ifdef __cplusplus
extern "C" {
#endif

// Either way, each user's last event is the test.
typedef enum {
    FG_SPLIT_VALID, // the event before it is held out too, and chooses the best epoch by NDCG
    FG_SPLIT_LAST,  // the final epoch is kept
} fg_split_kind;

// Each held-out event is ranked among all items but the user's earlier ones. Ties count against
// it, and one that repeats an earlier item is a miss.
typedef struct {
    double hr, ndcg; // within the top 10
    double mrr;      // over the whole ranking
    int64_t users;   // who have such an event, and one before it
    int64_t repeats;
} fg_metrics;

typedef struct {
    fg_metrics popularity; // items by their number of events
    fg_metrics markov;     // by how often they followed the user's latest item, then by popularity
} fg_baselines;

// On the test events, counting only what a model would train on.
fg_baselines fg_test_baselines(fg_context *fg, const fg_data *data, fg_split_kind split);

typedef struct {
    fg_split_kind split;
    int max_len; // each user's newest inputs; default 200
    int batch;   // users a step; default 128
    int epochs;  // default 101
    fg_adamw_options adamw;
    bool no_graphs; // runs each step's calls afresh; the results are the same
} fg_train_options;

typedef struct fg_trainer fg_trainer;

// `data` must outlast the trainer, whose tensors belong to the current scope. NULL on failure.
fg_trainer *fg_trainer_new(fg_model model, const fg_data *data, fg_train_options options);

// Trains on one batch. Returns whether there is more to do: false on failure, and after the last
// step, when the model holds the weights that the split chooses. Waits for the device only at the
// end of an epoch.
bool fg_train_step(fg_trainer *trainer);

typedef struct {
    int epoch, epochs;             // finished, and in all
    int64_t step, steps_per_epoch; // within the current epoch
    double loss;                   // the mean over the last finished epoch's steps
    double epoch_seconds;          // the median so far, without validation
    fg_metrics validation;         // of the last finished epoch, under FG_SPLIT_VALID
    int chosen_epoch;              // the best so far, counting from 1
} fg_progress;

fg_progress fg_trainer_progress(const fg_trainer *trainer);

// Ranks the test events with the model's current weights. Has no effect on training.
fg_metrics fg_test(fg_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
