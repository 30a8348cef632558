/* The walk of a run that has idle work. It takes another table of handlers, so no other run pays for it.

   Only `Idle` says what to leave out, and readiness has no say. A value that is over the budget may be one
   that summaries are made from, and they must not be made from its null. */
#pragma once

#include "f3l/ops/frames.h"
#include "f3l/ops/map.h"

/* The events' blanks are made when a scan first needs them. */
static inline Vector blank_of(Run *run, FrameId frame, Kind kind) {
    Blanks *blanks = frame == FRAME_EVENTS ? &run->blank_events : &run->blank_rows;
    if (!blanks->floats.words)
        *blanks = new_blanks(run->scratch, event_count(run));
    return blank_in(blanks, kind);
}

static inline List one_of(List list, size_t at, size_t count) {
    return (List){list.start + at * count, count};
}

/* Whether the op's target is idle, in which case it is now blank. */
static inline bool spare_vector(Run *run, VectorId target, FrameId frame, Kind kind) {
    if (!has_bit(run->idle->vectors, target))
        return false;
    run->vectors[target] = blank_of(run, frame, kind);
    return true;
}

static inline void map_vectors_sparingly(Run *run, const Op_map_vectors *op) {
    const size_t arity = op->operands.count / op->targets.count;
    for (size_t node = 0; node < op->targets.count; node++) {
        const VectorId target = op->targets.first + node;
        if (spare_vector(run, target, op->frame, op->kind))
            continue;
        const Mark mark = run->scratch->top;
        const Vector **operands = vectors_in(run, one_of(op->operands, node, arity));
        const Vector *out = new_register(run, target, op->frame, op->kind); /* its home may be a blank */
        KERNELS[op->kernel](
            &(Call){run->kept, run->scratch, out, operands, arity, run->frames[op->frame].width});
        if (op->frame != FRAME_EVENTS)
            rewind_to(run->scratch, mark);
    }
}

/* Leaving out a number would take longer than computing it. */
static inline void map_slots_sparingly(Run *run, const Op_map_slots *op) {
    const size_t arity = op->operand_kinds.count, count = op->targets.count;
    const Kind *kinds = (const Kind *)items_of(run, op->operand_kinds);
    bool has_only_numbers = op->kind <= KIND_INT;
    for (size_t at = 0; at < arity; at++)
        has_only_numbers &= kinds[at] <= KIND_INT;
    if (has_only_numbers) {
        uint64_t *unready = run->readiness.unready;
        run->readiness.unready = NULL;
        run_map_slots(run, op);
        run->readiness.unready = unready;
        return;
    }
    const Mark mark = run->scratch->top;
    Vector *values = NEW(run->scratch, Vector, arity), out = new_vector(run->scratch, op->kind, 1);
    const Vector **operands = NEW(run->scratch, const Vector *, arity);
    for (size_t at = 0; at < arity; at++) {
        values[at] = new_vector(run->scratch, kinds[at], SIMD_WIDTH);
        operands[at] = values + at;
    }
    for (size_t node = 0; node < count; node++) {
        const Vector slot = slots_from(run, op->targets.first + node, op->kind);
        if (has_bit(run->idle->slots, op->targets.first + node)) {
            put(&slot, 0, NULL_VALUE);
            continue;
        }
        for (size_t at = 0; at < arity; at++) {
            const Vector operand = slots_from(run, items_of(run, op->operands)[at * count + node], kinds[at]);
            fill(values + at, SIMD_WIDTH, value_at(&operand, 0));
        }
        KERNELS[op->kernel](&(Call){run->kept, run->scratch, &out, operands, arity, 1});
        put(&slot, 0, value_at(&out, 0));
    }
    rewind_to(run->scratch, mark);
}

/* For an op with a source for each target: it runs once for each target that is not idle. */
#define SPARINGLY(name, frame_of_targets, kind_of_target)                             \
    static inline void name##_sparingly(Run *run, const Op_##name *op) {              \
        for (size_t at = 0; at < op->targets.count; at++) {                           \
            Op_##name one = *op;                                                      \
            one.sources = one_of(op->sources, at, 1);                                 \
            one.targets = (VectorIdRange){op->targets.first + at, 1};                 \
            if (!spare_vector(run, one.targets.first, frame_of_targets, kind_of_target)) \
                run_##name(run, &one);                                                \
        }                                                                             \
    }

SPARINGLY(broadcast, op->frame, op->kind)
SPARINGLY(look_up, op->frame, op->kind)
SPARINGLY(expand, FRAME_ROWS, run->vectors[items_of(run, one.sources)[0]].kind)

static inline void run_sparingly(Run *run, const Header *op, const Handler *handlers) {
    if (has_bit(run->idle->ops, (const uint32_t *)op - run->code))
        return;
    switch (op->opcode) {
    case OPCODE_map_slots: return map_slots_sparingly(run, (const Op_map_slots *)op);
    case OPCODE_map_vectors: return map_vectors_sparingly(run, (const Op_map_vectors *)op);
    case OPCODE_broadcast: return broadcast_sparingly(run, (const Op_broadcast *)op);
    case OPCODE_look_up: return look_up_sparingly(run, (const Op_look_up *)op);
    case OPCODE_expand: return expand_sparingly(run, (const Op_expand *)op);
    case OPCODE_read_newest: {
        const Op_read_newest *read = (const Op_read_newest *)op;
        if (spare_vector(run, read->target, read->frame, read->kind))
            return;
        return handlers[op->opcode](run, op);
    }
    default:
        run->blank_events = (Blanks){0}; /* the op may free them */
        handlers[op->opcode](run, op);
    }
}
