// The files of a run's folder.
#ifndef TRAIN_RUN_FOLDER_H
#define TRAIN_RUN_FOLDER_H

#include "train/host.h"
#include <fusegrad/run.h>
#include <jansson.h>

typedef enum {
    MODEL_FILE,
    CHECKPOINT_FILE,
    CONFIG_FILE,
    ITEMS_FILE,
    LOG_FILE,
    CHART_FILE,
    FILES
} RunFile;

typedef struct {
    fg_context *fg;
    const char *path, *files[FILES];
} Folder;

Folder fg_folder(fg_context *fg, const char *path);

// Makes the folder, and clears it as the mode says. Returns whether a checkpoint is to be resumed.
bool fg_prepare_folder(const Folder *folder, fg_run_mode mode);

// For the caller to json_decref; NULL on failure. `checksum` gets the CRC-32 of the file.
json_t *fg_load_json(fg_context *fg, const char *path, int64_t *checksum);

// Takes over `value`, and returns the CRC-32 of the file.
int64_t fg_save_json(fg_context *fg, const char *path, json_t *value, size_t flags);

#endif
