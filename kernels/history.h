// Kernels over users' histories, which lie end to end in one list of events.
#ifndef KERNELS_HISTORY_H
#define KERNELS_HISTORY_H

#include "kernels.h"

// "windows": a jagged batch. Row offsets[b] + p is position p of sequence b, and is event
// starts[b] + p; its target is the event after that. Rows from offsets[sequences] on are spare:
// their target is -1, and the rest 0.
typedef struct {
    const int64_t *event_items, *event_times; // [events]; the times are optional
    fg_index_list starts, offsets;
    int64_t *items, *targets, *positions, *times, *next_times; // [rows]
    int64_t events, sequences, rows;
} WindowArgs;

// Writes positions first, first + step, ... of a sequence. One past the last is the spare rows.
DEVICE void fill_window(const WindowArgs *a, int64_t sequence, int64_t first, int64_t step) {
    bool spare = sequence == a->sequences;
    if (!index_within(a->offsets, sequence, 0, sequence == 0 ? 0 : a->rows)) return;
    int64_t begin = a->offsets.data[sequence];
    if (!spare && !index_within(a->offsets, sequence + 1, begin, a->rows)) return;
    int64_t length = (spare ? a->rows : a->offsets.data[sequence + 1]) - begin;
    if (!spare && length > 0 && !index_within(a->starts, sequence, 0, a->events - length - 1))
        return;
    for (int64_t position = first; position < length; position += step) {
        int64_t row = begin + position, event = spare ? 0 : a->starts.data[sequence] + position;
        a->items[row] = spare ? 0 : a->event_items[event];
        a->targets[row] = spare ? -1 : a->event_items[event + 1];
        a->positions[row] = spare ? 0 : position;
        if (!a->event_times) continue;
        a->times[row] = spare ? 0 : a->event_times[event];
        a->next_times[row] = spare ? 0 : a->event_times[event + 1];
    }
}

// "end_step": *loss_sum += *loss, both wide, and `current` becomes the row of the plan that its
// last entry names.
typedef struct {
    const void *loss;
    void *loss_sum;
    const int64_t *plan; // [steps, width]
    int64_t *current;    // [width]
    int64_t width;
} EndStepArgs;

// "ranks": user b's history is events begins[b] to ends[b] - 1, and the target is event ends[b].
// The rank is the number of items outside the history that score at least as high as the target,
// itself included. It is 0 for a target that is in the history, and -1 if a score is NaN.
typedef struct {
    fg_rows scores; // [users, items], wide; overwritten
    fg_index_list event_items, begins, ends;
    int64_t *ranks;
    int64_t users, items, events;
} RankArgs;

DEVICE bool history_is_valid(const RankArgs *a, int64_t user) {
    return index_within(a->ends, user, 0, a->events - 1) &&
           index_within(a->begins, user, 0, a->ends.data[user]) &&
           index_within(a->event_items, a->ends.data[user], 0, a->items - 1);
}

#endif
