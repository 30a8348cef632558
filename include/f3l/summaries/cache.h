/* A store's cache: a table of its busy keys' records, within a bound on their bytes.

   The cache's lock guards the table of records, and each record's pins, clock bit, outlook and appended
   times. A record's own lock guards the rest. Who holds both took the record's first. */
#pragma once

#include "f3l/summaries/record.h"

typedef struct {
    size_t hits, updates, rebuilds, evictions;
    size_t events; /* that were read for updates and rebuilds */
} Counts;

typedef struct Cache {
    pthread_mutex_t lock;
    Record **buckets;
    size_t bucket_count, record_count, hand, pins;
    size_t bytes, most_bytes;
    uint64_t latest, last_erasure; /* versions of the store */
    Counts counts;
} Cache;

static inline void free_record(Cache *cache, Record *record) {
    cache->bytes -= bytes_of_record(record);
    while (record->entries)
        drop_entry(record, &record->entries);
    drop_tiles_below(record, SIZE_MAX);
    assert(record->bytes == record->tile_capacity * sizeof(Tile));
    pthread_mutex_destroy(&record->lock);
    free(record->tiles);
    free(record->appended);
    free(record);
}

static inline uint64_t hash_word_of(uint64_t hash, Kind kind, Word word) {
    word = kind == KIND_FLOAT ? (Word){.real = word.real + 0.0} : word;
    hash = (hash ^ (kind == KIND_TEXT ? word.text->hash : word.bits)) * XXH_PRIME_1;
    return hash ^ hash >> 32;
}

static inline uint64_t hash_of_key(Key key) {
    uint64_t hash = key.index * XXH_PRIME_2;
    for (size_t at = 0; at < key.width; at++)
        hash = hash_word_of(hash, key.kinds[at], key.words[at]);
    return (hash * XXH_PRIME_1) >> 16;
}

static inline Record **bucket_for(const Cache *cache, uint64_t hash) {
    return cache->buckets + (hash & (cache->bucket_count - 1));
}

static inline Record *find_record(const Cache *cache, Key key) {
    uint64_t hash = hash_of_key(key);
    for (Record *record = cache->buckets ? *bucket_for(cache, hash) : NULL; record; record = record->next) {
        bool is_same = record->hash == hash && record->key.index == key.index;
        for (size_t at = 0; is_same && at < key.width; at++)
            is_same = same(key.kinds[at], record->key.words[at], key.words[at]);
        if (is_same)
            return record;
    }
    return NULL;
}

/* Stays as it is where memory runs out. */
static inline void resize_buckets(Cache *cache, size_t count) {
    Record **old = cache->buckets, **buckets = count ? calloc(count, sizeof *buckets) : NULL;
    if (count && !buckets)
        return;
    size_t old_count = cache->bucket_count;
    cache->buckets = buckets;
    cache->bucket_count = count;
    cache->bytes += (count - old_count) * sizeof *buckets;
    for (size_t at = 0; at < old_count; at++) {
        for (Record *record = old[at], *next; record; record = next) {
            next = record->next;
            record->next = *bucket_for(cache, record->hash);
            *bucket_for(cache, record->hash) = record;
        }
    }
    free(old);
}

/* NULL where memory runs out. It knows of no change so far, so it takes the store's latest to be its own. */
static inline Record *add_record(Cache *cache, Key key) {
    size_t size = sizeof(Record) + key.width * 2 * sizeof(Word), texts_at = size;
    for (size_t at = 0; at < key.width; at++)
        size += key.kinds[at] == KIND_TEXT ? round_up(sizeof(Text) + key.words[at].text->length, 8) : 0;
    if (4 * cache->record_count >= cache->bucket_count) /* each step along a chain is a cache miss */
        resize_buckets(cache, larger(2 * cache->bucket_count, 8));
    Record *record = cache->buckets ? malloc(size) : NULL;
    if (!record)
        return NULL;
    Word *words = memcpy(record + 1, key.words, key.width * sizeof(Word));
    Kind *kinds = memcpy(words + key.width, key.kinds, key.width * sizeof(Kind));
    for (size_t at = 0; at < key.width; at++) {
        if (kinds[at] == KIND_TEXT) {
            words[at].text =
                write_text((char *)record + texts_at, words[at].text->bytes, words[at].text->length);
            texts_at += round_up(sizeof(Text) + words[at].text->length, 8);
        }
    }
    uint64_t hash = hash_of_key(key);
    *record = (Record){
        .next = *bucket_for(cache, hash),
        .hash = hash,
        .own_bytes = size,
        .key = {key.index, key.width, kinds, words},
        .changed_at = cache->latest,
        .erased_at = cache->last_erasure,
        .known_since = cache->latest,
    };
    pthread_mutex_init(&record->lock, NULL);
    cache->record_count++;
    cache->bytes += size;
    return *bucket_for(cache, hash) = record;
}

/* One that is in use is freed by its last user. */
static inline void unlink_record(Cache *cache, Record **link) {
    Record *record = *link;
    *link = record->next;
    cache->record_count--;
    record->is_forgotten = true;
    if (!record->pins)
        free_record(cache, record);
}

/* A hand goes round the records, and drops what was not used since it last came by. So the entries of
   a plan that is gone go before the tiles, which its successor needs. */
static inline void evict(Cache *cache) {
    for (size_t steps = 2 * cache->bucket_count; steps && cache->bytes > cache->most_bytes; steps--) {
        for (Record **link = bucket_for(cache, cache->hand++), *record; (record = *link);) {
            if (!record->pins && !record->is_used) {
                cache->counts.evictions++;
                unlink_record(cache, link);
                continue;
            }
            link = &record->next;
            if (record->pins)
                continue;
            record->is_used = false;
            cache->bytes -= record->bytes;
            for (Entry **entry = &record->entries; *entry;) {
                if ((*entry)->is_used) {
                    (*entry)->is_used = false;
                    entry = &(*entry)->next;
                } else {
                    drop_entry(record, entry);
                }
            }
            cache->bytes += record->bytes;
        }
    }
    if (cache->bytes > cache->most_bytes && !cache->record_count)
        resize_buckets(cache, 0);
}

/* The key's record, which stays until it is unpinned; or NULL. */
static inline Record *pin_record(Cache *cache, Key key, bool adds) {
    pthread_mutex_lock(&cache->lock);
    Record *record = find_record(cache, key);
    record = record || !adds ? record : add_record(cache, key);
    if (record) {
        record->pins++;
        cache->pins++;
    }
    pthread_mutex_unlock(&cache->lock);
    return record;
}

/* One thread's use of a record, with its lock held. */
typedef struct {
    Cache *cache;
    Record *record; /* NULL between visits */
    size_t bytes;   /* that the record had at the start */
    Counts counts;
    Outlook outlook;
} Visit;

static inline void begin_visit(Visit *visit, Cache *cache, Record *pinned) {
    pthread_mutex_lock(&pinned->lock);
    visit->cache = cache;
    visit->record = pinned;
    visit->bytes = pinned->bytes;
    visit->counts = (Counts){0};
    visit->outlook.record = NULL;
}

/* How much the record may take, if the cache is to stay half empty. */
static inline size_t room_to_spare(const Visit *visit) {
    Cache *cache = visit->cache;
    pthread_mutex_lock(&cache->lock);
    size_t others = cache->bytes - visit->bytes;
    pthread_mutex_unlock(&cache->lock);
    return cache->most_bytes / 2 - smaller(others, cache->most_bytes / 2);
}

/* Unpins the record too. */
static inline void end_visit(Visit *visit) {
    Cache *cache = visit->cache;
    Record *record = visit->record;
    pthread_mutex_lock(&cache->lock);
    if (visit->counts.updates || visit->counts.rebuilds) {
        record->needed_since = UINT64_MAX;
        for (const Entry *entry = record->entries; entry; entry = entry->next)
            record->needed_since = smaller(record->needed_since, entry->version);
    }
    cache->bytes += record->bytes - visit->bytes;
    pthread_mutex_unlock(&record->lock);
    cache->counts.hits += visit->counts.hits;
    cache->counts.updates += visit->counts.updates;
    cache->counts.rebuilds += visit->counts.rebuilds;
    cache->counts.events += visit->counts.events;
    cache->pins--;
    record->is_used = true;
    record->outlook = visit->outlook;
    if (!--record->pins && record->is_forgotten)
        free_record(cache, record);
    if (RARELY(cache->bytes > cache->most_bytes))
        evict(cache);
    pthread_mutex_unlock(&cache->lock);
    visit->record = NULL;
}
