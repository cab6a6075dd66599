#include "split.h"
#include <inttypes.h>
#include <math.h>

enum { TOP = 10 };

bool fg_check_data(fg_context *fg, const fg_data *data, fg_split_kind split) {
    if (split != FG_SPLIT_VALID && split != FG_SPLIT_LAST)
        return fg_fail(fg, "unknown split %d", split);
    if (!data || !data->user_starts || !data->event_items || data->users < 1 || data->items < 1)
        return fg_fail(fg, "data: it needs users, items and events");
    const int64_t *starts = data->user_starts;
    for (int64_t user = 0; user <= data->users; user++)
        if ((user == 0 ? starts[0] != 0 : starts[user] < starts[user - 1]) ||
            (user == data->users && starts[user] != data->events))
            return fg_fail(fg,
                           "data: user_starts[%" PRId64 "] is %" PRId64 ", but they must rise "
                           "from 0 to %" PRId64,
                           user, starts[user], data->events);
    for (int64_t event = 0; event < data->events; event++)
        if (data->event_items[event] < 0 || data->event_items[event] >= data->items)
            return fg_fail(fg,
                           "data: event_items[%" PRId64 "] is %" PRId64 ", outside 0 to %" PRId64,
                           event, data->event_items[event], data->items - 1);
    return !fg_error(fg);
}

Span fg_history_before(const fg_data *data, int64_t user, HeldOut held_out) {
    int64_t begin = data->user_starts[user], end = data->user_starts[user + 1] - held_out;
    return (Span){begin, end > begin ? end : begin};
}

Span fg_training_span(const fg_data *data, int64_t user, fg_split_kind split) {
    return fg_history_before(data, user, split == FG_SPLIT_VALID ? VALIDATION_EVENT : TEST_EVENT);
}

void fg_count_rank(fg_metrics *sums, int64_t rank) {
    sums->users++;
    sums->repeats += rank == 0;
    if (rank == 0) return;
    sums->mrr += 1 / (double)rank;
    if (rank > TOP) return;
    sums->hr += 1;
    sums->ndcg += 1 / log2((double)rank + 1);
}

fg_metrics fg_average_metrics(fg_metrics sums) {
    double users = sums.users > 0 ? (double)sums.users : 1;
    return (fg_metrics){sums.hr / users, sums.ndcg / users, sums.mrr / users, sums.users,
                        sums.repeats};
}
