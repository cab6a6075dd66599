#include "sample.h"
#include "ids.h"
#include "times.h"

enum { HIGHEST_RATING = 10 };

const Separator fg_separators[SEPARATORS] = {{"\t", "tabs"},  {"::", "::"},   {";", "semicolons"},
                                             {",", "commas"}, {"|", "pipes"}, {" ", "spaces"}};

bool fg_next_filled(Row *row, const Separator *separator, int64_t after_line) {
    while (fg_next_row(row, separator))
        if (row->line > after_line && row->filled > 0) return true;
    return false;
}

bool fg_first_filled(Row *row, const Separator *separator, int64_t after_line) {
    fg_rewind(row->text);
    return fg_next_filled(row, separator, after_line);
}

Survey fg_survey(Row *row, const Format *format) {
    Survey s = {0};
    Ids users = {0};
    int stride = format->separator ? 1 : 2;
    for (fg_rewind(row->text); fg_next_filled(row, format->separator, format->last_heading);
         s.rows++) {
        if (s.rows == 0) s = (Survey){.first_line = row->line, .width = row->filled};
        s.other_widths += row->filled != s.width;
        s.users_repeat |= fg_add_id(row->text->fg, &users, fg_field(row, 0)) < s.rows;
        for (int i = 0; i < row->filled / stride && i < SURVEYED_COLUMNS; i++) {
            const char *value = fg_field(row, (i + 1) * stride - 1);
            Time number;
            bool is_number = fg_read_number(value, &number);
            s.columns[i].numbers += is_number;
            s.columns[i].ratings += is_number && number.whole <= HIGHEST_RATING;
            s.columns[i].times += fg_looks_like_time(value);
        }
    }
    fg_free_ids(&users);
    return s;
}

bool fg_holds_times(const Survey *s, int column) {
    return column < SURVEYED_COLUMNS && 2 * s->columns[column].times > s->rows;
}

const Separator *fg_likeliest_separator(Row *row, const Separator *outer, int64_t after_line) {
    for (const Separator *separator = fg_separators; separator <= SPACES; separator++) {
        int votes = 0;
        for (fg_rewind(row->text); fg_next_filled(row, outer ? outer : separator, after_line);) {
            int before = outer ? row->count : 0;
            if (outer && row->filled > 2) return NULL;
            if (outer) fg_split_field(row, 1, separator);
            votes += row->count > before + 1 ? 1 : -1;
        }
        if (votes > 0 || (votes == 0 && separator == SPACES)) return separator;
    }
    return NULL;
}
