/* Counts, sums and means. A float sum starts from 0. */
#pragma once

#include "f3l/kernels/ints.h"
#include "f3l/statistics/accumulator.h"

static inline void start_total(const Measure *measure, void *total) { *(double *)total = 0; }
static inline void add_one(const Measure *measure, void *total, uint32_t event) { ++*(double *)total; }

static inline void add_float(const Measure *measure, void *total, uint32_t event) {
    *(double *)total += zero_if_null(measure->values.words[event].real);
}

static inline void merge_totals(const Measure *measure, void *total, const void *other) {
    *(double *)total += *(const double *)other;
}

static inline Value size_of_list(const Measure *measure, const uint32_t *events, size_t size) {
    return real_value((int64_t)size);
}

static const Accumulator COUNT = {sizeof(double), start_total, add_one, merge_totals,
                                  .finish_floats = finish_as_is, .of_list = size_of_list};
static const Accumulator FLOAT_SUM = {sizeof(double), start_total, add_float, merge_totals, .rounds = true,
                                      .finish_floats = finish_as_is};

typedef struct {
    double sum, count;
} Mean;

static inline void start_mean(const Measure *measure, void *mean) { *(Mean *)mean = (Mean){0}; }

static inline void add_to_mean(const Measure *measure, void *mean, uint32_t event) {
    add_float(measure, &((Mean *)mean)->sum, event);
    ((Mean *)mean)->count += !isnan(measure->values.words[event].real);
}

static inline void merge_means(const Measure *measure, void *mean, const void *other) {
    ((Mean *)mean)->sum += ((const Mean *)other)->sum;
    ((Mean *)mean)->count += ((const Mean *)other)->count;
}

static inline Reals mean_of(Reals sum, Reals count) { return sum / count; }

static inline Reals finish_means(const Measure *measure, const void *states, size_t step) {
    return mean_of(EACH((const Mean *)states, .sum), EACH((const Mean *)states, .count));
}

static const Accumulator MEAN = {sizeof(Mean), start_mean, add_to_mean, merge_means, .rounds = true,
                                 .finish_floats = finish_means};

static inline void start_ints(const Measure *measure, void *total) { *(__int128 *)total = 0; }

static inline void add_int(const Measure *measure, void *total, uint32_t event) {
    *(__int128 *)total += measure->values.words[event].integer; /* a null's word is 0 */
}

static inline void merge_ints(const Measure *measure, void *total, const void *other) {
    *(__int128 *)total += *(const __int128 *)other;
}

static inline Value finish_ints(const Measure *measure, const void *total) {
    return checked_int(*(const __int128 *)total);
}

static const Accumulator INT_SUM = {sizeof(__int128), start_ints, add_int, merge_ints, .finish = finish_ints};
