// The results of a run, on standard output.
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <fusegrad/train.h>

typedef struct {
    fg_context *fg;
    const char *model, *split;
    const fg_data *data;
    fg_progress progress;
    fg_metrics test;
    fg_baselines baselines;
} Report;

void print_report(const Report *report, bool json);

#endif
