/* Events laid out for reading: grouped by key, and newest first. A store's and a request's own are alike. */
#pragma once

#include "f3l/base/interner.h"
#include "f3l/base/sort.h"

typedef struct {
    size_t count;
    Index index;
    const uint32_t *starts; /* the events of key `id` are from starts[id] to starts[id + 1] */
    const uint32_t *order;  /* the input row of each event */
} Segment;

/* A segment with the columns that one plan reads. A column that failed has no words and no codes. */
typedef struct {
    const Segment *segment;
    const Word *times; /* NULL for a static source */
    const Vector *columns;
} Part;

/* A key's events in one part. */
typedef struct {
    const Part *part;
    size_t first, count;
} Span;

/* A source's events under one key and time: all of them in parts, of which later ones were appended later;
   or else a history for each key that one request reads. */
typedef struct {
    size_t count;
    const Part *parts;
    const Index *keys;
    const struct History **histories; /* by the keys' ids */
    struct Cache *cache;     /* the store's, or NULL */
    uint64_t index, version; /* which of the store's indexes this is, and after which of its changes */
    uint64_t salt;           /* stands for the columns that failed */
} View;

/* Of equal times, the later row is the newer. */
static inline Segment group_rows(Arena *arena, Arena *scratch, const Vector *const *keys, size_t width,
                                 const Vector *times, size_t count) {
    uint32_t *ids = NEW(scratch, uint32_t, count), *order = NEW(arena, uint32_t, count);
    Index index = build_index(arena, scratch, keys, width, count, ids);
    uint32_t *starts = NEW_ZEROS(arena, uint32_t, index.count + 1);
    for (size_t row = 0, end; row < count; row = end) { /* by runs, since a key's rows tend to be together */
        for (end = row + 1; end < count && ids[end] == ids[row];)
            end++;
        starts[ids[row]] += end - row;
    }
    for (size_t id = 0; id < index.count; id++)
        starts[id + 1] += starts[id];
    for (size_t row = 0; row < count;) {
        uint32_t id = ids[row], at = starts[id];
        for (; row < count && ids[row] == id; row++)
            order[--at] = (uint32_t)row;
        starts[id] = at;
    }
    for (size_t id = 0; times && id < index.count; id++)
        sort_newest_first(scratch, order + starts[id], starts[id + 1] - starts[id], times->words);
    return (Segment){count, index, starts, order};
}

static inline Status build_segment(Arena *arena, Arena *scratch, const Vector *const *keys, size_t width,
                                   const Vector *times, size_t count, Segment *segment) {
    GUARD(arena, scratch);
    *segment = group_rows(arena, scratch, keys, width, times, count);
    return DONE;
}

/* Gives the column codes, unless it has too many values. */
static inline void find_codes(Arena *scratch, Vector *column, size_t count) {
    Interner values = new_interner(scratch, column->kind, smaller(count, MOST_CODES));
    uint8_t *codes = NEW(scratch, uint8_t, count);
    for (size_t row = 0; row < count; row++) {
        codes[row] = is_null(column, row) ? 0 : intern(&values, scratch, column->kind, column->words[row]);
        if (values.count > MOST_CODES)
            return;
    }
    column->codes = codes;
    column->code_count = values.count;
    column->dictionary = values.values;
}

/* The values at `order`, with their codes. */
static inline Vector reorder(Arena *arena, const Vector *given, const uint32_t *order, size_t count) {
    Vector column = new_column(arena, given->kind, count);
    if (!given->nulls)
        column.nulls = NULL;
    gather(&column, given, order, count);
    if (given->codes) {
        uint8_t *restrict codes = NEW(arena, uint8_t, count + CODE_WIDTH);
        const uint8_t *given_codes = given->codes;
        for (size_t at = 0; at < count; at++)
            codes[at] = given_codes[order[at]];
        column.codes = codes;
        column.code_count = given->code_count;
        Word *dictionary = NEW(arena, Word, given->code_count);
        column.dictionary = memcpy(dictionary, given->dictionary, given->code_count * sizeof(Word));
    }
    return column;
}

/* Makes a column of the input into some of the segment's events. Looking for codes pays only where
   they will be read often. */
static inline Status arrange_column(Arena *arena, Arena *scratch, const Segment *segment, size_t first,
                                    size_t count, bool is_stored, Vector *column) {
    GUARD(arena, scratch);
    if (is_stored && !column->codes && column->kind != KIND_COLLECTION)
        find_codes(scratch, column, segment->count);
    *column = reorder(arena, column, segment->order + first, count);
    return DONE;
}

/* A stored column may have only codes. One that failed has neither those nor words, and is all null. */
static inline Value stored_value(const Vector *column, size_t row) {
    if (column->words)
        return value_at(column, row);
    return column->codes && column->codes[row] ? word_value(column->dictionary[column->codes[row]])
                                               : NULL_VALUE;
}
