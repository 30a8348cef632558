/* An entry: a scan's aggregates for one key, at one version of the store and one request time.

   Each window has a table of states. Each split has a table of rows, with the finished results side by side,
   which is all that most requests read. The entry follows the store and the clock, either way, by adding
   and taking out the events that cross its windows' edges. A window whose state can't do that is *dirty*,
   and is built again from the tiles. So is the whole entry, where that is less work. */
#pragma once

#include "f3l/summaries/tiles.h"

typedef enum { UNCHANGED, CHANGED, DIRTY } Progress;

/* An entry that is being brought up to date. */
typedef struct {
    const Work *work;
    Entry *entry;
    Arena *arena;
    uint8_t *progress; /* of each window */
} Update;

static inline int64_t edge_time(const Outline *outline, size_t edge, int64_t now) {
    return time_before((Word){.integer = now}, (Word){outline->ages[edge]});
}

static inline bool is_kept(const Update *update, size_t window) {
    const Outline *outline = update->work->outline;
    return !update->work->is_varied[outline->summaries[outline->windows[window].summary].split];
}

/* Narrows an edge's validity by an event's time. */
static inline void bound_edge(Validity *edge, int64_t edge_time, int64_t time) {
    narrow(edge, time < edge_time ? time + 1 : INT64_MIN, time < edge_time ? INT64_MAX : time);
}

static inline void find_neighbours(const Update *update, size_t edge) {
    const Work *work = update->work;
    int64_t time = edge_time(work->outline, edge, work->now);
    Validity *validity = update->entry->edges + edge;
    *validity = ALWAYS;
    for (const Span *span = work->spans; span < work->spans + work->span_count; span++) {
        size_t newer = events_since(*span, time);
        for (size_t at = newer - !!newer; at < smaller(newer + 1, span->count); at++)
            bound_edge(validity, time, span->part->times[span->first + at].integer);
    }
}

static inline void move_range(const Update *update, size_t window, Measure *measure, const Batch *batch,
                              Move move, size_t first, size_t end) {
    size_t low = 0, high = batch->size;
    while (low < high && batch->events[low] < first)
        low++;
    while (low < high && batch->events[high - 1] >= end)
        high--;
    if (low == high)
        return;
    const Summary *summary =
        update->work->outline->summaries + update->work->outline->windows[window].summary;
    change_table(update->work, summary, measure, update->entry->windows + window, move, batch->events + low,
                 high - low);
    update->progress[window] = CHANGED;
}

/* Takes the windows from the entry's time to `now`, as far as these events go. Events that are late were in
   no window before. */
static inline void move_events(const Update *update, const Span *spans, size_t span_count, int64_t now,
                               bool are_late) {
    const Work *work = update->work;
    const Outline *outline = work->outline;
    Batch batch = open_batch(work, spans, span_count, &update->entry->arrivals);
    int64_t *limits = NEW(work->run->scratch, int64_t, 2 * outline->edge_count);
    uint32_t *was = NEW(work->run->scratch, uint32_t, 2 * outline->edge_count),
             *is = was + outline->edge_count;
    for (size_t edge = 0; edge < 2 * outline->edge_count; edge++)
        limits[edge] = edge_time(outline, edge % outline->edge_count,
                                 edge < outline->edge_count ? update->entry->now : now);
    count_since(batch.times, batch.count, limits, 2 * outline->edge_count, was);
    if (are_late)
        memset(was, 0, outline->edge_count * sizeof *was);
    for (const Sieve *sieve = outline->sieves; sieve < outline->sieves + outline->sieve_count; sieve++) {
        size_t end = sift(work->run, sieve, &batch) ? sieve->first + sieve->count : 0;
        for (const Summary *summary = outline->summaries + sieve->first; summary < outline->summaries + end;
             summary++) {
            for (size_t at = summary->first; at < summary->first + summary->count; at++) {
                size_t near = outline->windows[at].near, far = outline->windows[at].far;
                if ((was[near] == is[near] && was[far] == is[far]) || work->is_varied[summary->split])
                    continue;
                Measure measure = measure_in_batch(work->run, summary, &batch, update->arena);
                Move enter = are_late ? ENTER_LATE : ENTER;
                move_range(update, at, &measure, &batch, LEAVE, was[near], smaller(was[far], is[near]));
                move_range(update, at, &measure, &batch, LEAVE, larger(was[near], is[far]), was[far]);
                move_range(update, at, &measure, &batch, enter, is[near], smaller(is[far], was[near]));
                move_range(update, at, &measure, &batch, enter, larger(is[near], was[far]), is[far]);
            }
        }
    }
    close_batch(work, &batch);
}

/* The times of the events that were appended between the entry's version and the view's, newest first. False
   where they are no longer known, or where the entry has events that the view has not. */
static inline bool appended_times(const Update *update, Word **times, size_t *count) {
    const Work *work = update->work;
    Cache *cache = work->run->recall.visit.cache;
    Word *all = NEW(work->spare, Word, 2 * MOST_APPENDED);
    size_t found = 0;
    pthread_mutex_lock(&cache->lock);
    const Record *record = work->record;
    uint64_t earlier = smaller(update->entry->version, work->version);
    bool are_known = earlier >= record->known_since;
    for (size_t at = record->appended_count; at-- && record->appended[at].version > earlier;) {
        are_known &= record->appended[at].version > update->entry->version; /* else the view lacks it */
        all[found].integer = record->appended[at].time;
        found += record->appended[at].version <= work->version;
    }
    pthread_mutex_unlock(&cache->lock);
    uint32_t *order = new_sequence(work->spare, found);
    sort_newest_first(work->spare, order, found, all);
    *times = NEW(work->spare, Word, *count = found);
    for (size_t at = 0; at < found; at++)
        (*times)[at] = all[order[at]];
    return are_known;
}

/* Brings the entry to the view's version. Of the events at one time, those appended last come first. */
static inline bool take_appended(const Update *update) {
    const Work *work = update->work;
    const Outline *outline = work->outline;
    Entry *entry = update->entry;
    Word *times;
    size_t count, late_count = 0;
    if (!appended_times(update, &times, &count))
        return false;
    Span *late = NEW(work->spare, Span, count + work->span_count);
    for (size_t at = 0; at < count;) {
        int64_t time = times[at].integer;
        size_t left = 0;
        for (; at < count && times[at].integer == time; at++)
            left++;
        for (size_t edge = 0; edge < outline->edge_count; edge++)
            bound_edge(entry->edges + edge, edge_time(outline, edge, entry->now), time);
        if (time >= edge_time(outline, 0, entry->now) || time < entry->oldest)
            continue;
        for (size_t part = 0; left; part++) {
            assert(part < work->span_count);
            if (spans_between(work->spans + part, 1, time, time, late + late_count)) {
                late[late_count].count = smaller(late[late_count].count, left);
                left -= late[late_count++].count;
            }
        }
    }
    if (late_count)
        move_events(update, late, late_count, entry->now, true);
    return true;
}

/* Brings the entry to the request's time. False where too many events lie between. */
static inline bool slide(const Update *update) {
    const Work *work = update->work;
    const Outline *outline = work->outline;
    Span *crossing = NEW(work->spare, Span, outline->edge_count * work->span_count);
    size_t count = 0;
    int64_t taken = INT64_MAX; /* the edges descend, and their moves may overlap */
    for (size_t edge = 0; edge < outline->edge_count; edge++) {
        int64_t was = edge_time(outline, edge, update->entry->now), is = edge_time(outline, edge, work->now);
        if (holds_at(update->entry->edges[edge], is))
            continue;
        int64_t from = was < is ? was : is, end = was < is ? is : was;
        end = end < taken ? end : taken;
        if (from < end)
            count += spans_between(work->spans, work->span_count, from, end - 1, crossing + count);
        taken = from;
        find_neighbours(update, edge);
    }
    if (events_in(crossing, count) > 4 * (size_t)outline->op->tile_events)
        return false;
    if (count)
        move_events(update, crossing, count, work->now, false);
    return true;
}

static inline bool has_stale_cell(const Table *table, const Form *form) {
    for (size_t at = 0; at < table->length; at++) {
        if (tally_in(form, cell_at(table, form, at))->is_stale)
            return true;
    }
    return false;
}

/* Builds the dirty windows again, from the events between each two edges in turn. Says whether any was. */
static inline bool rebuild(const Update *update) {
    const Work *work = update->work;
    const Outline *outline = work->outline;
    uint32_t *dirty = NEW(work->spare, uint32_t, outline->window_count), count = 0;
    for (size_t at = 0; at < outline->window_count; at++) {
        if (!update->progress[at] || !is_kept(update, at))
            continue;
        const Summary *summary = outline->summaries + outline->windows[at].summary;
        Table *table = update->entry->windows + at;
        if (update->progress[at] != DIRTY && !has_stale_cell(table, &summary->form))
            continue;
        const Measure measure = measure_of(summary, update->arena);
        for (size_t cell = 0; cell < table->length; cell++)
            restart(summary, &measure, cell_at(table, &summary->form, cell));
        dirty[count++] = at;
    }
    for (size_t edge = 0; count && edge + 1 < outline->edge_count; edge++) {
        Mark mark = work->spare->top;
        bool *wanted = NEW_ZEROS(work->spare, bool, outline->summary_count), any = false;
        for (size_t at = 0; at < count; at++) {
            const Window *window = outline->windows + dirty[at];
            any |= wanted[window->summary] |= window->near <= edge && edge < window->far;
        }
        int64_t from = edge_time(outline, edge + 1, work->now), end = edge_time(outline, edge, work->now);
        if (any && from < end) {
            Sheet sheet = new_sheet(work, wanted);
            Span *spans = NEW(work->spare, Span, work->span_count);
            size_t span_count = spans_between(work->spans, work->span_count, from, end - 1, spans);
            gather_span(work, &sheet, spans, span_count, unsigned_time(from), unsigned_time(end - 1));
            add_waiting(work, &sheet);
            narrow(&update->entry->arrivals, sheet.arrivals.from, sheet.arrivals.until);
            for (size_t at = 0; at < count; at++) {
                const Window *window = outline->windows + dirty[at];
                if (window->near <= edge && edge < window->far && is_kept(update, dirty[at]))
                    merge_summary(work, window->summary, update->arena, update->entry->windows + dirty[at],
                                  sheet.tables + window->summary);
            }
        }
        if (update->arena != work->spare)
            rewind_to(work->spare, mark);
    }
    return count;
}

/* Writes the results of a window's changed cells to their rows, and drops the cells that have no events. */
static inline void finish_window(const Work *work, Entry *entry, Arena *arena, size_t at, bool finishes_all) {
    const Window *window = work->outline->windows + at;
    const Summary *summary = work->outline->summaries + window->summary;
    const Split *split = work->outline->splits + summary->split;
    const Form *form = &summary->form;
    Table *table = entry->windows + at;
    Measure measure = measure_of(summary, arena);
    measure.now.period = window->half_life ? period_of(work->now, window->half_life) : 0;
    size_t kept = 0;
    for (size_t each = 0; each < table->length; each++) {
        Word *cell = cell_at(table, form, each);
        Tally *tally = tally_in(form, cell);
        if (tally->is_changed || finishes_all) {
            bool is_new;
            Word *results =
                results_in(split, cell_for(entry->rows + summary->split, &split->form, arena, cell, &is_new));
            if (is_new)
                memcpy(results, split->blank, split->form.size - form->width * sizeof(Word));
            Value value = finished(summary->accumulator, &measure, state_in(form, cell));
            results[window->place] = value.null && summary->op->kind != KIND_FLOAT ? (Word){0} : value.word;
            bool is_absent = form->is_grouped && !tally->events;
            presences_in(split, results)[window->place] = is_absent    ? ABSENT
                                                          : value.null ? PRESENT_BUT_NULL
                                                                       : PRESENT;
            tally->is_changed = false;
        }
        if (tally->events && kept++ != each)
            memcpy(cell_at(table, form, kept - 1), cell, form->size);
    }
    table->length = kept;
}

static inline Entry *new_entry(const Work *work, Arena *arena, const Entry *like) {
    const Outline *outline = work->outline;
    Entry *entry = NEW(arena, Entry, 1);
    *entry = *like;
    entry->rows = memset(NEW(arena, Table, outline->split_count), 0, outline->split_count * sizeof(Table));
    entry->is_varied = memcpy(NEW(arena, bool, outline->split_count), work->is_varied, outline->split_count);
    for (size_t at = 0; like->rows && at < outline->split_count;
         at++) { /* rows come first, for the cache's sake */
        size_t capacity = work->is_varied[at] ? 0 : like->rows[at].length;
        entry->rows[at] =
            (Table){allocate(arena, capacity * outline->splits[at].form.size, sizeof(Word)), 0, capacity};
    }
    entry->edges = NEW(arena, Validity, outline->edge_count);
    entry->windows =
        memset(NEW(arena, Table, outline->window_count), 0, outline->window_count * sizeof(Table));
    return entry;
}

/* A copy without what has been replaced or has left the windows. */
static void *fill_entry(const Work *work, Arena *arena, const void *given) {
    const Outline *outline = work->outline;
    const Entry *old = given;
    Entry *entry = new_entry(work, arena, old);
    memcpy(entry->edges, old->edges, outline->edge_count * sizeof(Validity));
    for (size_t at = 0; at < outline->window_count; at++) {
        const Summary *summary = outline->summaries + outline->windows[at].summary;
        if (old->windows[at].length && !work->is_varied[summary->split]) {
            merge_table(summary, arena, entry->windows + at, old->windows + at);
            finish_window(work, entry, arena, at, true);
        }
    }
    return entry;
}

/* Finishes the changed windows, and finds how long the results hold. */
static inline void finish_entry(const Update *update) {
    const Work *work = update->work;
    const Outline *outline = work->outline;
    Entry *entry = update->entry;
    entry->results = entry->arrivals;
    int64_t half_life = 0;
    bool has_new_period = false;
    for (size_t at = 0; at < outline->window_count; at++) {
        const Window *window = outline->windows + at;
        if (window->half_life && window->half_life != half_life) {
            int64_t period = period_of(work->now, half_life = window->half_life);
            has_new_period = period != period_of(entry->now, half_life);
            narrow(&entry->results, ((__int128)period - 1) * half_life + 1, (__int128)period * half_life);
        }
        bool finishes_all = window->half_life && has_new_period;
        if ((update->progress[at] || finishes_all) && is_kept(update, at))
            finish_window(work, entry, update->arena, at, finishes_all);
    }
    for (size_t edge = 0; edge < outline->edge_count; edge++) {
        Validity times = entry->edges[edge];
        __int128 age = outline->ages[edge];
        narrow(&entry->results, times.from == INT64_MIN ? INT64_MIN : times.from + age, times.until + age);
    }
    entry->reach = 0;
    for (size_t at = 0; at < outline->split_count; at++)
        entry->reach = larger(entry->reach, work->is_varied[at] ? outline->splits[at].reach : 0);
    if (entry->reach) /* by then it has other events, which may be less varied */
        narrow(&entry->results, (__int128)entry->built_at - entry->reach,
               (__int128)entry->built_at + entry->reach);
    entry->now = work->now;
    entry->oldest = edge_time(outline, outline->edge_count - 1, work->now);
    entry->version = work->version;
}
