/* The largest k values, largest first. */
#pragma once

#include "f3l/base/sort.h"
#include "f3l/statistics/accumulator.h"

typedef struct {
    Word *words;
    size_t length;
} Greatest;

static inline void start_largest(const Measure *measure, void *it) { *(Greatest *)it = (Greatest){0}; }

/* False where it is too small to be kept, as most are. */
static inline bool offer_word(const Measure *measure, Greatest *it, Word word) {
    const Kind kind = measure->values.kind;
    if (it->length < measure->parameter.bits)
        it->words = with_room(measure, it->words, it->length++, sizeof(Word));
    else if (compare(kind, word, it->words[it->length - 1]) <= 0)
        return false;
    size_t place = 0;
    for (size_t left = it->length - 1, half; left; left -= half) {
        half = (left + 1) / 2;
        place += compare(kind, it->words[place + half - 1], word) >= 0 ? half : 0;
    }
    memmove(it->words + place + 1, it->words + place, (it->length - 1 - place) * sizeof(Word));
    it->words[place] = owned(measure, word_value(word)).word;
    return true;
}

static inline void add_to_largest(const Measure *measure, void *largest, uint32_t event) {
    if (!is_null(&measure->values, event))
        offer_word(measure, largest, measure->values.words[event]);
}

static inline void merge_largest(const Measure *measure, void *largest, const void *state) {
    const Greatest *other = state;
    for (size_t at = 0; at < other->length && offer_word(measure, largest, other->words[at]);)
        at++;
}

static inline bool remove_from_largest(const Measure *measure, void *state, uint32_t event) {
    const Greatest *it = state;
    const Vector *values = &measure->values;
    return is_null(values, event) ||
           (it->length && compare(values->kind, values->words[event], it->words[it->length - 1]) < 0);
}

static inline void transcribe_largest(const Measure *measure, void *state, Tape *tape, Type type) {
    Greatest *it = state;
    it->length = transcribed(tape, it->length, 0, bytes_left(tape));
    it->words = tape->is_reading ? NEW(tape->arena, Word, it->length) : it->words;
    for (size_t at = 0; at < it->length; at++)
        transcribe_word(tape, it->words + at, type);
}

static inline Value finish_largest(const Measure *measure, const void *state) {
    const Greatest *it = state;
    Collection *list = list_without_nulls(measure, it->length);
    for (size_t at = 0; at < it->length; at++)
        list->items.words[at] = it->words[at];
    return collection_value(list);
}

static inline Greatest largest_by_sorting(const Measure *measure, const uint32_t *events, size_t size) {
    uint32_t *ascending = NEW(measure->scratch, uint32_t, size + 1);
    size_t count = 0;
    for (size_t at = 0; at < size; at++) {
        ascending[count] = events[at];
        count += !is_null(&measure->values, events[at]);
    }
    sort_by_value(measure->scratch, ascending, count, &measure->values);
    const size_t length = smaller(measure->parameter.bits, count);
    Greatest it = {NEW(measure->scratch, Word, length), length};
    for (size_t at = 0; at < length; at++)
        it.words[at] = measure->values.words[ascending[count - 1 - at]];
    return it;
}

/* Values that ascend would each move all k that are kept, so a long list is sorted instead. */
OUT_OF_LINE Value largest_values(const Measure *measure, const uint32_t *events, size_t size) {
    enum { MOST_INSERTED = 256 };
    Mark mark = measure->scratch->top;
    Greatest it = {0};
    if (smaller(measure->parameter.bits, size) > MOST_INSERTED) {
        it = largest_by_sorting(measure, events, size);
    } else {
        for (size_t at = 0; at < size; at++)
            add_to_largest(measure, &it, events[at]);
    }
    Value list = finish_largest(measure, &it);
    rewind_to(measure->scratch, mark);
    return list;
}

static const Accumulator LARGEST = {sizeof(Greatest), start_largest, add_to_largest, merge_largest,
                                    remove_from_largest, finish_largest, .of_list = largest_values,
                                    .transcribe = transcribe_largest, .is_large = true};
