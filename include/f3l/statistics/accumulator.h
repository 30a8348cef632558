/* An accumulator says how a statistic is computed, and knows nothing of windows, groups or rows. Those are
   the drivers in scan/ and summaries/, which hold no arithmetic of their own. */
#pragma once

#include "f3l/program.h"
#include "f3l/statistics/grid.h"
#include "f3l/stored/vectors.h"

/* A dense id for each event. */
typedef struct {
    const uint32_t *of_event;
    size_t count;
    Vector values;     /* by id; id 0 is null */
    uint32_t *tallies; /* all 0 between uses */
    uint32_t *stamps;  /* equal to `stamp` for the ids that the present use has seen */
    uint32_t stamp;
} Ids;

/* A time as a number of half-lives since 1970, rounded up, and its weight against that later time. */
typedef struct {
    int64_t period;
    double weight;
} Phase;

/* How far a decayed total's twin may be off: by a share of its terms' magnitudes. Those add up to no more
   than its own and twice `negatives`, the magnitude of all the scan's negative terms. */
typedef struct {
    double share, negatives;
} Drift;

/* An aggregate, apart from the events that it is taken over. */
typedef struct {
    Statistic statistic;
    Kind kind;     /* of the statistic */
    Vector values; /* by event; a count has none */
    Ids *ids;      /* of the values, where the statistic's row asks for them */
    Ids *groups;   /* for `group_by`, in the keys' order */
    Word parameter;
    bool is_whole; /* ints held as floats, which a map gives as ints */
    Arena *kept, *scratch;

    const Word *periods; /* of a decayed total: each value is worth 2 ** its period */
    Phase now;           /* likewise; otherwise its period is 0 */
    const Word *terms;   /* what a twin adds: the values, or decayed ones as of now's period */
    Grid grid;           /* of the terms; a decayed total's says only whether its twin may be tried */
    Drift drift;         /* of a decayed total */
    bool *has_doubt;     /* set by a twin that gives DOUBT */

    /* Only in a summary, whose states outlive the events' numbers and their memory. */
    const Word *times; /* these order the events */
    bool is_late;      /* whether what is added is newer than what a state has of the same time */
    Arena *boxes;      /* holds all that a state points at */
} Measure;

/* Room for any accumulator's state. */
typedef struct {
    _Alignas(16) Word words[24];
} State;

/* What a twin gives where only its accumulator can tell. A true result of -1 is merely told twice. */
#define DOUBT -1.0

/* A state is a function of the set of its events, whatever the order in which they were added or merged.
   Events are numbered newest first. Those of one time are added in that order, and never to two states that
   are then merged, unless `times` is NULL. A driver takes an accumulator as a constant, so its functions
   are inlined. */
typedef struct Accumulator {
    size_t size; /* of a state */
    void (*start)(const Measure *, void *state);
    void (*add)(const Measure *, void *state, uint32_t event);
    /* Takes in the state of other events. Without it, one state may exist at a time. */
    void (*merge)(const Measure *, void *state, const void *other);
    /* Takes out an event that was added. False where it can't, and the state must be built again. */
    bool (*remove)(const Measure *, void *state, uint32_t event);
    Value (*finish)(const Measure *, const void *state);
    /* In place of `finish`, for floats: SIMD_WIDTH states at once, each `step` states after the last. */
    Reals (*finish_floats)(const Measure *, const void *states, size_t step);
    /* The statistic of a whole list: quicker than adding each event, or the only way without `add`. */
    Value (*of_list)(const Measure *, const uint32_t *events, size_t size);
    /* Writes a state to a shared store, or reads one into a state that has just been started. What it reads
       may be damaged, and must be safe to merge. `type` is that of the values. */
    void (*transcribe)(const Measure *, void *state, Tape *, Type type);
    bool is_large;                  /* its state points at memory of its own, so few should exist at once */
    const struct Accumulator *twin; /* gives the same bits sooner, where the measure's grid fits */
} Accumulator;

/* A member of each of the states that `finish_floats` is given. */
#define EACH(states, member)                                                                                 \
    ((Reals){(states)[0] member, (states)[step] member, (states)[2 * step] member, (states)[3 * step] member})

ALWAYS_INLINE Value finished(const Accumulator *accumulator, const Measure *measure, const void *state) {
    if (accumulator->finish_floats)
        return real_value(accumulator->finish_floats(measure, state, 0)[0]);
    return accumulator->finish(measure, state);
}

ALWAYS_INLINE void put_finished(const Accumulator *accumulator, const Measure *measure, const void *state,
                                const Vector *out, size_t at) {
    if (accumulator->finish_floats)
        out->words[at] = finished(accumulator, measure, state).word;
    else
        put(out, at, finished(accumulator, measure, state));
}

/* For a state that is one float, and is its own result. */
static inline Reals finish_as_is(const Measure *measure, const void *states, size_t step) {
    return EACH((const Word *)states, .real);
}

static inline void transcribe_as_is(const Measure *measure, void *state, Tape *tape, Type type) {
    transcribe_bytes(tape, state, sizeof(Word));
}

/* Where a large state's memory comes from. */
static inline Arena *boxes_of(const Measure *measure) {
    return measure->boxes ? measure->boxes : measure->scratch;
}

/* One of the measure's values, fit to be kept in a state. */
static inline Value owned(const Measure *measure, Value value) {
    return RARELY(measure->boxes) ? copy_value(measure->boxes, measure->values.kind, value) : value;
}

/* Room for one more item in a large state's array. */
static inline void *with_room(const Measure *measure, void *items, size_t length, size_t size) {
    if (length & (length - 1))
        return items; /* there is room up to the next power of two */
    void *larger_array = allocate(boxes_of(measure), larger(2 * length, 1) * size, sizeof(Word));
    return length ? memcpy(larger_array, items, length * size) : larger_array;
}

/* Room for a result that is some of the measure's values. */
static inline Collection *list_without_nulls(const Measure *measure, size_t length) {
    Collection *list = new_list(measure->kept, measure->values.kind, length);
    list->items.nulls = NULL;
    return list;
}
