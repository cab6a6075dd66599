#include "times.h"
#include <fusegrad/data.h>
#include <stdlib.h>
#include <string.h>

enum { BILLION = 1000000000, DAY = 24 * 3600 };

// A number is in the first unit that puts it before the year 5138, and counts from 1970 only if
// that puts it after 1973.
static const int64_t LATEST = 100000000000, EARLIEST = 100000000;

static const struct {
    const char *name, *description;
    int64_t per_second;
} FORMATS[] = {
    [ANY_TIME] = {"auto"},
    [SECONDS] = {"s", "seconds", 1},
    [MILLIS] = {"ms", "milliseconds", 1000},
    [MICROS] = {"us", "microseconds", 1000000},
    [NANOS] = {"ns", "nanoseconds", BILLION},
    [YMD] = {"ymd", "dates"},
    [DMY] = {"dmy", "dates, day first"},
    [MDY] = {"mdy", "dates, month first"},
};

Clock fg_clock(fg_context *fg, const char *format) {
    for (int i = 0; i < LENGTH(FORMATS); i++)
        if (!format || strcmp(format, FORMATS[i].name) == 0) return (Clock){(TimeFormat)i};
    fg_fail(fg, "unknown time format '%s': choose s, ms, us, ns, ymd, dmy or mdy", format);
    return (Clock){0};
}

static int count_digits(const char *text) {
    int count = 0;
    while (text[count] >= '0' && text[count] <= '9') count++;
    return count;
}

// The exponent, if the text is one or is empty.
static bool read_exponent(const char *text, int *exponent) {
    if (!*text) return true;
    if (*text != 'e' && *text != 'E') return false;
    const char *digits = text + 1 + (text[1] == '+' || text[1] == '-');
    int count = count_digits(digits);
    if (count < 1 || count > 3 || digits[count]) return false;
    *exponent = (int)strtol(text + 1, NULL, 10);
    return true;
}

// Most numbers are nothing but digits.
static bool read_digits(const char *text, Time *number) {
    int64_t whole = 0;
    int count = 0;
    for (; count < 18 && text[count] >= '0' && text[count] <= '9'; count++)
        whole = 10 * whole + (text[count] - '0');
    *number = (Time){whole};
    return count > 0 && !text[count];
}

bool fg_read_number(const char *text, Time *number) {
    if (read_digits(text, number)) return true;
    bool negative = *text == '-';
    text += negative || *text == '+';
    int before = count_digits(text), exponent = 0;
    const char *fraction = text + before + (text[before] == '.' || text[before] == ',');
    int after = count_digits(fraction);
    bool thousands = text[before] == ',' && before <= 3 && after == 3; // or so 1,234 may be
    if (before + after == 0 || thousands || !read_exponent(fraction + after, &exponent))
        return false;
    int point = before + exponent, end = after || exponent ? point + 9 : point;
    *number = (Time){0};
    for (int i = point < 0 ? point : 0; i < end; i++) {
        int digit =
            i < 0 || i >= before + after ? 0 : (i < before ? text[i] : fraction[i - before]) - '0';
        if (i >= point)
            number->billionths = 10 * number->billionths + digit;
        else if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
                 __builtin_add_overflow(number->whole, digit, &number->whole))
            return false;
    }
    if (negative) number->whole = -number->whole - (number->billionths > 0);
    if (negative && number->billionths > 0) number->billionths = BILLION - number->billionths;
    return true;
}

// 20200131 or 20200131235959, from 1900 to 2099.
static bool unpack_date(Time packed, int64_t *seconds) {
    bool timed = packed.whole > 1000000 * EARLIEST / 10;
    int64_t day = timed ? packed.whole / 1000000 : packed.whole, days = 0;
    int64_t rest = timed ? packed.whole % 1000000 : 0;
    int64_t hour = rest / 10000, minute = rest / 100 % 100, second = rest % 100;
    if (day < 19000000 || day >= 21000000 || hour > 23 || minute > 59 || second > 60) return false;
    bool exists = fg_days_since_1970((int)day / 10000, (int)day / 100 % 100, (int)day % 100, &days);
    *seconds = days * DAY + 3600 * hour + 60 * minute + second;
    return exists;
}

static void note(int64_t *evidence, int64_t line) {
    if (!*evidence) *evidence = line;
}

static const char *note_number(Clock *clock, Time time, int64_t line) {
    int64_t seconds = 0, size = time.whole < 0 ? -(time.whole + 1) : time.whole;
    if (clock->dates) return "is a number, but earlier ones are dates";
    note(&clock->numbers, line);
    if (!clock->not_all_packed_dates) clock->not_all_packed_dates = !unpack_date(time, &seconds);
    if (size > clock->most) clock->most = size;
    if (size >= EARLIEST && (!clock->least || size < clock->least)) {
        clock->least = size;
        clock->least_line = line;
    }
    return NULL;
}

static const char *read_date(Clock *clock, const char *text, int64_t line, Time *time) {
    Date date;
    int64_t days = 0, swapped = 0;
    if (!fg_read_date(text, clock->format, &date))
        return clock->format == ANY_TIME && fg_read_date(text, DMY, &date)
                   ? "has a year of two digits: pass --time-format dmy, mdy or ymd"
                   : "is not in a known form, such as 1600000000 or 2020-09-13T12:26:40Z";
    if (clock->numbers) return "is a date, but earlier ones are numbers";
    bool dmy = fg_days_since_1970(date.year, date.month, date.day, &days);
    bool mdy = date.either_way && fg_days_since_1970(date.year, date.day, date.month, &swapped);
    if (!dmy && !mdy) return "is not a day in the calendar";
    if (date.either_way && !dmy && (clock->format == DMY || clock->day_first))
        return "has the month first, but the day comes first in earlier rows or by --time-format";
    if (date.either_way && !mdy && (clock->format == MDY || clock->month_first))
        return "has the day first, but the month comes first in earlier rows or by --time-format";
    note(&clock->dates, line);
    if (date.either_way && dmy != mdy) note(dmy ? &clock->day_first : &clock->month_first, line);
    *time = (Time){(dmy ? days : swapped) * DAY + date.seconds, date.billionths,
                   dmy && mdy ? (int32_t)(swapped - days) : 0};
    if (time->days_if_mdy && !clock->either_first) {
        clock->either_first = line;
        clock->doubtful = fg_excerpt(text);
    }
    return NULL;
}

const char *fg_read_time(Clock *clock, const char *text, int64_t line, Time *time) {
    if (clock->format < YMD && fg_read_number(text, time)) return note_number(clock, *time, line);
    if (FORMATS[clock->format].per_second) return "is not a number, as --time-format says it is";
    return read_date(clock, text, line, time);
}

static const char *settle_unit(Clock *clock, int64_t *line) {
    clock->format = clock->not_all_packed_dates ? SECONDS : YMD;
    while (clock->format < NANOS && clock->most / FORMATS[clock->format].per_second >= LATEST)
        clock->format++;
    *line = clock->least_line;
    if (clock->format == SECONDS || clock->format == YMD || clock->least > clock->most / 200)
        return NULL;
    return "this time is hundreds of times smaller than others, as if in another unit: mend it, "
           "or pass --time-format s, ms, us or ns";
}

const char *fg_settle_clock(fg_context *fg, Clock *clock, int64_t *line) {
    if (clock->format != ANY_TIME) return NULL;
    if (clock->numbers) return settle_unit(clock, line);
    clock->format = clock->day_first ? DMY : clock->month_first ? MDY : YMD;
    *line = clock->either_first;
    if (clock->format != YMD || !clock->either_first) return NULL;
    return fg_string(fg,
                     "'%s' could have the day or the month first, and no other date settles it: "
                     "pass --time-format dmy or mdy",
                     clock->doubtful.text);
}

Time fg_settled_time(const Clock *clock, Time time) {
    int64_t unit = FORMATS[clock->format].per_second;
    if (clock->format == MDY) time.whole += (int64_t)time.days_if_mdy * DAY;
    if (clock->format == YMD && clock->numbers) unpack_date(time, &time.whole);
    if (unit <= 1) return (Time){time.whole, time.billionths};
    int64_t rest = (time.whole % unit + unit) % unit;
    return (Time){time.whole / unit - (time.whole % unit < 0),
                  (int32_t)((rest * BILLION + time.billionths) / unit)};
}

const char *fg_describe_clock(const Clock *clock) {
    return FORMATS[clock->format].description;
}

bool fg_looks_like_time(const char *text) {
    Time number;
    Date date;
    return fg_read_number(text, &number) ? number.whole >= EARLIEST
                                         : fg_read_date(text, DMY, &date);
}

int64_t fg_parse_time(fg_context *fg, const char *text, const char *format) {
    Clock clock = fg_clock(fg, format);
    Time time = {0};
    int64_t line = 0;
    const char *fault = fg_read_time(&clock, text ? text : "", 1, &time);
    if (fault) fg_fail(fg, "the time '%s' %s", fg_excerpt(text ? text : "").text, fault);
    const char *doubt = fg_settle_clock(fg, &clock, &line);
    if (doubt) fg_fail(fg, "%s", doubt);
    return fg_error(fg) ? 0 : fg_settled_time(&clock, time).whole;
}
