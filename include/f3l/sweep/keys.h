/* A sweep's loop over keys, and what it finds once for each key's rows. */
#pragma once

#include "f3l/ops/frames.h"
#include "f3l/scan/bind.h"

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
    sweep->rows_by_id = one_pile(run->scratch, new_sequence(run->scratch, sweep->count), sweep->count);
    sweep->id_of_event = NULL;
    sweep->ranges = room_for_ranges(run->scratch, sweep->count, count);
    sweep->range_of_row = NEW(run->scratch, uint32_t, sweep->count);
    run->scan.edges[0] = 0;
    run->scan.edges[1] = count;
    make_room_for_selections(run);
}

/* Until the next key or match, a row sees only the events whose `keys` equal its `fields`. */
static void run_match_rows(Run *run, const Op_match_rows *op) {
    Sweep *sweep = &run->sweep;
    Arena *scratch = run->scratch;
    const Vector **fields = vectors_in(run, op->fields);
    fields = vectors_at(scratch, fields, op->fields.count, sweep->rows, sweep->count);
    uint32_t *id_of_row = NEW(scratch, uint32_t, sweep->count);
    uint32_t *id_of_event = NEW(scratch, uint32_t, event_count(run));
    Index index = build_index(scratch, scratch, fields, op->fields.count, sweep->count, id_of_row);
    find_in_index(&index, scratch, vectors_in(run, op->keys), event_count(run), id_of_event);
    const uint32_t *rows = new_sequence(scratch, sweep->count);
    sweep->rows_by_id = pile_up(scratch, rows, sweep->count, id_of_row, index.count);
    sweep->id_of_event = id_of_event;
}
