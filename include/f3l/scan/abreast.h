/* A hand-vectorised twin of FLOAT_SUM, MEAN and SPREAD, for many overlapping ranges at once. Each must add
   its own events in order, and one chain of additions leaves the processor idle. So neighbouring ranges sit
   side by side, and one walk over all their events adds each to those that hold it. The others add 0. */
#pragma once

#include "f3l/statistics/statistic.h"

enum { ABREAST_VECTORS = 4, ABREAST = ABREAST_VECTORS * SIMD_WIDTH };

/* ABREAST ranges of the list, whose starts and ends both ascend. */
ALWAYS_INLINE void sum_abreast(const Measure *measure, bool is_spread, const uint32_t *events,
                               const uint32_t *starts, const uint32_t *ends, Word *out) {
    Reals first[ABREAST_VECTORS] = {0}, past[ABREAST_VECTORS] = {0};
    Reals newest[ABREAST_VECTORS] = {0}, sum[ABREAST_VECTORS] = {0}, squares[ABREAST_VECTORS] = {0};
    Masks count[ABREAST_VECTORS] = {0};
    for (size_t range = 0; range < ABREAST; range++) {
        first[range / SIMD_WIDTH][range % SIMD_WIDTH] = starts[range];
        past[range / SIMD_WIDTH][range % SIMD_WIDTH] = ends[range];
    }
    const Word *values = measure->values.words;
    Reals here = splat(starts[0]);
    for (size_t at = starts[0]; at < ends[ABREAST - 1]; at++, here += 1) {
        Reals x = splat(values[events[at]].real);
        bool all_hold_it = at >= starts[ABREAST - 1] && at < ends[0];
#pragma GCC unroll 4
        for (size_t vector = 0; vector < ABREAST_VECTORS; vector++) {
            Masks taken = x == x;
            if (!all_hold_it)
                taken &= (here >= first[vector]) & (here < past[vector]);
            if (is_spread)
                newest[vector] = choose(taken & (count[vector] == 0), x, newest[vector]);
            Reals term = keep(taken, is_spread ? x - newest[vector] : x);
            sum[vector] += term;
            count[vector] -= taken;
            if (is_spread)
                squares[vector] += term * term;
        }
    }
    for (size_t vector = 0; vector < ABREAST_VECTORS; vector++) {
        Reals n = unsigned_to_reals((Bits)count[vector]), result = sum[vector];
        if (is_spread)
            result = spread_of(measure->statistic, n, result, squares[vector], measure->parameter.integer);
        store(out + vector * SIMD_WIDTH, measure->statistic == STATISTIC_MEAN ? mean_of(result, n) : result);
    }
}

/* Takes the next ABREAST ranges, if the statistic is one of these and they overlap enough to pay. */
static inline bool aggregate_abreast(const Measure *measure, const uint32_t *events, const uint32_t *starts,
                                     const uint32_t *ends, size_t most, Word *out) {
    size_t total = 0, longest = 0;
    bool is_sum = measure->statistic == STATISTIC_SUM || measure->statistic == STATISTIC_MEAN;
    bool is_spread = measure->statistic == STATISTIC_VAR || measure->statistic == STATISTIC_STD;
    if (measure->kind != KIND_FLOAT || measure->groups || !(is_sum || is_spread))
        return false;
    for (size_t range = 0; range < ABREAST; range++) {
        total += ends[range] - starts[range];
        longest = larger(longest, ends[range] - starts[range]);
    }
    if (longest > most || total + 4 * ABREAST < 2 * (size_t)(ends[ABREAST - 1] - starts[0]))
        return false;
    if (is_sum)
        sum_abreast(measure, false, events, starts, ends, out);
    else
        sum_abreast(measure, true, events, starts, ends, out);
    return true;
}
