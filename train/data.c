// Reading histories from a file: lines to fields, fields to events, events to fg_data.
#include "containers.h"
#include <errno.h>
#include <fusegrad/data.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

typedef struct {
    char *key;
} Id;

typedef struct {
    int64_t user, item, time, order;
} Event;

typedef struct {
    fg_context *fg;
    const char *path;
    gzFile file;
    char *line;
    int64_t line_number;
    const char *separator; // of a row's fields; NULL for a user and their items on each line
    Id *users, *items;     // an id's place in its map is its number
    Event *events;
} Reader;

enum { USER, ITEM, RATING, TIME, COLUMNS };

static bool refuse(const Reader *r, const char *reason) {
    return fg_fail(r->fg, "%s:%" PRId64 ": %s", r->path, r->line_number, reason);
}

static bool check_stream(const Reader *r) {
    int status = Z_OK;
    gzerror(r->file, &status);
    if (status == Z_OK) return true;
    return refuse(r, status == Z_ERRNO ? strerror(errno) : "the gzip data is damaged or cut short");
}

// Leaves the next line in r->line, without its ending. False at the end, or on failure.
static bool read_line(Reader *r) {
    int byte = 0;
    arrsetlen(r->line, (size_t){0});
    r->line_number++;
    while ((byte = gzgetc(r->file)) > 0 && byte != '\n') arrput(r->line, (char)byte);
    if (byte == 0) return refuse(r, "this is not UTF-8 text");
    if (byte < 0 && (!check_stream(r) || arrlen(r->line) == 0)) return false;
    if (arrlen(r->line) > 0 && arrlast(r->line) == '\r') arrpop(r->line);
    arrput(r->line, '\0');
    if (r->line_number == 1 && strncmp(r->line, "\xEF\xBB\xBF", 3) == 0) arrdeln(r->line, 0, 3);
    return !strchr(r->line, '\r') || refuse(r, "lines must end in LF or CRLF");
}

static int64_t number_of(const Reader *r, Id **ids, const char *id) {
    int64_t number = shgeti(*ids, id);
    if (number >= 0) return number;
    json_t *as_text = json_string(id); // ids are saved as JSON, which takes only UTF-8
    if (!as_text) refuse(r, "this is not UTF-8 text");
    json_decref(as_text);
    shputs(*ids, (Id){(char *)id});
    return shlen(*ids) - 1;
}

static void add_event(Reader *r, int64_t user, const char *item, int64_t time) {
    Event event = {user, number_of(r, &r->items, item), time, arrlen(r->events)};
    arrput(r->events, event);
}

static bool read_sequence(Reader *r) {
    char *rest = NULL;
    const char *id = strtok_r(r->line, " \t", &rest), *item = strtok_r(NULL, " \t", &rest);
    if (!item) return refuse(r, "expected a user and then their items, with spaces between them");
    int64_t user = number_of(r, &r->users, id);
    for (; item; item = strtok_r(NULL, " \t", &rest)) add_event(r, user, item, 0);
    return true;
}

static char *trimmed(char *text) {
    text += strspn(text, " ");
    for (char *end = text + strlen(text); end > text && end[-1] == ' ';) *--end = '\0';
    return text;
}

static bool split_row(Reader *r, char **fields) {
    char *rest = r->line;
    for (int column = 0; column < COLUMNS; column++) {
        char *end = strstr(rest, r->separator);
        if (!end != (column == COLUMNS - 1)) return false;
        if (end) *end = '\0';
        fields[column] = trimmed(rest);
        if (end) rest = end + strlen(r->separator);
    }
    return true;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_header(char **fields) {
    return starts_with(fields[USER], "user") && starts_with(fields[TIME], "time") &&
           (starts_with(fields[ITEM], "item") || starts_with(fields[ITEM], "movie"));
}

static bool read_row(Reader *r) {
    char *fields[COLUMNS], *end = NULL;
    if (!r->separator)
        r->separator = strchr(r->line, '\t') ? "\t" : strstr(r->line, "::") ? "::" : ",";
    if (strchr(r->line, '"')) return refuse(r, "quoted fields are not supported");
    if (!split_row(r, fields))
        return refuse(r,
                      "expected user, item, rating and time, split by tabs, commas or :: (or name "
                      "a file with a user and their items on each line *.seq.txt)");
    if (arrlen(r->events) == 0 && is_header(fields)) return true;
    if (!*fields[USER] || !*fields[ITEM]) return refuse(r, "the user or the item is empty");
    errno = 0;
    int64_t time = strtoll(fields[TIME], &end, 10);
    if (end == fields[TIME] || *end || errno)
        return refuse(r, "the fourth field must be a time in whole seconds");
    add_event(r, number_of(r, &r->users, fields[USER]), fields[ITEM], time);
    return true;
}

static void read_events(Reader *r) {
    const char *name = strrchr(r->path, '/');
    bool sequences = strstr(name ? name : r->path, ".seq.") != NULL;
    while (!fg_error(r->fg) && read_line(r) && r->line) {
        if (r->line[strspn(r->line, " \t")] == '\0') continue;

        sequences ? read_sequence(r) : read_row(r);
    }
    if (arrlen(r->events) == 0) fg_fail(r->fg, "%s: the file holds no events", r->path);
}

// Equal times keep the file's order.
static int by_user_and_time(const void *left, const void *right) {
    const Event *a = left, *b = right;
    if (a->user != b->user) return a->user < b->user ? -1 : 1;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static const char *const *copy_ids(fg_context *fg, Id *ids) {
    size_t count = shlenu(ids), bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += strlen(ids[i].key) + 1;
    const char **copies = fg_allocate(fg, count, sizeof *copies);
    char *text = fg_allocate(fg, bytes, 1);
    for (size_t i = 0; copies && text && i < count; i++) {
        copies[i] = text;
        text = stpcpy(text, ids[i].key) + 1;
    }
    return copies;
}

static const fg_data *assemble(Reader *r) {
    size_t events = arrlenu(r->events);
    fg_data *data = fg_allocate(r->fg, 1, sizeof *data);
    int64_t *starts = fg_allocate(r->fg, shlenu(r->users) + 1, sizeof *starts);
    int64_t *items = fg_allocate(r->fg, events, sizeof *items);
    int64_t *times = r->separator ? fg_allocate(r->fg, events, sizeof *times) : NULL;
    if (fg_error(r->fg) || !r->events) return NULL;
    qsort(r->events, events, sizeof *r->events, by_user_and_time);
    for (size_t i = 0; i < events; i++) {
        starts[r->events[i].user + 1] = (int64_t)i + 1;
        items[i] = r->events[i].item;
        if (times) times[i] = r->events[i].time;
    }
    *data = (fg_data){.users = shlen(r->users),
                      .items = shlen(r->items),
                      .events = (int64_t)events,
                      .user_starts = starts,
                      .event_items = items,
                      .event_times = times,
                      .user_ids = copy_ids(r->fg, r->users),
                      .item_ids = copy_ids(r->fg, r->items),
                      .layout = times ? "rows of user, item, rating and time"
                                      : "a user and their items on each line"};
    return fg_error(r->fg) ? NULL : data;
}

const fg_data *fg_data_load(fg_context *fg, const char *path) {
    if (!path) fg_fail(fg, "fg_data_load: path is NULL");
    if (!path || fg_error(fg)) return NULL;
    Reader r = {.fg = fg, .path = path, .file = gzopen(path, "rbe")};
    if (!r.file) {
        fg_fail(fg, "%s: %s", path, strerror(errno));
        return NULL;
    }
    sh_new_arena(r.users);
    sh_new_arena(r.items);
    read_events(&r);
    const fg_data *data = assemble(&r);
    gzclose(r.file);
    arrfree(r.line);
    arrfree(r.events);
    shfree(r.users);
    shfree(r.items);
    return data;
}
