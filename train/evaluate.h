// Ranking held-out events with a model.
#ifndef TRAIN_EVALUATE_H
#define TRAIN_EVALUATE_H

#include "scores.h"

// Only ranks leave the device. If a score is NaN, so is the NDCG.
fg_metrics fg_validate(const Scorer *scorer, const Split *split);

// With coverage, for which the scores come to the host. A score of NaN is an error.
fg_metrics fg_test_split(const Scorer *scorer, const Split *split);

#endif
