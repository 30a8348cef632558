/* Running counts: the bytes of the maps that a value has had made so far. Each is a float in a slot.

   A map's size is known only once it is made, so the checkpoint after the scans would come too late. A
   running count is a part of what that checkpoint counts, and only grows. So once it is over the budget, its
   value is sure to be dropped. Each op's map is in a slot, or else in a vector of the frame. */
#pragma once

#include "f3l/summaries/outline.h"

static inline Vector maps_in(const Run *run, SlotList slots, VectorIdList vectors) {
    return slots.count ? slots_from(run, items_of(run, slots)[0], KIND_COLLECTION)
                       : run->vectors[items_of(run, vectors)[0]];
}

/* Skips the next op and leaves its map null, if all the values that need that are over the budget. */
static void run_admit_map(Run *run, const Op_admit_map *op) {
    for (size_t at = 0; at < op->counts.count; at++) {
        if (run->slots[items_of(run, op->counts)[at]].real <= run->slots[op->most].real)
            return;
    }
    if (op->vectors.count)
        new_register(run, items_of(run, op->vectors)[0], op->frame, KIND_COLLECTION);
    const Vector maps = maps_in(run, op->slots, op->vectors);
    for (size_t lane = 0; lane < run->frames[op->frame].width; lane++)
        put(&maps, lane, NULL_VALUE);
    run->next = op_after(run->next);
}

/* `largest` has the most items that the aggregate's maps have had, in any lane of a loop. The counts grow by
   what this one adds to that. */
static void run_count_map(Run *run, const Op_count_map *op) {
    const Vector maps = maps_in(run, op->slots, op->vectors);
    const double before = run->slots[op->largest].real;
    double items = before;
    for (size_t lane = 0; lane < run->frames[op->frame].width; lane++)
        items = is_null(&maps, lane) ? items : fmax(items, maps.words[lane].collection->length);
    run->slots[op->largest].real = items;
    const size_t times = op->is_per_candidate ? run->frames[FRAME_ROWS].width : 1;
    for (size_t at = 0; items > before && at < op->counts.count; at++)
        run->slots[items_of(run, op->counts)[at]].real += (items - before) * 2 * sizeof(Word) * times;
}
