/* A gauge is a size of a request's inputs, from which a budget's counts follow. It is a float in a slot.
   f3l/plan/budget/ says what is counted. */
#pragma once

#include "f3l/scan/bind.h"

/* The most items, and the most bytes of a text, in any of some values. */
typedef struct {
    size_t items, text;
} Largest;

/* Looks only for the texts that would be longer. Going through the events cost user-20k 12%. */
static inline void note_longest_coded(Largest *largest, const Vector *texts, size_t first, size_t end) {
    for (size_t code = 1; code < texts->code_count; code++) {
        const size_t length = texts->dictionary[code].text->length;
        if (length > largest->text && memchr(texts->codes + first, code, end - first))
            largest->text = length;
    }
}

static void note_largest(Largest *largest, const Vector *values, size_t first, size_t end) {
    if (values->kind != KIND_TEXT && values->kind != KIND_COLLECTION)
        return;
    if (values->kind == KIND_TEXT && values->codes && values->code_count <= 2 * (end - first))
        return note_longest_coded(largest, values, first, end);
    uint64_t last = 0;
    for (size_t at = first; at < end; at++) {
        if (values->words ? is_null(values, at) : !values->codes[at])
            continue;
        Word word = values->words ? values->words[at] : values->dictionary[values->codes[at]];
        if (values->kind == KIND_TEXT) {
            largest->text = larger(largest->text, word.text->length);
        } else if (word.bits != last && word.collection->length) {
            const Collection *collection = word.collection;
            largest->items = larger(largest->items, collection->length);
            note_largest(largest, &collection->items, 0, collection->length);
            if (collection->keys.words)
                note_largest(largest, &collection->keys, 0, collection->length);
        }
        last = word.bits;
    }
}

static inline void put_pair(Run *run, SlotRange targets, size_t pair, double first, double second) {
    run->slots[targets.first + 2 * pair].real = first;
    run->slots[targets.first + 2 * pair + 1].real = second;
}

static void run_gauge_rows(Run *run, const Op_gauge_rows *op) {
    run->slots[op->target].real = run->frames[FRAME_ROWS].width;
}

/* A `Largest` for each of the slots, and then for each of the frame's vectors. */
static void run_gauge_values(Run *run, const Op_gauge_values *op) {
    for (size_t at = 0; at < op->slots.count + op->vectors.count; at++) {
        Largest largest = {0};
        Vector values = at < op->slots.count
                            ? slots_from(run, items_of(run, op->slots)[at], items_of(run, op->kinds)[at])
                            : run->vectors[items_of(run, op->vectors)[at - op->slots.count]];
        note_largest(&largest, &values, 0, run->frames[op->frame].width);
        put_pair(run, op->targets, at, largest.items, largest.text);
    }
}

static inline const Vector *const *keys_of_lane(Run *run, const Op_gauge_events *op, size_t lane) {
    const size_t width = op->slots.count + op->vectors.count;
    Vector *parts = NEW(run->scratch, Vector, width);
    const Vector **keys = NEW(run->scratch, const Vector *, width);
    for (size_t at = 0; at < width; at++) {
        parts[at] = op->slots.count
                        ? slots_from(run, items_of(run, op->slots)[at], items_of(run, op->kinds)[at])
                        : from_row(run->vectors[items_of(run, op->vectors)[at]],
                                   run->frames[op->frame].row_of_lane[lane]);
        keys[at] = parts + at;
    }
    return keys;
}

/* Raises each age's pair to the largest of the column's values from the first edge to that age's. */
static inline void gauge_column(const Vector *column, const uint32_t *edges, size_t ages, Word *pairs) {
    Largest largest = {0};
    for (size_t age = 0; age < ages; age++, pairs += 2) {
        note_largest(&largest, column, edges[age], edges[age + 1]);
        pairs[0].real = larger(pairs[0].real, largest.items);
        pairs[1].real = larger(pairs[1].real, largest.text);
    }
}

/* A pair for each of the ascending ages, about the events before `now` that are no older. The key is in
   slots, or else in vectors of rows, of whose distinct tuples the frame has a lane for each. A static
   source's key has only its newest row.

   The first pairs are how many such events the lanes' keys have, and how many the rows' keys have. Then each
   column has its own, which are its `Largest`. */
static void run_gauge_events(Run *run, const Op_gauge_events *op) {
    const View *view = run->views + op->view;
    const Frame *frame = run->frames + op->frame;
    const size_t ages = op->ages.count;
    Arena *scratch = run->scratch;
    const Mark start = scratch->top;
    int64_t *limits = NEW(scratch, int64_t, ages + 1);
    uint32_t *found = NEW(scratch, uint32_t, ages + 1), *rows = NEW_ZEROS(scratch, uint32_t, frame->width);
    Word *totals = run->slots + op->targets.first;
    limits[0] = run->slots[op->now].integer;
    for (size_t age = 0; age < ages; age++)
        limits[age + 1] = time_before(run->slots[op->now], run->slots[items_of(run, op->ages)[age]]);
    memset(totals, 0, op->targets.count * sizeof *totals);
    for (size_t row = 0; frame->lane_of_row && row < run->frames[FRAME_ROWS].width; row++)
        rows[frame->lane_of_row[row]]++;
    const Mark mark = scratch->top;
    for (size_t lane = 0; lane < frame->width; lane++, rewind_to(scratch, mark)) {
        const Vector *const *keys = keys_of_lane(run, op, lane);
        const History *history = view->keys ? history_of(view, scratch, keys) : NULL;
        const double sharing = frame->lane_of_row ? rows[lane] : run->frames[FRAME_ROWS].width;
        for (size_t part = 0; part < (history ? history->span_count : view->count); part++) {
            const Span span = history ? history->spans[part]
                                      : span_of_key(run, view->parts + view->count - 1 - part, keys);
            if (!span.count)
                continue;
            for (size_t edge = 0; edge <= ages; edge++)
                found[edge] = edge > 0;
            if (span.part->times)
                count_since(span.part->times + span.first, span.count, limits, ages + 1, found);
            for (size_t age = 0; age < ages; age++) {
                totals[2 * age].real += found[age + 1] - found[0];
                totals[2 * age + 1].real += (found[age + 1] - found[0]) * sharing;
            }
            for (size_t at = 0; at < op->columns.count; at++) {
                const Vector column = column_of(span, items_of(run, op->columns)[at]);
                if (column.words || column.codes)
                    gauge_column(&column, found, ages, totals + 2 * ages * (at + 1));
            }
            if (!span.part->times)
                break;
        }
    }
    rewind_to(scratch, start);
}

/* Starts a scan that has an event for each listed key, so that what a lookup finds can be measured. `times`
   lists the times of the events that the keys came from, and those past the age are left out. */
static void run_bind_listed(Run *run, const Op_bind_listed *op) {
    const Vector slots = slots_from(run, 0, KIND_COLLECTION);
    const bool has_keys = !is_null(&slots, op->times) && !is_null(&slots, *items_of(run, op->lists));
    const Collection *times = has_keys ? run->slots[op->times].collection : &(Collection){0};
    const int64_t oldest = time_before(run->slots[op->now], run->slots[op->age]);
    rewind_to(run->scratch, (Mark){0});
    uint32_t *kept = NEW(run->scratch, uint32_t, times->length + 1);
    size_t count = 0;
    for (size_t at = 0; at < times->length; at++) {
        kept[count] = at;
        count += is_null(&times->items, at) || times->items.words[at].integer >= oldest;
    }
    run->frames[FRAME_EVENTS].width = count;
    for (size_t part = 0; part < op->targets.count; part++) {
        const Kind kind = items_of(run, op->kinds)[part];
        const Vector *keys = new_register(run, op->targets.first + part, FRAME_EVENTS, kind);
        for (size_t at = 0; at < count; at++)
            put(keys, at, value_at(&run->slots[items_of(run, op->lists)[part]].collection->items, kept[at]));
    }
}

static inline bool any_above(const Run *run, SlotList counts, Slot most) {
    const Slot *slots = items_of(run, counts);
    const double limit = run->slots[most].real;
    Masks above = {0};
    for (size_t at = 0; at < counts.count; at += SIMD_WIDTH)
        above |= load_at(run->slots, slots + at) > limit;
    return above[0] | above[1] | above[2] | above[3];
}

/* Pauses only if some count is over the budget. */
static void run_checkpoint(Run *run, const Op_checkpoint *op) {
    if (any_above(run, op->events, op->most_events) || any_above(run, op->bytes, op->most_bytes))
        pause_walk(run, op->pause);
}
