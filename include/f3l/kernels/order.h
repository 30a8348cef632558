/* Kernels whose value for one event or row depends on the others. The operands after the first, if any, part
   those into groups, and each group is taken as if it were alone. */
#pragma once

#include "f3l/base/interner.h"
#include "f3l/base/sort.h"
#include "f3l/kernels/kernel.h"

typedef struct {
    uint32_t *of_row;
    size_t count;
} Peers;

static inline Peers peers_of(const Call *call) {
    uint32_t *ids = NEW(call->scratch, uint32_t, call->count);
    Index index = build_index(call->scratch, call->scratch, call->operands + 1, call->arity - 1, call->count, ids);
    return (Peers){ids, index.count};
}

/* How many newer events the group has. */
static void kernel_position(const Call *call) {
    const Mark mark = call->scratch->top;
    const Peers peers = call->arity > 1 ? peers_of(call) : (Peers){0};
    uint32_t *seen = NEW_ZEROS(call->scratch, uint32_t, peers.count);
    for (size_t at = 0; at < call->count; at++)
        call->out->words[at].real = peers.of_row ? seen[peers.of_row[at]]++ : (uint32_t)at;
    rewind_to(call->scratch, mark);
}

/* The number of the group's next older event, or 0 for its oldest, since event 0 is older than none. */
static void kernel_older(const Call *call) {
    const Mark mark = call->scratch->top;
    Word *older = call->out->words;
    memset(call->out->nulls, 0, call->count);
    if (call->arity == 1) {
        for (size_t at = 0; at < call->count; at++)
            older[at].bits = at + 1 < call->count ? at + 1 : 0;
        return;
    }
    const Peers peers = peers_of(call);
    uint32_t *last = NEW_ZEROS(call->scratch, uint32_t, peers.count);
    for (size_t at = call->count; at--;) {
        older[at].bits = last[peers.of_row[at]];
        last[peers.of_row[at]] = at;
    }
    rewind_to(call->scratch, mark);
}

/* The first operand's value for the event that the second names. */
static void kernel_pick(const Call *call) {
    const Vector values = *call->operands[0], out = *call->out;
    const Word *older = call->operands[1]->words;
    for (size_t at = 0; at < call->count; at++)
        put(&out, at, older[at].bits ? value_at(&values, older[at].bits) : NULL_VALUE);
}

static inline bool has_lower_real(const void *words, uint32_t a, uint32_t b) {
    return ((const Word *)words)[a].real < ((const Word *)words)[b].real;
}

/* The rows whose value is not null, by ascending value. */
static inline uint32_t *sort_rows(Arena *scratch, const Vector *values, size_t rows, size_t *count) {
    uint32_t *order = NEW(scratch, uint32_t, rows + 1);
    *count = 0;
    for (size_t row = 0; row < rows; row++) {
        order[*count] = row;
        *count += !is_null(values, row);
    }
    if (values->kind == KIND_FLOAT)
        sort_by(scratch, order, *count, has_lower_real, values->words);
    else
        sort_by(scratch, order, *count, has_lower_value, values);
    return order;
}

/* The result may be in an operand's place, so it is written last. */
static void rank_rows(const Call *call, bool is_descending) {
    typedef struct {
        uint32_t seen, last; /* how many of the group's rows, and which was the last of them */
    } Ranked;
    const Mark mark = call->scratch->top;
    const Vector *values = call->operands[0];
    const Peers peers = peers_of(call);
    size_t count;
    const uint32_t *order = sort_rows(call->scratch, values, call->count, &count);
    Ranked *groups = NEW_ZEROS(call->scratch, Ranked, peers.count);
    uint32_t *ranks = NEW_ZEROS(call->scratch, uint32_t, call->count);
    for (size_t at = 0; at < count; at++) {
        const uint32_t row = order[is_descending ? count - 1 - at : at];
        Ranked *group = groups + peers.of_row[row];
        const bool is_tie = group->seen++ && same(values->kind, values->words[row], values->words[group->last]);
        ranks[row] = is_tie ? ranks[group->last] : group->seen;
        group->last = row;
    }
    for (size_t row = 0; row < call->count; row++)
        call->out->words[row].real = ranks[row] ? (double)ranks[row] : NAN;
    rewind_to(call->scratch, mark);
}

static void kernel_rank(const Call *call) { rank_rows(call, false); }
static void kernel_rank_descending(const Call *call) { rank_rows(call, true); }
