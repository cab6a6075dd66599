// Loading a run's model, and recommending with it, in the data's own ids.
#ifndef FUSEGRAD_RECOMMEND_H
#define FUSEGRAD_RECOMMEND_H

#include <fusegrad/run.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    fg_run_settings settings;
    fg_model model;
    const char *const *item_ids; // [settings.model.items]
    const int64_t *item_events;  // how many each had in the run's data
    int epoch;                   // that the weights are from
    bool finished;               // whether the run was
} fg_saved_model;

// On any device and in any dtype, whatever the run's were. Lasts until fg_close; NULL on failure.
const fg_saved_model *fg_load_model(fg_context *fg, const char *folder);

// Whether the id is among the model's items. False for a NULL model or id.
bool fg_knows_item(const fg_saved_model *saved, const char *id);

// Items that the model does not know are skipped. Only a model with a time bias uses the times.
typedef struct {
    const char *const *items; // oldest first
    int64_t length;
    const int64_t *times; // of the items, in seconds; by default all are at `now`
    const int64_t *now;   // the time of the request; by default the latest item's
} fg_history;

typedef struct {
    int top;                       // default 10
    const char *const *candidates; // the only items to choose among; by default, all
    int64_t candidate_count;
    bool keep_seen; // may recommend what is in the history
} fg_recommend_options;

typedef struct {
    const char *item; // NULL once there are no more items to choose
    double score;
    bool popular; // the history had no known item, so the score is the item's share of all events
} fg_pick;

// Fills picks [count, top] with a list for each history, the best item first. Their ids are the
// model's own strings.
bool fg_recommend(const fg_saved_model *saved, const fg_history *histories, int64_t count,
                  fg_recommend_options options, fg_pick *picks);

#ifdef __cplusplus
}
#endif
#endif
