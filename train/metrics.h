// Ranks to metrics.
#ifndef TRAIN_METRICS_H
#define TRAIN_METRICS_H

#include "split.h"

enum { TOP = 10 }; // the cutoff that chooses epochs, and that coverage counts

// Sums, until fg_average_metrics. The best rank is 1; a target that is not counted is a miss.
void fg_count_rank(fg_metrics *sums, int64_t rank);
fg_metrics fg_average_metrics(fg_metrics sums, const Targets *targets);

fg_baselines fg_baselines_on(fg_context *fg, const Split *split, const Targets *targets);

#endif
