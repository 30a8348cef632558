/* The statistics whose state grows with their events, and which so have no merge. */
#pragma once

#include "f3l/base/sort.h"
#include "f3l/statistics/accumulator.h"

/* Forgets which ids have been seen. Null counts as seen. */
static inline uint32_t new_stamp(Ids *ids) {
    if (RARELY(!++ids->stamp)) {
        memset(ids->stamps, 0, ids->count * sizeof *ids->stamps);
        ids->stamp++;
    }
    return ids->stamps[0] = ids->stamp;
}

typedef struct {
    const uint32_t *ids;
    uint32_t *stamps, stamp, count;
} Distinct;

static inline void start_distinct(const Measure *measure, void *state) {
    *(Distinct *)state = (Distinct){measure->ids->of_event, measure->ids->stamps, new_stamp(measure->ids)};
}

static inline void add_to_distinct(const Measure *measure, void *state, uint32_t event) {
    Distinct *distinct = state;
    uint32_t *stamp = distinct->stamps + distinct->ids[event];
    distinct->count += *stamp != distinct->stamp;
    *stamp = distinct->stamp;
}

static inline Value finish_distinct(const Measure *measure, const void *state) {
    return real_value(((const Distinct *)state)->count);
}

/* Where a quantile lies among so many ascending values. */
static inline double position_of(const Measure *measure, size_t count) {
    return measure->parameter.real * (count - 1);
}

/* Values, with none above the one at `rank` in front of it, and none below it behind. */
typedef struct {
    const double *reals;
    size_t count, rank;
} Ranked;

/* Those that are not null, around the quantile's rank. They last until `scratch` is next used. */
static inline Ranked ranked_values(const Measure *measure, const uint32_t *events, size_t size) {
    Mark mark = measure->scratch->top;
    double *reals = NEW(measure->scratch, double, size + 1);
    rewind_to(measure->scratch, mark);
    size_t count = 0;
    for (size_t at = 0; at < size; at++) {
        reals[count] = measure->values.words[events[at]].real;
        count += !isnan(reals[count]);
    }
    size_t rank = count ? (size_t)position_of(measure, count) : 0;
    select_rank(reals, count, rank);
    return (Ranked){reals, count, rank};
}

static inline double interpolated(double low, double high, double share) {
    return !share || low == high ? low : low + (high - low) * share;
}

static inline Value quantile_of(const Measure *measure, const uint32_t *events, size_t size) {
    Ranked it = ranked_values(measure, events, size);
    if (!it.count)
        return NULL_VALUE;
    double share = position_of(measure, it.count) - it.rank, next = INFINITY;
    for (size_t at = it.rank + 1; share && at < it.count; at++)
        next = it.reals[at] < next ? it.reals[at] : next;
    return real_value(interpolated(it.reals[it.rank], next, share));
}

/* Tallies the events by id, and lists the ids that occur. The caller clears their tallies. */
static inline size_t tally(const Ids *ids, const uint32_t *events, size_t size, uint32_t *found) {
    const uint32_t *of_event = ids->of_event;
    uint32_t *tallies = ids->tallies;
    size_t count = 0;
    for (size_t at = 0; at < size; at++) {
        uint32_t id = found[count] = of_event[events[at]];
        count += !tallies[id]++;
    }
    return count;
}

/* Higher for a more frequent id, then for a lower one, and 0 for null. Clears the id's tally. */
static inline uint64_t take_score(const Ids *ids, uint32_t id) {
    uint64_t score = (uint64_t)ids->tallies[id] << 32 | ~id;
    ids->tallies[id] = 0;
    return id ? score : 0;
}

static inline bool scores_higher(const void *scores, uint32_t a, uint32_t b) {
    return ((const uint64_t *)scores)[a] > ((const uint64_t *)scores)[b];
}

/* The scores of the `k` most frequent ids, in order, with 0 where there are too few. */
static inline uint64_t *top_scores(Arena *scratch, const Ids *ids, const uint32_t *found, size_t count,
                                   size_t k) {
    enum { MOST_INSERTED = 32 };
    uint64_t *top = NEW_ZEROS(scratch, uint64_t, k + 1);
    if (k <= MOST_INSERTED) {
        for (size_t at = 0; at < count; at++) {
            uint64_t score = take_score(ids, found[at]);
            size_t place = k;
            for (; place && top[place - 1] < score; place--)
                top[place] = top[place - 1];
            top[place] = score;
        }
        return top;
    }
    uint64_t *scores = NEW(scratch, uint64_t, count);
    uint32_t *order = new_sequence(scratch, count);
    for (size_t at = 0; at < count; at++)
        scores[at] = take_score(ids, found[at]);
    sort_by(scratch, order, count, scores_higher, scores);
    for (size_t at = 0; at < k; at++)
        top[at] = scores[order[at]];
    return top;
}

static inline Value most_frequent(const Measure *measure, const uint32_t *events, size_t size) {
    const Ids *ids = measure->ids;
    bool is_mode = measure->statistic == STATISTIC_MODE;
    Mark mark = measure->scratch->top;
    uint32_t *found = NEW(measure->scratch, uint32_t, size + 1);
    size_t count = tally(ids, events, size, found);
    size_t k = smaller(is_mode ? 1 : measure->parameter.bits, count - (ids->tallies[0] > 0));
    const uint64_t *top = top_scores(measure->scratch, ids, found, count, k);
    rewind_to(measure->scratch, mark); /* the list is allocated elsewhere */
    if (is_mode)
        return k ? word_value(ids->values.words[~(uint32_t)top[0]]) : NULL_VALUE;
    Collection *list = new_list(measure->kept, ids->values.kind, k);
    list->items.nulls = NULL;
    for (size_t at = 0; at < k; at++)
        list->items.words[at] = ids->values.words[~(uint32_t)top[at]];
    return collection_value(list);
}

static const Accumulator DISTINCT = {sizeof(Distinct), start_distinct, add_to_distinct,
                                     .finish = finish_distinct};
static const Accumulator QUANTILE = {.of_list = quantile_of};
static const Accumulator MOST_FREQUENT = {.of_list = most_frequent};
