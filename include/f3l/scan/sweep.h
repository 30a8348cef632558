/* A backfill's sweep. A key's events are filtered once for all of its rows. Each row's window is then a
   range of the selection, and rows that have the same range share one aggregate. */
#pragma once

#include "f3l/scan/groups.h"
#include "f3l/scan/tree.h"

static inline void enter_key(Run *run) {
    const Op_begin_keys *op = (const Op_begin_keys *)run->loop.begin;
    Sweep *sweep = &run->sweep;
    const uint32_t *starts = sweep->by_key.starts;
    while (sweep->key < sweep->by_key.index.count && starts[sweep->key] == starts[sweep->key + 1])
        sweep->key++;
    if (sweep->key == sweep->by_key.index.count) {
        run->next = (const Header *)(run->code + op->end);
        return;
    }
    leave_if_stopped(run);
    sweep->rows = sweep->by_key.order + starts[sweep->key];
    sweep->count = starts[sweep->key + 1] - starts[sweep->key];
    Slot slot = op->loaded.first;
    for (size_t at = 0; at < op->keys.count; at++)
        load_slot(run, slot++, run->vectors + items_of(run, op->keys)[at], sweep->rows[0]);
    load_slot(run, slot++, run->vectors + op->now, sweep->rows[0]);
    load_slot(run, slot, run->vectors + op->now, sweep->rows[sweep->count - 1]);
    run->next = run->loop.body;
}

/* Runs the ops up to `end` once for each key of the rows. `loaded` gets the key, and then its rows'
   latest and earliest time. */
static void run_begin_keys(Run *run, const Op_begin_keys *op) {
    const Vector *now = run->vectors + op->now, **keys = vectors_in(run, op->keys);
    Segment by_key =
        group_rows(run->kept, run->scratch, keys, op->keys.count, now, run->frames[FRAME_ROWS].width);
    run->sweep = (Sweep){.by_key = by_key, .times = now->words};
    run->loop = (Loop){.begin = &op->header, .body = run->next};
    enter_key(run);
}

static void run_next_key(Run *run, const Op_next_key *op) {
    run->sweep.key++;
    enter_key(run);
}

/* As `find_edges`, for each row. The scan's own two edges, 0 and 1, then span all of its events. */
static void run_find_row_edges(Run *run, const Op_find_row_edges *op) {
    enum { AT_ONCE = 16 };
    Sweep *sweep = &run->sweep;
    size_t count = event_count(run);
    sweep->edges = NEW(run->scratch, uint32_t, op->ages.count * sweep->count);
    for (size_t edge = 0; edge < op->ages.count; edge++) {
        Word age = run->slots[items_of(run, op->ages)[edge]];
        for (size_t first = 0; first < sweep->count; first += AT_ONCE) {
            size_t size = smaller(sweep->count - first, AT_ONCE);
            uint32_t *found = sweep->edges + edge * sweep->count + first;
            int64_t limits[AT_ONCE];
            for (size_t at = 0; at < size; at++) {
                limits[at] = time_before(sweep->times[sweep->rows[first + at]], age);
                found[at] = edge ? count : 0;
            }
            if (run->scan.times)
                count_since(run->scan.times, count, limits, size, found);
        }
    }
    sweep->starts = NEW(run->scratch, uint32_t, sweep->count + 1);
    sweep->ends = NEW(run->scratch, uint32_t, sweep->count + 1);
    sweep->range_of_row = NEW(run->scratch, uint32_t, sweep->count);
    run->scan.edges[0] = 0;
    run->scan.edges[1] = count;
    make_room_for_selections(run);
}

/* Each row's range of the selection: between two of its edges, and at most `limit` events. */
static void run_find_ranges(Run *run, const Op_find_ranges *op) {
    const Sweep sweep = run->sweep;
    const Selection selection = run->scan.selection;
    const uint32_t *nears = sweep.edges + op->near * sweep.count, *fars = sweep.edges + op->far * sweep.count;
    size_t limit = run->slots[op->limit].bits, count = 0, last_start = SIZE_MAX, last_end = 0;
    for (size_t row = 0; row < sweep.count; row++) {
        size_t start = rank_of(&selection, nears[row]);
        size_t end = smaller(rank_of(&selection, fars[row]), start + limit);
        assert(start <= end && (!row || (start >= last_start && end >= last_end)));
        sweep.starts[count] = start;
        sweep.ends[count] = end;
        count += (start != last_start) | (end != last_end);
        sweep.range_of_row[row] = count - 1;
        last_start = start;
        last_end = end;
    }
    run->sweep.range_count = count;
}

/* The measure of each range, written to its rows. */
static void run_sweep(Run *run, const Op_sweep *op) {
    const Sweep sweep = run->sweep;
    const Measure *measure = run->scan.measures + op->measure;
    const Vector target = run->vectors[op->target];
    Mark mark = run->scratch->top;
    Vector by_range = new_vector(run->scratch, target.kind, sweep.range_count);
    if (measure->statistic == STATISTIC_COUNT && !measure->groups) {
        for (size_t range = 0; range < sweep.range_count; range++)
            by_range.words[range].real = sweep.ends[range] - sweep.starts[range];
    } else {
        Tree tree = {&run->scan.selection, run->scan.older, run->scan.older + event_count(run)};
        size_t most = most_taken_in_order(measure);
        const uint32_t *events = run->scan.selection.events;
        for (size_t range = 0; range < sweep.range_count; range++) {
            leave_if_stopped(run);
            uint32_t start = sweep.starts[range], size = sweep.ends[range] - start;
            Vector out = from_row(by_range, range);
            if (size > most)
                from_tree(measure, &tree, start, start + size, &out);
            else
                measure_windows(run, measure, one_window(events + start, &size), &out);
        }
    }
    for (size_t row = 0; row < sweep.count; row++)
        target.words[sweep.rows[row]] = by_range.words[sweep.range_of_row[row]];
    for (size_t row = 0; target.nulls && row < sweep.count; row++)
        target.nulls[sweep.rows[row]] = by_range.nulls[sweep.range_of_row[row]];
    rewind_to(run->scratch, mark);
}
