/* Kernels whose value for one event or row depends on the others. The operands after the first, if any, part
   those into groups, and each group is taken as if it were alone. */
#pragma once

#include "f3l/base/interner.h"
#include "f3l/base/ordering.h"
#include "f3l/kernels/kernel.h"

typedef struct {
    uint32_t *of_row;
    size_t count;
} Peers;

static inline Peers peers_of(const Call *call) {
    uint32_t *ids = NEW(call->scratch, uint32_t, call->count);
    Arena *scratch = call->scratch;
    Index index = build_sparse_index(scratch, scratch, call->operands + 1, call->arity - 1, call->count, ids);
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
    const Word null = values.kind == KIND_FLOAT ? (Word){.real = NAN} : (Word){0};
    for (size_t at = 0, count = call->count; at < count; at++) { /* without a branch: a group may be small */
        const uint64_t is_oldest = -(uint64_t)!older[at].bits;
        out.words[at].bits = (values.words[older[at].bits].bits & ~is_oldest) | (null.bits & is_oldest);
        if (out.nulls)
            out.nulls[at] = (is_oldest & 1) | (values.nulls && values.nulls[older[at].bits]);
    }
}

/* The result may be in an operand's place, so the operands are read first. */
static void rank_rows(const Call *call, bool is_descending) {
    typedef struct {
        uint32_t seen, rank; /* how many of a group's rows have come, and the rank of the last */
        uint64_t key;
    } Ranked;
    const Mark mark = call->scratch->top;
    const Peers peers = call->arity > 1 ? peers_of(call) : (Peers){0};
    const Ordering sorted = ordering_of(call->scratch, call->operands[0], call->count);
    Ranked *groups = NEW_ZEROS(call->scratch, Ranked, peers.count), all = {0};
    fill(call->out, call->count, NULL_VALUE);
    for (size_t at = 0; at < sorted.count; at++) {
        const uint32_t row = sorted.rows[is_descending ? sorted.count - 1 - at : at];
        const Ranked last = peers.of_row ? groups[peers.of_row[row]] : all;
        const uint32_t is_tie = -(uint32_t)((last.seen > 0) & (last.key == sorted.keys[row]));
        all = (Ranked){last.seen + 1, (last.rank & is_tie) | ((last.seen + 1) & ~is_tie), sorted.keys[row]};
        call->out->words[row].real = all.rank;
        if (peers.of_row)
            groups[peers.of_row[row]] = all;
    }
    rewind_to(call->scratch, mark);
}

static void kernel_rank(const Call *call) { rank_rows(call, false); }
static void kernel_rank_descending(const Call *call) { rank_rows(call, true); }
