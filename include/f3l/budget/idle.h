/* Idle work: that which only values over a request's budget need. sparing.h leaves it out. */
#pragma once

#include "f3l/base/value.h"

/* A value that has no room for a fallback's second operand, and so can't do without the first. */
typedef struct {
    uint32_t value, operand;
} Tie;

/* Bitmaps of the ops that are skipped, by their offsets, and of the registers that stay null. */
typedef struct {
    const uint8_t *ops, *slots, *vectors;
    const Tie *ties; /* ascending */
    size_t tie_count;
} Idle;

static inline bool has_bit(const uint8_t *bits, size_t at) { return bits[at / 8] >> at % 8 & 1; }

/* Vectors of nulls, which all idle registers of a frame share. */
typedef struct {
    Vector floats, others;
} Blanks;

static inline Blanks new_blanks(Arena *arena, size_t width) {
    Blanks blanks = {new_column(arena, KIND_FLOAT, width), new_column(arena, KIND_INT, width)};
    fill(&blanks.floats, width + SIMD_WIDTH, NULL_VALUE);
    fill(&blanks.others, width + SIMD_WIDTH, NULL_VALUE);
    return blanks;
}

static inline Vector blank_in(const Blanks *blanks, Kind kind) {
    Vector blank = kind == KIND_FLOAT ? blanks->floats : blanks->others;
    blank.kind = kind;
    return blank;
}
