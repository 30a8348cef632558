/* The indices whose limit is set by the op itself or an earlier one. Loading checks them here, after it has
   checked each field against the number of registers of its type. */
#pragma once

#include <stdbool.h>

#include "f3l/base/value.h"
#include "f3l/program.h"

typedef struct {
    const uint32_t *code;
    const uint32_t *columns; /* how many each view has */
    uint32_t *words;         /* of each bank of the present pass */
    size_t windows;          /* of the present selection */
    size_t routes, banks;    /* that the present pass has so far */
    Op_open_pass pass;
    size_t slots, vectors; /* how many the program has */
    size_t edges, targets; /* of the present outline, and the registers of its present split */
} Limits;

static inline bool all_below(const Limits *limits, List list, size_t limit) {
    for (size_t at = 0; at < list.count; at++) {
        if (limits->code[list.start + at] >= limit)
            return false;
    }
    return true;
}

/* The route's table has a start for each joint class, and one for the end. */
static inline bool is_whole_route(const Limits *limits, const Op_add_route *op) {
    size_t joints = 1;
    for (size_t at = 0; at < op->radices.count; at++)
        joints *= limits->code[op->radices.start + at];
    return op->starts.count == joints + 1 && all_below(limits, op->starts, op->cells.count + 1);
}

static inline bool is_within_limits(Limits *it, const Header *op) {
#define OP(name) ((const Op_##name *)op)
    switch (op->opcode) {
    case OPCODE_next_lane: return OP(next_lane)->nullable <= OP(next_lane)->results.count;
    case OPCODE_bind: return all_below(it, OP(bind)->columns, it->columns[OP(bind)->view]);
    case OPCODE_bind_rows: return OP(bind_rows)->sources.count == OP(bind_rows)->targets.count;
    case OPCODE_derive:
        return OP(derive)->sources.count && OP(derive)->sources.count == OP(derive)->targets.count &&
               OP(derive)->lists.count == OP(derive)->kinds.count &&
               OP(derive)->lists.count == OP(derive)->items.count;
    case OPCODE_bind_listed:
        return OP(bind_listed)->lists.count && OP(bind_listed)->lists.count == OP(bind_listed)->kinds.count &&
               OP(bind_listed)->lists.count == OP(bind_listed)->targets.count;
    case OPCODE_list_keys: return OP(list_keys)->keys.count == OP(list_keys)->lists.count;
    case OPCODE_find_newest:
        return all_below(it, OP(find_newest)->arrived, it->columns[OP(find_newest)->view]);
    case OPCODE_read_newest: return OP(read_newest)->column < it->columns[OP(read_newest)->view];
    case OPCODE_gauge_events:
        return all_below(it, OP(gauge_events)->columns, it->columns[OP(gauge_events)->view]) &&
               OP(gauge_events)->targets.count ==
                   2 * OP(gauge_events)->ages.count * (1 + OP(gauge_events)->columns.count);
    case OPCODE_gauge_values:
        return OP(gauge_values)->targets.count ==
               2 * (OP(gauge_values)->slots.count + OP(gauge_values)->vectors.count);
    case OPCODE_admit_map: return OP(admit_map)->slots.count + OP(admit_map)->vectors.count == 1;
    case OPCODE_count_map: return OP(count_map)->slots.count + OP(count_map)->vectors.count == 1;
    case OPCODE_expand_in_lane: return OP(expand_in_lane)->sources.count == OP(expand_in_lane)->rows.count;
    case OPCODE_select: return (it->windows = OP(select)->fars.count) && OP(select)->listed <= it->windows;
    case OPCODE_series: return all_below(it, OP(series)->windows, it->windows);
    case OPCODE_matched: return all_below(it, OP(matched)->windows, it->windows);
    case OPCODE_open_pass:
        it->pass = *OP(open_pass);
        it->routes = it->banks = 0;
        return true;
    case OPCODE_add_route:
        return it->routes++ < it->pass.routes && is_whole_route(it, OP(add_route)) &&
               all_below(it, OP(add_route)->cells, (size_t)it->pass.cells << CELL_SHIFT);
    case OPCODE_add_bank:
        it->words[it->banks] = it->pass.cells * cell_words(OP(add_bank)->family, OP(add_bank)->columns.count);
        return it->banks++ < it->pass.banks;
    case OPCODE_read_cells:
        return OP(read_cells)->bank < it->banks &&
               all_below(it, OP(read_cells)->places, it->words[OP(read_cells)->bank]);
    case OPCODE_outline:
        it->edges = OP(outline)->ages.count / 2;
        return true;
    case OPCODE_split:
        it->targets = OP(split)->frame == FRAME_SLOTS ? it->slots : it->vectors;
        return !(OP(split)->frame == FRAME_SLOTS ? OP(split)->wanted_vectors : OP(split)->wanted_slots).count;
    case OPCODE_summary:
        if (OP(summary)->value_kind == KIND_COLLECTION && !OP(summary)->item_kinds.count)
            return false;
        return all_below(it, OP(summary)->nears, it->edges) && all_below(it, OP(summary)->fars, it->edges) &&
               all_below(it, OP(summary)->targets, it->targets);
    case OPCODE_match_rows: return OP(match_rows)->fields.count == OP(match_rows)->keys.count;
    default: return true;
    }
#undef OP
}
