/* The outline of a scan's summaries: the ops that declare them, in the form that requests read. It is made
   once, when the program is loaded.

   A *split* is the expressions by whose values events are kept apart: those that must equal a field, and then
   a `group_by`'s key. Each tuple of such values is a *variant*. Most summaries have no split, and so one
   variant. A *window* is one aggregate: a summary between two edges. */
#pragma once

#include "f3l/run.h"
#include "f3l/statistics/statistic.h"

/* What a request does with a kept result. */
typedef enum { AS_FLOAT, AS_AGE, AS_DECAYED, AS_OTHER, READINGS } Reading;

typedef struct {
    size_t width, size; /* keys a cell, and its bytes with them */
    const Kind *kinds;
    bool is_grouped;
} Form;

typedef struct {
    const Op_split *op;
    Form form;                /* of its rows: keys, a result for each window, and then flags for each */
    size_t first, count;      /* of its windows */
    size_t ends[READINGS];    /* a row has the results of each reading together */
    const uint32_t *in_row;   /* the window at each place */
    const uint32_t *targets;  /* and its slot or vector */
    const int64_t *half_lives;
    const char *blank;        /* the row of no events, after its keys */
    size_t held_at;           /* in a loop, where its floats are held */
    size_t most_variants;
    uint64_t reach;
} Split;

/* The flags of a result in a row. */
enum { HAS_EVENTS = 1, IS_NULL = 2 };

static const VectorId NO_VECTOR = UINT32_MAX;

/* It has its own copy of what requests need of the op, which saves them cache misses. */
typedef struct {
    const Accumulator *accumulator;
    Form form; /* of its cells: keys, a Tally, and the accumulator's state */
    Word parameter;
    uint32_t split;
    VectorId values, periods;
    uint8_t statistic, kind, value_kind, reading;
    uint64_t id;
    const Op_summary *op;
    uint32_t first_window;
} Summary;

typedef struct {
    uint32_t summary, near, far, place;
    int64_t half_life;
} Window;

/* Consecutive summaries of one filter. */
typedef struct {
    BitmapIdList terms;
    uint32_t first, count;
    uint32_t split, first_window, end_window;
} Sieve;

typedef struct Outline {
    const Op_outline *op;
    const Op_bind *bind;
    const Header *body, *body_end; /* the ops that give bound events their values and bitmaps */
    uint64_t id;
    size_t split_count, sieve_count, summary_count, window_count, edge_count;
    Split *splits;
    Sieve *sieves;
    Summary *summaries;
    Window *windows;
    uint32_t *by_id; /* the summaries */
    uint64_t *ages;  /* of the edges */
    Holding holding; /* of the loop that it is in, if any */
} Outline;

/* What a cell has before its state. */
typedef struct {
    uint32_t events;
    bool is_changed; /* since its result was last written */
    bool is_stale;   /* its state could not take an event out */
} Tally;

static inline const Header *op_after(const void *op) {
    return (const Header *)((const uint32_t *)op + ((const Header *)op)->size);
}

static inline uint64_t wide_number(const uint32_t *halves) { return halves[0] | (uint64_t)halves[1] << 32; }

/* Makes a measure the summary's, apart from any events. Setting a few members of one that is at hand takes a
   fraction of the time of making one. */
static inline Measure *as_measure(const Summary *summary, Arena *boxes, Measure *measure) {
    measure->statistic = summary->statistic;
    measure->kind = summary->kind;
    measure->values.kind = summary->value_kind;
    measure->parameter = summary->parameter;
    measure->kept = measure->boxes = boxes;
    measure->now = (Phase){0, 1};
    measure->is_late = false;
    return measure;
}

static inline Word *results_in(const Split *split, const void *row) {
    return (Word *)row + split->form.width;
}

static inline uint8_t *flags_in(const Split *split, const Word *results) {
    return (uint8_t *)(results + split->count);
}

static inline void set_result(const Split *split, Word *results, size_t place, const Summary *summary,
                              Value value, bool has_events) {
    results[place] = value.null && summary->kind != KIND_FLOAT ? (Word){0} : value.word;
    flags_in(split, results)[place] = (has_events ? HAS_EVENTS : 0) | (value.null ? IS_NULL : 0);
}

static inline const Summary *summary_of(const Outline *outline, size_t window) {
    return outline->summaries + outline->windows[window].summary;
}

static inline void add_summary(Outline *outline, const uint32_t *code, const Op_summary *op) {
    Split *split = outline->splits + outline->split_count - 1;
    const Accumulator *accumulator = accumulator_of(op->statistic, op->kind);
    bool is_decayed = op->statistic == STATISTIC_DECAYED;
    Reading reading = op->is_age               ? AS_AGE
                      : is_decayed             ? AS_DECAYED
                      : op->kind == KIND_FLOAT ? AS_FLOAT
                                               : AS_OTHER;
    size_t size =
        split->form.width * sizeof(Word) + sizeof(Tally) + round_up(accumulator->size, sizeof(Word));
    assert(accumulator->merge);
    outline->summaries[outline->summary_count] = (Summary){
        .accumulator = accumulator,
        .form = {split->form.width, size, split->form.kinds, split->form.is_grouped},
        .parameter = {wide_number(op->parameter.halves)},
        .split = outline->split_count - 1,
        .values = op->values.count ? code[op->values.start] : NO_VECTOR,
        .periods = op->periods.count ? code[op->periods.start] : NO_VECTOR,
        .statistic = op->statistic,
        .kind = op->kind,
        .value_kind = op->value_kind,
        .reading = reading,
        .id = wide_number(op->id.halves),
        .op = op,
        .first_window = outline->window_count,
    };
    for (size_t at = 0; at < op->targets.count; at++) {
        Window window = {outline->summary_count, code[op->nears.start + at], code[op->fars.start + at]};
        window.half_life = is_decayed ? wide_number(op->parameter.halves) : 0;
        outline->windows[outline->window_count++] = window;
        split->reach = larger(split->reach, outline->ages[window.far]);
    }
    split->count += op->targets.count;
    outline->sieves[outline->sieve_count - 1].count++;
    outline->sieves[outline->sieve_count - 1].end_window = outline->window_count;
    outline->summary_count++;
}

static inline void lay_out_row(Outline *outline, const uint32_t *code, Arena *arena, Split *split) {
    uint32_t *in_row = NEW(arena, uint32_t, split->count), *targets = NEW(arena, uint32_t, split->count);
    Word *blank = NEW_ZEROS(arena, Word, split->count + split->count / sizeof(Word) + 1);
    int64_t *half_lives = NEW(arena, int64_t, split->count);
    size_t place = 0;
    for (Reading reading = 0; reading < READINGS; split->ends[reading++] = place) {
        for (size_t at = split->first; at < split->first + split->count; at++) {
            const Summary *summary = summary_of(outline, at);
            if (summary->reading != reading)
                continue;
            State state;
            Measure *measure = as_measure(summary, arena, &(Measure){0});
            summary->accumulator->start(measure, &state);
            set_result(split, blank, place, summary, finished(summary->accumulator, measure, &state), false);
            in_row[place] = at;
            half_lives[place] = outline->windows[at].half_life;
            targets[place] = code[summary->op->targets.start + at - summary->first_window];
            outline->windows[at].place = place++;
        }
    }
    split->form.size =
        (split->form.width + split->count) * sizeof(Word) + round_up(split->count, sizeof(Word));
    split->in_row = in_row;
    split->half_lives = half_lives;
    split->targets = targets;
    split->blank = (const char *)blank;
}

/* Has a loop hold its results in the order of the splits' rows, so that a lane copies those as they lie. */
static inline void lay_out_held(Outline *outline, const uint32_t *code, const Op_next_lane *next,
                                Arena *arena) {
    const size_t results = next->targets.count, most = results + outline->window_count + SIMD_WIDTH;
    const Slot *in_order = code + next->results.start;
    Interner places = new_interner(arena, KIND_INT, results); /* an id is a place, plus 1 */
    for (size_t at = 0; at < results; at++)
        intern(&places, arena, KIND_INT, (Word){in_order[at]});
    Slot *slots = NEW_ZEROS(arena, Slot, most);
    uint32_t *targets = NEW(arena, uint32_t, most), count = 0;
    bool *is_held = NEW_ZEROS(arena, bool, results);
    for (Split *split = outline->splits; split < outline->splits + outline->split_count; split++) {
        if (split->op->frame != FRAME_SLOTS || split->form.is_grouped)
            continue;
        split->held_at = count;
        for (size_t place = 0; place < split->ends[AS_DECAYED]; place++, count++) {
            targets[count] = *bucket_of(&places, KIND_INT, (Word){slots[count] = split->targets[place]}) - 1;
            assert(places.count == results + 1 && targets[count] < results);
            is_held[targets[count]] = true;
        }
    }
    outline->holding = (Holding){slots, targets, count, count};
    for (size_t at = 0; at < results; at++) {
        slots[outline->holding.count] = in_order[at];
        targets[outline->holding.count] = at;
        outline->holding.count += !is_held[at];
    }
}

static inline bool has_lower_id(const void *summaries, uint32_t a, uint32_t b) {
    return ((const Summary *)summaries)[a].id < ((const Summary *)summaries)[b].id;
}

/* After the op come a bind, the body, and then each split with its sieves and their summaries. */
static inline void draw_outline(Outline *outline, const uint32_t *code, const Op_outline *op, Arena *arena) {
    const Header *end = (const Header *)(code + op->end), *at = op_after(op_after(op));
    *outline = (Outline){op, (const Op_bind *)op_after(op), at, .id = wide_number(op->id.halves)};
    while (at->opcode != OPCODE_split)
        at = op_after(at);
    outline->body_end = at;
    size_t ops = 0, splits = 0, windows = 0;
    for (const Header *each = at; each < end; each = op_after(each), ops++) {
        splits += each->opcode == OPCODE_split;
        windows += each->opcode == OPCODE_summary ? ((const Op_summary *)each)->targets.count : 0;
    }
    outline->splits = NEW(arena, Split, splits);
    outline->sieves = NEW(arena, Sieve, ops);
    outline->summaries = NEW(arena, Summary, ops);
    outline->windows = NEW(arena, Window, windows);
    outline->edge_count = op->ages.count / 2;
    outline->ages = NEW(arena, uint64_t, outline->edge_count);
    for (size_t edge = 0; edge < outline->edge_count; edge++)
        outline->ages[edge] = wide_number(code + op->ages.start + 2 * edge);
    for (; at < end; at = op_after(at)) {
        if (at->opcode == OPCODE_split) {
            const Op_split *split = (const Op_split *)at;
            Form form = {split->kinds.count, 0, (const Kind *)(code + split->kinds.start), split->is_grouped};
            outline->splits[outline->split_count++] =
                (Split){split, form, outline->window_count, .most_variants = split->most_variants};
        } else if (at->opcode == OPCODE_sieve) {
            outline->sieves[outline->sieve_count++] =
                (Sieve){((const Op_sieve *)at)->terms, outline->summary_count, 0, outline->split_count - 1,
                        outline->window_count};
        } else {
            add_summary(outline, code, (const Op_summary *)at);
        }
    }
    for (size_t split = 0; split < outline->split_count; split++)
        lay_out_row(outline, code, arena, outline->splits + split);
    while (op->is_in_loop && end->opcode != OPCODE_next_lane)
        end = op_after(end);
    if (op->is_in_loop)
        lay_out_held(outline, code, (const Op_next_lane *)end, arena);
    outline->by_id = new_sequence(arena, outline->summary_count);
    sort_by(arena, outline->by_id, outline->summary_count, has_lower_id, outline->summaries);
}

static Status make_outline(const uint32_t *code, const Header *op, Arena *arena, const Outline **made) {
    GUARD(arena, arena);
    Outline *outline = NEW(arena, Outline, 1);
    draw_outline(outline, code, (const Op_outline *)op, arena);
    *made = outline;
    return DONE;
}

/* These only declare, and the walk never comes to any but the first. */
static void run_outline(Run *run, const Op_outline *op) { run->next = (const Header *)(run->code + op->end); }
static void run_split(Run *run, const Op_split *op) {}
static void run_sieve(Run *run, const Op_sieve *op) {}
static void run_summary(Run *run, const Op_summary *op) {}
