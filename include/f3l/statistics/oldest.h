/* The oldest k values that are not null, oldest first. */
#pragma once

#include "f3l/statistics/ends.h"

/* Events mostly come newest first, so each puts another out. The items are therefore newest first too, and
   only the last k of them count. Those in front are dropped k or more at a time. */
typedef struct {
    Latest all;
    size_t room;
} Oldest;

static inline void start_oldest(const Measure *measure, void *oldest) { *(Oldest *)oldest = (Oldest){0}; }

static inline Latest last_items(const Measure *measure, const Oldest *it) {
    const size_t k = measure->parameter.bits;
    return it->all.length <= k ? it->all : (Latest){it->all.items + it->all.length - k, k};
}

static inline size_t count_older(const Measure *measure, Latest among, Dated item) {
    if (!among.length || !comes_before(measure, item, among.items[among.length - 1]))
        return 0;
    size_t older = 0;
    for (size_t left = among.length, half; left; left -= half) {
        half = (left + 1) / 2;
        older += comes_before(measure, item, among.items[among.length - older - half]) ? half : 0;
    }
    return older;
}

static inline void offer_to_oldest(const Measure *measure, Oldest *it, Dated item) {
    const Latest counted = last_items(measure, it);
    const size_t k = measure->parameter.bits, older = count_older(measure, counted, item);
    Latest *all = &it->all;
    if (older == k)
        return;
    if (all->length == it->room && all->length >= 2 * k) {
        memcpy(all->items, counted.items, k * sizeof(Dated));
        all->length = k;
    } else if (all->length == it->room) {
        all->items = with_room(measure, all->items, all->length, sizeof(Dated));
        it->room = larger(2 * all->length, 1);
    }
    Dated *place = all->items + all->length++ - older;
    memmove(place + 1, place, older * sizeof(Dated));
    *place = (Dated){owned(measure, word_value(item.word)).word, item.recency};
}

static inline void add_to_oldest(const Measure *measure, void *oldest, uint32_t event) {
    if (!is_null(&measure->values, event))
        offer_to_oldest(measure, oldest, dated_at(measure, event));
}

static inline void merge_oldest(const Measure *measure, void *oldest, const void *other) {
    const Latest given = last_items(measure, other);
    for (size_t at = 0; at < given.length; at++)
        offer_to_oldest(measure, oldest, given.items[at]);
}

static inline bool remove_from_oldest(const Measure *measure, void *oldest, uint32_t event) {
    const Latest it = last_items(measure, oldest);
    return is_null(&measure->values, event) ||
           (it.length && recency_of(measure, event) > it.items[0].recency);
}

static inline void transcribe_oldest(const Measure *measure, void *oldest, Tape *tape, Type type) {
    Latest it = last_items(measure, oldest);
    transcribe_latest(measure, &it, tape, type);
    if (tape->is_reading)
        *(Oldest *)oldest = (Oldest){it, it.length};
}

static inline Value finish_oldest(const Measure *measure, const void *oldest) {
    const Latest it = last_items(measure, oldest);
    Collection *list = list_without_nulls(measure, it.length);
    for (size_t at = 0; at < it.length; at++)
        list->items.words[at] = it.items[it.length - 1 - at].word;
    return collection_value(list);
}

static inline Value oldest_values(const Measure *measure, const uint32_t *events, size_t size) {
    const Vector values = measure->values;
    size_t k = smaller(measure->parameter.bits, size), length = 0;
    Collection *list = list_without_nulls(measure, k);
    for (size_t at = size; at-- && length < k;) {
        list->items.words[length] = values.words[events[at]];
        length += !is_null(&values, events[at]);
    }
    list->length = length;
    return collection_value(list);
}

static const Accumulator OLDEST = {sizeof(Oldest), start_oldest, add_to_oldest, merge_oldest,
                                   remove_from_oldest, finish_oldest, .of_list = oldest_values,
                                   .transcribe = transcribe_oldest, .is_large = true};
