/* A sweep's `group_by`. Each group is swept alone, and each range's map is then the last one's with the
   entries that changed. So the cost is that of the events and of the maps' entries. */
#pragma once

#include "f3l/sweep/drivers.h"
#include "f3l/sweep/ranges.h"

/* Each says that from some range on, a group has a value, or has no events. Their groups ascend. */
typedef struct {
    size_t count;
    uint32_t *ranges, *groups;
    bool *has_events;
    Vector values;
} Changes;

/* Room for those of these stays: one where each begins and ends, and one for each group at the first range.
   A decayed total also changes in every range where its group has events. */
static inline Changes room_for_changes(const Measure *measure, const Stay *stays, Piles by_group,
                                       bool each_range) {
    size_t count = 2 * (size_t)by_group.starts[by_group.id_count] + by_group.id_count;
    for (size_t group = 1; each_range && group < by_group.id_count; group++) {
        for (size_t at = by_group.starts[group], counted = 0; at < by_group.starts[group + 1]; at++) {
            Stay stay = stays[by_group.items[at]];
            count += larger(counted, stay.past) - larger(counted, stay.first);
            counted = larger(counted, stay.past);
        }
    }
    Arena *scratch = measure->scratch;
    if (count > UINT32_MAX) /* they are numbered in 32 bits, and would take over 64 GiB */
        _longjmp(*scratch->escape, 1);
    return (Changes){0, NEW(scratch, uint32_t, count), NEW(scratch, uint32_t, count),
                     NEW(scratch, bool, count), new_column(scratch, measure->kind, count)};
}

/* To each group, the ranges of all are as rows. */
static inline Changes find_changes(Run *run, const Measure *measure, const Ranges *all) {
    Arena *scratch = run->scratch;
    size_t room = all->event_count + all->late_count;
    Stay *stays = NEW(scratch, Stay, room), *own = NEW(scratch, Stay, room);
    size_t count = stays_in(all, stays);
    uint32_t *group_of_stay = NEW(scratch, uint32_t, count);
    for (size_t at = 0; at < count; at++)
        group_of_stay[at] = measure->groups->of_event[stays[at].event];
    Piles piles =
        pile_up(scratch, new_sequence(scratch, count), count, group_of_stay, measure->groups->count);
    Changes changes = room_for_changes(measure, stays, piles, all->phases);
    Ranges ranges = room_for_ranges(scratch, all->count, count);
    Phase *phases = all->phases ? NEW(scratch, Phase, all->count) : NULL;
    ranges.phases = phases;
    Measure ungrouped = *measure;
    ungrouped.groups = NULL;
    for (size_t group = 1; group < piles.id_count; group++) { /* past the null key */
        size_t size = piles.starts[group + 1] - piles.starts[group];
        if (!size)
            continue;
        for (size_t at = 0; at < size; at++)
            own[at] = stays[piles.items[piles.starts[group] + at]];
        cut_ranges(scratch, own, size, all->count, phases, &ranges);
        for (size_t at = 0; phases && at < ranges.count; at++)
            phases[at] = all->phases[ranges.first_rows[at]];
        Vector values = from_row(changes.values, changes.count);
        aggregate_ranges(run, &ungrouped, &ranges, &values);
        for (size_t at = 0; at < ranges.count; at++, changes.count++) {
            changes.ranges[changes.count] = ranges.first_rows[at];
            changes.groups[changes.count] = group;
            changes.has_events[changes.count] = size_of_range(&ranges, at);
        }
    }
    return changes;
}

/* A map's entries: ascending groups, and the change that gave each its value. */
typedef struct {
    size_t length;
    uint32_t *groups, *changes;
} Entries;

static inline Entries room_for_entries(Arena *arena, size_t count) {
    return (Entries){0, NEW(arena, uint32_t, count), NEW(arena, uint32_t, count)};
}

static inline void append_entry(Entries *entries, uint32_t group, uint32_t change) {
    entries->groups[entries->length] = group;
    entries->changes[entries->length++] = change;
}

static inline Entries changed(Entries last, const Changes *changes, const uint32_t *picks, size_t count,
                              Entries next) {
    size_t at = 0;
    next.length = 0;
    for (const uint32_t *pick = picks; pick < picks + count; pick++) {
        uint32_t group = changes->groups[*pick];
        for (; at < last.length && last.groups[at] < group; at++)
            append_entry(&next, last.groups[at], last.changes[at]);
        at += at < last.length && last.groups[at] == group;
        if (changes->has_events[*pick])
            append_entry(&next, group, *pick);
    }
    for (; at < last.length; at++)
        append_entry(&next, last.groups[at], last.changes[at]);
    return next;
}

/* Writes each range's map to `out`. Maps in a row that have the same keys share them. */
static void map_ranges(Run *run, const Measure *measure, const Ranges *ranges, const Vector *out) {
    Arena *scratch = run->scratch;
    Mark mark = scratch->top;
    Changes changes = find_changes(run, measure, ranges);
    if (measure->is_whole) { /* a count or a sum, so never null */
        changes.values.kind = KIND_INT;
        for (size_t at = 0; at < changes.count; at++)
            changes.values.words[at].integer = (int64_t)changes.values.words[at].real;
    }
    const uint32_t *numbers = new_sequence(scratch, changes.count);
    const Piles piles = pile_up(scratch, numbers, changes.count, changes.ranges, ranges->count);
    Entries last = room_for_entries(scratch, measure->groups->count);
    Entries spare = room_for_entries(scratch, measure->groups->count);
    Collection *map = NULL;
    for (size_t range = 0; range < ranges->count; range++) {
        leave_if_stopped(run);
        size_t first = piles.starts[range];
        Entries next = changed(last, &changes, piles.items + first, piles.starts[range + 1] - first, spare);
        if (map && next.length == last.length &&
            !memcmp(next.groups, last.groups, next.length * sizeof *next.groups)) {
            Vector keys = map->keys;
            map = new_list(measure->kept, measure->kind, next.length);
            map->keys = keys;
        } else {
            map = new_map(measure, next.groups, next.length);
        }
        map->items.kind = changes.values.kind;
        gather(&map->items, &changes.values, next.changes, next.length);
        put(out, range, collection_value(map));
        spare = last;
        last = next;
    }
    rewind_to(scratch, mark);
}
