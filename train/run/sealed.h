// Safetensors files that say what they are, and show when they have been damaged. The metadata has
// a JSON object under "fusegrad", and a checksum of that and of every tensor.
#ifndef TRAIN_RUN_SEALED_H
#define TRAIN_RUN_SEALED_H

#include "config.h"

// Takes over `about`.
bool fg_save_sealed(fg_context *fg, const char *path, const fg_named *tensors, int count,
                    json_t *about);

typedef struct {
    fg_archive *archive;
    json_t *about;
    RunConfig config;
} Sealed;

// Close it even if it failed to open.
Sealed fg_open_sealed(fg_context *fg, const char *path);
void fg_close_sealed(Sealed sealed);

#endif
