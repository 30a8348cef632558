/* Scans whose events are no store's: the request's rows, or what is made of another scan's selection. */
#pragma once

#include "f3l/ops/frames.h"
#include "f3l/scan/bind.h"

/* Starts a scan without times. It has an event for each row, where the frame is the rows; one event, where it
   is the slots; and otherwise an event for each row of the loop's present lane. `sources` are vectors
   of rows. */
static void run_bind_rows(Run *run, const Op_bind_rows *op) {
    const uint32_t *rows = NULL;
    size_t count = run->frames[op->frame].width;
    rewind_to(run->scratch, (Mark){0});
    if (op->frame != FRAME_SLOTS && op->frame != FRAME_ROWS) {
        if (!run->loop.rows)
            sort_rows_by_lane(run);
        rows = rows_of_lane(&run->loop, &count);
    }
    run->frames[FRAME_EVENTS].width = count;
    run->scan.times = NULL;
    run->scan.is_joined = true;
    fill(new_register(run, op->times, FRAME_EVENTS, KIND_INT), count, NULL_VALUE);
    for (size_t at = 0; at < op->targets.count; at++) {
        const Vector *source = run->vectors + items_of(run, op->sources)[at];
        const VectorId target = op->targets.first + at;
        if (rows)
            gather(new_register(run, target, FRAME_EVENTS, source->kind), source, rows, count);
        else
            run->vectors[target] = (Vector){source->words, source->nulls, source->kind};
    }
}

static inline size_t length_at(const Vector *lists, size_t event) {
    return is_null(lists, event) ? 0 : lists->words[event].collection->length;
}

static inline size_t longest_at(const Vector *const *lists, size_t count, size_t event) {
    size_t longest = 0;
    for (size_t at = 0; at < count; at++)
        longest = larger(longest, length_at(lists[at], event));
    return longest;
}

/* Writes the events' items in turn. A list that is shorter than the event's longest is filled with null. */
static inline void lay_items(const Vector *to, const Vector *lists, const uint32_t *events, size_t count,
                             const uint32_t *sizes) {
    for (size_t at = 0, row = 0; at < count; row += sizes[at++]) {
        const size_t length = length_at(lists, events[at]);
        const Vector out = from_row(*to, row);
        for (size_t item = 0; item < length; item++)
            put(&out, item, value_at(&lists->words[events[at]].collection->items, item));
        if (length < sizes[at])
            fill((Vector[]){from_row(out, length)}, sizes[at] - length, NULL_VALUE);
    }
}

/* Fills the op's `items`, and gives the event that each row comes from. Past the limit there are no rows. */
static inline const uint32_t *explode(Run *run, const Op_derive *op, const uint32_t *events, size_t *count) {
    const Vector **lists = vectors_in(run, op->lists);
    uint32_t *sizes = NEW(run->scratch, uint32_t, *count);
    size_t total = 0;
    for (size_t at = 0; at < *count; at++)
        total += sizes[at] = smaller(longest_at(lists, op->lists.count, events[at]), UINT32_MAX);
    if (total > run->slots[op->most].bits)
        run->slots[op->is_over].real = 1;
    if (run->slots[op->is_over].real)
        total = *count = 0;
    run->frames[FRAME_EVENTS].width = total;
    for (size_t at = 0; at < op->lists.count; at++) {
        const Kind kind = items_of(run, op->kinds)[at];
        lay_items(new_register(run, op->items.first + at, FRAME_EVENTS, kind), lists[at], events, *count, sizes);
    }
    uint32_t *repeated = NEW(run->scratch, uint32_t, total), *to = repeated;
    for (size_t at = 0; at < *count; at++) {
        for (size_t item = 0; item < sizes[at]; item++)
            *to++ = events[at];
    }
    *count = total;
    return repeated;
}

/* Starts a scan of the last scan's selected events. With `lists`, each becomes one for each item. `sources`
   end with the times. Events that lie together are not copied. */
static void run_derive(Run *run, const Op_derive *op) {
    const uint32_t *events = run->scan.selection.events;
    size_t count = run->scan.selection.ends[0];
    const bool is_span = !op->lists.count && count && events[count - 1] - events[0] + 1 == count &&
                         events[0] % SIMD_WIDTH == 0; /* which leaves it a vector's padding */
    if (op->lists.count)
        events = explode(run, op, events, &count);
    run->frames[FRAME_EVENTS].width = count;
    for (size_t at = 0; at < op->targets.count; at++) {
        Vector source = run->vectors[items_of(run, op->sources)[at]];
        if (count < source.code_count) /* its dictionary would cost more than its events */
            source.codes = NULL;
        run->vectors[op->targets.first + at] =
            is_span ? from_row(source, events[0]) : reorder(run->scratch, &source, events, count);
    }
    run->scan.is_joined |= !is_span;
    run->scan.times = op->is_timed ? run->vectors[op->targets.first + op->targets.count - 1].words : NULL;
}
