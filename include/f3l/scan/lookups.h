/* A lookup for each event: an early scan lists the keys to fetch, and a later one finds each key's newest row. */
#pragma once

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

static inline Value stored_at(const Vector *column, size_t row) {
    if (column->words)
        return value_at(column, row);
    return column->codes && column->codes[row] ? word_value(column->dictionary[column->codes[row]]) : NULL_VALUE;
}

/* Makes `newest` the span's newest row that is known at `now`, unless it is as new already. */
static inline void take_if_newer(const Run *run, const Op_find_newest *op, Span span, Span *newest) {
    const Part *part = span.part;
    if (!span.count)
        return;
    if (!part->times) {
        *newest = newest->count ? *newest : span;
        return;
    }
    const int64_t now = run->slots[op->now].integer;
    uint32_t later;
    count_since(part->times + span.first, span.count, &now, 1, &later);
    for (size_t row = span.first + later; row < span.first + span.count; row++) {
        if (newest->count && newest->part->times[newest->first].integer >= part->times[row].integer)
            return;
        const Value arrived = op->arrived.count ? stored_at(part->columns + *items_of(run, op->arrived), row)
                                                : int_value(INT64_MIN);
        if (!arrived.null && arrived.word.integer < now)
            *newest = (Span){part, row, 1};
    }
}

/* The target's words point at a `Span` for each event, which starts at its key's newest row or is empty. */
static void run_find_newest(Run *run, const Op_find_newest *op) {
    const View *view = run->views + op->view;
    const size_t count = event_count(run);
    const Vector *out = new_register(run, op->target, FRAME_EVENTS, KIND_INT), **keys = vectors_in(run, op->keys);
    Span *found = NEW_ZEROS(run->scratch, Span, count);
    uint32_t *ids = NEW(run->scratch, uint32_t, count);
    assert(op->view < run->attached);
    if (view->keys) {
        find_in_index(view->keys, run->scratch, keys, count, ids);
        for (size_t event = 0; event < count; event++) {
            const History *history = view->histories[ids[event]];
            for (size_t at = 0; at < history->span_count; at++)
                take_if_newer(run, op, history->spans[at], found + event);
        }
    }
    for (const Part *part = view->parts + view->count; !view->keys && part != view->parts;) {
        find_in_index(&(--part)->segment->index, run->scratch, keys, count, ids);
        for (size_t event = 0; event < count; event++)
            take_if_newer(run, op, span_of_id(part, ids[event]), found + event);
    }
    for (size_t event = 0; event < count; event++)
        put(out, event, int_value((intptr_t)(found + event)));
}

/* A column of those rows. One that failed is all null. */
static void run_read_newest(Run *run, const Op_read_newest *op) {
    const Vector out = *new_register(run, op->target, FRAME_EVENTS, op->kind);
    const Word *found = run->vectors[op->found].words;
    for (size_t event = 0; event < event_count(run); event++) {
        const Span *row = (const Span *)found[event].bits;
        put(&out, event, row->count ? stored_at(row->part->columns + op->column, row->first) : NULL_VALUE);
    }
}
