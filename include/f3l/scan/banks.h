/* Banks: what a fused pass keeps for each of its cells. A cell is one filter. Banks are
   hand-vectorised twins of the accumulators: they sum in the parts of grid.h, and so get the same bits. */
#pragma once

#include "f3l/scan/series.h"

#define DECLARE_WORDS(name, columns, words) name##_WORDS = words,
enum { F3L_BANKS(DECLARE_WORDS) };

/* MOMENTS: all the usual statistics of two float columns, in two cache lines. Each field is a pair. */
enum {
    HIGH = 0,
    LOW = 2,
    SQUARES = 4,
    MID_SQUARES = 6,
    LOW_SQUARES = 8,
    VALUES = 10,
    MAX = 12,
    NEGATED_MIN = 14
};

/* Four more words a cell, kept apart, hold the newest value of both columns and of a spare third one, and
   how often the second was null. */
enum { NULLS = 3, NEWEST_WORDS = 4 };

/* INTS: of two int columns. A value plus 2 ** 63 is summed in halves, neither of which can overflow. */
enum { LOW_HALVES = 0, HIGH_HALVES = 2, INT_MAXIMUM = 4, INVERTED_MIN = 6, INT_COUNT = 8 };

/* SUMS has the high parts of up to sixteen float columns' sums, and then their low parts. SEEN has the
   number of distinct ids. */

/* Events are packed a burst at a time. A hit is a cell, shifted, plus an event's place in the burst. */
enum { BURST = 128, EVENT_MASK = (1 << CELL_SHIFT) - 1 };

typedef struct {
    const uint32_t *hits;
    size_t count;
} Hits;

static inline size_t seen_words(const Pass *pass) { return (pass->cell_count + 63) / 64; }

static inline size_t words_of_cell(const Bank *bank) { return cell_words(bank->family, bank->column_count); }

static inline void clear_bank(Run *run, Bank *bank) {
    const Pass *pass = &run->scan.pass;
    size_t words = pass->cell_count * words_of_cell(bank);
    bank->packed = NEW_LINES(run->scratch, Word, (BURST + 1) * words_of_cell(bank));
    Word *cells = bank->cells = NEW_LINES(run->scratch, Word, words);
    for (size_t at = 0; at < (bank->family == BANK_MOMENTS ? 2
                              : bank->family == BANK_SUMS  ? bank->column_count
                                                           : 0);
         at++)
        bank->has_misfit |= !bank->columns[at]->grid.fits;
    if (bank->family == BANK_MOMENTS) {
        Word *newest = bank->newest = NEW_LINES(run->scratch, Word, pass->cell_count * NEWEST_WORDS);
        for (Word *cell = cells; cell < cells + words; cell += MOMENTS_WORDS, newest += NEWEST_WORDS) {
            store(cell + HIGH, splat(0));
            store(cell + SQUARES, splat(0));
            store(cell + LOW_SQUARES, splat(0));
            store(cell + MAX, splat(-INFINITY));
            store(newest, (Reals){NAN, NAN, NAN, 0});
        }
        return;
    }
    memset(cells, 0, words * sizeof(Word));
    for (size_t cell = 0; bank->family == BANK_INTS && cell < words; cell += INTS_WORDS)
        store(cells + cell + INT_MAXIMUM, (Reals)((Masks){0} + INT64_MIN));
    if (bank->family == BANK_SEEN) { /* null counts as seen */
        bank->seen = NEW_ZEROS(run->scratch, uint64_t, bank->columns[0]->ids->count * seen_words(pass));
        memset(bank->seen, 0xFF, seen_words(pass) * sizeof(uint64_t));
    }
}

/* Packing gives each event of a burst the form of a cell, so that cells take it with few instructions. */
static inline void pack_moments(Bank *bank, size_t first, size_t size) {
    const Word *a = bank->columns[0]->values.words + first, *b = bank->columns[1]->values.words + first;
    const Word *spare = bank->columns[2]->values.words + first;
    const Grid one = bank->columns[0]->grid, two = bank->columns[1]->grid;
#define BOTH(member) ((Reals){one.member, two.member, one.member, two.member})
    const Reals of_values = BOTH(values), of_squares = BOTH(squares), of_rest = BOTH(rest_of_squares);
#undef BOTH
    Masks are_values = ~(Masks){0};
    Word *to = bank->packed;
    for (size_t at = 0; at < size; at++, to += MOMENTS_WORDS) {
        Reals given = low_pair_twice((Reals){a[at].real, b[at].real});
        Reals x = keep(given == given, given), high = ON_GRID(x, of_values);
        Reals square = ON_GRID(x * x, of_squares), rest = x * x - square, middle = ON_GRID(rest, of_rest);
        store(to + HIGH, join_halves(high, x - high));
        store(to + SQUARES, join_halves(square, middle));
        store(to + LOW_SQUARES, join_halves(rest - middle, truth(given == given)));
        store(to + MAX, (Reals)((Masks)given ^ (Masks){0, 0, INT64_MIN, INT64_MIN}));
        are_values &= given == given;
    }
    for (size_t at = 0; at < size; at += SIMD_WIDTH)
        are_values &= (load(spare + at) == load(spare + at)) | ((Masks){0, 1, 2, 3} >= (int64_t)(size - at));
    bank->has_met_null |= any_of(~are_values);
}

static inline void pack_sums(Bank *bank, size_t first, size_t size) {
    const size_t width = bank->column_count, step = 1;
    for (size_t column = 0; column < width; column += SIMD_WIDTH) {
        const Measure *const *some = bank->columns + column;
        const Word *a = some[0]->terms + first, *b = some[1]->terms + first;
        const Word *c = some[2]->terms + first, *d = some[3]->terms + first;
        const Reals grid = EACH(some, ->grid.values);
        Word *to = bank->packed + column;
        for (size_t at = 0; at < size; at++, to += 2 * width) {
            Reals x = {a[at].real, b[at].real, c[at].real, d[at].real};
            x = keep(x == x, x);
            store(to, ON_GRID(x, grid));
            store(to + width, x - ON_GRID(x, grid));
        }
    }
}

static inline void pack(const Pass *pass, Bank *bank) {
    const size_t first = pass->burst, size = smaller(pass->end - first, BURST);
    Word *restrict packed = bank->packed;
    if (bank->family == BANK_MOMENTS) {
        pack_moments(bank, first, size);
    } else if (bank->family == BANK_SUMS) {
        pack_sums(bank, first, size);
    } else if (bank->family == BANK_INTS) { /* the high pair marks values */
        const Vector a = from_row(bank->columns[0]->values, first),
                     b = from_row(bank->columns[1]->values, first);
        for (size_t at = 0; at < size; at++) {
            Masks both = {a.words[at].integer, b.words[at].integer, -!is_null(&a, at), -!is_null(&b, at)};
            store(packed + at * SIMD_WIDTH, (Reals)both);
        }
    } else { /* its id's bits, one for each cell */
        const uint32_t *ids = bank->columns[0]->ids->of_event + first;
        const uint64_t *seen = bank->seen;
        for (size_t at = 0, words = seen_words(pass); at < size; at++)
            packed[at].bits = (uintptr_t)(seen + ids[at] * words);
    }
}

/* Until a null is met, a cell's first event has all its newest values. That saves 14% of a long scan. */
ALWAYS_INLINE void add_to_moments(const Bank *bank, size_t first, Hits burst, bool has_met_null) {
    const Word *packed = bank->packed, *spare = bank->columns[2]->values.words + first;
    Word *cells = bank->cells, *all_newest = bank->newest;
    for (size_t at = 0; at < burst.count; at++) {
        size_t hit = burst.hits[at];
        Word *cell = cells + (hit >> CELL_SHIFT) * MOMENTS_WORDS;
        const Word *event = packed + (hit & EVENT_MASK) * MOMENTS_WORDS;
        if (has_met_null || RARELY(!cell[VALUES].bits)) {
            Word *newest = all_newest + (hit >> CELL_SHIFT) * NEWEST_WORDS;
            Reals given = {event[MAX].real, event[MAX + 1].real, spare[hit & EVENT_MASK].real};
            Reals kept = has_met_null ? choose(load(newest) == load(newest), load(newest), given) : given;
            store(newest, has_met_null ? kept + (Reals){0, 0, 0, 1 - event[VALUES + 1].real} : kept);
        }
        for (size_t field = 0; field < MAX; field += SIMD_WIDTH)
            store(cell + field, load(cell + field) + load(event + field));
        store(cell + MAX, greater_of(load(event + MAX), load(cell + MAX)));
    }
}

ALWAYS_INLINE void add_to_sums(Word *cells, Hits burst, const Word *packed, size_t words) {
    for (size_t at = 0; at < burst.count; at++) {
        Word *cell = cells + (burst.hits[at] >> CELL_SHIFT) * words;
        const Word *event = packed + (burst.hits[at] & EVENT_MASK) * words;
        for (size_t word = 0; word < words; word += SIMD_WIDTH)
            store(cell + word, load(cell + word) + load(event + word));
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

static inline void add_to_bank(const Bank *bank, size_t first, Hits hits) {
    switch (bank->family) {
    case BANK_MOMENTS:
        if (bank->has_met_null)
            add_to_moments(bank, first, hits, true);
        else
            add_to_moments(bank, first, hits, false);
        return;
    case BANK_INTS: add_to_ints(bank->cells, hits, (const Reals *)bank->packed); return;
    case BANK_SEEN: add_to_seen(bank->cells, hits, bank->packed); return;
    case BANK_SUMS:
        switch (bank->column_count) { /* a known width unrolls */
        case 4: add_to_sums(bank->cells, hits, bank->packed, 8); return;
        case 8: add_to_sums(bank->cells, hits, bank->packed, 16); return;
        case 12: add_to_sums(bank->cells, hits, bank->packed, 24); return;
        default: add_to_sums(bank->cells, hits, bank->packed, SUMS_WORDS);
        }
    }
}

static inline Value int_statistic(Statistic statistic, const Word *place) {
    if (statistic == STATISTIC_SUM) {
        __int128 biased = ((__int128)place[HIGH_HALVES].bits << 32) + place[LOW_HALVES].bits;
        return finish_ints(NULL, &(WideInt){biased - ((__int128)place[INT_COUNT].bits << 63)});
    }
    Word best = {.bits = statistic == STATISTIC_MAX ? place[INT_MAXIMUM].bits : ~place[INVERTED_MIN].bits};
    return (Value){best, !place[INT_COUNT].bits};
}

#define FIELD(name) load_at(cells + (name), places + at)
#define EMIT(expression)                            \
    for (size_t at = 0; at < count; at += SIMD_WIDTH)    \
        store(out + at, expression);                \
    break

static inline Reals newest_at(const Bank *bank, const uint32_t *places, bool is_nulls) {
    uint32_t at[SIMD_WIDTH];
    for (size_t each = 0; each < SIMD_WIDTH; each++)
        at[each] =
            places[each] / MOMENTS_WORDS * NEWEST_WORDS + (is_nulls ? NULLS : places[each] % NEWEST_WORDS);
    return load_at(bank->newest, at);
}

/* Equal values would always be in doubt. */
static inline Reals spread_at(const Word *cells, const uint32_t *places, Statistic statistic, double ddof,
                              bool *has_doubt) {
    const size_t at = 0;
    bool cancels = false;
    Reals squares = sum_of_three(FIELD(SQUARES), FIELD(MID_SQUARES), FIELD(LOW_SQUARES));
    Reals spread = spread_of(statistic, FIELD(VALUES), FIELD(HIGH) + FIELD(LOW), squares, ddof, &cancels);
    if (RARELY(cancels)) {
        spread = keep((spread != DOUBT) | (FIELD(MAX) != -FIELD(NEGATED_MIN)), spread);
        *has_doubt |= any_of(spread == DOUBT);
    }
    return spread;
}

/* A place is a cell's first word plus a column of the bank. Says whether any result is in doubt. */
static inline bool emit_floats(const Bank *bank, Statistic statistic, double ddof, const uint32_t *places,
                               size_t count, Word *out) {
    const Word *cells = bank->cells;
    const size_t low = bank->family == BANK_SUMS ? bank->column_count : LOW;
    bool has_doubt = false;
    switch (statistic) {
    case STATISTIC_COUNT:
        EMIT(bank->has_met_null ? FIELD(VALUES + 1) + newest_at(bank, places + at, true) : FIELD(VALUES));
    case STATISTIC_SUM: EMIT(FIELD(HIGH) + FIELD(low));
    case STATISTIC_MEAN: EMIT(total_of(NULL, STATISTIC_MEAN, FIELD(HIGH) + FIELD(LOW), FIELD(VALUES)));
    case STATISTIC_DECAYED: { /* all have one half-life */
        const Measure *measure = bank->columns[places[0] % words_of_cell(bank)];
        EMIT(total_of(measure, STATISTIC_DECAYED, FIELD(HIGH) + FIELD(low), splat(0)));
    }
    case STATISTIC_MAX: EMIT(null_where(FIELD(VALUES) == 0, FIELD(MAX)));
    case STATISTIC_MIN: EMIT(null_where(FIELD(VALUES) == 0, -FIELD(NEGATED_MIN)));
    case STATISTIC_LAST: EMIT(newest_at(bank, places + at, false));
    case STATISTIC_DISTINCT: EMIT((Reals)((Bits)FIELD(0) | (Bits)splat(0x1p52)) - 0x1p52);
    default: EMIT(spread_at(cells, places + at, statistic, ddof, &has_doubt));
    }
    return has_doubt;
}

#undef FIELD
#undef EMIT
