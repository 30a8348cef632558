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

/* The total of some floats' magnitudes, and the least that is not 0. Nulls count for nothing. */
typedef struct {
    double total, least;
} Magnitudes;

static inline Magnitudes magnitudes_of(const Word *words, size_t count) {
    Reals total = splat(0), negated_least = splat(-INFINITY);
    for (size_t at = 0; at < count; at += SIMD_WIDTH) {
        Reals x = (Reals)((Masks)load(words + at) & INT64_MAX);
        Masks counts = x > 0;
        if (RARELY(at + SIMD_WIDTH > count))
            counts &= (Masks){0, 1, 2, 3} < (int64_t)(count - at);
        total += keep(counts, x);
        negated_least = greater_of(null_where(~counts, -x), negated_least);
    }
    negated_least = greater_of(negated_least, low_pair_twice((Reals){negated_least[2], negated_least[3]}));
    return (Magnitudes){total[0] + total[1] + total[2] + total[3],
                        -(negated_least[0] > negated_least[1] ? negated_least[0] : negated_least[1])};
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

/* a + b, and what rounding took from it. */
static inline Reals sum_and_error(Reals a, Reals b, Reals *error) {
    Reals sum = a + b, b_in_sum = sum - a;
    *error = (a - (sum - b_in_sum)) + (b - b_in_sum);
    return sum;
}

/* a + b + c, rounded once. The two errors' sum is rounded to an odd float, which keeps it off a tie. */
static inline Reals sum_of_three(Reals a, Reals b, Reals c) {
    Reals low_error, high_error, lost;
    Reals high = sum_and_error(a, sum_and_error(b, c, &low_error), &high_error);
    Masks low = (Masks)sum_and_error(high_error, low_error, &lost), is_inexact = lost != 0;
    Masks toward_zero = low + (is_inexact & ((low ^ (Masks)lost) < 0));
    return high + (Reals)(toward_zero | (is_inexact & 1));
}
