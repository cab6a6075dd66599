#include "log.h"
#include <stdlib.h>
#include <string.h>

void fg_flush_log(fg_context *fg, Log *log) {
    Waiting *w = &log->waiting;
    int32_t users[IDS_AT_ONCE] = {0}, items[IDS_AT_ONCE] = {0};
    fg_add_ids(fg, &log->users, w->users.data, w->count, users);
    fg_add_ids(fg, &log->items, w->items.data, w->count, items);
    for (int i = 0; i < w->count; i++) {
        Event *event = w->kept[i] ? fg_extend(fg, &log->events, sizeof *event) : NULL;
        if (event) *event = (Event){w->times[i], users[i], items[i]};
    }
    w->count = 0;
    w->users.bytes = w->items.bytes = 0;
}

void fg_log_event(fg_context *fg, Log *log, const char *user, const char *item, Time time,
                  bool kept) {
    Waiting *w = &log->waiting;
    if (!fg_append_text(fg, &w->users, user, strlen(user) + 1) ||
        !fg_append_text(fg, &w->items, item, strlen(item) + 1))
        return;
    w->times[w->count] = time;
    w->kept[w->count++] = kept;
    if (w->count == IDS_AT_ONCE) fg_flush_log(fg, log);
}

void fg_free_log(Log *log) {
    free(log->events.data);
    free(log->waiting.users.data);
    free(log->waiting.items.data);
    fg_free_ids(&log->users);
    fg_free_ids(&log->items);
    log->events = log->waiting.users = log->waiting.items = (Array){0};
}
