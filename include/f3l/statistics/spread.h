/* Variance and standard deviation. Values are measured from the newest, which loses nothing to a large
   offset. */
#pragma once

#include "f3l/statistics/accumulator.h"

/* The sum and the squares are of distances from `anchor + centre`. Only merging moves the centre. */
typedef struct {
    double count, anchor, centre, sum, squares;
} Spread;

static inline void start_spread(const Measure *measure, void *spread) { *(Spread *)spread = (Spread){0}; }

static inline void add_to_spread(const Measure *measure, void *state, uint32_t event) {
    Spread *spread = state;
    double real = measure->values.words[event].real;
    assert(spread->centre == 0);
    if (isnan(real))
        return;
    spread->anchor = spread->count ? spread->anchor : real;
    double distance = real - spread->anchor;
    spread->sum += distance;
    spread->squares += distance * distance;
    spread->count++;
}

static inline Spread centred(Spread it) {
    double squares = it.squares - it.sum * it.sum / it.count;
    return (Spread){it.count, it.anchor, it.centre + it.sum / it.count, 0, squares};
}

static inline void merge_spreads(const Measure *measure, void *state, const void *other) {
    Spread one = *(Spread *)state, two = *(const Spread *)other;
    if (one.count && two.count) {
        one = centred(one);
        two = centred(two);
        double gap = (two.anchor - one.anchor) + (two.centre - one.centre);
        double share = two.count / (one.count + two.count);
        one.squares += two.squares + gap * gap * one.count * share;
        one.centre += gap * share;
        one.count += two.count;
    }
    *(Spread *)state = one.count ? one : two;
}

/* From the sum and the sum of squares of the values' distances from any one number. */
static inline Reals spread_of(Statistic statistic, Reals count, Reals sum, Reals squares, double ddof) {
    Reals variance = greater_of(splat(0), squares - sum * sum / count) / (count - ddof);
    return null_where(count <= ddof, statistic == STATISTIC_STD ? square_root(variance) : variance);
}

static inline Reals finish_spreads(const Measure *measure, const void *states, size_t step) {
    const Spread *spreads = states;
    return spread_of(measure->statistic, EACH(spreads, .count), EACH(spreads, .sum), EACH(spreads, .squares),
                     measure->parameter.integer);
}

static const Accumulator SPREAD = {sizeof(Spread), start_spread, add_to_spread, merge_spreads, .rounds = true,
                                   .finish_floats = finish_spreads};
