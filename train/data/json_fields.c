// A line of JSON to fields. A number stays the text that it was, since an id of 20 digits or a time
// in nanoseconds would not survive a double. What is nested stays whole, as one field.
#include "fields.h"
#include <jansson.h>
#include <string.h>

static size_t after_spaces(const char *line, size_t at) {
    while (line[at] == ' ' || line[at] == '\t') at++;
    return at;
}

// These return where the thing at `at` ends, or 0 if it does not.

static size_t string_end(const char *line, size_t at) {
    for (at++; line[at] && line[at] != '"'; at++) at += line[at] == '\\' && line[at + 1];
    return line[at] ? at + 1 : 0;
}

static size_t nested_end(const char *line, size_t at) {
    for (int depth = 0; at && line[at];) {
        depth += (line[at] == '{' || line[at] == '[') - (line[at] == '}' || line[at] == ']');
        at = line[at] == '"' ? string_end(line, at) : at + 1;
        if (depth == 0) return at;
    }
    return 0;
}

static size_t value_end(const char *line, size_t at) {
    if (line[at] == '"') return string_end(line, at);
    if (line[at] == '{' || line[at] == '[') return nested_end(line, at);
    size_t length = strcspn(line + at, ",:]}\" \t");
    return length ? at + length : 0;
}

// A string is never longer for losing its escapes.
static bool add_value(Row *row, size_t begin, size_t end) {
    char *line = row->text->line.data;
    bool quoted = line[begin] == '"';
    if (!quoted || !memchr(line + begin, '\\', end - begin)) {
        fg_add_field(row, begin + quoted, end - quoted);
        return true;
    }
    json_t *string = json_loadb(line + begin, end - begin, JSON_DECODE_ANY, NULL);
    if (!string) return false;
    memcpy(line + begin, json_string_value(string), json_string_length(string));
    fg_add_field(row, begin, begin + json_string_length(string));
    json_decref(string);
    return true;
}

static bool add_members(Row *row, size_t at, char opener) {
    const char *line = row->text->line.data;
    char closer = opener == '{' ? '}' : ']';
    if (line[at] != opener) return false;
    at = after_spaces(line, at + 1);
    if (line[at] == closer) return !line[after_spaces(line, at + 1)];
    for (bool is_key = opener == '{';; is_key = opener == '{' && !is_key) {
        size_t end = value_end(line, at), next = after_spaces(line, end);
        char follower = line[next];
        if (!end || !follower || !add_value(row, at, end)) return false;
        at = after_spaces(line, next + 1);
        if (follower == closer && !is_key) return !line[at];
        if (follower != (is_key ? ':' : ',')) return false;
    }
}

void fg_split_json(Row *row, size_t at, char opener) {
    const char *line = row->text->line.data;
    at = after_spaces(line, at);
    if (line[at] && !add_members(row, at, opener))
        row->fault = opener == '{' ? "the line is not one whole JSON object"
                                   : "the items are not a JSON array";
}
