/* Reading a column through the Arrow C data interface. All is copied: the array may be released after. */
#pragma once

#include "f3l/base/interner.h"
#include "f3l/base/sort.h"
#include "f3l/data/type.h"

/* The interface fixes these three layouts. */
typedef struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
} ArrowSchema;

typedef struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
} ArrowArray;

typedef struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
} ArrowArrayStream;

/* Some rows of an array. `first` counts from the start of its buffers. */
typedef struct {
    const ArrowSchema *schema;
    const ArrowArray *array;
    size_t first, count;
} Slice;

static inline Slice child_slice(Slice parent, size_t child, size_t first, size_t count) {
    const ArrowArray *array = parent.array->children[child];
    return (Slice){parent.schema->children[child], array, array->offset + first, count};
}

static inline bool has_format(Slice slice, const char *format) {
    return !strcmp(slice.schema->format, format);
}
static inline bool bit_at(const uint8_t *bits, size_t at) { return bits[at / 8] >> at % 8 & 1; }

/* A null count of -1 means that nobody counted. */
static inline const uint8_t *validity_of(Slice slice) {
    return slice.array->null_count ? slice.array->buffers[0] : NULL;
}

static inline size_t offset_at(Slice slice, bool is_large, size_t row) {
    const char *offsets = slice.array->buffers[1];
    return is_large ? read_64(offsets + 8 * (slice.first + row)) : read_32(offsets + 4 * (slice.first + row));
}

/* A buffer need not be aligned. */
#define WIDEN(Stored, field)                                                        \
    for (size_t row = 0; row < slice.count; row++) {                                \
        Stored stored;                                                              \
        memcpy(&stored, data + (slice.first + row) * sizeof stored, sizeof stored); \
        words[row].field = stored;                                                  \
    }                                                                               \
    return true

static inline bool read_ints(Slice slice, char format, Word *restrict words) {
    const char *data = slice.array->buffers[1];
    switch (format) {
    case 'l': WIDEN(int64_t, integer);
    case 'i': WIDEN(int32_t, integer);
    case 's': WIDEN(int16_t, integer);
    case 'c': WIDEN(int8_t, integer);
    case 'I': WIDEN(uint32_t, integer);
    case 'S': WIDEN(uint16_t, integer);
    case 'C': WIDEN(uint8_t, integer);
    default: return false;
    }
}

static inline bool read_floats(Slice slice, char format, Word *restrict words) {
    const char *data = slice.array->buffers[1];
    switch (format) {
    case 'g': WIDEN(double, real);
    case 'f': WIDEN(float, real);
    default: return false;
    }
}

static inline bool read_bools(Slice slice, Word *words) {
    for (size_t row = 0; row < slice.count; row++)
        words[row].real = bit_at(slice.array->buffers[1], slice.first + row);
    return true;
}

/* A timestamp counts from 1970 in UTC, whatever its zone. */
static inline bool read_times(Slice slice, char unit, Word *words) {
    int64_t scale = unit == 's' ? 1000000000 : unit == 'm' ? 1000000 : unit == 'u' ? 1000 : 1;
    bool overflows = false;
    read_ints(slice, 'l', words);
    for (size_t row = 0; scale > 1 && row < slice.count; row++)
        overflows |= __builtin_mul_overflow(words[row].integer, scale, &words[row].integer);
    return !overflows;
}

typedef enum { SMALL_OFFSETS, LARGE_OFFSETS, VIEWS } TextLayout;

typedef struct {
    const char *bytes;
    size_t length, readable;
} Bytes;

/* A view has the length, and then either up to 12 bytes or a prefix, a buffer and an offset. */
static inline Bytes bytes_of_view(const void *const *buffers, const char *view) {
    size_t length = read_32(view);
    if (length <= 12)
        return (Bytes){view + 4, length, 12};
    return (Bytes){(const char *)buffers[2 + read_32(view + 8)] + read_32(view + 12), length, length};
}

/* Most columns of text hold a few short words, so the ids of the last ones seen are kept by hash. */
ALWAYS_INLINE void intern_texts(Interner *texts, Arena *arena, Arena *contents, Slice slice,
                                TextLayout layout, uint8_t *restrict codes, Word *restrict words) {
    enum { RECENT_BITS = 8 };
    struct {
        uint64_t hash;
        Word word;
        uint32_t id;
    } recent[1 << RECENT_BITS];
    for (size_t at = 0; at < 1 << RECENT_BITS; at++)
        recent[at].hash = UINT64_MAX; /* no short text's */
    const void *const *buffers = slice.array->buffers;
    const uint8_t *validity = validity_of(slice);
    const size_t size = layout == VIEWS ? 16 : layout == LARGE_OFFSETS ? 8 : 4;
    const char *entries = (const char *)buffers[1] + size * slice.first;
    const char *data = layout == VIEWS || !buffers[2] ? "" : buffers[2];
    size_t end = layout == VIEWS ? 0 : offset_at(slice, layout == LARGE_OFFSETS, slice.count);
    for (size_t row = 0; row < slice.count; row++, entries += size) {
        if (validity && !bit_at(validity, slice.first + row)) {
            codes[row] = 0;
            words[row].bits = 0;
            continue;
        }
        size_t start = layout == LARGE_OFFSETS ? read_64(entries) : read_32(entries);
        size_t stop = layout == LARGE_OFFSETS ? read_64(entries + size) : read_32(entries + 4);
        Bytes text = layout == VIEWS ? bytes_of_view(buffers, entries)
                                     : (Bytes){data + start, stop - start, end - start};
        uint64_t hash = hash_bytes(text.bytes, text.length, text.readable);
        size_t at = hash * XXH_PRIME_1 >> (64 - RECENT_BITS);
        if (RARELY(recent[at].hash != hash || text.length > LONGEST_SHORT_TEXT)) {
            recent[at].id = intern_bytes(texts, arena, contents, text.bytes, text.length, hash);
            recent[at].word = texts->values[recent[at].id];
            recent[at].hash = text.length > LONGEST_SHORT_TEXT ? UINT64_MAX : hash;
        }
        codes[row] = (uint8_t)recent[at].id;
        words[row] = recent[at].word;
    }
}

static inline bool read_texts(Arena *arena, Arena *contents, Slice slice, Vector *vector) {
    Interner texts = new_interner(arena, KIND_TEXT, smaller(slice.count, 63));
    uint8_t *codes = NEW(arena, uint8_t, slice.count + CODE_WIDTH);
    if (has_format(slice, "u"))
        intern_texts(&texts, arena, contents, slice, SMALL_OFFSETS, codes, vector->words);
    else if (has_format(slice, "U"))
        intern_texts(&texts, arena, contents, slice, LARGE_OFFSETS, codes, vector->words);
    else if (has_format(slice, "vu"))
        intern_texts(&texts, arena, contents, slice, VIEWS, codes, vector->words);
    else
        return false;
    if (texts.count <= MOST_CODES) {
        vector->codes = codes;
        vector->code_count = texts.count;
        vector->dictionary = texts.values;
    }
    return true;
}

static bool read_slice(Arena *arena, Arena *contents, Slice slice, Type type, Vector *vector);

/* Puts each map's entries in the order of its keys. */
static inline void sort_entries(Arena *arena, Arena *contents, Slice maps, Collection *all) {
    uint32_t *order = new_sequence(arena, all->length);
    size_t first = offset_at(maps, false, 0);
    for (size_t row = 0; row < maps.count; row++) {
        size_t start = offset_at(maps, false, row), stop = offset_at(maps, false, row + 1);
        sort_by_value(arena, order + start - first, stop - start, &all->keys);
    }
    Collection unsorted = *all;
    all->keys = new_vector(contents, unsorted.keys.kind, all->length);
    all->items = new_vector(contents, unsorted.items.kind, all->length);
    gather(&all->keys, &unsorted.keys, order, all->length);
    gather(&all->items, &unsorted.items, order, all->length);
}

/* Where a row's items start. `size` is 0 unless all lists have that size. */
static inline size_t start_of(Slice lists, bool is_large, size_t size, size_t row) {
    return size ? (lists.first + row) * size : offset_at(lists, is_large, row);
}

/* A map's keys must be known to be distinct and not null. */
static inline bool read_collections(Arena *arena, Arena *contents, Slice slice, Type type, Word *words) {
    bool is_map = type.shape == MAP_SHAPE, is_large = !is_map && has_format(slice, "+L");
    const char *format = slice.schema->format;
    const size_t size = !is_map && !strncmp(format, "+w:", 3) ? strtoul(format + 3, NULL, 10) : 0;
    if (!size && !is_large && !has_format(slice, is_map ? "+m" : "+l"))
        return false;
    size_t first = start_of(slice, is_large, size, 0);
    Collection all = {.length = start_of(slice, is_large, size, slice.count) - first};
    Slice items = child_slice(slice, 0, first, all.length);
    if (is_map) {
        Slice keys = child_slice(items, 0, items.first, items.count);
        items = child_slice(items, 1, items.first, items.count);
        if (!read_slice(arena, contents, keys, single(type.key), &all.keys) ||
            !read_slice(arena, contents, items, single(type.item), &all.items))
            return false;
        sort_entries(arena, contents, slice, &all);
    } else if (!read_slice(contents, contents, items, single(type.item), &all.items)) {
        return false;
    }
    Collection *rows = NEW(contents, Collection, slice.count);
    for (size_t row = 0; row < slice.count; row++) {
        size_t start = start_of(slice, is_large, size, row), stop = start_of(slice, is_large, size, row + 1);
        rows[row] = (Collection){.length = stop - start, .items = from_row(all.items, start - first)};
        if (is_map)
            rows[row].keys = from_row(all.keys, start - first);
        words[row].collection = rows + row;
    }
    return true;
}

static inline bool read_words(Arena *arena, Arena *contents, Slice slice, Type type, Vector *vector) {
    const char *format = slice.schema->format;
    if (type.shape != SINGLE_SHAPE)
        return read_collections(arena, contents, slice, type, vector->words);
    switch (type.item) {
    case BOOL_SCALAR: return has_format(slice, "b") && read_bools(slice, vector->words);
    case INT_SCALAR: return slice.array->n_buffers == 2 && read_ints(slice, format[0], vector->words);
    case FLOAT_SCALAR: return slice.array->n_buffers == 2 && read_floats(slice, format[0], vector->words);
    case STR_SCALAR: return read_texts(arena, contents, slice, vector);
    default: return !strncmp(format, "ts", 2) && read_times(slice, format[2], vector->words);
    }
}

static bool read_slice(Arena *arena, Arena *contents, Slice slice, Type type, Vector *vector) {
    *vector = new_vector(arena, kind_of(type), slice.count);
    if (!slice.count) /* its buffers may be missing */
        return true;
    /* A dictionary's format is that of its indices, and metadata may name an extension type. */
    if (slice.schema->dictionary || (slice.schema->metadata && read_32(slice.schema->metadata)) ||
        !read_words(arena, contents, slice, type, vector))
        return false;
    const uint8_t *validity = validity_of(slice);
    for (size_t row = 0; validity && row < slice.count; row++)
        put(vector, row, (Value){vector->words[row], !bit_at(validity, slice.first + row)});
    if (!validity)
        vector->nulls = NULL;
    return true;
}

/* The vector goes to `arena`, and the texts and collections that it points at to `contents`.
   UNSUPPORTED leaves the column to the general conversions, which also say what is wrong with it. */
static inline Status read_arrow(Arena *arena, Arena *contents, Slice slice, Type type, Vector *vector) {
    GUARD(arena, contents);
    return read_slice(arena, contents, slice, type, vector) ? DONE : UNSUPPORTED;
}
