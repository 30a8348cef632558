/* The driver for nested windows: one pass over a list of events, with a result at each window's end. */
#pragma once

#include "f3l/run.h"
#include "f3l/statistics/statistic.h"

/* Nested windows over one list: the i-th ends at ends[picks[i]]. */
typedef struct {
    const uint32_t *events, *ends, *picks;
    size_t count;
} Windows;

static inline size_t end_of_window(Windows windows, size_t window) {
    assert(!window || windows.ends[windows.picks[window]] >= windows.ends[windows.picks[window - 1]]);
    return windows.ends[windows.picks[window]];
}

static inline Windows one_window(const uint32_t *events, const uint32_t *size) {
    static const uint32_t first = 0;
    return (Windows){events, size, &first, 1};
}

ALWAYS_INLINE void drive_windows(const Accumulator *accumulator, const Measure *measure, Windows windows,
                                 const Vector out) {
    State state;
    if (!accumulator->of_list)
        accumulator->start(measure, &state);
    for (size_t window = 0, at = 0; window < windows.count; window++) {
        size_t end = end_of_window(windows, window);
        if (accumulator->of_list) {
            put(&out, window, accumulator->of_list(measure, windows.events, end));
            continue;
        }
        for (; at < end; at++)
            accumulator->add(measure, &state, windows.events[at]);
        put_finished(accumulator, measure, &state, &out, window);
    }
}

/* Writes the statistic of each window to `out`, whatever the measure's groups. */
static void aggregate(const Measure *given, Windows windows, const Vector *out) {
#define DRIVE drive_windows(accumulator, measure, windows, *out)
    WITH_ACCUMULATOR(given)
#undef DRIVE
}

static inline Ids *optional_ids(const Run *run, IdsIdList list) {
    return list.count ? run->scan.ids + items_of(run, list)[0] : NULL;
}

/* Defines a measure for the rest of the scan. Each list has one item or none. */
static void run_measure(Run *run, const Op_measure *op) {
    run->scan.measures[op->target] = (Measure){
        .statistic = op->statistic,
        .kind = op->kind,
        .values = op->values.count ? run->vectors[items_of(run, op->values)[0]] : (Vector){0},
        .ids = optional_ids(run, op->ids),
        .groups = optional_ids(run, op->groups),
        .parameter = run->slots[op->parameter],
        .is_whole = op->is_whole,
        .kept = run->kept,
        .scratch = run->scratch,
    };
}
