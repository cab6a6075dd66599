// Places are offsets, since the line moves when a quoted field makes it longer.
#include "fields.h"
#include <string.h>

static char *line_of(const Row *row) {
    return row->text->line.data;
}

static bool is_space(char c) {
    return c == ' ' || c == '\t';
}

void fg_add_field(Row *row, size_t begin, size_t end) {
    char *line = line_of(row);
    while (begin < end && is_space(line[begin])) begin++;
    while (begin < end && is_space(line[end - 1])) end--;
    size_t *start = fg_extend(row->text->fg, &row->starts, sizeof *start);
    if (!start) return;
    *start = begin;
    line[end] = '\0';
    row->count++;
    if (begin < end) row->filled = row->count;
}

char *fg_field(const Row *row, int index) {
    if (index < 0 || index >= row->count) return line_of(row) + row->text->line.bytes;
    return line_of(row) + ((const size_t *)row->starts.data)[index];
}

// The length of the separator that starts here, or 0.
static size_t mark_at(const char *at, const char *mark) {
    if (*mark == ' ') return is_space(*at) ? strspn(at, " \t") : 0;
    if (at[0] != mark[0]) return 0;
    return !mark[1] ? 1 : at[1] == mark[1] ? 2 : 0;
}

static size_t field_end(const char *line, size_t at, const char *mark) {
    if (*mark == ' ') return at + strcspn(line + at, " \t");
    for (;; at++) {
        const char *found = strchr(line + at, *mark);
        at = found ? (size_t)(found - line) : at + strlen(line + at);
        if (!line[at] || mark_at(line + at, mark)) return at;
    }
}

// Takes in more lines while the quote is open. 0 if it never closes.
static size_t closing_quote(Row *row, size_t at) {
    Text *text = row->text;
    for (;;) {
        at += strcspn(line_of(row) + at, "\"");
        const char *found = line_of(row) + at;
        if (found[0] == '"' && found[1] != '"') return at;
        if (found[0] == '"')
            at += 2;
        else if (at < text->line.bytes || !fg_append_text(text->fg, &text->line, "\n", 1) ||
                 !fg_append_line(text))
            return 0;
    }
}

// Makes doubled quotes single, and returns the new end.
static size_t undouble(char *line, size_t begin, size_t end) {
    size_t to = begin;
    for (size_t from = begin; from < end; from += line[from] == '"' ? 2 : 1)
        line[to++] = line[from];
    return to;
}

// Returns where the next field begins, or 0 after the last.
static size_t take_field(Row *row, size_t begin, const char *mark) {
    while (line_of(row)[begin] == ' ') begin++;
    bool opens = line_of(row)[begin] == '"';
    size_t close = opens ? closing_quote(row, begin + 1) : 0;
    char *line = line_of(row);
    size_t end = field_end(line, close ? close : begin, mark), gap = mark_at(line + end, mark);
    bool quoted = close && close + 1 + strspn(line + close + 1, " ") >= end;
    // A value may begin with a quotation, as in "Weird Al" Yankovic, if that ends on its line.
    if (opens && !quoted && (!close || row->text->line_number > row->line)) {
        row->fault = "a quote is never closed";
        return 0;
    }
    fg_add_field(row, begin + quoted, quoted ? undouble(line, begin + 1, close) : end);
    return gap ? end + gap : 0;
}

static void split(Row *row, size_t at, const Separator *separator, char json_opener) {
    if (!separator) {
        fg_split_json(row, at, json_opener);
        return;
    }
    if (*separator->mark == ' ') at += strspn(line_of(row) + at, " \t");
    do at = take_field(row, at, separator->mark);
    while (at);
}

bool fg_next_row(Row *row, const Separator *separator) {
    Text *text = row->text;
    text->line.bytes = row->starts.bytes = 0;
    if (!fg_append_line(text)) return false;
    *row = (Row){.text = text, .line = text->line_number, .starts = row->starts};
    split(row, 0, separator, '{');
    return !fg_error(text->fg);
}

void fg_split_field(Row *row, int index, const Separator *separator) {
    if (index < row->count) split(row, ((const size_t *)row->starts.data)[index], separator, '[');
}
