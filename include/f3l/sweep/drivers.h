/* Choosing how to take a statistic of each range: by a queue, by sliding, or one range at a time. */
#pragma once

#include "f3l/scan/groups.h"
#include "f3l/statistics/sliders.h"
#include "f3l/sweep/queue.h"

/* One range at a time, as a request would take it. This alone heeds the measure's groups. */
static void list_ranges(Run *run, const Measure *given, const Ranges *ranges, const Vector *out) {
    Mark mark = run->scratch->top;
    Measure measure = *given;
    Stay *staying = NEW(run->scratch, Stay, ranges->late_count);
    uint32_t *merged = NEW(run->scratch, uint32_t, ranges->event_count + ranges->late_count);
    for (size_t range = 0, come = 0, count = 0; range < ranges->count; range++) {
        leave_if_stopped(run);
        while (come < ranges->late_count && ranges->late[come].first == range)
            staying[count++] = ranges->late[come++];
        size_t at = ranges->starts[range], end = ranges->ends[range], kept = 0;
        uint32_t size = size_of_range(ranges, range), *to = merged;
        for (const Stay *stay = staying; stay < staying + count; stay++) {
            if (stay->past == range)
                continue;
            while (at < end && ranges->events[at] < stay->event)
                *to++ = ranges->events[at++];
            *to++ = stay->event;
            staying[kept++] = *stay;
        }
        count = kept;
        if (count)
            memcpy(to, ranges->events + at, (end - at) * sizeof *to);
        if (ranges->phases)
            measure.now = ranges->phases[range];
        run->scan.partition.by = NULL; /* it knows a list by its address, and these are reused */
        Vector result = from_row(*out, range);
        measure_windows(run, &measure, one_window(count ? merged : ranges->events + at, &size), &result);
    }
    rewind_to(run->scratch, mark);
}

/* Each event enters once and leaves once. All have left in the end, as if for one more range. */
static void slide_ranges(Run *run, const Slider *slider, const Measure *measure, const Ranges *ranges,
                         const Vector *out) {
    Arena *scratch = run->scratch;
    Mark mark = scratch->top;
    const size_t listed = ranges->event_count, late_count = ranges->late_count;
    uint32_t *events = NEW(scratch, uint32_t, listed + late_count);
    uint32_t *past_of_event = NEW(scratch, uint32_t, event_count(run));
    memcpy(events, ranges->events, listed * sizeof *events);
    for (size_t at = 0; at < late_count; at++) {
        events[listed + at] = ranges->late[at].event;
        past_of_event[events[listed + at]] = ranges->late[at].past;
    }
    const Piles leaving = pile_up(scratch, events + listed, late_count, past_of_event, ranges->count + 1);
    void *state = slider->open(measure, events, listed + late_count, event_count(run));
    for (size_t range = 0, start = 0, end = 0, come = 0;; range++) {
        leave_if_stopped(run);
        size_t next_start = range < ranges->count ? ranges->starts[range] : end;
        while (start < smaller(next_start, end))
            slider->change(state, events[start++], -1);
        for (size_t at = leaving.starts[range]; at < leaving.starts[range + 1]; at++)
            slider->change(state, leaving.items[at], -1);
        if (range == ranges->count)
            break;
        start = next_start;
        for (end = larger(start, end); end < ranges->ends[range]; end++)
            slider->change(state, events[end], 1);
        while (come < late_count && ranges->late[come].first == range)
            slider->change(state, ranges->late[come++].event, 1);
        put(out, range, slider->finish(measure, state));
    }
    rewind_to(scratch, mark);
}

/* Taking one range at a time is as quick as any other way until an event is in about so many. */
enum { MOST_OVERLAP = 12 };

static inline bool overlap_at_most(const Ranges *ranges, size_t times) {
    uint64_t total = 0;
    for (size_t range = 0; range < ranges->count; range++)
        total += size_of_range(ranges, range);
    return total / times <= ranges->event_count + ranges->late_count;
}

static inline bool is_best_listed(const Measure *measure, const Ranges *ranges) {
    const Accumulator *accumulator = accumulator_of(measure->statistic, measure->kind);
    if (slider_of(measure->statistic))
        return overlap_at_most(ranges, MOST_OVERLAP);
    if (has_small_states(accumulator)) /* `first` and `last` need not look at every event of a list */
        return accumulator->of_list && overlap_at_most(ranges, MOST_OVERLAP);
    const size_t k = smaller(measure->parameter.bits, UINT16_MAX), least = MOST_OVERLAP * MOST_OVERLAP;
    switch (measure->statistic) {
    case STATISTIC_LAST_K:
    case STATISTIC_LAST_K_WITH_NULLS:
    case STATISTIC_FIRST_K: /* a list stops at the k-th value, and a merge takes up to k * k steps */
        return !ranges->late_count || overlap_at_most(ranges, least + k * k);
    case STATISTIC_LAST_K_DISTINCT: return overlap_at_most(ranges, least + k * k);
    case STATISTIC_LARGEST_K: return overlap_at_most(ranges, least + MOST_OVERLAP * k);
    case STATISTIC_ITEM_SUM:
    case STATISTIC_ITEM_MEAN: return overlap_at_most(ranges, least);
    default: return true;
    }
}

/* Writes the statistic of each range to `out`, and may write SIMD_WIDTH - 1 floats more. */
static void aggregate_ranges(Run *run, const Measure *measure, const Ranges *ranges, const Vector *out) {
    assert(!measure->groups);
    leave_if_stopped(run);
    if (measure->statistic == STATISTIC_COUNT) {
        for (size_t range = 0; range < ranges->count; range++)
            out->words[range].real = size_of_range(ranges, range);
    } else if (is_best_listed(measure, ranges)) {
        list_ranges(run, measure, ranges, out);
    } else if (slider_of(measure->statistic)) {
        slide_ranges(run, slider_of(measure->statistic), measure, ranges, out);
    } else {
        merge_ranges(run, measure, ranges, out);
    }
}
