// Popularity and Markov. Neither scores the whole catalogue for a user: a rank is the number of
// items at least as popular as the target, corrected for the few that the history singles out.
#include "host.h"
#include "metrics.h"
#include <stdlib.h>

// A target, and what is known so far of its rank.
typedef struct {
    Span history;
    int64_t latest, score; // the item before it, and its own score
    int64_t rank, shift;   // the shift applies to it, and to the later queries of its group
    bool seen;             // then it has no rank
} Query;

typedef struct {
    const Split *split;
    const fg_data *data;
    int64_t *popularity; // [items]
    int64_t *at_least;   // [events + 1]: how many items have at least this popularity
    int64_t *first;      // [items + 1]: where an item's followers begin
    int64_t *followers;  // [events]: each item that came straight after it, repeats included
    int64_t *follows;    // [items]: how often each followed the latest item of the group in hand
    int64_t *seen_by;    // [items]: what `asked` was for the last history found to have it
    int64_t asked;       // queries so far
    Query *queries;      // [targets]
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

// While `follows` is all zeros, this is the popularity.
static int64_t score_of(const Counts *c, int64_t item) {
    return c->follows[item] * (c->data->events + 1) + c->popularity[item];
}

// The items whose popularity alone reaches the target's score, less the seen ones whose score does.
static Query ask(Counts *c, Span history) {
    const int64_t *items = c->data->event_items;
    Query q = {history, items[history.end - 1], score_of(c, items[history.end])};
    q.rank = q.score <= c->data->events ? c->at_least[q.score] : 0;
    c->asked++;
    for (int64_t event = history.begin; event < history.end && !c->split->keep_seen; event++) {
        q.rank -= c->seen_by[items[event]] != c->asked && score_of(c, items[event]) >= q.score;
        c->seen_by[items[event]] = c->asked;
    }
    q.seen = c->seen_by[items[history.end]] == c->asked;
    return q;
}

static int by_latest_and_score(const void *left, const void *right) {
    const Query *a = left, *b = right;
    if (a->latest != b->latest) return a->latest < b->latest ? -1 : 1;
    return (a->score > b->score) - (a->score < b->score);
}

// Changes the rank of each query whose score is above this one. They are in order of score.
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
static void rank_markov(Counts *c, Query *group, int64_t count, fg_metrics *sums) {
    const int64_t *begin = c->followers + c->first[group->latest],
                  *end = c->followers + c->first[group->latest + 1];
    for (const int64_t *item = begin; item < end; item++) c->follows[*item]++;
    for (Query *q = group; q < group + count; q++) *q = ask(c, q->history);
    qsort(group, (size_t)count, sizeof *group, by_latest_and_score);
    for (const int64_t *item = begin; item < end; item++) {
        if (c->follows[*item] == 0) continue;
        shift_ranks_above(group, count, c->popularity[*item], 1);
        shift_ranks_above(group, count, score_of(c, *item), -1);
        c->follows[*item] = 0;
    }
    for (int64_t i = 0, shift = 0; i < count; i++) {
        shift += group[i].shift;
        if (!group[i].seen) fg_count_rank(sums, group[i].rank + shift);
    }
}

static fg_baselines rank_all(Counts *c, const Targets *targets) {
    fg_baselines sums = {0};
    Query *queries = c->queries;
    for (int64_t i = 0; i < targets->count; i++) {
        queries[i] = ask(c, targets->histories[i]);
        if (!queries[i].seen) fg_count_rank(&sums.popularity, queries[i].rank);
    }
    qsort(queries, (size_t)targets->count, sizeof *queries, by_latest_and_score);
    for (int64_t begin = 0, end = 0; begin < targets->count; begin = end) {
        while (end < targets->count && queries[end].latest == queries[begin].latest) end++;
        rank_markov(c, queries + begin, end - begin, &sums.markov);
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
                     .followers = space + 4 * items + events,
                     .queries = fg_temporary(fg, targets->count, sizeof(Query))};
    count_events(&counts);
    fg_baselines result = counts.queries ? rank_all(&counts, targets) : (fg_baselines){0};
    free(counts.queries);
    free(space);
    return result;
}

fg_baselines fg_test_baselines(fg_context *fg, const fg_data *data, fg_train_options options) {
    Split split = fg_split_data(fg, data, options);
    return fg_baselines_on(fg, &split, &split.test);
}
