#include "format.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 128, LISTED_COLUMNS = 10 };

const char *const fg_role_names[ROLES] = {"user", "item", "time", "rating"};

// As `plain` leaves them, the likeliest first. Each may also end in "id".
static const char *const USUAL_NAMES[ROLES] = {
    [USER] = " user uid username customer customerunique visitor reviewer member membernumber "
             "client account profile player viewer listener shopper buyer session ",
    [ITEM] = " item iid movie product parentasin asin article sku stockcode track song video book "
             "isbn game anime business content news venue itemname productname itemdescription "
             "items itemids itemidlist itemlist sequence history ",
    [TIME] = " timestamp ts time datetime eventtime eventtimestamp unixreviewtime unixtime epoch "
             "timestampms tsms timems createdat eventdate date invoicedate orderdate "
             "purchasedate tdat ",
    [RATING] = " rating overall stars score ",
};

static const char LIST_NAMES[] = " items itemids itemidlist itemlist sequence history ";

typedef struct {
    char text[NAME_BYTES];
} Name;

// In lower case, without punctuation, and without a type as in RecBole's "user_id:token".
static Name plain(const char *name) {
    Name result = {0};
    for (int length = 0; *name && *name != ':' && length < NAME_BYTES - 1; name++) {
        char c = (char)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
        if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c & 0x80) result.text[length++] = c;
    }
    return result;
}

static const char *find_word(const char *words, const char *word, size_t length) {
    char spaced[NAME_BYTES + 2];
    snprintf(spaced, sizeof spaced, " %.*s ", (int)length, word);
    return strstr(words, spaced);
}

// The lower, the better it fits; -1 if it does not. "item_id" comes before "item".
static ptrdiff_t misfit(const char *name, Role role, const char *option) {
    Name word = plain(name);
    size_t length = strlen(word.text);
    if (option && strcmp(name, option) == 0) return 0;
    if (length == 0) return -1;
    if (option) return strcmp(word.text, plain(option).text) == 0 ? 1 : -1;
    const char *words = USUAL_NAMES[role], *found = find_word(words, word.text, length);
    if (found) return found - words + 1;
    if (length > 2 && strcmp(word.text + length - 2, "id") == 0)
        found = find_word(words, word.text, length - 2);
    return found ? found - words : -1;
}

bool fg_is_list_name(const char *name) {
    Name word = plain(name);
    return find_word(LIST_NAMES, word.text, strlen(word.text)) != NULL;
}

const char *fg_column_option(const fg_data_options *o, Role role) {
    return (const char *[]){o->user_col, o->item_col, o->time_col, o->rating_col}[role];
}

int fg_column_number(const char *option) {
    size_t digits = option ? strspn(option, "0123456789") : 0;
    return digits > 0 && digits < 8 && !option[digits] ? (int)strtol(option, NULL, 10) - 1
                                                       : NO_COLUMN;
}

static int width_of(Header header) {
    return header.row->count / header.stride;
}

static const char *name_at(Header header, int column) {
    return fg_field(header.row, column * header.stride);
}

int fg_column_named(Header header, Role role, const char *option) {
    int best = NO_COLUMN;
    ptrdiff_t least = PTRDIFF_MAX;
    if (fg_column_number(option) != NO_COLUMN) option = NULL;
    for (int column = 0; column < width_of(header); column++) {
        ptrdiff_t fit = misfit(name_at(header, column), role, option);
        if (fit < 0 || fit >= least) continue;
        best = column;
        least = fit;
    }
    return best;
}

static void refuse_header(Header header, Role role, const char *option) {
    fg_context *fg = header.row->text->fg;
    const char *list = "", *name = fg_role_names[role];
    for (int column = 0; column < width_of(header) && column <= LISTED_COLUMNS; column++)
        list =
            fg_string(fg, "%s%s%s", list, column ? ", " : "",
                      column < LISTED_COLUMNS ? fg_excerpt(name_at(header, column)).text : "...");
    fg_refuse(header.row->text, header.row->line, "%s among %s: name it with --%s-col",
              option ? fg_string(fg, "there is no %s column '%s'", name, fg_excerpt(option).text)
                     : fg_string(fg, "no column is known as the %s", name),
              list, name);
}

static void check_unique(Header header, Role role, int column) {
    for (int other = column + 1; other < width_of(header); other++)
        if (strcmp(name_at(header, other), name_at(header, column)) == 0)
            fg_refuse(header.row->text, header.row->line,
                      "two columns are named '%s': pass --%s-col %d or %d",
                      fg_excerpt(name_at(header, column)).text, fg_role_names[role], column + 1,
                      other + 1);
}

void fg_take_header(Format *format, Header header, const fg_data_options *options) {
    for (Role role = USER; role < ROLES; role++) {
        const char *option = fg_column_option(options, role);
        int column = fg_column_number(option);
        if (option && role == TIME && strcmp(option, "none") == 0) continue;
        if (role == RATING && options->min_rating == 0) continue;
        if (column == NO_COLUMN) {
            column = fg_column_named(header, role, option);
            if (column != NO_COLUMN) check_unique(header, role, column);
        }
        if (column == NO_COLUMN && role == TIME && !option) continue;
        if (column == NO_COLUMN || column >= width_of(header)) refuse_header(header, role, option);
        format->columns[role] = column;
        format->names[role] = fg_string(header.row->text->fg, "%s", name_at(header, column));
    }
}
