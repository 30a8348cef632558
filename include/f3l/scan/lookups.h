/* A lookup for each event: one scan lists the keys to fetch, and a later one finds each key's newest row. */
#pragma once

#include "f3l/ops/frames.h"
#include "f3l/scan/bind.h"

/* Keys are listed only for a fetch, and a run that has all of its views makes none. */
static void run_unless_attached(Run *run, const Op_unless_attached *op) {
    if (run->attached == run->sizes.views)
        run->next = (const Header *)(run->code + op->end);
}

/* The next power of two above. A list always has the room that its length gives, which so is not stored. */
static inline size_t room_for_keys(size_t count) { return (size_t)2 << (63 - __builtin_clzll(count | 1)); }

/* Adds each vector of events to the list in its slot, which starts as null. Only this op has that list. */
static void run_list_keys(Run *run, const Op_list_keys *op) {
    const size_t count = event_count(run);
    for (size_t part = 0; count && part < op->keys.count; part++) {
        const Vector *keys = run->vectors + items_of(run, op->keys)[part];
        const Vector slot = slots_from(run, items_of(run, op->lists)[part], KIND_COLLECTION);
        Collection *list = is_null(&slot, 0) ? NULL : (Collection *)slot.words->collection;
        const size_t held = list ? list->length : 0;
        if (!list || held + count >= room_for_keys(held)) {
            Collection *grown = new_list(run->kept, keys->kind, room_for_keys(held + count));
            for (size_t at = 0; at < held; at++)
                put(&grown->items, at, value_at(&list->items, at));
            put(&slot, 0, collection_value(list = grown));
        }
        for (size_t at = 0; at < count; at++)
            put(&list->items, held + at, value_at(keys, at));
        list->length = held + count;
    }
}

/* For each lane, its key's newest row and the part that has it, which is NULL where there is none. */
typedef struct {
    const Part **parts;
    uint32_t *rows;
    const Part *only; /* NULL unless the view has no other */
    bool is_whole;    /* every lane is known to have a row */
} Found;

/* Takes the span's newest row that is known at `now`, unless the lane has one as new. */
static inline void take_if_newer(const Run *run, const Op_find_newest *op, Span span, Found found,
                                 size_t lane) {
    const Part *part = span.part, *held = found.parts[lane];
    if (!span.count || (held && !part->times))
        return;
    const int64_t now = run->slots[op->now].integer;
    uint32_t later = 0;
    if (part->times)
        count_since(part->times + span.first, span.count, &now, 1, &later);
    for (size_t row = span.first + later; row < span.first + span.count; row++) {
        if (held && held->times[found.rows[lane]].integer >= part->times[row].integer)
            return;
        const Vector *arrivals = op->arrived.count ? part->columns + *items_of(run, op->arrived) : NULL;
        const Value arrived = arrivals ? stored_value(arrivals, row) : int_value(INT64_MIN);
        if (!part->times || (!arrived.null && arrived.word.integer < now)) {
            found.parts[lane] = part;
            found.rows[lane] = row;
            return;
        }
    }
}

/* A catalog in one part needs no search, and without a branch its cache misses overlap. */
static inline bool take_first_rows(const Part *part, const uint32_t *ids, size_t count, Found found) {
    const uint32_t *starts = part->segment->starts;
    bool is_whole = true;
    for (size_t lane = 0; lane < count; lane++) {
        const bool is_found = (ids[lane] != 0) & (starts[ids[lane] + 1] > starts[ids[lane]]);
        found.rows[lane] = starts[ids[lane]] & -(uint32_t)is_found;
        found.parts[lane] = (const Part *)((uintptr_t)part & -(uintptr_t)is_found);
        is_whole &= is_found;
    }
    return is_whole;
}

static inline void find_newest(Run *run, const Op_find_newest *op, const Vector *const *keys, size_t count,
                               Found *found) {
    const View *view = run->views + op->view;
    uint32_t *ids = NEW(run->scratch, uint32_t, count);
    assert(op->view < run->attached);
    if (view->keys) {
        find_in_index(view->keys, run->scratch, keys, count, ids);
        for (size_t lane = 0; lane < count; lane++) {
            const History *history = view->histories[ids[lane]];
            for (size_t at = 0; at < history->span_count; at++)
                take_if_newer(run, op, history->spans[at], *found, lane);
        }
        return;
    }
    found->only = view->count == 1 && view->parts->segment->count ? view->parts : NULL;
    for (size_t at = view->count; at--;) {
        const Part *part = view->parts + at;
        find_in_index(&part->segment->index, run->scratch, keys, count, ids);
        if (found->only && !part->times) {
            found->is_whole = take_first_rows(part, ids, count, *found);
            return;
        }
        for (size_t lane = 0; lane < count; lane++)
            take_if_newer(run, op, span_of_id(part, ids[lane]), *found, lane);
    }
}

static inline Found none_found(Arena *arena, size_t count) {
    return (Found){NEW_ZEROS(arena, const Part *, count), NEW_ZEROS(arena, uint32_t, count)};
}

/* The target is no vector of values: its words are a `Found`. A search passes over the rows that have yet to
   arrive, however many, so with `arrived` each key is searched for once. */
static void run_find_newest(Run *run, const Op_find_newest *op) {
    const size_t count = run->frames[op->frame].width;
    const Vector **keys = vectors_in(run, op->keys);
    Found *found = NEW(arena_of(run, op->frame), Found, 1);
    *found = none_found(arena_of(run, op->frame), count);
    run->vectors[op->target] = (Vector){(Word *)found};
    if (!op->arrived.count)
        return find_newest(run, op, keys, count, found);
    const Frame distinct = distinct_frame(run->scratch, run->scratch, keys, op->keys.count, count);
    Found once = none_found(run->scratch, distinct.width);
    keys = vectors_at(run->scratch, keys, op->keys.count, distinct.row_of_lane, distinct.width);
    find_newest(run, op, keys, distinct.width, &once);
    for (size_t lane = 0; lane < count; lane++) {
        found->parts[lane] = once.parts[distinct.lane_of_row[lane]];
        found->rows[lane] = once.rows[distinct.lane_of_row[lane]];
    }
}

/* Codes spare the filters and matches that follow a hash of each value. */
static inline void gather_codes(Arena *arena, Vector *to, const Vector *column, Found found, size_t count) {
    uint8_t *restrict codes = NEW(arena, uint8_t, count + CODE_WIDTH);
    for (size_t lane = 0; lane < count; lane++)
        codes[lane] = column->codes[found.rows[lane]] & -(found.parts[lane] != NULL);
    to->codes = codes;
    to->dictionary = column->dictionary;
    to->code_count = column->code_count;
    decode_to(to->words, NULL, to, count);
}

/* A column of those rows. One that failed is all null. */
static void run_read_newest(Run *run, const Op_read_newest *op) {
    new_register(run, op->target, op->frame, op->kind);
    const Vector out = run->vectors[op->target];
    const Found found = *(const Found *)run->vectors[op->found].words;
    const size_t count = run->frames[op->frame].width;
    const Vector *only = found.only ? found.only->columns + op->column : NULL;
    if (!only || !only->words) {
        for (size_t lane = 0; lane < count; lane++) {
            const Part *part = found.parts[lane];
            put(&out, lane, part ? stored_value(part->columns + op->column, found.rows[lane]) : NULL_VALUE);
        }
        return;
    }
    /* A later op may overwrite floats in place, which would leave their codes behind. */
    const bool is_coded = only->codes && !only->nulls && op->kind != KIND_FLOAT;
    if (is_coded)
        gather_codes(arena_of(run, op->frame), run->vectors + op->target, only, found, count);
    else
        gather(&out, only, found.rows, count);
    if (found.is_whole && !only->nulls) {
        run->vectors[op->target].nulls = NULL;
        return;
    }
    for (size_t lane = 0; lane < count; lane++) {
        if (is_coded || !found.parts[lane])
            put(&out, lane, found.parts[lane] ? word_value(out.words[lane]) : NULL_VALUE);
    }
}
