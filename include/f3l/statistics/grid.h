/* The quick way to the sums of exact.h. Where a column's magnitudes are alike, each value is cut into two
   floats, and its square into three, on a grid that is so coarse that plain additions of those parts never
   round. Their totals then round once, to the bits that exact.h gives. */
#pragma once

#include "f3l/base/simd.h"

/* Adding one of these to a number and taking it away again leaves the number's part on that grid. */
typedef struct {
    double values, squares, rest_of_squares;
    bool fits;
} Grid;

/* The total of some floats' magnitudes, and the float below the least that is not 0. Nulls count as 0. */
typedef struct {
    double total, least;
} Magnitudes;

static inline Reals magnitude_of(Reals x) { return (Reals)((Masks)x & INT64_MAX); }
static inline double sum_across(Reals x) { return (x[0] + x[1]) + (x[2] + x[3]); }

/* The step down turns a zero into a NaN, which `greater_of` passes over. */
static inline void note_magnitudes(Reals x, Reals *total, Reals *negated_least) {
    *total += greater_of(magnitude_of(x), splat(0));
    *negated_least = greater_of((Reals)((Bits)((Masks)x | INT64_MIN) - 1), *negated_least);
}

/* Two of each run side by side, since a step must wait for the one before. */
static inline Magnitudes magnitudes_of(const Word *words, size_t count) {
    Reals totals[] = {splat(0), splat(0)}, negated[] = {splat(-INFINITY), splat(-INFINITY)};
    size_t at = 0;
    for (; at + 2 * SIMD_WIDTH <= count; at += 2 * SIMD_WIDTH) {
        note_magnitudes(load(words + at), totals, negated);
        note_magnitudes(load(words + at + SIMD_WIDTH), totals + 1, negated + 1);
    }
    for (; at < count; at += SIMD_WIDTH)
        note_magnitudes(keep((Masks){0, 1, 2, 3} < (int64_t)(count - at), load(words + at)), totals, negated);
    Reals best = greater_of(negated[0], negated[1]);
    best = greater_of(best, (Reals){best[2], best[3]});
    return (Magnitudes){sum_across(totals[0] + totals[1]), -(best[0] > best[1] ? best[0] : best[1])};
}

/* For sums of up to `count` terms, whose magnitudes add up to no more than the total.

   A cut at 4 * total leaves at most 5 * total * 2 ** -53 of each term. Those rests add without rounding if
   together they stay below the least term, whose last bit is then still held. The same bound serves the
   squares after two cuts. Terms must also be so alike that exact.h drops no bit of them, and so far from the
   ends of a float's range that nothing underflows. */
static inline Grid grid_for(Magnitudes it, size_t count, bool has_squares) {
    double share = 5 * 0x1p-53 * (int64_t)count, square = it.total * it.total;
    double needed = it.total * (has_squares && share < 0x1p-38 ? 0x1p-37 : 2 * share);
    bool fits = it.least >= needed && it.least > 0x1p-400 && it.total < 0x1p400;
    return (Grid){4 * it.total, 4 * square, 4 * square * share, fits};
}

#define ON_GRID(number, grid) ((number) + (grid) - (grid))

/* What rounding took from `sum`, which is a + b. It is exact. */
#define ERROR_OF_SUM(a, b, sum) (((a) - ((sum) - ((sum) - (a)))) + ((b) - ((sum) - (a))))

static inline Reals sum_and_error(Reals a, Reals b, Reals *error) {
    Reals sum = a + b;
    *error = ERROR_OF_SUM(a, b, sum);
    return sum;
}

/* a + b + c, rounded once. The two errors' sum is rounded to an odd float, which keeps it off a tie. */
static inline Reals sum_of_three(Reals a, Reals b, Reals c) {
    if (!any_of(c != 0)) /* only a small value's square reaches below the second cut */
        return a + b;
    Reals low_error, high_error, lost;
    Reals high = sum_and_error(a, sum_and_error(b, c, &low_error), &high_error);
    Masks low = (Masks)sum_and_error(high_error, low_error, &lost), is_inexact = lost != 0;
    Masks toward_zero = low + (is_inexact & ((low ^ (Masks)lost) < 0));
    return high + (Reals)(toward_zero | (is_inexact & 1));
}
