/* A slider stands in for an accumulator whose states are too large to have one for each window. It is told
   beforehand which events may come. They then enter and leave its one state in any order, and it gives the
   accumulator's bits for those that are in. */
#pragma once

#include "f3l/base/interner.h"
#include "f3l/statistics/sketch.h"

typedef struct {
    /* The events are numbered below `limit`. The state lives in the measure's scratch. */
    void *(*open)(const Measure *, const uint32_t *events, size_t count, size_t limit);
    /* `by` is 1 for an event that enters, and -1 for one that leaves. */
    void (*change)(void *state, uint32_t event, int by);
    Value (*finish)(const Measure *, void *state);
} Slider;

/* How often each id is in, and how many are. */
typedef struct {
    const uint32_t *id_of_event;
    uint32_t *tallies;
    int64_t count;
} Tallies;

/* It borrows the ids' tallies, which are 0 again once every event has left. */
static inline void *open_tallies(const Measure *measure, const uint32_t *events, size_t count, size_t limit) {
    Tallies *it = NEW(measure->scratch, Tallies, 1);
    *it = (Tallies){measure->ids->of_event, measure->ids->tallies};
    return it;
}

static inline void change_tallies(void *state, uint32_t event, int by) {
    Tallies *it = state;
    uint32_t *tally = it->tallies + it->id_of_event[event];
    it->count -= *tally > 0;
    *tally += by;
    it->count += *tally > 0;
}

static inline Value finish_tallies(const Measure *measure, void *state) {
    const Tallies *it = state;
    return real_value(it->count - (it->tallies[0] > 0));
}

static const Slider DISTINCT_SLIDER = {open_tallies, change_tallies, finish_tallies};

/* All the values that may come, ascending, with a bit for each that is in. A Fenwick tree counts the bits by
   the word, which keeps it small enough for the cache. */
typedef struct {
    double *ascending;
    uint32_t *place_of_event; /* NO_VALUE for a null */
    uint64_t *bits;
    uint32_t *tree;
    size_t words, count; /* `words` is a power of two */
} Ladder;

static const uint32_t NO_VALUE = UINT32_MAX;

static inline bool is_less(const void *reals, uint32_t a, uint32_t b) {
    return ((const double *)reals)[a] < ((const double *)reals)[b];
}

static inline void *open_ladder(const Measure *measure, const uint32_t *events, size_t count, size_t limit) {
    Arena *scratch = measure->scratch;
    Ladder *it = NEW(scratch, Ladder, 1);
    *it = (Ladder){NEW(scratch, double, count), NEW(scratch, uint32_t, limit), .words = 1};
    uint32_t *order = NEW(scratch, uint32_t, count);
    size_t length = 0;
    for (size_t at = 0; at < count; at++) {
        it->place_of_event[events[at]] = NO_VALUE;
        order[length] = events[at];
        length += !isnan(measure->values.words[events[at]].real);
    }
    sort_by(scratch, order, length, is_less, measure->values.words);
    for (size_t place = 0; place < length; place++) {
        it->ascending[place] = measure->values.words[order[place]].real;
        it->place_of_event[order[place]] = place;
    }
    while (64 * it->words < length)
        it->words *= 2;
    it->bits = NEW_ZEROS(scratch, uint64_t, it->words);
    it->tree = NEW_ZEROS(scratch, uint32_t, it->words);
    return it;
}

static inline void change_ladder(void *state, uint32_t event, int by) {
    Ladder *it = state;
    uint32_t place = it->place_of_event[event];
    if (place == NO_VALUE)
        return;
    it->bits[place / 64] ^= 1ull << place % 64;
    it->count += by;
    for (size_t node = place / 64 + 1; node < it->words; node += node & -node)
        it->tree[node] += by;
}

/* The value that has `rank` others below it, of those that are in. */
static inline double value_of_rank(const Ladder *it, size_t rank) {
    assert(rank < it->count);
    size_t word = 0, bit = 0;
    for (size_t half = it->words / 2; half; half /= 2) {
        size_t below = it->tree[word + half], passes = -(size_t)(below <= rank);
        rank -= below & passes;
        word += half & passes;
    }
    for (size_t half = 32; half; half /= 2) {
        size_t below = __builtin_popcountll(it->bits[word] >> bit & ((1ull << half) - 1));
        size_t passes = -(size_t)(below <= rank);
        rank -= below & passes;
        bit += half & passes;
    }
    return it->ascending[64 * word + bit];
}

static inline Value finish_ladder(const Measure *measure, void *state) {
    const Ladder *it = state;
    if (!it->count)
        return NULL_VALUE;
    size_t rank = (size_t)position_of(measure, it->count);
    double share = position_of(measure, it->count) - rank, low = value_of_rank(it, rank);
    if (measure->statistic == STATISTIC_APPROX_QUANTILE)
        return real_value(coarse(low));
    return real_value(interpolated(low, share ? value_of_rank(it, rank + 1) : low, share));
}

static const Slider QUANTILE_SLIDER = {open_ladder, change_ladder, finish_ladder};

/* A HyperLogLog's registers, each with a bit for every rank that is in. A pair of a register and a rank has
   an id, and a tally of its events. */
typedef struct {
    uint32_t *id_of_event, *tallies;
    const Word *pairs;
    uint64_t ranks_in[REGISTERS];
    Registers *registers;
    Value estimate; /* null once a register has changed */
} RankTallies;

static inline void *open_ranks(const Measure *measure, const uint32_t *events, size_t count, size_t limit) {
    Arena *scratch = measure->scratch;
    RankTallies *it = NEW_ZEROS(scratch, RankTallies, 1);
    Interner pairs = new_interner(scratch, KIND_INT, count);
    it->id_of_event = NEW(scratch, uint32_t, limit);
    for (size_t at = 0; at < count; at++) {
        Value value = value_at(&measure->values, events[at]);
        uint64_t hash = value.null ? 0 : sketch_hash(measure->values.kind, value.word);
        Word pair = {.bits = 64 * register_of(hash) + rank_of_hash(hash)};
        it->id_of_event[events[at]] = value.null ? 0 : intern(&pairs, scratch, KIND_INT, pair);
    }
    it->pairs = pairs.values;
    it->tallies = NEW_ZEROS(scratch, uint32_t, pairs.count);
    it->estimate = NULL_VALUE;
    registers_in(measure, &it->registers);
    return it;
}

static inline void change_ranks(void *state, uint32_t event, int by) {
    RankTallies *it = state;
    uint32_t id = it->id_of_event[event];
    it->tallies[id] += by;
    if (!id || it->tallies[id] != (by > 0))
        return;
    size_t at = it->pairs[id].bits / 64;
    it->ranks_in[at] ^= 1ull << it->pairs[id].bits % 64;
    uint8_t greatest = 63 - __builtin_clzll(it->ranks_in[at] | 1);
    it->estimate.null |= greatest != it->registers->ranks[at];
    set_rank(it->registers, at, greatest);
}

static inline Value finish_ranks(const Measure *measure, void *state) {
    RankTallies *it = state;
    if (it->estimate.null)
        it->estimate = finish_sketch(measure, &it->registers);
    return it->estimate;
}

static const Slider SKETCH_SLIDER = {open_ranks, change_ranks, finish_ranks};

/* NULL for a statistic that has none. */
static inline const Slider *slider_of(Statistic statistic) {
    switch (statistic) {
    case STATISTIC_DISTINCT: return &DISTINCT_SLIDER;
    case STATISTIC_QUANTILE:
    case STATISTIC_APPROX_QUANTILE: return &QUANTILE_SLIDER;
    case STATISTIC_APPROX_COUNT_DISTINCT: return &SKETCH_SLIDER;
    default: return NULL;
    }
}
