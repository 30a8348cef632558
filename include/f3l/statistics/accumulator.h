/* An accumulator says how a statistic is computed, and knows nothing of windows, groups or rows. Those are
   the drivers in scan/, which hold no arithmetic of their own. */
#pragma once

#include "f3l/base/simd.h"
#include "f3l/program.h"

/* A dense id for each event. */
typedef struct {
    const uint32_t *of_event;
    size_t count;
    Vector values;     /* by id; id 0 is null */
    uint32_t *tallies; /* all 0 between uses */
    uint32_t *stamps;  /* equal to `stamp` for the ids that the present use has seen */
    uint32_t stamp;
} Ids;

/* An aggregate, apart from the events that it is taken over. */
typedef struct {
    Statistic statistic;
    Kind kind;     /* of the statistic */
    Vector values; /* by event; a count has none */
    Ids *ids;      /* of the values, where the statistic's row asks for them */
    Ids *groups;   /* for `group_by`, in the keys' order */
    Word parameter;
    bool is_whole; /* ints held as floats: they add exactly in any order */
    Arena *kept, *scratch;
} Measure;

/* Room for any accumulator's state. */
typedef struct {
    _Alignas(16) Word words[6];
} State;

/* Events are numbered newest first, and are added in that order. A driver takes an accumulator as a
   constant, so its functions are inlined. */
typedef struct {
    size_t size; /* of a state */
    void (*start)(const Measure *, void *state);
    void (*add)(const Measure *, void *state, uint32_t event);
    /* Takes in the state of other events, older or newer. Without it, one state may exist at a time. */
    void (*merge)(const Measure *, void *state, const void *other);
    bool rounds; /* so merging gives other last bits than adding does */
    Value (*finish)(const Measure *, const void *state);
    /* In place of `finish`, for floats: SIMD_WIDTH states at once, each `step` states after the last. */
    Reals (*finish_floats)(const Measure *, const void *states, size_t step);
    /* The statistic of a whole list: quicker than adding each event, or the only way without `add`. */
    Value (*of_list)(const Measure *, const uint32_t *events, size_t size);
} Accumulator;

/* A member of each of the states that `finish_floats` is given. */
#define EACH(states, member)                                                                                 \
    ((Reals){(states)[0] member, (states)[step] member, (states)[2 * step] member, (states)[3 * step] member})

ALWAYS_INLINE void put_finished(const Accumulator *accumulator, const Measure *measure, const void *state,
                                const Vector *out, size_t at) {
    if (accumulator->finish_floats)
        out->words[at].real = accumulator->finish_floats(measure, state, 0)[0];
    else
        put(out, at, accumulator->finish(measure, state));
}

/* For a state that is one float, and is its own result. */
static inline Reals finish_as_is(const Measure *measure, const void *states, size_t step) {
    return EACH((const Word *)states, .real);
}
