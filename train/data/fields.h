// Text to fields.
#ifndef TRAIN_DATA_FIELDS_H
#define TRAIN_DATA_FIELDS_H

#include "text.h"

typedef struct {
    const char *mark, *name; // a mark of " " is any run of spaces and tabs
} Separator;

// Fields lie in text->line, without their quotes or the spaces around them.
typedef struct {
    Text *text;
    int64_t line;      // where the row begins
    int count, filled; // fields, and those up to the last that is not empty
    Array starts;      // size_t [count]
    const char *fault; // why the row could not be split, or NULL
} Row;

// Splits the next row; a quoted field may run over several lines. With no separator, the row is a
// JSON object, whose keys and values are the fields in turn. False at the end, or on failure.
bool fg_next_row(Row *row, const Separator *separator);

// Empty if there is no such field.
char *fg_field(const Row *row, int index);

// Splits a field that is a list, or with no separator a JSON array, and adds its parts to the row.
void fg_split_field(Row *row, int index, const Separator *separator);

// For the splitters: ends a field that runs from `begin` to `end` in the line, and adds it.
void fg_add_field(Row *row, size_t begin, size_t end);

// Adds the members of the object or array at `at`, which must begin with `opener`.
void fg_split_json(Row *row, size_t at, char opener);

#endif
