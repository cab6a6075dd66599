// Users' histories.
#ifndef FUSEGRAD_DATA_H
#define FUSEGRAD_DATA_H

#include <fusegrad/context.h>

#ifdef __cplusplus
extern "C" {
#endif

// Users and items are numbered from 0. A program may fill this in with arrays of its own.
typedef struct {
    int64_t users, items, events;
    const int64_t *user_starts;                    // [users + 1]: where each user's events begin
    const int64_t *event_items;                    // [events], each user's oldest first
    const int64_t *event_times;                    // [events], in seconds; NULL if there are none
    const char *const *user_ids, *const *item_ids; // as in the file; may be NULL
    const char *layout;                            // for people: how the file was read
} fg_data;

// Reads a file, plain or gzipped; docs/training.md gives the layouts. Users and items are numbered
// in order of first appearance. The result lasts until fg_close; NULL on failure.
const fg_data *fg_data_load(fg_context *fg, const char *path);

// Made-up viewers who each follow four series at once, so that the next item depends on more than
// the last one. Always the same set, whatever the context's seed.
const fg_data *fg_data_generate(fg_context *fg);

#ifdef __cplusplus
}
#endif
#endif
