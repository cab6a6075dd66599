// Dates and times of day as people and programs write them. Each `take` function moves the cursor
// past what it finds.
#include "times.h"
#include <string.h>
#include <strings.h>

static const char *const MONTHS[] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool take(const char **at, const char *word) {
    size_t length = strlen(word);
    if ((**at | ' ') != (*word | ' ') || strncasecmp(*at, word, length) != 0) return false;
    *at += length;
    return true;
}

static bool take_one_of(const char **at, const char *characters) {
    bool found = false;
    for (; *characters; characters++) found |= **at == *characters;
    *at += found;
    return found;
}

// Returns how many digits there were.
static int take_digits(const char **at, int most, int *value) {
    int count = 0;
    for (*value = 0; count < most && is_digit(**at); count++) *value = 10 * *value + *(*at)++ - '0';
    return count;
}

// One of a date's three parts: a number, or a month's name, which has no digits.
typedef struct {
    int value, digits;
} Part;

static bool take_part(const char **at, Part *part) {
    part->digits = take_digits(at, 8, &part->value);
    for (int month = 0; part->digits == 0 && month < LENGTH(MONTHS); month++) {
        if (strncasecmp(*at, MONTHS[month], 3) != 0) continue;
        if (!take(at, MONTHS[month])) *at += 3;
        part->value = month + 1;
        return true;
    }
    return part->digits > 0;
}

static bool take_day(const char **at, TimeFormat format, Date *date) {
    Part parts[3] = {0};
    if (!take_part(at, parts)) return false;
    int packed = parts[0].value;
    *date = (Date){packed / 10000, packed / 100 % 100, packed % 100};
    if (parts[0].digits == 8) return true;
    for (int i = 1; i < 3; i++) {
        if (!take_one_of(at, "-/., ")) return false;
        take_one_of(at, " ");
        if (!take_part(at, parts + i)) return false;
    }
    bool year_first = parts[0].digits == 4 || format == YMD, name_first = parts[0].digits == 0;
    Part year = parts[year_first ? 0 : 2], month = parts[name_first ? 0 : 1];
    Part day = parts[year_first ? 2 : name_first ? 1 : 0];
    *date = (Date){year.value, month.value, day.value, !year_first && month.digits > 0};
    if (year.digits == 2) date->year += year.value < 69 ? 2000 : 1900; // as POSIX has it
    return day.digits > 0 && (year.digits == 4 || (year.digits == 2 && format != ANY_TIME));
}

static void take_fraction(const char **at, int32_t *billionths) {
    int value = 0;
    for (int digits = take_digits(at, 9, &value); digits < 9; digits++) value *= 10;
    while (is_digit(**at)) ++*at;
    *billionths = value;
}

static bool take_time_of_day(const char **at, Date *date) {
    int hour = 0, minute = 0, second = 0;
    if (take_digits(at, 2, &hour) == 0) return false;
    if ((take_one_of(at, ":") || is_digit(**at)) && take_digits(at, 2, &minute) != 2) return false;
    if ((take_one_of(at, ":") || is_digit(**at)) && take_digits(at, 2, &second) != 2) return false;
    if (take_one_of(at, ".,")) take_fraction(at, &date->billionths);
    take_one_of(at, " ");
    bool afternoon = take(at, "pm");
    if (afternoon || take(at, "am")) {
        if (hour > 12) return false;
        hour = hour % 12 + 12 * afternoon;
    }
    date->seconds = 3600 * hour + 60 * minute + second;
    return minute < 60 && second <= 60 && date->seconds <= 24 * 3600;
}

static bool take_zone(const char **at, Date *date) {
    int hours = 0, minutes = 0;
    take_one_of(at, " ");
    if (take(at, "z")) return true;
    if (!take(at, "utc")) take(at, "gmt");
    int sign = **at == '-' ? -1 : 1;
    if (!take_one_of(at, "+-")) return true;
    if (take_digits(at, 2, &hours) == 0) return false;
    take_one_of(at, ":");
    if (take_digits(at, 2, &minutes) == 1) return false;
    date->seconds -= sign * (3600 * hours + 60 * minutes);
    return hours < 24 && minutes < 60;
}

bool fg_read_date(const char *text, TimeFormat format, Date *date) {
    if (!take_day(&text, format, date)) return false;
    if (!*text) return true;
    if (!take_one_of(&text, "Tt ,:") && format != YMD) return false;
    take_one_of(&text, " ");
    return take_time_of_day(&text, date) && take_zone(&text, date) && !*text;
}

bool fg_days_since_1970(int year, int month, int day, int64_t *days) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { YEAR_1_TO_1970 = 719162 };
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1) return false;
    int past = year - 1, leap_days = past / 4 - past / 100 + past / 400 + (leap && month > 2);
    *days = 365 * past + leap_days + before[month - 1] + day - 1 - YEAR_1_TO_1970;
    return day <= before[month] - before[month - 1] + (leap && month == 2);
}
