// The files of a run's folder.
#ifndef TRAIN_RUN_FOLDER_H
#define TRAIN_RUN_FOLDER_H

#include "train/host.h"
#include <dirent.h>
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
    DIR *lock; // open while a run holds the folder
} Folder;

Folder fg_folder(fg_context *fg, const char *path);

// Makes the folder, locks it, and clears it as the mode says. Returns whether a checkpoint is to be
// resumed. `folder` must last until fg_close, which unlocks it if nothing has before.
bool fg_prepare_folder(Folder *folder, fg_run_mode mode);
void fg_unlock_folder(Folder *folder);

// For the caller to json_decref; NULL on failure. `checksum` gets the CRC-32 of the file.
json_t *fg_load_json(fg_context *fg, const char *path, int64_t *checksum);

// Takes over `value`, and returns the CRC-32 of the file.
int64_t fg_save_json(fg_context *fg, const char *path, json_t *value, size_t flags);

#endif
