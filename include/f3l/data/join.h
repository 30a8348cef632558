/* Columns of scalars, end to end. */
#pragma once

#include "f3l/base/interner.h"

typedef struct {
    const Vector *vector;
    size_t count;
} Piece;

/* Each distinct text is copied once, so that the pieces' contents can be freed. */
static inline void join_texts(Arena *arena, Arena *scratch, const Piece *pieces, size_t piece_count,
                              size_t count, Vector *joined) {
    Interner texts = new_interner(scratch, KIND_TEXT, smaller(count, 63));
    uint32_t *ids = NEW(scratch, uint32_t, count);
    for (size_t piece = 0, at = 0; piece < piece_count; at += pieces[piece++].count)
        ids_of(&texts, scratch, pieces[piece].vector, pieces[piece].count, ids + at);
    bool is_coded = texts.count <= MOST_CODES;
    Word *copies = NEW(is_coded ? arena : scratch, Word, texts.count);
    copies[0].bits = 0;
    for (size_t id = 1; id < texts.count; id++)
        copies[id].text = new_text(arena, texts.values[id].text->bytes, texts.values[id].text->length);
    for (size_t row = 0; row < count; row++)
        joined->words[row] = copies[ids[row]];
    if (!is_coded)
        return;
    uint8_t *codes = NEW(arena, uint8_t, count + CODE_WIDTH);
    for (size_t row = 0; row < count; row++)
        codes[row] = (uint8_t)ids[row];
    joined->codes = codes;
    joined->code_count = texts.count;
    joined->dictionary = copies;
}

/* There is at least one piece, all are of one kind, and they have `count` values in all. */
static inline Status join_pieces(Arena *arena, Arena *scratch, const Piece *pieces, size_t piece_count,
                                 size_t count, Vector *joined) {
    GUARD(arena, scratch);
    const Kind kind = pieces[0].vector->kind;
    assert(kind != KIND_COLLECTION);
    *joined = new_vector(arena, kind, count);
    bool has_nulls = false;
    for (size_t piece = 0; piece < piece_count; piece++)
        has_nulls |= pieces[piece].vector->nulls != NULL;
    if (!has_nulls)
        joined->nulls = NULL;
    for (size_t piece = 0, at = 0; piece < piece_count; at += pieces[piece++].count) {
        const Vector *from = pieces[piece].vector;
        if (kind != KIND_TEXT)
            memcpy(joined->words + at, from->words, pieces[piece].count * sizeof(Word));
        if (from->nulls)
            memcpy(joined->nulls + at, from->nulls, pieces[piece].count);
        else if (has_nulls)
            memset(joined->nulls + at, 0, pieces[piece].count);
    }
    if (kind == KIND_TEXT)
        join_texts(arena, scratch, pieces, piece_count, count, joined);
    return DONE;
}
