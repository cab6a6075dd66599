// Events to histories: filtered, renumbered and sorted.
#include "log.h"
#include <stdlib.h>
#include <string.h>

// How many events each user and item has.
typedef struct {
    int32_t *users, *items;
} Tally;

typedef struct {
    int64_t seconds;
    int32_t billionths, order, item;
} Sortable;

static int64_t count_of(const Log *log) {
    return (int64_t)(log->events.bytes / sizeof(Event));
}

// One pass. Returns whether it left anything out, which may put others below k.
static bool trim_to_core(Log *log, Tally tally, int k) {
    Event *events = log->events.data;
    int64_t count = count_of(log), kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t *of_user = &tally.users[events[i].user], *of_item = &tally.items[events[i].item];
        bool stays = *of_user >= k && *of_item >= k;
        if (stays) events[kept++] = events[i];
        *of_user -= !stays;
        *of_item -= !stays;
    }
    log->events.bytes = (size_t)kept * sizeof *events;
    log->left_out.outside_core += count - kept;
    return kept < count;
}

static const char *const *ids_with_events(fg_context *fg, const Ids *ids, const int32_t *tally,
                                          int64_t *count) {
    const char **kept = fg_allocate(fg, (size_t)ids->count, sizeof *kept);
    char *text = fg_allocate(fg, ids->text.bytes, 1);
    for (int32_t number = 0; kept && text && number < ids->count; number++) {
        if (tally[number] == 0) continue;
        kept[(*count)++] = text;
        text = stpcpy(text, fg_id_at(ids, number)) + 1;
    }
    return kept;
}

// Turns a user's tally into the place of their first event, and an item's into its new number.
static void lay_out(const Log *log, Tally tally, int64_t *starts) {
    for (int32_t user = 0; user < log->users.count; user++) {
        if (tally.users[user] == 0) continue;
        starts[1] = starts[0] + tally.users[user];
        tally.users[user] = (int32_t)*starts++;
    }
    for (int32_t item = 0, kept = 0; item < log->items.count; item++)
        if (tally.items[item] > 0) tally.items[item] = kept++;
}

// A counting sort. In a log that is in order of time, every write lands far from the last.
static void group_by_user(const Log *log, Tally places, Sortable *grouped) {
    enum { AHEAD = 16 };
    const Event *events = log->events.data;
    for (int64_t i = 0, count = count_of(log); i < count; i++) {
        if (i + 2 * AHEAD < count) {
            __builtin_prefetch(&places.users[events[i + 2 * AHEAD].user]);
            __builtin_prefetch(&grouped[places.users[events[i + AHEAD].user]]);
        }
        Time time = fg_settled_time(&log->clock, events[i].time);
        grouped[places.users[events[i].user]++] =
            (Sortable){time.whole, time.billionths, (int32_t)i, places.items[events[i].item]};
    }
}

// Equal times keep the file's order.
static int by_time(const void *left, const void *right) {
    const Sortable *a = left, *b = right;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
    if (a->billionths != b->billionths) return a->billionths < b->billionths ? -1 : 1;
    return a->order - b->order;
}

// Most histories are short, and there insertion is several times faster than qsort's calls.
static void sort_by_time(Sortable *events, int64_t count) {
    if (count > 100) {
        qsort(events, (size_t)count, sizeof *events, by_time);
        return;
    }
    for (int64_t i = 1; i < count; i++) {
        Sortable next = events[i];
        int64_t at = i;
        for (; at > 0 && by_time(&events[at - 1], &next) > 0; at--) events[at] = events[at - 1];
        events[at] = next;
    }
}

static void sort_histories(fg_context *fg, fg_data *data, Sortable *grouped, bool timed) {
    int64_t *items = fg_allocate(fg, (size_t)data->events, sizeof *items);
    int64_t *times = timed ? fg_allocate(fg, (size_t)data->events, sizeof *times) : NULL;
    if (fg_error(fg)) return;
#pragma omp parallel for schedule(dynamic, 64)                                                     \
    num_threads(fg_config_of(fg).threads) if (data->events > 100000)
    for (int64_t user = 0; user < data->users; user++) {
        int64_t begin = data->user_starts[user], end = data->user_starts[user + 1];
        if (times) sort_by_time(grouped + begin, end - begin);
        for (int64_t i = begin; i < end; i++) {
            items[i] = grouped[i].item;
            if (times) times[i] = grouped[i].seconds;
        }
    }
    data->event_items = items;
    data->event_times = times;
}

static fg_data assemble(fg_context *fg, Log *log, Tally tally) {
    fg_data data = {.events = count_of(log), .left_out = log->left_out};
    data.user_ids = ids_with_events(fg, &log->users, tally.users, &data.users);
    data.item_ids = ids_with_events(fg, &log->items, tally.items, &data.items);
    data.left_out.users = log->users.count - data.users;
    data.left_out.items = log->items.count - data.items;
    int64_t *starts = fg_allocate(fg, (size_t)data.users + 1, sizeof *starts);
    Sortable *grouped = fg_temporary(fg, data.events, sizeof *grouped);
    data.user_starts = starts;
    if (starts && grouped) {
        lay_out(log, tally, starts);
        group_by_user(log, tally, grouped);
        fg_free_log(log);
        sort_histories(fg, &data, grouped, log->timed);
    }
    free(grouped);
    return data;
}

fg_data fg_histories_of(fg_context *fg, Log *log, int k_core) {
    int32_t *space = fg_temporary(fg, (int64_t)log->users.count + log->items.count, sizeof *space);
    if (!space) return (fg_data){0};
    Tally tally = {space, space + log->users.count};
    const Event *events = log->events.data;
    for (int64_t i = 0; i < count_of(log); i++) {
        tally.users[events[i].user]++;
        tally.items[events[i].item]++;
    }
    while (k_core > 1 && trim_to_core(log, tally, k_core)) continue;
    fg_data data = assemble(fg, log, tally);
    free(space);
    return data;
}
