// A run's insides, and the writer of each of its files.
#ifndef TRAIN_RUN_RUN_H
#define TRAIN_RUN_RUN_H

#include "config.h"
#include "train/trainer.h"

struct fg_run {
    fg_context *fg;
    Folder folder; // its path is NULL if nothing is saved
    RunConfig config;
    fg_trainer *trainer;
    fg_baselines validation_baselines;
    fg_results results;
    double next_save; // the earliest time for one
};

void fg_save_checkpoint(const fg_run *run);
void fg_restore_checkpoint(fg_run *run);

// The chosen weights, which need not be the model's current ones.
void fg_save_model(const fg_run *run);

// Returns the file's checksum.
int64_t fg_save_items(const fg_run *run);

void fg_save_log(const fg_run *run);
void fg_save_chart(const fg_run *run);

#endif
