// Passes over a file's first lines.
#ifndef TRAIN_DATA_SAMPLE_H
#define TRAIN_DATA_SAMPLE_H

#include "format.h"

enum { SEPARATORS = 6, SURVEYED_COLUMNS = 64 };

// Those least likely to be part of a value come first.
extern const Separator fg_separators[SEPARATORS];
static const Separator *const SPACES = &fg_separators[SEPARATORS - 1];

// These skip to a row that has values: from the row in hand, or from the top.
bool fg_next_filled(Row *row, const Separator *separator, int64_t after_line);
bool fg_first_filled(Row *row, const Separator *separator, int64_t after_line);

// The first separator that splits most rows; or given the rows' own, most of their second fields.
const Separator *fg_likeliest_separator(Row *row, const Separator *outer, int64_t after_line);

typedef struct {
    int numbers, ratings, times; // how many of its values look like each
} Column;

// What the sample's rows are like, below the header.
typedef struct {
    int rows;
    int64_t first_line;
    int width, other_widths; // the first row's, and how many rows differ
    bool users_repeat;
    Column columns[SURVEYED_COLUMNS];
} Survey;

Survey fg_survey(Row *row, const Format *format);
bool fg_holds_times(const Survey *s, int column);

#endif
