/* From a statistic to its accumulator. F3L_STATISTICS, in program.h, pairs them. */
#pragma once

#include "f3l/statistics/decayed.h"
#include "f3l/statistics/ends.h"
#include "f3l/statistics/extreme.h"
#include "f3l/statistics/holistic.h"
#include "f3l/statistics/items.h"
#include "f3l/statistics/largest.h"
#include "f3l/statistics/oldest.h"
#include "f3l/statistics/sketch.h"
#include "f3l/statistics/spread.h"
#include "f3l/statistics/sum.h"

/* Runs the statement DRIVE, which the caller defines. In it `accumulator` is a constant, and so is the
   statistic of `measure`. That is a copy of `given`, which the compiler can keep in registers. */
#define WITH_ACCUMULATOR(given)                                                                              \
    {                                                                                                        \
        const Measure *const shared = (given);                                                               \
        enum { TRIES_TWIN = false };                                                                         \
        switch (shared->statistic) { F3L_STATISTICS(DRIVE_STATISTIC) }                                       \
    }

/* The same for states that last only as long as the scan. It takes the accumulator's twin where the grid
   fits, and runs DRIVE again without it if that had a doubt. */
#define WITH_QUICKEST(given)                                                                                 \
    {                                                                                                        \
        const Measure *const shared = (given);                                                               \
        enum { TRIES_TWIN = true };                                                                          \
        switch (shared->statistic) { F3L_STATISTICS(DRIVE_STATISTIC) }                                       \
    }

#define DRIVE_STATISTIC(name, of_floats, of_others, ...)                                                     \
    case STATISTIC_##name: {                                                                                 \
        bool has_doubt = false;                                                                              \
        if (&of_floats != &of_others && shared->kind != KIND_FLOAT) {                                        \
            DRIVE_ACCUMULATOR(name, &of_others)                                                              \
            break;                                                                                           \
        }                                                                                                    \
        if (TRIES_TWIN && of_floats.twin && shared->grid.fits) {                                             \
            DRIVE_ACCUMULATOR(name, of_floats.twin)                                                          \
            if (!has_doubt)                                                                                  \
                break;                                                                                       \
        }                                                                                                    \
        DRIVE_ACCUMULATOR(name, &of_floats)                                                                  \
        break;                                                                                               \
    }

#define DRIVE_ACCUMULATOR(name, chosen)                                                                      \
    {                                                                                                        \
        const Accumulator *const accumulator = chosen;                                                       \
        Measure measure[] = {*shared};                                                                       \
        measure->statistic = STATISTIC_##name;                                                               \
        measure->has_doubt = &has_doubt;                                                                     \
        if (TRIES_TWIN)                                                                                      \
            measure->times = NULL, measure->boxes = NULL, measure->is_late = false;                          \
        assert(accumulator->size <= sizeof(State));                                                          \
        assert(!accumulator->finish_floats || shared->kind == KIND_FLOAT);                                   \
        DRIVE;                                                                                               \
    }

#define LIST_ACCUMULATORS(name, of_floats, of_others, ...) {&of_floats, &of_others},

/* For work that is done once for a state, and not for each event. */
static inline const Accumulator *accumulator_of(Statistic statistic, Kind kind) {
    static const Accumulator *const BY_STATISTIC[][2] = {F3L_STATISTICS(LIST_ACCUMULATORS)};
    return BY_STATISTIC[statistic][kind != KIND_FLOAT];
}
