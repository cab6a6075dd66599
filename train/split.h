// Which of a user's events train and which are held out, and the metrics of the held-out ones.
#ifndef TRAIN_SPLIT_H
#define TRAIN_SPLIT_H

#include <fusegrad/train.h>

// How far from the end of a history the held-out event is.
typedef enum { TEST_EVENT = 1, VALIDATION_EVENT = 2 } HeldOut;

// Events `begin` to `end` - 1.
typedef struct {
    int64_t begin, end;
} Span;

// Fails, naming the entry, unless the arrays are consistent and the split is known.
bool fg_check_data(fg_context *fg, const fg_data *data, fg_split_kind split);

Span fg_training_span(const fg_data *data, int64_t user, fg_split_kind split);

// The events before the held-out one, which is event `end`. If there are none, the user is left
// out.
Span fg_history_before(const fg_data *data, int64_t user, HeldOut held_out);

// Sums, until fg_average_metrics. A rank of 0 is a repeat.
void fg_count_rank(fg_metrics *sums, int64_t rank);
fg_metrics fg_average_metrics(fg_metrics sums);

#endif
