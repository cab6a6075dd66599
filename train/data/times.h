// Times. What one means can depend on the whole file: whether numbers count seconds or something
// finer, and whether 3/4/2020 is in March. So each is first read as written, and settled later.
#ifndef TRAIN_DATA_TIMES_H
#define TRAIN_DATA_TIMES_H

#include "train/host.h"

typedef enum { ANY_TIME, SECONDS, MILLIS, MICROS, NANOS, YMD, DMY, MDY } TimeFormat;

typedef struct {
    int64_t whole;       // seconds, or as written for a number
    int32_t billionths;  // of one of those
    int32_t days_if_mdy; // to add if the month comes first
} Time;

// What the times so far show. Evidence is the first line that gave it, or 0.
typedef struct {
    TimeFormat format;
    int64_t numbers, dates, day_first, month_first, either_first;
    Excerpt doubtful;    // the date at either_first
    int64_t least, most; // the sizes of those numbers that could count from 1970
    int64_t least_line;
    bool not_all_packed_dates; // like 20200131
} Clock;

// Fails if there is no format of this name.
Clock fg_clock(fg_context *fg, const char *format);

// Returns NULL, or what is wrong with the time.
const char *fg_read_time(Clock *clock, const char *text, int64_t line, Time *time);

// Decides the format. Returns NULL, or the doubt that remains and its line.
const char *fg_settle_clock(fg_context *fg, Clock *clock, int64_t *line);

// The time in seconds since 1970.
Time fg_settled_time(const Clock *clock, Time time);

const char *fg_describe_clock(const Clock *clock);

// Whether it is a date, or a number large enough to count from 1970.
bool fg_looks_like_time(const char *text);

// Decimal, whatever the locale. Digits after the ninth of the fraction are dropped.
bool fg_read_number(const char *text, Time *number);

// The text of a date, in dates.c. Where the first two numbers could be day and month either way
// round, they are `day` and `month` in that order.
typedef struct {
    int year, month, day;
    bool either_way;
    int64_t seconds; // from midnight, less the zone's offset
    int32_t billionths;
} Date;

// A year of two digits needs a format.
bool fg_read_date(const char *text, TimeFormat format, Date *date);

// Whether there is such a day, and how long after 1 January 1970 it is.
bool fg_days_since_1970(int year, int month, int day, int64_t *days);

#endif
