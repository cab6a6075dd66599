// Each question gets its own pass over the sample. Whatever the answers leave in doubt is refused,
// here or once the whole file is read.
#include "sample.h"
#include "times.h"
#include <string.h>

enum { MAX_HEADER_LINE = 50 };

static int roles_named(const Row *row, const fg_data_options *options) {
    int count = 0;
    for (Role role = USER; role < ROLES; role++)
        count += fg_column_named((Header){row, 1}, role, fg_column_option(options, role)) >= 0;
    return count;
}

static bool starts_with_user(const Row *row) {
    return fg_column_named((Header){row, 1}, USER, NULL) == 0;
}

// The first line that names the most roles, and at least two. A title may well speak of "user item
// ratings", so spaces split a header only if they split the rows below it.
static void find_header(Row *row, Format *format, const fg_data_options *options) {
    int most = 1;
    for (const Separator *separator = fg_separators; separator <= SPACES; separator++) {
        if (separator == SPACES && format->separator) return;
        for (fg_rewind(row->text);
             fg_next_filled(row, separator, 0) && row->line <= MAX_HEADER_LINE;) {
            int named = roles_named(row, options);
            if (named <= most) continue;
            if (format->sequences && !starts_with_user(row)) continue;
            most = named;
            format->separator = separator;
            format->last_heading = row->line;
        }
    }
    if (!format->separator || fg_likeliest_separator(row, NULL, format->last_heading) == SPACES)
        return;
    format->separator = NULL;
    format->last_heading = 0;
}

// Whether the row, which the survey has left out, has words above numbers or times.
static bool is_labels(const Row *row, const Survey *below, bool has_usual_name) {
    int values = 0, labels = 0;
    for (int i = 0; i < row->filled && i < SURVEYED_COLUMNS; i++) {
        Time number;
        bool is_value =
            fg_read_number(fg_field(row, i), &number) || fg_looks_like_time(fg_field(row, i));
        values += is_value;
        labels += !is_value && below->rows > 1 &&
                  (below->columns[i].numbers == below->rows || fg_holds_times(below, i));
    }
    return labels > 1 || (values == 0 && (labels > 0 || has_usual_name));
}

// With no header of usual names, titles are the lines at the top that do not split. The next line
// is a header after all if it looks like one, or if the options name columns.
static void find_unknown_header(Row *row, Format *format, const fg_data_options *options) {
    for (fg_rewind(row->text); fg_next_filled(row, format->separator, 0) && row->filled < 2;)
        continue;
    if (row->filled < 2 || row->line > MAX_HEADER_LINE) return;
    format->last_heading = row->line;
    Survey below = fg_survey(row, format);
    fg_first_filled(row, format->separator, format->last_heading - 1);
    format->has_header = is_labels(
        row, &below, format->sequences ? starts_with_user(row) : roles_named(row, options) > 0);
    for (Role role = USER; role <= ITEM; role++) {
        const char *option = fg_column_option(options, role);
        format->has_header |= option && fg_column_number(option) == NO_COLUMN;
    }
    format->last_heading -= !format->has_header;
}

// An object may leave keys out, so in JSON Lines the one with the most stands for the header.
static bool go_to_header(Row *row, const Format *format) {
    int64_t line = format->last_heading;
    int most = 0;
    for (fg_rewind(row->text); !format->separator && fg_next_filled(row, NULL, 0);) {
        if (row->count > most && !row->fault) line = row->line;
        if (line == row->line) most = row->count;
    }
    return fg_first_filled(row, format->separator, line - 1);
}

// Otherwise the events would silently stay in the file's order.
static void check_unused_times(Row *row, const Format *format) {
    Survey s = fg_survey(row, format);
    int stride = format->separator ? 1 : 2;
    if (!go_to_header(row, format)) return;
    for (int i = 0; i < row->count / stride; i++)
        if (fg_holds_times(&s, i) && i != format->columns[USER] && i != format->columns[ITEM])
            fg_refuse(row->text, row->line,
                      "column %d, '%s', seems to hold times: pass --time-col %d, or --time-col "
                      "none to keep the file's order",
                      i + 1, fg_excerpt(fg_field(row, i * stride)).text, i + 1);
}

static void read_header(Row *row, Format *format, const fg_data_options *options) {
    if (!go_to_header(row, format)) return;
    if (format->separator && format->sequences) return;
    if (row->fault) fg_refuse(row->text, row->line, "%s", row->fault);
    fg_take_header(format, (Header){row, format->separator ? 1 : 2}, options);
    if (fg_error(row->text->fg)) return;
    format->least_fields = row->filled;
    format->most_fields = row->count;
    if (!format->separator)
        format->sequences = *fg_field(row, 2 * format->columns[ITEM] + 1) == '[';
    else if (!options->layout && row->filled == 2 && format->columns[ITEM] == 1)
        format->sequences = fg_is_list_name(format->names[ITEM]);
    if (format->columns[TIME] == NO_COLUMN && !options->time_col) check_unused_times(row, format);
}

// Without a header: user, item, and then a time, or a rating and a time either way round.
static const char *usual_columns(const Survey *s, const fg_data_options *options, int *columns) {
    bool swapped = s->width == 4 && fg_holds_times(s, 2) && !fg_holds_times(s, 3) &&
                   s->columns[3].ratings == s->rows;
    bool rated = s->width == 3 && options->min_rating != 0;
    columns[USER] = 0;
    columns[ITEM] = 1;
    columns[TIME] = swapped ? 2 : s->width > 2 && !rated ? s->width - 1 : NO_COLUMN;
    if (options->min_rating != 0 && (s->width == 3 || s->width == 4)) columns[RATING] = 2 + swapped;
    if (options->time_col || columns[TIME] == NO_COLUMN) return NULL;
    if (s->width > 4)
        return "with no header, the columns are in doubt: number them with --user-col, --item-col "
               "and --time-col, or pass --layout sequences";
    if (s->width == 3 && s->columns[2].ratings == s->rows)
        return "column 3 could hold ratings or times: pass --time-col 3, or --time-col none to "
               "keep the file's order";
    for (int i = 0; i < columns[TIME]; i++)
        if (fg_holds_times(s, i) && !fg_holds_times(s, columns[TIME]))
            return "with no header, times are expected in the last column: number the columns "
                   "with --user-col, --item-col and --time-col";
    return NULL;
}

static void number_columns(const Text *text, const Survey *s, Format *format,
                           const fg_data_options *options) {
    const char *doubt = usual_columns(s, options, format->columns);
    if (doubt) fg_refuse(text, s->first_line, "%s", doubt);
    format->least_fields = format->most_fields = s->width;
    for (Role role = USER; role < ROLES; role++) {
        const char *option = fg_column_option(options, role);
        if (!option || (role == RATING && options->min_rating == 0)) continue;
        int column = format->columns[role] = fg_column_number(option);
        bool none = role == TIME && strcmp(option, "none") == 0;
        if (!none && (column == NO_COLUMN || column >= s->width))
            fg_refuse(text, s->first_line, "there is no header, so --%s-col must be from 1 to %d",
                      fg_role_names[role], s->width);
    }
}

static void guess_layout(Row *row, Format *format, const fg_data_options *options) {
    Survey s = fg_survey(row, format);
    format->guessed = !options->layout && !options->user_col && !options->item_col &&
                      !options->time_col && !format->sequences;
    if (format->guessed && !s.users_repeat)
        format->sequences = 10 * s.other_widths > s.rows || s.width > 4;
    if (format->sequences || s.rows == 0) return;
    if (s.width < 2)
        fg_refuse(row->text, s.first_line,
                  "expected a header, or at least a user and an item, split by commas, tabs, "
                  "semicolons, spaces, pipes or ::");
    number_columns(row->text, &s, format, options);
}

static void find_table(Row *row, Format *format, const fg_data_options *options) {
    find_header(row, format, options);
    format->has_header = format->separator != NULL;
    if (!format->has_header) {
        const Separator *likeliest = fg_likeliest_separator(row, NULL, 0);
        format->separator = likeliest ? likeliest : SPACES;
        find_unknown_header(row, format, options);
    }
    if (format->has_header)
        read_header(row, format, options);
    else
        guess_layout(row, format, options);
    if (format->sequences)
        format->list_separator =
            fg_likeliest_separator(row, format->separator, format->last_heading);
}

static void check_roles(const Text *text, const Format *format, const fg_data_options *options) {
    int64_t line = format->last_heading + !format->has_header;
    if (options->min_rating != 0 && format->columns[RATING] == NO_COLUMN)
        fg_refuse(text, line, "--min-rating needs ratings: name their column with --rating-col");
    for (Role role = USER; role < ROLES; role++)
        for (Role other = USER; other < role; other++)
            if (format->columns[role] != NO_COLUMN &&
                format->columns[role] == format->columns[other])
                fg_refuse(text, line,
                          "column %d cannot be both the %s and the %s: pass --%s-col and --%s-col",
                          format->columns[role] + 1, fg_role_names[other], fg_role_names[role],
                          fg_role_names[other], fg_role_names[role]);
}

// Past the first line, so that a stray one above the objects is named as the fault.
static bool is_json(Row *row) {
    for (int rows = 0; rows < 2 && fg_next_filled(row, fg_separators, 0); rows++) {
        const char *start = fg_field(row, 0);
        if (start[0] == '{' && strchr("\"}", start[1 + strspn(start + 1, " ")])) return true;
    }
    return false;
}

Format fg_find_format(Row *row, fg_data_options options) {
    Format format = {.columns = {NO_COLUMN, NO_COLUMN, NO_COLUMN, NO_COLUMN}};
    const char *layout = options.layout, *name = strrchr(row->text->name, '/');
    format.sequences = layout ? strcmp(layout, "sequences") == 0
                              : strstr(name ? name : row->text->name, ".seq.") != NULL;
    if (layout && !format.sequences && strcmp(layout, "rows") != 0)
        fg_fail(row->text->fg, "unknown layout '%s': choose rows or sequences", layout);
    if (is_json(row))
        read_header(row, &format, &options);
    else
        find_table(row, &format, &options);
    check_roles(row->text, &format, &options);
    fg_rewind(row->text);
    row->text->sampling = false;
    return format;
}

const char *fg_describe_format(fg_context *fg, const Format *format) {
    const char *text = format->sequences ? "a user and their items on each line" : "an event a row";
    text = format->separator ? fg_string(fg, "%s, split by %s", text, format->separator->name)
                             : fg_string(fg, "%s, in JSON Lines", text);
    if (format->list_separator)
        text = fg_string(fg, "%s and %s", text, format->list_separator->name);
    for (Role role = USER; role < ROLES; role++) {
        const char *name = format->names[role];
        if (format->columns[role] == NO_COLUMN) continue;
        text = fg_string(fg, "%s%s %s %s", text, role == USER ? ";" : ",", fg_role_names[role],
                         name ? fg_string(fg, "'%s'", fg_excerpt(name).text)
                              : fg_string(fg, "column %d", format->columns[role] + 1));
    }
    return text;
}
