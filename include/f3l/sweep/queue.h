/* The driver for ranges whose accumulator merges. It holds a state for each range, and subtracts nothing. */
#pragma once

#include "f3l/run.h"
#include "f3l/statistics/statistic.h"

/* A state for each range, with its late events, and then empty ones for `finish_floats` to overrun.

   They are the leaves of a binary tree. An event is added to the few nodes that together cover its stay, and
   each node is then merged into its children. */
ALWAYS_INLINE char *states_of_late(const Accumulator *accumulator, const Measure *measure, const Run *run,
                                   const Ranges *ranges) {
    const size_t size = accumulator->size, leaves = ranges->count, inner = ranges->late_count ? leaves : 0;
    char *nodes = NEW_LINES(measure->scratch, char, (inner + leaves + SIMD_WIDTH) * size);
    for (size_t node = 0; node < inner + leaves + SIMD_WIDTH; node++)
        accumulator->start(measure, nodes + node * size);
    for (const Stay *stay = ranges->late; stay < ranges->late + ranges->late_count; stay++) {
        for (size_t low = inner + stay->first, high = inner + stay->past; low < high; low /= 2, high /= 2) {
            if (low % 2)
                accumulator->add(measure, nodes + low++ * size, stay->event);
            if (high % 2)
                accumulator->add(measure, nodes + --high * size, stay->event);
        }
    }
    for (size_t node = 2; node < 2 * inner; node++) {
        leave_if_stopped(run);
        accumulator->merge(measure, nodes + node * size, nodes + node / 2 * size);
    }
    return nodes + inner * size;
}

/* The queue of two stacks. All ranges that hold one position, the pivot, are served by a state that grows
   from there toward their starts, and another toward their ends. So an event is added twice at most. */
ALWAYS_INLINE void merge_listed(const Accumulator *accumulator, const Measure *measure, const Run *run,
                                const Ranges ranges, char *states) {
    for (size_t first = 0, past = 0; first < ranges.count; first = past) {
        const size_t pivot = ranges.ends[first];
        State state;
        accumulator->start(measure, &state);
        for (size_t at = pivot; past < ranges.count && ranges.starts[past] <= pivot; past++) {
            if (accumulator->is_large)
                leave_if_stopped(run);
            while (at < ranges.ends[past])
                accumulator->add(measure, &state, ranges.events[at++]);
            accumulator->merge(measure, states + past * accumulator->size, &state);
        }
        assert(past > first);
        accumulator->start(measure, &state);
        for (size_t at = pivot, range = past; range-- > first;) {
            if (accumulator->is_large)
                leave_if_stopped(run);
            while (at > ranges.starts[range])
                accumulator->add(measure, &state, ranges.events[--at]);
            accumulator->merge(measure, states + range * accumulator->size, &state);
        }
    }
}

/* Says whether a twin left DOUBT, and keeps WITH_QUICKEST from doing every range again for that. */
ALWAYS_INLINE bool drive_queue(const Accumulator *accumulator, Measure *measure, const Run *run,
                               const Ranges *ranges, const Vector out) {
    const size_t size = accumulator->size, count = ranges->count;
    Mark mark = measure->scratch->top;
    char *states = states_of_late(accumulator, measure, run, ranges);
    merge_listed(accumulator, measure, run, *ranges, states);
    for (size_t range = 0; accumulator->finish_floats && range < count; range += SIMD_WIDTH)
        store(out.words + range, accumulator->finish_floats(measure, states + range * size, 1));
    for (size_t range = 0; !accumulator->finish_floats && range < count; range++) {
        if (ranges->phases)
            measure->now = ranges->phases[range];
        put(&out, range, accumulator->finish(measure, states + range * size));
    }
    rewind_to(measure->scratch, mark);
    bool has_doubt = *measure->has_doubt;
    *measure->has_doubt = false;
    return has_doubt;
}

static bool run_queue(const Run *run, const Measure *given, const Ranges *ranges, const Vector *out) {
    bool left_doubt = false;
    assert(!ranges->phases || !given->grid.fits); /* a twin's terms are decayed to one `now` */
#define DRIVE if (accumulator->merge) left_doubt = drive_queue(accumulator, measure, run, ranges, *out)
    WITH_QUICKEST(given)
#undef DRIVE
    return left_doubt;
}

/* A grid that need only hold one range's terms at a time, and so may fit where that of all the key's events
   does not. Cut into blocks as long as the longest range, the list has each range within two of them. */
static inline Grid grid_of_ranges(const Measure *measure, const Ranges *ranges) {
    enum { SHORTEST_BLOCK = 64 };
    Mark mark = measure->scratch->top;
    size_t block = SHORTEST_BLOCK, count = ranges->event_count;
    for (size_t range = 0; range < ranges->count; range++)
        block = larger(block, ranges->ends[range] - ranges->starts[range]);
    const Vector terms = new_column(measure->scratch, KIND_FLOAT, larger(block, ranges->late_count));
    for (size_t at = 0; at < ranges->late_count; at++)
        terms.words[at] = measure->values.words[ranges->late[at].event];
    Magnitudes late = magnitudes_of(terms.words, ranges->late_count), most = late;
    double last_total = 0;
    for (size_t at = 0; at < count; at += block) {
        gather(&terms, &measure->values, ranges->events + at, smaller(block, count - at));
        Magnitudes own = magnitudes_of(terms.words, smaller(block, count - at));
        most.total = fmax(most.total, late.total + last_total + own.total);
        most.least = fmin(most.least, own.least);
        last_total = own.total;
    }
    rewind_to(measure->scratch, mark);
    bool has_squares = measure->statistic == STATISTIC_VAR || measure->statistic == STATISTIC_STD;
    return grid_for(most, block + ranges->late_count, has_squares);
}

/* Only the ranges whose result is DOUBT. `first_rows` has their numbers among all. */
static inline Ranges doubted_ranges(Arena *scratch, const Ranges *all, const Word *results) {
    Ranges some = room_for_ranges(scratch, all->count, all->late_count);
    uint32_t *before = NEW(scratch, uint32_t, all->count + 1);
    some.events = all->events;
    some.event_count = all->event_count;
    for (size_t range = 0; range < all->count; range++) {
        before[range] = some.count;
        some.starts[some.count] = all->starts[range];
        some.ends[some.count] = all->ends[range];
        some.first_rows[some.count] = range;
        some.count += results[range].real == DOUBT;
    }
    before[all->count] = some.count;
    for (const Stay *stay = all->late; stay < all->late + all->late_count; stay++) {
        if (before[stay->first] < before[stay->past])
            some.late[some.late_count++] = (Stay){stay->event, before[stay->first], before[stay->past]};
    }
    return some;
}

/* Some of the ranges are ranges too, so settling a twin's doubts is as linear as the rest. */
static void merge_ranges(const Run *run, const Measure *given, const Ranges *ranges, const Vector *out) {
    Measure measure = *given;
    if (!measure.grid.fits && !ranges->phases && accumulator_of(measure.statistic, measure.kind)->twin)
        measure.grid = grid_of_ranges(given, ranges);
    if (!run_queue(run, &measure, ranges, out))
        return;
    Mark mark = run->scratch->top;
    Ranges doubted = doubted_ranges(run->scratch, ranges, out->words);
    Vector settled = new_vector(run->scratch, KIND_FLOAT, doubted.count);
    measure.grid.fits = false;
    run_queue(run, &measure, &doubted, &settled);
    for (size_t at = 0; at < doubted.count; at++)
        out->words[doubted.first_rows[at]] = settled.words[at];
    rewind_to(run->scratch, mark);
}
