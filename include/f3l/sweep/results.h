/* The last step of a sweep: from ranges to a vector of rows. */
#pragma once

#include "f3l/sweep/maps.h"

/* The ranges must have been cut for `each_row`. One that rows share is empty, and so 0 at any time. */
static inline const Phase *phases_of_ranges(Run *run, int64_t half_life) {
    const Sweep *sweep = &run->sweep;
    Phase *phases = NEW(run->scratch, Phase, sweep->ranges.count);
    for (size_t row = 0; row < sweep->count; row++)
        phases[sweep->range_of_row[row]] = phase_of(sweep->times[sweep->rows[row]], half_life);
    return phases;
}

/* The measure of each range, written to its rows. */
static void run_sweep(Run *run, const Op_sweep *op) {
    const Sweep sweep = run->sweep;
    const Measure *measure = run->scan.measures + op->measure;
    const Vector target = run->vectors[op->target];
    Mark mark = run->scratch->top;
    Ranges ranges = sweep.ranges;
    ranges.phases = measure->periods ? phases_of_ranges(run, measure->parameter.integer) : NULL;
    Vector by_range = new_vector(run->scratch, target.kind, ranges.count);
    if (!measure->groups)
        aggregate_ranges(run, measure, &ranges, &by_range);
    else if (overlap_at_most(&ranges, MOST_OVERLAP))
        list_ranges(run, measure, &ranges, &by_range);
    else
        map_ranges(run, measure, &ranges, &by_range);
    for (size_t row = 0; row < sweep.count; row++)
        target.words[sweep.rows[row]] = by_range.words[sweep.range_of_row[row]];
    for (size_t row = 0; target.nulls && row < sweep.count; row++)
        target.nulls[sweep.rows[row]] = by_range.nulls[sweep.range_of_row[row]];
    rewind_to(run->scratch, mark);
}
