// Popularity and Markov. Neither scores the whole catalogue for a user: a rank is the number of
// items at least as popular as the target, corrected for the few that the history singles out.
#include "host.h"
#include "metrics.h"
#include <stdlib.h>

// A target, and what is known so far of its ranks.
typedef struct {
    Span history;
    int64_t latest, score; // the item before it, and its own score by Markov
    int64_t popularity_rank, markov_rank;
    int64_t shift; // to add to its Markov rank, and to those of the later queries of its group
    bool seen;     // then it has no rank
} Query;

typedef struct {
    const Split *split;
    const fg_data *data;
    int64_t *popularity; // [items]
    int64_t *at_least;   // [events + 1]: how many items have at least this popularity
    int64_t *first;      // [items + 1]: where an item's followers begin
    int64_t *followers;  // [events]: each item that came straight after it, repeats included
    int64_t *follows;    // [items]: how often each followed the latest item of the group in hand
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

static int64_t markov_score(const Counts *c, int64_t item) {
    return c->follows[item] * (c->data->events + 1) + c->popularity[item];
}

// Each rank starts as the items whose popularity alone reaches the target's score, less the seen
// ones whose score does.
static void start_ranks(Counts *c, Query *q) {
    Span history = q->history;
    int64_t target = c->data->event_items[history.end];
    q->score = markov_score(c, target);
    q->popularity_rank = c->at_least[c->popularity[target]];
    q->markov_rank = c->follows[target] > 0 ? 0 : q->popularity_rank;
    for (int64_t event = history.begin; event < history.end && !c->split->keep_seen; event++) {
        int64_t item = c->data->event_items[event];
        if (c->seen_by[item] == history.end) continue;
        c->seen_by[item] = history.end;
        q->popularity_rank -= c->popularity[item] >= c->popularity[target];
        q->markov_rank -= markov_score(c, item) >= q->score;
    }
    q->seen = c->seen_by[target] == history.end;
}

static int by_latest_and_score(const void *left, const void *right) {
    const Query *a = left, *b = right;
    if (a->latest != b->latest) return a->latest < b->latest ? -1 : 1;
    return (a->score > b->score) - (a->score < b->score);
}

// Changes the Markov rank of each query whose score is above this one. They are in order of score.
static void shift_ranks_above(Query *group, int64_t count, int64_t score, int shift) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (group[middle].score > score)
            high = middle;
        else
            low = middle + 1;
    }
    if (low < count) group[low].shift += shift;
}

// A popular item has many followers and ends many histories, so those share one pass over them.
// Each follower overtakes the targets that score more than its popularity, but no more than it.
static void rank_group(Counts *c, Query *group, int64_t count, fg_baselines *sums) {
    const int64_t *begin = c->followers + c->first[group->latest],
                  *end = c->followers + c->first[group->latest + 1];
    for (const int64_t *item = begin; item < end; item++) c->follows[*item]++;
    for (Query *q = group; q < group + count; q++) start_ranks(c, q);
    qsort(group, (size_t)count, sizeof *group, by_latest_and_score);
    for (const int64_t *item = begin; item < end; item++) {
        if (c->follows[*item] == 0) continue;
        shift_ranks_above(group, count, c->popularity[*item], 1);
        shift_ranks_above(group, count, markov_score(c, *item), -1);
        c->follows[*item] = 0;
    }
    for (int64_t i = 0, shift = 0; i < count; i++) {
        shift += group[i].shift;
        if (group[i].seen) continue;
        fg_count_rank(&sums->popularity, group[i].popularity_rank);
        fg_count_rank(&sums->markov, group[i].markov_rank + shift);
    }
}

static fg_baselines rank_all(fg_context *fg, Counts *c, const Targets *targets) {
    fg_baselines sums = {0};
    Query *queries = fg_temporary(fg, targets->count, sizeof *queries);
    if (!queries) return sums;
    for (int64_t i = 0; i < targets->count; i++) {
        Span history = targets->histories[i];
        queries[i] = (Query){history, c->data->event_items[history.end - 1]};
    }
    qsort(queries, (size_t)targets->count, sizeof *queries, by_latest_and_score);
    for (int64_t begin = 0, end = 0; begin < targets->count; begin = end) {
        while (end < targets->count && queries[end].latest == queries[begin].latest) end++;
        rank_group(c, queries + begin, end - begin, &sums);
    }
    free(queries);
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
    fg_baselines result = rank_all(fg, &counts, targets);
    free(space);
    return result;
}

fg_baselines fg_test_baselines(fg_context *fg, const fg_data *data, fg_train_options options) {
    Split split = fg_split_data(fg, data, options);
    return fg_baselines_on(fg, &split, &split.test);
}
