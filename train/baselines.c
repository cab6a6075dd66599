// Popularity and Markov. Neither scores the whole catalogue for a user: a rank is the number of
// items at least as popular as the target, corrected for the few that the history singles out.
#include "host.h"
#include "metrics.h"
#include <stdlib.h>

typedef struct {
    const Split *split;
    const fg_data *data;
    int64_t *popularity; // [items]
    int64_t *at_least;   // [events + 1]: how many items have at least this popularity
    int64_t *first;      // [items + 1]: where an item's followers begin
    int64_t *followers;  // [events]: each item that came straight after it, repeats included
    int64_t *follows;    // [items]: how often each followed the latest item of the history in hand
    int64_t *seen_by;    // [items]: the end of the latest history found to have it
} Counts;

static void count_events(Counts *c) {
    const fg_data *data = c->data;
    const int64_t *items = data->event_items;
    for (int64_t user = 0; user < data->users; user++) {
        Span span = c->split->training[user];
        for (int64_t event = span.begin; event < span.end; event++) {
            c->popularity[items[event]]++;
            c->first[items[event]] += event + 1 < span.end;
        }
    }
    for (int64_t item = 0; item < data->items; item++) {
        c->at_least[c->popularity[item]]++;
        c->first[item + 1] += c->first[item]; // its end for now; filling moves it to its beginning
    }
    for (int64_t count = data->events; count > 0; count--)
        c->at_least[count - 1] += c->at_least[count];
    for (int64_t user = 0; user < data->users; user++) {
        Span span = c->split->training[user];
        for (int64_t event = span.begin; event + 1 < span.end; event++)
            c->followers[--c->first[items[event]]] = items[event + 1];
    }
}

// Also marks the history's items as seen.
static int64_t popularity_rank(Counts *c, Span history) {
    int64_t target = c->data->event_items[history.end], rank = c->at_least[c->popularity[target]];
    for (int64_t event = history.begin; event < history.end && !c->split->keep_seen; event++) {
        int64_t item = c->data->event_items[event];
        rank -= c->seen_by[item] != history.end && c->popularity[item] >= c->popularity[target];
        c->seen_by[item] = history.end;
    }
    return c->seen_by[target] == history.end ? 0 : rank;
}

static int64_t markov_rank(Counts *c, Span history, int64_t by_popularity) {
    if (by_popularity == 0) return 0;
    int64_t latest = c->data->event_items[history.end - 1],
            target = c->data->event_items[history.end];
    const int64_t *begin = c->followers + c->first[latest],
                  *end = c->followers + c->first[latest + 1];
    for (const int64_t *item = begin; item < end; item++) c->follows[*item]++;
    int64_t bar = c->follows[target], rank = bar > 0 ? 0 : by_popularity;
    for (const int64_t *item = begin; item < end; item++) {
        int64_t follows = c->follows[*item];
        bool as_popular = c->popularity[*item] >= c->popularity[target];
        c->follows[*item] = 0;
        if (follows == 0 || c->seen_by[*item] == history.end) continue;
        // With a target that never followed, the more popular followers are counted already.
        rank += bar > 0 ? follows > bar || (follows == bar && as_popular) : !as_popular;
    }
    return rank;
}

static fg_baselines rank_all(Counts *c, const Targets *targets) {
    fg_baselines sums = {0};
    for (const Span *history = targets->histories; history < targets->histories + targets->count;
         history++) {
        int64_t rank = popularity_rank(c, *history);
        fg_count_rank(&sums.popularity, rank);
        fg_count_rank(&sums.markov, markov_rank(c, *history, rank));
    }
    return (fg_baselines){fg_average_metrics(sums.popularity, targets),
                          fg_average_metrics(sums.markov, targets)};
}

fg_baselines fg_baselines_on(fg_context *fg, const Split *split, const Targets *targets) {
    if (fg_error(fg)) return (fg_baselines){0};
    int64_t items = split->data->items + 1, events = split->data->events + 1;
    int64_t *space = fg_temporary(fg, 4 * items + 2 * events, sizeof *space);
    if (!space) return (fg_baselines){0};
    Counts counts = {.split = split,
                     .data = split->data,
                     .popularity = space,
                     .first = space + items,
                     .follows = space + 2 * items,
                     .seen_by = space + 3 * items,
                     .at_least = space + 4 * items,
                     .followers = space + 4 * items + events};
    count_events(&counts);
    fg_baselines result = rank_all(&counts, targets);
    free(space);
    return result;
}

fg_baselines fg_test_baselines(fg_context *fg, const fg_data *data, fg_train_options options) {
    Split split = fg_split_data(fg, data, options);
    return fg_baselines_on(fg, &split, &split.test);
}
