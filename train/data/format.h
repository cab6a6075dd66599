// Working out a file's format from its first lines.
#ifndef TRAIN_DATA_FORMAT_H
#define TRAIN_DATA_FORMAT_H

#include "fields.h"
#include <fusegrad/data.h>

typedef enum { USER, ITEM, TIME, RATING, ROLES } Role;

enum { NO_COLUMN = -1 };

typedef struct {
    const Separator *separator;      // NULL for JSON Lines
    const Separator *list_separator; // where a user's items are all in one field
    bool sequences;                  // a line holds a user and their items
    bool guessed;                    // nothing but the look of the lines says whether it does
    bool has_header;
    int64_t last_heading; // the header's line, or else the last one above the rows
    int least_fields, most_fields;
    int columns[ROLES];
    const char *names[ROLES]; // as in the header, or JSON's keys; NULL without one
} Format;

// Leaves the text at its first line, and no longer sampling.
Format fg_find_format(Row *row, fg_data_options options);

// For people: "rows split by commas; user userId, item movieId".
const char *fg_describe_format(fg_context *fg, const Format *format);

// Columns and their names, in columns.c. In JSON, the header is every second field of a row.

typedef struct {
    const Row *row;
    int stride;
} Header;

extern const char *const fg_role_names[ROLES];

// What the options call the role's column, or NULL.
const char *fg_column_option(const fg_data_options *options, Role role);

// The column that an option such as "3" means, or NO_COLUMN.
int fg_column_number(const char *option);

// The column that has the name in `option`, or without one the role's most usual name.
int fg_column_named(Header header, Role role, const char *option);

// Whether a column of this name holds all of a user's items.
bool fg_is_list_name(const char *name);

// Fills in the format's columns and names, or fails.
void fg_take_header(Format *format, Header header, const fg_data_options *options);

#endif
