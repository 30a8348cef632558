/* The calendar. A zone is two lists: the seconds at which its offset changes, and each offset, the
   first of which holds before any change. */
#pragma once

#include "f3l/kernels/ints.h"

enum { A_SECOND = 1000000000, SECONDS_A_DAY = 86400 };

static inline int64_t whole_seconds(const Word *x) { return floored_quotient(x[0].integer, A_SECOND); }

static inline size_t changes_so_far(const Word *x) {
    const Collection *changes = x[1].collection;
    const Word next_second = {.integer = whole_seconds(x) + 1};
    return count_below(KIND_INT, changes->items.words, changes->length, next_second);
}

static inline int64_t local_seconds(const Word *x) {
    return whole_seconds(x) + x[2].collection->items.words[changes_so_far(x)].integer;
}

static inline int64_t local_days(const Word *x) { return floored_quotient(local_seconds(x), SECONDS_A_DAY); }

/* Years that start on 1 March end in their leap day, so the months before it never move. */
static inline int64_t days_since_march(int64_t days) {
    enum {
        FROM_MARCH_1600 = 135080,
        YEAR = 365,
        FOUR_YEARS = 1461,
        CENTURY = 36524,
        FOUR_CENTURIES = 146097
    };
    days = (days + FROM_MARCH_1600) % FOUR_CENTURIES;
    days -= smaller(days / CENTURY, 3) * CENTURY;
    days %= FOUR_YEARS;
    return days - smaller(days / YEAR, 3) * YEAR;
}

/* From March on, every five months have 153 days. */
static inline int64_t months_since_march(int64_t days) { return (5 * days + 2) / 153; }

STRICT_KERNEL(hour, 3) { return real_value(floored_remainder(local_seconds(x), SECONDS_A_DAY) / 3600); }

/* 1970 began on a Thursday. */
static inline int64_t days_into_week(int64_t days) { return floored_remainder(days + 3, 7); }

static inline int64_t days_into_month(int64_t days) {
    days = days_since_march(days);
    return days - (153 * months_since_march(days) + 2) / 5;
}

STRICT_KERNEL(weekday, 3) { return real_value(days_into_week(local_days(x))); }
STRICT_KERNEL(day, 3) { return real_value(days_into_month(local_days(x)) + 1); }

STRICT_KERNEL(month, 3) {
    return real_value((months_since_march(days_since_march(local_days(x))) + 2) % 12 + 1);
}

/* Every 1 March lies within two days of where years of the mean length would put it. */
STRICT_KERNEL(year, 3) {
    enum { MARCH_1970 = 59, MARCH_TO_JANUARY = 306 };
    const int64_t days = local_days(x), since_march = days_since_march(days);
    return real_value(1970 + rint((days - since_march - MARCH_1970) / 365.2425) +
                      (since_march >= MARCH_TO_JANUARY));
}

/* The nearest float. Nanoseconds too many for a float to hold would round twice in one division. */
STRICT_KERNEL(epoch, 1) {
    const int64_t time = x[0].integer, whole = time > -(1ll << 53) && time < 1ll << 53 ? 0 : time / A_SECOND;
    return real_value(whole + (time - whole * A_SECOND) / 1e9);
}

/* The second since which the zone's clocks have shown `midnight` or later. They may have skipped it, or
   shown it twice. */
static inline int64_t first_second_from(const Word *x, int64_t midnight) {
    const Word *changes = x[1].collection->items.words, *offsets = x[2].collection->items.words;
    size_t past = changes_so_far(x);
    for (; past && midnight - offsets[past].integer <= changes[past - 1].integer; past--) {
        if (changes[past - 1].integer + offsets[past - 1].integer <= midnight)
            return changes[past - 1].integer;
    }
    return midnight - offsets[past].integer;
}

/* The unit is given as its greatest length in seconds. A change of the clocks starts a new minute and hour,
   so an hour that they repeat is two hours. */
STRICT_KERNEL(truncate, 4) {
    const int64_t unit = x[3].integer;
    int64_t start = whole_seconds(x) - floored_remainder(local_seconds(x), unit), days = local_days(x);
    if (unit >= SECONDS_A_DAY) {
        if (unit > SECONDS_A_DAY)
            days -= unit == 7 * SECONDS_A_DAY ? days_into_week(days) : days_into_month(days);
        start = first_second_from(x, days * SECONDS_A_DAY);
    } else if (changes_so_far(x)) {
        const int64_t change = x[1].collection->items.words[changes_so_far(x) - 1].integer;
        start = change > start ? change : start;
    }
    return __builtin_mul_overflow(start, A_SECOND, &start) ? NULL_VALUE : int_value(start);
}
