// Which events train, and which are held out.
#ifndef TRAIN_SPLIT_H
#define TRAIN_SPLIT_H

#include <fusegrad/train.h>

// Events `begin` to `end` - 1.
typedef struct {
    int64_t begin, end;
} Span;

// Each target is the event at its history's end. No history is empty.
typedef struct {
    Span *histories;
    int64_t count, users, repeats;
} Targets;

typedef struct {
    const fg_data *data;
    fg_split_kind kind;
    bool keep_seen;
    Span *training; // [users]
    Targets validation, test;
} Split;

// Lasts until fg_close.
Split fg_split_data(fg_context *fg, const fg_data *data, fg_train_options options);

#endif
