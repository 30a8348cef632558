/* A request reads hundreds of entries, and few are in the processor's caches. One after another, each would
   wait for memory several times. So a loop over candidates' keys looks all of them up first, and then asks
   for each entry's rows a few lanes ahead. None of this has any effect but on speed. */
#pragma once

#include "f3l/summaries/outline.h"

enum { LANES_AHEAD = 2 };

/* The key in the bind's slots, or with a loop that of one of its lanes. False where it has a null. */
static inline bool key_of_bind(const Run *run, const Op_bind *bind, const Op_begin_lanes *loop, size_t lane,
                               Word *words, Key *key) {
    *key = (Key){run->views[bind->view].index, bind->keys.count, (const Kind *)items_of(run, bind->key_kinds),
                 words};
    for (size_t at = 0; at < key->width; at++) {
        Slot slot = items_of(run, bind->keys)[at];
        Vector vector = slots_from(run, slot, key->kinds[at]);
        if (loop && slot - loop->loaded.first < loop->loaded.count) {
            const uint32_t *rows = run->frames[loop->frame].row_of_lane;
            vector = run->vectors[items_of(run, loop->sources)[slot - loop->loaded.first]];
            vector = from_row(vector, rows ? rows[lane] : lane);
        }
        if (is_null(&vector, 0))
            return false;
        words[at] = vector.words[0];
    }
    return true;
}

/* For each lane, where its record is, and then where its rows are. */
static inline const Extent *find_rows(Run *run, const Op_bind *bind, const Op_begin_lanes *loop,
                                      size_t width) {
    Cache *cache = run->views[bind->view].cache;
    Extent *found = NEW_ZEROS(run->kept, Extent, 2 * (width + LANES_AHEAD));
    uint64_t *hashes = NEW(run->scratch, uint64_t, width);
    Word *words = NEW(run->scratch, Word, bind->keys.count);
    for (size_t lane = 0; lane < width; lane++) {
        Key key;
        hashes[lane] = key_of_bind(run, bind, loop, lane, words, &key) ? hash_of_key(key) : 0;
    }
    pthread_mutex_lock(&cache->lock);
    for (size_t lane = 0; cache->buckets && lane < width; lane++)
        __builtin_prefetch(bucket_for(cache, hashes[lane]));
    for (size_t lane = 0; cache->buckets && lane < width; lane++)
        __builtin_prefetch(*bucket_for(cache, hashes[lane]));
    for (size_t lane = 0; cache->buckets && lane < width; lane++) {
        const Record *record = *bucket_for(cache, hashes[lane]);
        while (record && record->hash != hashes[lane])
            record = record->next;
        if (record) {
            found[2 * lane] = (Extent){record, record->own_bytes};
            found[2 * lane + 1] = record->last_read;
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static inline void foresee_lanes(Run *run, const Op_bind *bind) {
    const Op_begin_lanes *loop = (const Op_begin_lanes *)run->loop.begin;
    if (!run->loop.lane)
        run->recall.rows = find_rows(run, bind, loop, run->frames[loop->frame].width);
    const Extent *ahead = run->recall.rows + 2 * (run->loop.lane + LANES_AHEAD);
    prefetch(ahead[0].start, smaller(ahead[0].size, MOST_FORESEEN));
    prefetch(ahead[1].start, ahead[1].size);
}
