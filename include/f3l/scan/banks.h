/* Banks: what a fused pass keeps for each of its cells. A cell is one filter. Banks are
   hand-vectorised twins of the accumulators: a cell takes its events in order, and so gets the same bits. */
#pragma once

#include "f3l/scan/series.h"

#define DECLARE_WORDS(name, columns, words) name##_WORDS = words,
enum { F3L_BANKS(DECLARE_WORDS) };

/* MOMENTS: all the usual statistics of two float columns, in two cache lines. Each field is a pair.
   Two spare words hold the newest value of a third column, and how often the second was null. */
enum { SUM = 0, VALUES = 2, MAX = 4, NEGATED_MIN = 6, DISTANCES = 8, SQUARES = 10, NEWEST = 12, NULLS = 15 };

/* INTS: of two int columns. A value plus 2 ** 63 is summed in halves, neither of which can overflow. */
enum { LOW_HALVES = 0, HIGH_HALVES = 2, INT_MAXIMUM = 4, INVERTED_MIN = 6, INT_COUNT = 8 };

/* SUMS has the sums of up to sixteen float columns, and SEEN the number of distinct ids. */

/* Events are packed a burst at a time. A hit is a cell, shifted, plus an event's place in the burst. */
enum { BURST = 128, EVENT_MASK = (1 << CELL_SHIFT) - 1 };

typedef struct {
    const uint32_t *hits;
    size_t count;
} Hits;

static inline size_t seen_words(const Pass *pass) { return (pass->cell_count + 63) / 64; }

static inline void clear_bank(Run *run, Bank *bank) {
    const Pass *pass = &run->scan.pass;
    size_t words = pass->cell_count * cell_words(bank->family, bank->column_count);
    bank->packed = NEW_LINES(run->scratch, Word, (BURST + 1) * larger(bank->column_count, 1));
    Word *cells = bank->cells = NEW_LINES(run->scratch, Word, words);
    if (bank->family == BANK_MOMENTS) {
        for (Word *cell = cells; cell < cells + words; cell += MOMENTS_WORDS) {
            store(cell + SUM, splat(0));
            store(cell + MAX, splat(-INFINITY));
            store(cell + DISTANCES, splat(0));
            store(cell + NEWEST, (Reals){NAN, NAN, NAN, 0});
        }
        return;
    }
    memset(cells, 0, words * sizeof(Word));
    for (size_t cell = 0; bank->family == BANK_INTS && cell < words; cell += INTS_WORDS)
        store(cells + cell + INT_MAXIMUM, (Reals)((Masks){0} + INT64_MIN));
    if (bank->family == BANK_SEEN) { /* null counts as seen */
        bank->seen = NEW_ZEROS(run->scratch, uint64_t, bank->ids->count * seen_words(pass));
        memset(bank->seen, 0xFF, seen_words(pass) * sizeof(uint64_t));
    }
}

/* Lays each event's values side by side, for its cells to take with few loads. */
static inline void pack(const Pass *pass, Bank *bank) {
    const size_t first = pass->burst, size = smaller(pass->end - first, BURST), width = bank->column_count;
    const Masks keeps_nulls = (Masks){0} - (bank->family != BANK_SUMS);
    Masks are_values = ~(Masks){0};
    Word *restrict packed = bank->packed;
    for (const Vector *const *some = bank->columns; some < bank->columns + width; some += SIMD_WIDTH) {
        const Word *a = some[0]->words + first, *b = some[1]->words + first;
        const Word *c = some[2]->words + first, *d = some[3]->words + first;
        Word *to = packed + (some - bank->columns);
        for (size_t at = 0; at < size; at++, to += width) {
            Reals x = {a[at].real, b[at].real, c[at].real, d[at].real};
            are_values &= x == x;
            store(to, keep((x == x) | keeps_nulls, x));
        }
    }
    bank->has_met_null |= !(are_values[0] & are_values[1] & are_values[2]);
    for (size_t at = 0; bank->family == BANK_INTS && at < size; at++) { /* the high pair marks values */
        packed[at * SIMD_WIDTH + 2].integer = -!is_null(bank->columns[0], first + at);
        packed[at * SIMD_WIDTH + 3].integer = -!is_null(bank->columns[1], first + at);
    }
    if (bank->family == BANK_SEEN) { /* its id's bits, one for each cell */
        const uint32_t *ids = bank->ids->of_event + first;
        const uint64_t *seen = bank->seen;
        for (size_t at = 0, words = seen_words(pass); at < size; at++)
            packed[at].bits = (uintptr_t)(seen + ids[at] * words);
    }
}

/* Until a null is met, a cell's first event has all its newest values. That saves 14% of a long scan. */
ALWAYS_INLINE void add_to_moments(Word *cells, Hits burst, const Reals *packed, bool has_met_null) {
    const Masks negate_high = {0, 0, INT64_MIN, INT64_MIN};
    for (size_t at = 0; at < burst.count; at++) {
        Word *cell = cells + (size_t)(burst.hits[at] >> CELL_SHIFT) * MOMENTS_WORDS;
        const Reals *event = packed + (burst.hits[at] & EVENT_MASK);
        Reals x = load_pair_twice(event), anchor;
        Masks is_value = has_met_null ? x == x : ~(Masks){0};
        if (has_met_null) {
            Reals newest = load(cell + NEWEST);
            newest = choose(newest == newest, newest, *event);
            store(cell + NEWEST, newest + keep(~is_value, (Reals){0, 0, 0, 1}));
            anchor = low_pair_twice(newest);
        } else {
            if (RARELY(!cell[VALUES].bits))
                store(cell + NEWEST, keep((Masks){-1, -1, -1, 0}, *event));
            anchor = load_pair_twice(cell + NEWEST);
        }
        Reals distance = keep(is_value, x - anchor);
        store(cell + SUM, load(cell + SUM) + keep(is_value, join_halves(x, splat(1))));
        store(cell + MAX, greater_of((Reals)((Masks)x ^ negate_high), load(cell + MAX)));
        store(cell + DISTANCES, load(cell + DISTANCES) + distance * join_halves(splat(1), distance));
    }
}

ALWAYS_INLINE void add_to_sums(Word *cells, Hits burst, const Word *packed, size_t width) {
    for (size_t at = 0; at < burst.count; at++) {
        Word *cell = cells + (burst.hits[at] >> CELL_SHIFT) * width;
        const Word *event = packed + (burst.hits[at] & EVENT_MASK) * width;
        for (size_t column = 0; column < width; column += SIMD_WIDTH)
            store(cell + column, load(cell + column) + load(event + column));
    }
}

static inline void add_to_ints(Word *cells, Hits burst, const Reals *packed) {
    for (size_t at = 0; at < burst.count; at++) {
        Word *cell = cells + (size_t)(burst.hits[at] >> CELL_SHIFT) * INTS_WORDS;
        const Word *event = (const Word *)(packed + (burst.hits[at] & EVENT_MASK));
        Masks x = (Masks)load_pair_twice(event), is_value = (Masks)load_pair_twice(event + 2);
        Bits halves = (Bits)(x ^ INT64_MIN) >> (Bits){0, 0, 32, 32} & 0xFFFFFFFF & (Bits)is_value;
        Masks candidate = x ^ (Masks){0, 0, -1, -1}, best = (Masks)load(cell + INT_MAXIMUM);
        store(cell + LOW_HALVES, (Reals)((Bits)load(cell + LOW_HALVES) + halves));
        store(cell + INT_MAXIMUM, choose((candidate > best) & is_value, (Reals)candidate, (Reals)best));
        store(cell + INT_COUNT, (Reals)((Masks)load(cell + INT_COUNT) - is_value));
    }
}

static inline void add_to_seen(Word *cells, Hits burst, const Word *packed) {
    for (size_t at = 0; at < burst.count; at++) {
        size_t cell = burst.hits[at] >> CELL_SHIFT;
        uint8_t *byte = (uint8_t *)(uintptr_t)packed[burst.hits[at] & EVENT_MASK].bits + cell / 8;
        uint32_t before = *byte, after = before | 1u << cell % 8;
        cells[cell].bits += before < after;
        *byte = after;
    }
}

static inline void add_to_bank(const Bank *bank, Hits hits) {
    switch (bank->family) {
    case BANK_MOMENTS:
        if (bank->has_met_null)
            add_to_moments(bank->cells, hits, (const Reals *)bank->packed, true);
        else
            add_to_moments(bank->cells, hits, (const Reals *)bank->packed, false);
        return;
    case BANK_INTS: add_to_ints(bank->cells, hits, (const Reals *)bank->packed); return;
    case BANK_SEEN: add_to_seen(bank->cells, hits, bank->packed); return;
    case BANK_SUMS:
        switch (bank->column_count) { /* a known width unrolls */
        case 4: add_to_sums(bank->cells, hits, bank->packed, 4); return;
        case 8: add_to_sums(bank->cells, hits, bank->packed, 8); return;
        case 12: add_to_sums(bank->cells, hits, bank->packed, 12); return;
        default: add_to_sums(bank->cells, hits, bank->packed, SUMS_WORDS);
        }
    }
}

static inline Value int_statistic(Statistic statistic, const Word *place) {
    if (statistic == STATISTIC_SUM) {
        __int128 biased = ((__int128)place[HIGH_HALVES].bits << 32) + place[LOW_HALVES].bits;
        return finish_ints(NULL, &(__int128){biased - ((__int128)place[INT_COUNT].bits << 63)});
    }
    Word best = {.bits = statistic == STATISTIC_MAX ? place[INT_MAXIMUM].bits : ~place[INVERTED_MIN].bits};
    return (Value){best, !place[INT_COUNT].bits};
}

#define FIELD(name) load_at(cells + (name), places + at)
#define EMIT(expression)                            \
    for (size_t at = 0; at < count; at += SIMD_WIDTH)    \
        store(out + at, expression);                \
    break

/* A place is a cell's first word plus a column of the bank. */
static inline void emit_floats(const Bank *bank, Statistic statistic, double ddof, const uint32_t *places,
                               size_t count, Word *out) {
    const Word *cells = bank->cells;
    switch (statistic) {
    case STATISTIC_COUNT: EMIT(bank->has_met_null ? FIELD(VALUES + 1) + FIELD(NULLS) : FIELD(VALUES));
    case STATISTIC_SUM: EMIT(FIELD(SUM));
    case STATISTIC_MEAN: EMIT(mean_of(FIELD(SUM), FIELD(VALUES)));
    case STATISTIC_MAX: EMIT(null_where(FIELD(VALUES) == 0, FIELD(MAX)));
    case STATISTIC_MIN: EMIT(null_where(FIELD(VALUES) == 0, -FIELD(NEGATED_MIN)));
    case STATISTIC_LAST: EMIT(FIELD(NEWEST));
    case STATISTIC_DISTINCT: EMIT((Reals)((Bits)FIELD(0) | (Bits)splat(0x1p52)) - 0x1p52);
    default: EMIT(spread_of(statistic, FIELD(VALUES), FIELD(DISTANCES), FIELD(SQUARES), ddof));
    }
}
