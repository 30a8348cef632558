/* A vector's rows by ascending value. Numbers are sorted by counting, which for 500 floats takes a quarter
   of the time of comparing them. */
#pragma once

#include "f3l/base/sort.h"

/* The rows whose value is not null, in order; and for each row a key, which is equal where values are. */
typedef struct {
    uint32_t *rows;
    uint64_t *keys;
    size_t count;
} Ordering;

/* Unsigned, and in the order of the numbers. */
static inline uint64_t sortable(Kind kind, Word word) {
    const uint64_t sign = 1ull << 63;
    if (kind != KIND_FLOAT)
        return word.bits ^ sign;
    const Word tidied = {.real = word.real + 0.0};
    return tidied.bits ^ (sign | (uint64_t)(tidied.integer >> 63));
}

static inline bool has_lower_key(const void *keys, uint32_t a, uint32_t b) {
    return ((const uint64_t *)keys)[a] < ((const uint64_t *)keys)[b];
}

enum { MOST_DIGITS = 3 };

/* Sorts by the lowest bytes of each item's high half. Gives whichever of the two arrays has them then. */
ALWAYS_INLINE const uint64_t *sort_by_digits(uint64_t *items, uint64_t *other, size_t count, int digits) {
    uint32_t ends[MOST_DIGITS][256] = {0}, totals[MOST_DIGITS] = {0};
    for (size_t at = 0; at < count; at++) {
        for (int digit = 0; digit < digits; digit++)
            ends[digit][items[at] >> (32 + 8 * digit) & 255]++;
    }
    for (size_t byte = 0; byte < 256; byte++) {
        for (int digit = 0; digit < digits; digit++)
            ends[digit][byte] = totals[digit] += ends[digit][byte];
    }
    for (int digit = 0; digit < digits; digit++) {
        uint64_t *from = items;
        for (size_t at = count; at--;)
            other[--ends[digit][from[at] >> (32 + 8 * digit) & 255]] = from[at];
        items = other;
        other = from;
    }
    return items;
}

/* By the leading bits in which the keys differ, and then by comparing only those that agree there. */
static inline void sort_by_keys(Arena *scratch, Ordering it, uint64_t least, uint64_t greatest) {
    const int digits = it.count > 2048 ? MOST_DIGITS : 2;
    const int shift = 64 - 8 * digits - __builtin_clzll((greatest - least) | 1ull << (8 * digits - 1));
    uint64_t *items = NEW(scratch, uint64_t, 2 * it.count);
    for (size_t at = 0; at < it.count; at++)
        items[at] = (it.keys[it.rows[at]] - least) >> shift << 32 | it.rows[at];
    const uint64_t *sorted = digits == 2 ? sort_by_digits(items, items + it.count, it.count, 2)
                                         : sort_by_digits(items, items + it.count, it.count, MOST_DIGITS);
    for (size_t at = 0; at < it.count; at++)
        it.rows[at] = (uint32_t)sorted[at];
    for (size_t at = 1; at < it.count; at++) {
        if (!has_lower_key(it.keys, it.rows[at], it.rows[at - 1]))
            continue;
        size_t first = at - 1;
        while (first && sorted[first - 1] >> 32 == sorted[at] >> 32)
            first--;
        while (at + 1 < it.count && sorted[at + 1] >> 32 == sorted[at] >> 32)
            at++;
        sort_by(scratch, it.rows + first, at + 1 - first, has_lower_key, it.keys);
    }
}

static inline Ordering ordering_of(Arena *scratch, const Vector *given, size_t rows) {
    const Vector values = *given;
    Ordering it = {NEW(scratch, uint32_t, rows + 1), NEW(scratch, uint64_t, rows)};
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t row = 0; row < rows; row++) {
        if (is_null(&values, row))
            continue;
        it.rows[it.count++] = row;
        it.keys[row] = sortable(values.kind, values.words[row]);
        least = smaller(least, it.keys[row]);
        greatest = larger(greatest, it.keys[row]);
    }
    if (values.kind != KIND_TEXT && it.count > 32) {
        sort_by_keys(scratch, it, least, greatest);
        return it;
    }
    sort_by_value(scratch, it.rows, it.count, &values);
    for (size_t at = 0, key = 0; at < it.count; at++) {
        key += at && !same(values.kind, values.words[it.rows[at - 1]], values.words[it.rows[at]]);
        it.keys[it.rows[at]] = key;
    }
    return it;
}
