/* The value at one end of the events: `first` and `last`, which pass over nulls, and `newest`. */
#pragma once

#include "f3l/statistics/accumulator.h"

/* The best value so far, and its distance from the wanted end. */
typedef struct {
    Word word;
    uint32_t distance;
    bool null;
} End;

#define NO_END ((End){{.real = NAN}, UINT32_MAX, true})

static inline void start_end(const Measure *measure, void *end) { *(End *)end = NO_END; }

static inline void merge_ends(const Measure *measure, void *end, const void *other) {
    *(End *)end = *(const End *)(((const End *)other)->distance < ((End *)end)->distance ? other : end);
}

static inline void add_to_end(const Measure *measure, void *end, uint32_t event) {
    Value value = value_at(&measure->values, event);
    uint32_t distance = measure->statistic == STATISTIC_FIRST ? UINT32_MAX - 1 - event : event;
    if (!value.null || measure->statistic == STATISTIC_NEWEST)
        merge_ends(measure, end, &(End){value.word, distance, value.null});
}

static inline Value finish_end(const Measure *measure, const void *end) {
    return (Value){((const End *)end)->word, ((const End *)end)->null};
}

static inline Reals finish_float_ends(const Measure *measure, const void *ends, size_t step) {
    return EACH((const End *)ends, .word.real);
}

/* Adds from the wanted end, and only until one is taken. */
static inline Value end_of(const Measure *measure, const uint32_t *events, size_t size) {
    End end = NO_END;
    for (size_t at = 0; at < size && end.distance == UINT32_MAX; at++)
        add_to_end(measure, &end, events[measure->statistic == STATISTIC_FIRST ? size - 1 - at : at]);
    return finish_end(measure, &end);
}

static const Accumulator END = {sizeof(End), start_end, add_to_end, merge_ends, .finish = finish_end,
                                .of_list = end_of};
static const Accumulator FLOAT_END = {sizeof(End), start_end, add_to_end, merge_ends,
                                      .finish_floats = finish_float_ends, .of_list = end_of};
