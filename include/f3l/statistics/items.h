/* Sums and means of lists of floats, item by item. Each item has the bits that sum.h gives a column. */
#pragma once

#include "f3l/statistics/sum.h"

typedef struct {
    Total *totals;
    size_t length;
    int64_t lists;  /* that are not null */
    bool is_ragged; /* whether their lengths differ, in which case it has no totals */
} ItemTotals;

static inline Statistic item_statistic(const Measure *measure) {
    return measure->statistic == STATISTIC_ITEM_SUM ? STATISTIC_SUM : STATISTIC_MEAN;
}

static inline void start_item_totals(const Measure *measure, void *it) {
    *(ItemTotals *)it = (ItemTotals){0};
}

/* Counts more lists, and says whether there are totals to add them to. */
static inline bool admit_lists(const Measure *measure, ItemTotals *it, ItemTotals more) {
    if (more.is_ragged || (it->lists && more.length != it->length)) {
        *it = (ItemTotals){.lists = it->lists, .is_ragged = true};
    } else if (!it->lists) {
        *it = (ItemTotals){NEW(boxes_of(measure), Total, more.length), more.length};
        for (size_t at = 0; at < it->length; at++)
            it->totals[at] = NO_TOTAL;
    }
    it->lists += more.lists;
    return !it->is_ragged;
}

OUT_OF_LINE void add_to_item_totals(const Measure *measure, void *state, uint32_t event) {
    ItemTotals *it = state;
    const Collection *list = measure->values.words[event].collection;
    if (is_null(&measure->values, event) || !admit_lists(measure, it, (ItemTotals){NULL, list->length, 1}))
        return;
    const Measure of_items = {STATISTIC_SUM, .values = list->items};
    for (size_t at = 0; at < it->length; at++)
        add_to_total(&of_items, it->totals + at, at);
}

OUT_OF_LINE void merge_item_totals(const Measure *measure, void *state, const void *given) {
    ItemTotals *it = state;
    const ItemTotals *other = given;
    if (!other->lists || !admit_lists(measure, it, *other))
        return;
    for (size_t at = 0; at < it->length; at++)
        merge_totals(measure, it->totals + at, other->totals + at);
}

static inline bool remove_from_item_totals(const Measure *measure, void *state, uint32_t event) {
    ItemTotals *it = state;
    if (is_null(&measure->values, event))
        return true;
    const Collection *list = measure->values.words[event].collection;
    const Measure of_items = {STATISTIC_SUM, .values = list->items};
    bool holds = !it->is_ragged && list->length == it->length && --it->lists > 0;
    for (size_t at = 0; holds && at < it->length; at++)
        holds = remove_from_total(&of_items, it->totals + at, at);
    return holds;
}

static inline void transcribe_item_totals(const Measure *measure, void *state, Tape *tape, Type type) {
    ItemTotals *it = state;
    it->lists = transcribed(tape, it->lists, 0, INT32_MAX);
    it->is_ragged = transcribed(tape, it->is_ragged, 0, 1);
    it->length = transcribed(tape, it->length, 0, bytes_left(tape));
    it->totals = tape->is_reading ? NEW(tape->arena, Total, it->length) : it->totals;
    for (size_t at = 0; at < it->length; at++) {
        if (tape->is_reading)
            it->totals[at] = NO_TOTAL;
        transcribe_total(measure, it->totals + at, tape, type);
    }
}

OUT_OF_LINE Value finish_item_totals(const Measure *measure, const void *state) {
    const ItemTotals *it = state;
    if (!it->lists || it->is_ragged)
        return NULL_VALUE;
    const Measure of_item = {item_statistic(measure)};
    Collection *list = new_list(measure->kept, KIND_FLOAT, it->length);
    for (size_t at = 0; at < it->length; at++)
        put(&list->items, at, finish_total(&of_item, it->totals + at));
    return collection_value(list);
}

/* The quick way of grid.h, for SIMD_WIDTH items side by side. Each item has a grid of its own. */
typedef struct {
    Reals total, negated_least, grid, high, low, count;
} ItemParts;

ALWAYS_INLINE void note_items(ItemParts *it, Reals items) {
    note_magnitudes(items, &it->total, &it->negated_least);
}

ALWAYS_INLINE void add_items(ItemParts *it, Reals items) {
    Reals reals = keep(items == items, items), high = ON_GRID(reals, it->grid);
    it->high += high;
    it->low += reals - high;
    it->count += truth(items == items);
}

ALWAYS_INLINE void for_items(const Word *const *lists, size_t count, size_t length, ItemParts *parts,
                             void (*take)(ItemParts *, Reals)) {
    const size_t whole = length / SIMD_WIDTH, rest = length % SIMD_WIDTH;
    for (size_t list = 0; list < count; list++) {
        const Word *words = lists[list];
        for (size_t at = 0; at < whole; at++, words += SIMD_WIDTH)
            take(parts + at, load(words));
        if (rest)
            take(parts + whole, (Reals){words[0].real, words[rest / 2].real, words[rest - 1].real});
    }
}

static inline Value exact_item(Statistic statistic, const Word *const *lists, size_t count, size_t item) {
    Measure of_item = {statistic};
    Total total = NO_TOTAL;
    for (size_t list = 0; list < count; list++) {
        of_item.values.words = (Word *)lists[list];
        add_to_total(&of_item, &total, item);
    }
    return finish_total(&of_item, &total);
}

static inline Value total_of_lists(const Measure *measure, const Word *const *lists, size_t count,
                                   size_t length) {
    const Statistic statistic = item_statistic(measure);
    const size_t blocks = round_up(length, SIMD_WIDTH) / SIMD_WIDTH;
    ItemParts *parts = NEW_LINES(measure->scratch, ItemParts, blocks);
    bool *fits = NEW(measure->scratch, bool, length);
    for (size_t at = 0; at < blocks; at++)
        parts[at] = (ItemParts){.negated_least = splat(-INFINITY)};
    for_items(lists, count, length, parts, note_items);
    for (size_t item = 0; item < length; item++) {
        ItemParts *it = parts + item / SIMD_WIDTH;
        const size_t lane = item % SIMD_WIDTH;
        const Grid grid = grid_for((Magnitudes){it->total[lane], -it->negated_least[lane]}, count, false);
        it->grid[lane] = grid.values;
        fits[item] = grid.fits;
    }
    for_items(lists, count, length, parts, add_items);
    Collection *result = new_list(measure->kept, KIND_FLOAT, length);
    for (size_t at = 0; at < blocks; at++)
        store(result->items.words + at * SIMD_WIDTH,
              total_of(measure, statistic, parts[at].high + parts[at].low, parts[at].count));
    for (size_t item = 0; item < length; item++) {
        if (RARELY(!fits[item]))
            put(&result->items, item, exact_item(statistic, lists, count, item));
    }
    return collection_value(result);
}

OUT_OF_LINE Value item_totals_of(const Measure *measure, const uint32_t *events, size_t size) {
    Mark mark = measure->scratch->top;
    const Word **lists = NEW(measure->scratch, const Word *, size);
    size_t count = 0, length = 0;
    bool is_ragged = false;
    for (size_t at = 0; at < size && !is_ragged; at++) {
        if (is_null(&measure->values, events[at]))
            continue;
        const Collection *list = measure->values.words[events[at]].collection;
        is_ragged = count && list->length != length;
        length = list->length;
        lists[count++] = list->items.words;
    }
    Value result = count && !is_ragged ? total_of_lists(measure, lists, count, length) : NULL_VALUE;
    rewind_to(measure->scratch, mark);
    return result;
}

static const Accumulator ITEM_TOTALS = {sizeof(ItemTotals), start_item_totals, add_to_item_totals,
                                        merge_item_totals, remove_from_item_totals, finish_item_totals,
                                        .of_list = item_totals_of, .transcribe = transcribe_item_totals,
                                        .is_large = true};
