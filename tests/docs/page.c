#include "page.h"
#include <ctype.h>

const char *text_of(const char *path) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    long size = ftell(file);
    char *text = test_memory(size + 1, 1);
    ck_assert(fseek(file, 0, SEEK_SET) == 0 && fread(text, 1, (size_t)size, file) == (size_t)size);
    fclose(file);
    return text;
}

const char *section_of(const char *path, const char *heading) {
    const char *section = strstr(text_of(path), heading);
    ck_assert_msg(section, "%s has no heading '%s'", path, heading);
    return section;
}

// What follows "symbol relation" at the start of a line, or NULL.
static const char *right_side(const char *text, const char *symbol, const char *relation) {
    char start[128];
    int length = snprintf(start, sizeof start, "\n%s %s ", symbol, relation);
    const char *found = strstr(text, start);
    return found ? found + length : NULL;
}

Matrix printed(const char *text, const char *symbol) {
    const char *exact = right_side(text, symbol, "="),
               *rounded = right_side(text, symbol, "\\approx");
    Matrix m = {.rows = 1, .rounded = rounded && (!exact || rounded < exact)};
    const char *at = m.rounded ? rounded : exact;
    ck_assert_msg(at, "the example has no %s", symbol);
    int64_t count = 0;
    while (*at && *at != '\n') {
        char *end = NULL;
        if (*at == '-' || isdigit((unsigned char)*at)) {
            ck_assert_int_lt(count, MAX_ENTRIES);
            m.at[count++] = strtod(at, &end);
        }
        m.rows += strncmp(at, "\\\\", 2) == 0;
        at = end ? end : at + 1;
    }
    m.columns = count / m.rows;
    ck_assert_msg(count > 0 && count % m.rows == 0, "%s is not a matrix", symbol);
    return m;
}

void expect_printed(const char *text, const char *symbol, const double *values, int64_t count) {
    Matrix m = printed(text, symbol);
    ck_assert_msg(m.rows * m.columns == count, "%s should have %d entries", symbol, (int)count);
    for (int i = 0; i < count; i++)
        ck_assert_msg(fabs(values[i] - m.at[i]) <= (m.rounded ? 0.0005 : 1e-12),
                      "entry %d of %s: the page has %g, and the library %.15g", i, symbol, m.at[i],
                      values[i]);
}
