// Ranking held-out events with a model.
#ifndef TRAIN_EVALUATE_H
#define TRAIN_EVALUATE_H

#include "batches.h"

typedef struct {
    fg_context *fg;
    fg_model model;
    const fg_data *data;
    Events events;
    int max_len;
} Evaluation;

// Leaves the weights, the tape and the random numbers as they were.
fg_metrics fg_evaluate(const Evaluation *evaluation, HeldOut held_out);

#endif
