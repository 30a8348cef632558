/* From a statistic to its accumulator. F3L_STATISTICS, in program.h, pairs them. */
#pragma once

#include "f3l/statistics/ends.h"
#include "f3l/statistics/extreme.h"
#include "f3l/statistics/holistic.h"
#include "f3l/statistics/spread.h"
#include "f3l/statistics/sum.h"

/* Runs the statement DRIVE, which the caller defines. In it `accumulator` is a constant, and so is the
   statistic of `measure`. That is a copy of `given`, which the compiler can keep in registers. */
#define WITH_ACCUMULATOR(given)                                                                              \
    const Measure *const shared = (given);                                                                   \
    switch (shared->statistic) { F3L_STATISTICS(DRIVE_STATISTIC) }

#define DRIVE_STATISTIC(name, of_floats, of_others, ...)                                                     \
    case STATISTIC_##name:                                                                                   \
        if (&of_floats == &of_others || shared->kind == KIND_FLOAT)                                          \
            DRIVE_ACCUMULATOR(name, of_floats)                                                               \
        else                                                                                                 \
            DRIVE_ACCUMULATOR(name, of_others)                                                               \
        break;

#define DRIVE_ACCUMULATOR(name, chosen)                                                                      \
    {                                                                                                        \
        const Accumulator *const accumulator = &chosen;                                                      \
        Measure measure[] = {*shared};                                                                       \
        measure->statistic = STATISTIC_##name;                                                               \
        assert(chosen.size <= sizeof(State) && (!chosen.finish_floats || shared->kind == KIND_FLOAT));       \
        DRIVE;                                                                                               \
    }
