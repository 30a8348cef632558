/* The driver for long windows in a backfill. A binary tree holds the state of each block of the selected
   events. Blocks are aligned to the key's first event, so a row's value depends on its own window and on
   nothing else. States are only ever merged: nothing is subtracted. */
#pragma once

#include "f3l/scan/select.h"
#include "f3l/statistics/statistic.h"

enum { LEAF_BITS = 4, MOST_LEVELS = 32 };

/* Positions count the key's events from its oldest. The events in reach are from `low` to `high`. */
typedef struct {
    const Selection *selection;
    size_t low, high;
    State *levels[MOST_LEVELS];
} Tree;

ALWAYS_INLINE bool has_tree(const Accumulator *it) { return it->merge && !it->of_list && !it->is_large; }

/* A window of more selected events than this uses the tree. */
static inline size_t most_taken_in_order(const Measure *given) {
    if (given->groups)
        return SIZE_MAX;
#define DRIVE if (has_tree(accumulator)) return 128
    WITH_ACCUMULATOR(given)
#undef DRIVE
    return SIZE_MAX;
}

ALWAYS_INLINE State state_between(const Accumulator *accumulator, const Measure *measure, const Tree *tree,
                                  size_t low, size_t high) {
    size_t start = rank_of(tree->selection, tree->high - smaller(high, tree->high));
    size_t end = rank_of(tree->selection, tree->high - larger(low, tree->low));
    State state;
    accumulator->start(measure, &state);
    for (size_t at = start; at < end; at++)
        accumulator->add(measure, &state, tree->selection->events[at]);
    return state;
}

static inline State *block_at(const Tree *tree, size_t level, size_t block) {
    assert(block << (LEAF_BITS + level) >= tree->low && (block + 1) << (LEAF_BITS + level) <= tree->high);
    return tree->levels[level] + (block - (tree->low >> (LEAF_BITS + level)));
}

/* A block that reaches beyond the events is never inside a window, so it gets no state. */
ALWAYS_INLINE void grow_tree(const Accumulator *accumulator, const Measure *measure, Tree *tree) {
    for (size_t level = 0, bits = LEAF_BITS; (size_t)1 << bits <= tree->high - tree->low; level++, bits++) {
        size_t past = tree->high >> bits;
        tree->levels[level] = NEW(measure->scratch, State, past - (tree->low >> bits));
        for (size_t block = round_up(tree->low, (size_t)1 << bits) >> bits; block < past; block++) {
            State *state = block_at(tree, level, block);
            if (level) {
                *state = *block_at(tree, level - 1, 2 * block + 1);
                accumulator->merge(measure, state, block_at(tree, level - 1, 2 * block));
            } else {
                *state = state_between(accumulator, measure, tree, block << bits, (block + 1) << bits);
            }
        }
    }
}

ALWAYS_INLINE void drive_tree(const Accumulator *accumulator, const Measure *measure, Tree *tree, size_t low,
                              size_t high, const Vector *out) {
    if (!tree->levels[0])
        grow_tree(accumulator, measure, tree);
    size_t first = round_up(low, 1 << LEAF_BITS) >> LEAF_BITS, last = high >> LEAF_BITS;
    assert(first < last);
    State all = state_between(accumulator, measure, tree, last << LEAF_BITS, high);
    State oldest = state_between(accumulator, measure, tree, low, first << LEAF_BITS);
    accumulator->merge(measure, &all, &oldest);
    for (size_t level = 0; first < last; level++, first /= 2, last /= 2) {
        if (first % 2)
            accumulator->merge(measure, &all, block_at(tree, level, first++));
        if (last % 2)
            accumulator->merge(measure, &all, block_at(tree, level, --last));
    }
    put_finished(accumulator, measure, &all, out, 0);
}

/* The measure of the selected events from `start` to `end`, which span more than two leaves. */
static void from_tree(const Measure *given, Tree *tree, size_t start, size_t end, const Vector *out) {
    size_t low = tree->high - 1 - tree->selection->events[end - 1];
    size_t high = tree->high - tree->selection->events[start];
#define DRIVE if (has_tree(accumulator)) drive_tree(accumulator, measure, tree, low, high, out)
    WITH_ACCUMULATOR(given)
#undef DRIVE
}
