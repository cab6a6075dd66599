// Training progress on standard error: a bar on a terminal, plain lines anywhere else.
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <fusegrad/train.h>

typedef struct {
    bool terminal, drawn;
    double start, shown; // times
    int shown_epoch;
} ProgressBar;

ProgressBar start_progress(void);

// Cheap enough to call after every step.
void show_progress(ProgressBar *bar, fg_progress progress);
void end_progress(const ProgressBar *bar);

#endif
