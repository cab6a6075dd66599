// The list of items, and loading a model with it.
#include "saved.h"
#include "run.h"
#include "sealed.h"
#include <stdlib.h>

// Data without ids gets its items' numbers for ids.
int64_t fg_save_items(const fg_run *run) {
    const fg_data *data = run->trainer->split.data;
    int64_t *counts = fg_temporary(run->fg, data->items, sizeof *counts);
    if (!counts) return 0;
    for (int64_t event = 0; event < data->events; event++) counts[data->event_items[event]]++;
    json_t *ids = json_array(), *events = json_array();
    for (int64_t item = 0; item < data->items; item++) {
        json_t *id = data->item_ids ? json_string(data->item_ids[item])
                                    : json_sprintf("%lld", (long long)item);
        if (json_array_append_new(ids, id) != 0 ||
            json_array_append_new(events, json_integer(counts[item])) != 0)
            fg_fail(run->fg, "data: item_ids[%lld] is not UTF-8", (long long)item);
    }
    free(counts);
    return fg_save_json(run->fg, run->folder.files[ITEMS_FILE],
                        json_pack("{s:o, s:o}", "ids", ids, "events", events), JSON_COMPACT);
}

static void take_items(fg_context *fg, SavedModel *saved, const char *path, const json_t *items) {
    int64_t count = saved->shown.settings.model.items;
    const char **ids = fg_allocate(fg, (size_t)count, sizeof *ids);
    int64_t *events = fg_allocate(fg, (size_t)count, sizeof *events);
    for (int64_t item = 0; item < count && !fg_error(fg); item++) {
        ids[item] = json_string_value(json_array_get(json_object_get(items, "ids"), (size_t)item));
        events[item] =
            json_integer_value(json_array_get(json_object_get(items, "events"), (size_t)item));
        saved->events += events[item];
        if (!ids[item]) fg_fail(fg, "%s: it has too few ids", path);
    }
    saved->ids = fg_lasting_ids(fg, fg_ids_of(fg, ids, count));
    for (int32_t item = 0; item < count && !fg_error(fg); item++)
        ids[item] = fg_id_at(&saved->ids, item);
    saved->shown.item_ids = ids;
    saved->shown.item_events = events;
}

static void load_items(fg_context *fg, SavedModel *saved, const char *path,
                       int64_t wanted_checksum) {
    int64_t checksum = 0;
    json_t *items = fg_load_json(fg, path, &checksum);
    if (checksum != wanted_checksum)
        fg_fail(fg, "%s: the file is damaged, or belongs to another model", path);
    take_items(fg, saved, path, items);
    json_decref(items);
}

const fg_saved_model *fg_load_model(fg_context *fg, const char *folder) {
    SavedModel *saved = fg_allocate(fg, 1, sizeof *saved);
    Folder run = fg_folder(fg, folder);
    if (!saved) return NULL;
    Sealed sealed = fg_open_sealed(fg, run.files[MODEL_FILE]);
    const json_t *progress = json_object_get(sealed.about, "progress");
    saved->shown =
        (fg_saved_model){.settings = sealed.config.settings,
                         .model = fg_recommender(fg, sealed.config.settings.model),
                         .epoch = (int)json_integer_value(json_object_get(progress, "epoch")),
                         .finished = json_is_true(json_object_get(progress, "finished"))};
    fg_parameters_load(saved->shown.model.parameters, sealed.archive);
    load_items(fg, saved, run.files[ITEMS_FILE], sealed.config.items_checksum);
    fg_close_sealed(sealed);
    return fg_error(fg) ? NULL : &saved->shown;
}

bool fg_knows_item(const fg_saved_model *saved, const char *id) {
    return saved && id && fg_find_id(&((const SavedModel *)saved)->ids, id) >= 0;
}
