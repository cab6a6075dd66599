#include "metrics.h"
#include <math.h>

static const int CUTOFFS[FG_CUTOFFS] = {1, 5, TOP, 20, 50, 100};

void fg_count_rank(fg_metrics *sums, int64_t rank) {
    sums->mrr += 1 / (double)rank;
    for (int i = FG_CUTOFFS - 1; i >= 0 && rank <= CUTOFFS[i]; i--) {
        sums->at[i].hr += 1;
        sums->at[i].ndcg += 1 / log2((double)rank + 1);
    }
}

fg_metrics fg_average_metrics(fg_metrics sums, const Targets *targets) {
    double count = targets->count > 0 ? (double)targets->count : 1;
    fg_metrics means = {.mrr = sums.mrr / count,
                        .users = targets->users,
                        .targets = targets->count,
                        .repeats = targets->repeats};
    for (int i = 0; i < FG_CUTOFFS; i++) {
        means.at[i] = (fg_cutoff){CUTOFFS[i], sums.at[i].hr / count, sums.at[i].ndcg / count};
        if (CUTOFFS[i] != TOP) continue;
        means.hr = means.at[i].hr;
        means.ndcg = means.at[i].ndcg;
    }
    return means;
}
