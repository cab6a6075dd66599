// What fg_load_model makes. Callers get a pointer to its first member.
#ifndef TRAIN_RUN_SAVED_H
#define TRAIN_RUN_SAVED_H

#include "train/data/ids.h"
#include <fusegrad/recommend.h>

typedef struct {
    fg_saved_model shown;
    Ids ids;
    int64_t events; // of all items
} SavedModel;

#endif
