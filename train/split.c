#include "split.h"
#include "checks.h"
#include "host.h"
#include <stdlib.h>

// A few busy users may own most of a span of time, and validation comes after every epoch.
enum { VALIDATED_PER_USER = 5 };

// The latest times that train, and that validate.
typedef struct {
    int64_t training, validation;
} Cuts;

static int by_value(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static Cuts cuts_in_time(fg_context *fg, const fg_data *data, double share) {
    if (!data->event_times || data->events == 0) {
        fg_fail(fg, "data: the time split needs times, and there are none");
        return (Cuts){0};
    }
    int64_t *times = fg_temporary(fg, data->events, sizeof *times);
    if (!times) return (Cuts){0};
    for (int64_t event = 0; event < data->events; event++) times[event] = data->event_times[event];
    qsort(times, (size_t)data->events, sizeof *times, by_value);
    int64_t last = data->events - 1, held_out = (int64_t)(share * (double)data->events);
    Cuts cuts = {times[last - 2 * held_out], times[last - held_out]};
    free(times);
    return cuts;
}

// A span less its last `count` events, or under the time split less those after the cut.
static Span shortened(const Split *split, Span span, int count, int64_t cut) {
    if (split->kind != FG_SPLIT_TIME) span.end -= span.end - span.begin < count ? 0 : count;
    while (split->kind == FG_SPLIT_TIME && span.end > span.begin &&
           split->data->event_times[span.end - 1] > cut)
        span.end--;
    return span;
}

// Adds the events of `history` from `first` on. In `seen_by`, the history's end marks its items.
static void add_targets(Targets *targets, const fg_data *data, Span history, int64_t first,
                        int64_t *seen_by) {
    int64_t before = targets->count;
    for (int64_t event = history.begin; event < history.end && first < history.end; event++) {
        int64_t *mark = &seen_by[data->event_items[event]];
        if (event >= first && event > history.begin) {
            targets->histories[targets->count++] = (Span){history.begin, event};
            targets->repeats += *mark == history.end;
        }
        *mark = history.end;
    }
    targets->users += targets->count > before;
}

static void split_user(Split *split, int64_t user, Cuts cuts, int64_t *seen_by) {
    const fg_data *data = split->data;
    Span all = {data->user_starts[user], data->user_starts[user + 1]};
    Span known = shortened(split, all, 1, cuts.validation);
    Span training = shortened(split, known, split->kind == FG_SPLIT_VALID, cuts.training);
    split->training[user] = training;
    add_targets(&split->test, data, all, known.end, seen_by);
    if (known.end > training.end + VALIDATED_PER_USER)
        known.end = training.end + VALIDATED_PER_USER;
    add_targets(&split->validation, data, known, training.end, seen_by + data->items);
}

Split fg_split_data(fg_context *fg, const fg_data *data, fg_train_options options) {
    Split split = {data, options.split, options.keep_seen};
    if (!fg_settle_training(fg, &options) || !fg_check_data(fg, data)) return split;
    bool by_time = options.split == FG_SPLIT_TIME;
    Cuts cuts = by_time ? cuts_in_time(fg, data, options.test_share) : (Cuts){0};
    size_t users = (size_t)data->users;
    size_t most_tested = by_time ? (size_t)(options.test_share * (double)data->events) : users;
    split.training = fg_allocate(fg, users, sizeof(Span));
    split.test.histories = fg_allocate(fg, most_tested, sizeof(Span));
    split.validation.histories = fg_allocate(fg, by_time ? 2 * most_tested : users, sizeof(Span));
    int64_t *seen_by = fg_temporary(fg, data->items, 2 * sizeof *seen_by);
    for (int64_t user = 0; seen_by && user < data->users; user++)
        split_user(&split, user, cuts, seen_by);
    free(seen_by);
    if (split.test.count == 0)
        fg_fail(fg, "data: nothing to test: %s",
                by_time ? "no event after the cut in time follows another of its user's"
                        : "no user has two events");
    return split;
}
