/* From an entry's rows to the request's slots and vectors. They get copies, as the entry may change. */
#pragma once

#include "f3l/scan/series.h"
#include "f3l/summaries/table.h"

/* Most plans have one half-life, or a few. */
static inline double weight_now(Run *run, int64_t now, int64_t half_life) {
    Recall *recall = &run->recall;
    if (RARELY(recall->half_life != half_life)) {
        recall->half_life = half_life;
        recall->weight = phase_of((Word){.integer = now}, half_life).weight;
    }
    return recall->weight;
}

static inline Value result_at(Run *run, const Outline *outline, const Split *split, const Word *results,
                              size_t place, int64_t now) {
    const Window *window = outline->windows + split->in_row[place];
    const Summary *summary = outline->summaries + window->summary;
    Value value = {results[place], flags_in(split, results)[place] & IS_NULL};
    if (!(flags_in(split, results)[place] & HAS_EVENTS)) /* a row's empty list may be another program's */
        value.word = ((const Word *)split->blank)[place];
    switch (summary->reading) {
    case AS_AGE: return real_value(value.null ? NAN : seconds_since((Bits){now}, (Bits){value.word.bits})[0]);
    case AS_DECAYED: return real_value(value.word.real / weight_now(run, now, window->half_life));
    default: return copy_value(run->kept, summary->kind, value);
    }
}

static inline Kind kind_at(const Outline *outline, const Split *split, size_t place) {
    const Summary *summary = outline->summaries + outline->windows[split->in_row[place]].summary;
    return summary->reading == AS_OTHER ? summary->kind : KIND_FLOAT;
}

/* The rows from `first` to `end` are its groups. */
static inline Value map_at(Run *run, const Outline *outline, const Split *split, const Table *rows,
                           size_t first, size_t end, size_t place, int64_t now) {
    const Form *form = &split->form;
    bool is_whole = outline->summaries[outline->windows[split->in_row[place]].summary].op->is_whole;
    Collection *map = new_list(run->kept, is_whole ? KIND_INT : kind_at(outline, split, place), end - first);
    map->keys = new_vector(run->kept, form->kinds[form->width - 1], end - first);
    map->keys.nulls = NULL;
    map->length = 0;
    for (size_t at = first; at < end; at++) {
        const Word *row = cell_at(rows, form, at), *results = results_in(split, row);
        if (!(flags_in(split, results)[place] & HAS_EVENTS))
            continue;
        Value value = result_at(run, outline, split, results, place, now);
        put(&map->items, map->length, is_whole ? int_value((int64_t)value.word.real) : value);
        map->keys.words[map->length++] =
            copy_value(run->kept, map->keys.kind, word_value(row[form->width - 1])).word;
    }
    return collection_value(map);
}

/* Most results are floats, which this takes without asking each what it is. They go to a loop's held
   results, or else to their slots. */
static inline void write_row(Run *run, const Outline *outline, const Split *split, const Word *results,
                             int64_t now, bool is_held) {
    const uint8_t *flags = flags_in(split, results);
    const size_t floats = split->ends[AS_DECAYED];
    Word *restrict to =
        is_held ? held_for_lane(&run->loop) + split->held_at : NEW(run->scratch, Word, floats);
    size_t place = split->ends[AS_FLOAT];
    memcpy(to, results, place * sizeof(Word));
    for (size_t end = split->ends[AS_AGE]; place < end; place++) {
        double age = ((uint64_t)now - results[place].bits) / 1e9;
        to[place].real = flags[place] & IS_NULL ? NAN : age;
    }
    for (; place < floats; place++)
        to[place].real = results[place].real / weight_now(run, now, split->half_lives[place]);
    for (size_t at = 0; !is_held && at < floats; at++)
        run->slots[split->targets[at]] = to[at];
    for (; place < split->count; place++) {
        Vector slot = slots_from(run, split->targets[place], kind_at(outline, split, place));
        bool is_wanted = !is_idle(run, FRAME_SLOTS, split->targets[place]);
        put(&slot, 0, is_wanted ? result_at(run, outline, split, results, place, now) : NULL_VALUE);
    }
}

static inline List wanted_by(const Op_split *op) {
    return op->frame == FRAME_SLOTS ? op->wanted_slots : op->wanted_vectors;
}

/* The values that the split's expressions must equal in a lane. False for a null, which equals nothing. */
static inline bool wanted_variant(const Run *run, const Split *split, size_t lane, Word *keys) {
    const Op_split *op = split->op;
    const uint32_t *rows = run->frames[op->frame].row_of_lane;
    const List wanted = wanted_by(op);
    for (size_t at = 0; at < wanted.count; at++) {
        Vector vector =
            vector_at(run, (Location){op->frame, items_of(run, wanted)[at], split->form.kinds[at]});
        if (is_null(&vector, rows ? rows[lane] : 0))
            return false;
        keys[at] = vector.words[rows ? rows[lane] : 0];
    }
    return true;
}

static inline void write_split(Run *run, const Outline *outline, const Split *split, const Table *rows,
                               int64_t now, bool is_held) {
    const Op_split *op = split->op;
    const Form *form = &split->form;
    const size_t width = wanted_by(op).count;
    if (!form->width && op->frame == FRAME_SLOTS)
        return write_row(run, outline, split, (const Word *)(rows->length ? rows->cells : split->blank), now,
                         is_held);
    Word *keys = NEW(run->scratch, Word, width);
    for (size_t place = 0; op->frame != FRAME_SLOTS && place < split->count; place++) {
        Kind kind = form->is_grouped ? KIND_COLLECTION : kind_at(outline, split, place);
        if (!is_idle(run, op->frame, split->targets[place]))
            new_register(run, split->targets[place], op->frame, kind);
    }
    for (size_t lane = 0; lane < run->frames[op->frame].width; lane++) {
        size_t number = split - outline->splits, first = rows->length;
        uint32_t *last = run->recall.last_rows + smaller(number, FORESEEN_SPLITS - 1);
        if (wanted_variant(run, split, lane, keys)) {
            bool is_as_last = !form->is_grouped && has_keys_at(rows, form, *last, width, keys);
            *last = first = is_as_last ? *last : cells_below(rows, form, width, keys);
        }
        size_t end = first;
        while (has_keys_at(rows, form, end, width, keys) && (form->is_grouped || end == first))
            end++;
        const Word *results =
            end > first ? results_in(split, cell_at(rows, form, first)) : (const Word *)split->blank;
        if (op->frame == FRAME_SLOTS && !form->is_grouped) {
            write_row(run, outline, split, results, now, is_held);
            continue;
        }
        for (size_t place = 0; place < split->count; place++) {
            if (is_idle(run, op->frame, split->targets[place]))
                continue;
            Vector out = vector_at(run, (Location){op->frame, split->targets[place], KIND_COLLECTION});
            put(&out, lane, form->is_grouped ? map_at(run, outline, split, rows, first, end, place, now)
                                             : result_at(run, outline, split, results, place, now));
        }
    }
}

static inline void write_results(Run *run, const Outline *outline, const Entry *entry, int64_t now) {
    const bool is_held = outline->op->is_in_loop && !entry->reach; /* else a scan has put some in slots */
    for (size_t at = 0; at < outline->split_count; at++) {
        if (!entry->is_varied[at])
            write_split(run, outline, outline->splits + at, entry->rows + at, now, is_held);
    }
    if (is_held)
        run->loop.written = outline->holding.from_entry;
}
