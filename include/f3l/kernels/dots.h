/* `dot` of every event's list with one list after another, as in a loop over candidates. The events' lists
   are packed once, so that many sums advance together. Each adds its products in order, as `dot` does. */
#pragma once

#include "f3l/kernels/collections.h"

/* As many sums as keep the adders busy, and still fit the registers. */
enum { MOST_SUMS = 13 };

/* The rows come in blocks of `sums * SIMD_WIDTH`. A block has every row's first item, then every row's
   second, and so on. A null list's items are NaN. */
typedef struct {
    size_t length, sums;
    double *items;
} Packed;

/* Events may share their lists, so a copy for each could dwarf the inputs. */
enum { MOST_PACKED_ITEMS = 1 << 22 };

/* The one length of the lists that are not null. It is 0 where they differ or are maps, and where most are
   null, since a null list costs as much as any once it is packed. */
static inline size_t common_length(const Vector *lists, size_t count) {
    size_t length = 0, known = 0;
    for (size_t row = 0; row < count; row++) {
        const Collection *list = lists->words[row].collection;
        if (is_null(lists, row))
            continue;
        if (list->keys.words || !list->length || (length && list->length != length))
            return 0;
        length = list->length;
        known++;
    }
    return 4 * known < count ? 0 : length;
}

/* The result's first word is the `Packed`, or null where the lists can't be packed. */
static void kernel_pack(const Call *call) {
    const Vector *lists = call->operands[0];
    const size_t length = common_length(lists, call->count);
    fill(call->out, call->count, NULL_VALUE);
    if (!length || round_up(call->count, SIMD_WIDTH) * length > MOST_PACKED_ITEMS)
        return;
    const size_t all = round_up(call->count, SIMD_WIDTH) / SIMD_WIDTH, blocks = (all - 1) / MOST_SUMS + 1;
    const size_t sums = (all - 1) / blocks + 1, width = sums * SIMD_WIDTH;
    Packed *packed = NEW(call->scratch, Packed, 1);
    *packed = (Packed){length, sums, NEW_LINES(call->scratch, double, blocks * width * length)};
    for (size_t row = 0; row < blocks * width; row++) {
        double *to = packed->items + row / width * width * length + row % width;
        const bool is_list = row < call->count && !is_null(lists, row);
        for (size_t at = 0; at < length; at++)
            to[at * width] = is_list ? lists->words[row].collection->items.words[at].real : NAN;
    }
    put(call->out, 0, int_value((intptr_t)packed));
}

ALWAYS_INLINE void multiply_block(const double *block, size_t sums, const Word *factors, size_t length,
                                  Word *out, size_t count) {
    Reals totals[MOST_SUMS] = {0};
    for (size_t at = 0; at < length; at++, block += sums * SIMD_WIDTH) {
        const Reals factor = splat(factors[at].real);
#pragma GCC unroll 16
        for (size_t sum = 0; sum < sums; sum++)
            totals[sum] += load(block + sum * SIMD_WIDTH) * factor;
    }
#pragma GCC unroll 16
    for (size_t sum = 0; sum < sums; sum++) {
        if (sum * SIMD_WIDTH < count)
            store(out + sum * SIMD_WIDTH, totals[sum]);
    }
}

/* The operands are the packed lists, the same as they were, and the one list that all rows hold. */
static void kernel_dots(const Call *call) {
    if (!call->count || is_null(call->operands[0], 0))
        return kernel_dot(&(Call){call->kept, call->scratch, call->out, call->operands + 1, 2, call->count});
    const Packed *packed = (const Packed *)call->operands[0]->words[0].bits;
    const Collection *list = call->operands[2]->words[0].collection;
    if (is_null(call->operands[2], 0) || list->length != packed->length)
        return fill(call->out, call->count, NULL_VALUE);
    for (size_t row = 0; row < call->count; row += packed->sums * SIMD_WIDTH) {
#define MULTIPLY(sums)                                                                                       \
    case sums:                                                                                               \
        multiply_block(packed->items + row * list->length, sums, list->items.words, list->length,            \
                       call->out->words + row, call->count - row);                                           \
        break;
        switch (packed->sums) {
            MULTIPLY(1) MULTIPLY(2) MULTIPLY(3) MULTIPLY(4) MULTIPLY(5) MULTIPLY(6) MULTIPLY(7) MULTIPLY(8)
            MULTIPLY(9) MULTIPLY(10) MULTIPLY(11) MULTIPLY(12) MULTIPLY(MOST_SUMS)
        }
#undef MULTIPLY
    }
}
