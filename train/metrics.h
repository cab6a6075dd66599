// Ranks to metrics.
#ifndef TRAIN_METRICS_H
#define TRAIN_METRICS_H

#include "split.h"

enum { TOP = 10 }; // the cutoff that chooses epochs, and that coverage counts

// Sums, until fg_average_metrics. A rank of 0 is a target that was left out as seen.
void fg_count_rank(fg_metrics *sums, int64_t rank);
fg_metrics fg_average_metrics(fg_metrics sums, const Targets *targets);

fg_baselines fg_baselines_on(fg_context *fg, const Split *split, const Targets *targets);

#endif
