/* Frames: work that depends on some of a candidate's fields is done once for each distinct tuple. */
#pragma once

#include "f3l/kernels/collections.h"
#include "f3l/run.h"

static inline Frame distinct_frame(Arena *arena, Arena *scratch, const Vector *const *keys, size_t key_count,
                                   size_t rows) {
    const uint32_t unseen = UINT32_MAX;
    size_t width = 0;
    uint32_t *lane_of_row = NEW(arena, uint32_t, rows), *row_of_lane = NEW(arena, uint32_t, rows);
    Index index = build_sparse_index(arena, scratch, keys, key_count, rows, lane_of_row);
    uint32_t *lane_of_id = memset(NEW(arena, uint32_t, index.count), 0xFF, index.count * sizeof unseen);
    for (size_t row = 0; row < rows; row++) {
        uint32_t id = lane_of_row[row];
        if (lane_of_id[id] == unseen) {
            row_of_lane[width] = row;
            lane_of_id[id] = width++;
        }
        lane_of_row[row] = lane_of_id[id];
    }
    for (size_t id = 0; id < index.count; id++) /* a key's dictionary can have values that no row has */
        lane_of_id[id] = smaller(lane_of_id[id], width);
    const Frame frame = {width, lane_of_row, row_of_lane, lane_of_id, lane_of_id[0], index};
    lane_of_id[0] = width;
    return frame;
}

/* Each vector's values at the rows, in its place. */
static inline const Vector **vectors_at(Arena *scratch, const Vector **vectors, size_t width,
                                        const uint32_t *rows, size_t count) {
    Vector *own = NEW(scratch, Vector, width);
    for (size_t at = 0; at < width; at++) {
        own[at] = new_vector(scratch, vectors[at]->kind, count);
        gather(own + at, vectors[at], rows, count);
        vectors[at] = own + at;
    }
    return vectors;
}

/* Gives the frame a lane for each distinct tuple of `keys`, which are vectors of rows. */
static void run_distinct(Run *run, const Op_distinct *op) {
    const size_t rows = run->frames[FRAME_ROWS].width;
    const Vector **keys = vectors_in(run, op->keys);
    run->frames[op->frame] = distinct_frame(run->kept, run->scratch, keys, op->keys.count, rows);
}

/* From the frame's lanes to rows. */
static void run_expand(Run *run, const Op_expand *op) {
    for (size_t at = 0; at < op->targets.count; at++) {
        const Vector *source = run->vectors + items_of(run, op->sources)[at];
        const Vector *rows = new_register(run, op->targets.first + at, FRAME_ROWS, source->kind);
        gather(rows, source, run->frames[op->frame].lane_of_row, run->frames[FRAME_ROWS].width);
    }
}

/* `map[key]` or `key in list` for a request's collections and a frame of one key. Each of a collection's
   entries finds its lane, which is quicker than each lane searching the collection. */
static void run_look_up(Run *run, const Op_look_up *op) {
    const Frame *frame = run->frames + op->frame;
    const Vector slots = slots_from(run, 0, KIND_COLLECTION);
    for (size_t at = 0; at < op->targets.count; at++) {
        const Vector *out = new_register(run, op->targets.first + at, op->frame, op->kind);
        Value source = value_at(&slots, items_of(run, op->sources)[at]);
        const Collection *given = source.null ? &(Collection){0} : source.word.collection;
        bool is_map = given->keys.words;
        fill(out, frame->width, source.null || is_map || has_null_item(given) ? NULL_VALUE : real_value(0));
        Mark mark = run->scratch->top;
        uint32_t *ids = NEW(run->scratch, uint32_t, given->length);
        if (given->length)
            ids_of(frame->index.parts, NULL, is_map ? &given->keys : &given->items, given->length, ids);
        for (size_t item = 0; item < given->length; item++) /* one that no lane has lands in the padding */
            put(out, frame->lane_of_id[ids[item]], is_map ? value_at(&given->items, item) : real_value(1));
        put(out, frame->null_lane, NULL_VALUE);
        rewind_to(run->scratch, mark);
    }
}

/* Vectors for the loop that follows to fill. */
static void run_new_results(Run *run, const Op_new_results *op) {
    for (size_t at = 0; at < op->targets.count; at++)
        new_register(run, op->targets.first + at, op->frame, items_of(run, op->kinds)[at]);
}

/* Skips a loop that has no lanes, with what was moved out of it. */
static void run_unless_empty(Run *run, const Op_unless_empty *op) {
    if (!run->frames[op->frame].width)
        run->next = (const Header *)(run->code + op->end);
}

static inline void enter_lane(Run *run) {
    const Op_begin_lanes *op = (const Op_begin_lanes *)run->loop.begin;
    const Frame *frame = run->frames + op->frame;
    if (run->loop.lane == frame->width) {
        run->next = (const Header *)(run->code + op->end);
        return;
    }
    leave_if_stopped(run);
    size_t row = frame->row_of_lane ? frame->row_of_lane[run->loop.lane] : run->loop.lane;
    for (size_t at = 0; at < op->loaded.count; at++)
        load_slot(run, op->loaded.first + at, run->vectors + items_of(run, op->sources)[at], row);
    rewind_to(run->scratch, run->loop.mark);
    run->next = run->loop.body;
}

/* Runs the ops up to `end` once for each lane, with its values of `sources` loaded into slots. */
static void run_begin_lanes(Run *run, const Op_begin_lanes *op) {
    run->loop = (Loop){&op->header, run->next, 0, run->scratch->top};
    enter_lane(run);
}

/* It must be called in the first lane, whose memory lasts for the loop. */
static inline void sort_rows_by_lane(Run *run) {
    const Frame *frame = run->frames + ((const Op_begin_lanes *)run->loop.begin)->frame;
    const size_t count = run->frames[FRAME_ROWS].width;
    uint32_t *starts = NEW_ZEROS(run->kept, uint32_t, frame->width + 1);
    uint32_t *rows = NEW(run->kept, uint32_t, count);
    assert(!run->loop.lane);
    for (size_t row = 0; row < count; row++)
        starts[frame->lane_of_row[row]]++;
    for (size_t lane = 0; lane < frame->width; lane++)
        starts[lane + 1] += starts[lane];
    for (size_t row = count; row--;)
        rows[--starts[frame->lane_of_row[row]]] = row;
    run->loop.rows = rows;
    run->loop.row_starts = starts;
}

static inline const uint32_t *rows_of_lane(const Loop *loop, size_t *count) {
    *count = loop->row_starts[loop->lane + 1] - loop->row_starts[loop->lane];
    return loop->rows + loop->row_starts[loop->lane];
}

/* `distinct`, among the rows of the loop's present lane. The frame's `lane_of_row` has only those. */
static void run_distinct_in_lane(Run *run, const Op_distinct_in_lane *op) {
    if (!run->loop.rows)
        sort_rows_by_lane(run);
    size_t count;
    const uint32_t *rows = rows_of_lane(&run->loop, &count);
    const Vector **keys = vectors_at(run->scratch, vectors_in(run, op->keys), op->keys.count, rows, count);
    Frame frame = distinct_frame(run->kept, run->scratch, keys, op->keys.count, count);
    uint32_t *row_of_lane = NEW(run->kept, uint32_t, frame.width);
    for (size_t lane = 0; lane < frame.width; lane++)
        row_of_lane[lane] = rows[frame.row_of_lane[lane]];
    frame.row_of_lane = row_of_lane;
    run->frames[op->frame] = frame;
}

/* From the lanes of such a frame to their own places in the vectors of `rows`. */
static void run_expand_in_lane(Run *run, const Op_expand_in_lane *op) {
    const uint32_t *lanes = run->frames[op->frame].lane_of_row;
    size_t count;
    const uint32_t *rows = rows_of_lane(&run->loop, &count);
    for (size_t at = 0; at < op->sources.count; at++) {
        const Vector *source = run->vectors + items_of(run, op->sources)[at];
        const Vector *target = run->vectors + items_of(run, op->rows)[at];
        for (size_t each = 0; each < count; each++)
            put(target, rows[each], value_at(source, lanes[each]));
    }
}

/* Turns the held lanes' rows of results into pieces of the vectors, from the lane `first`. */
static inline void write_held(const Loop *loop, size_t lanes, const Vector *vectors, size_t first) {
    const size_t stride = held_stride(loop), count = loop->holding.count;
    const uint32_t *targets = loop->holding.targets;
    for (size_t at = 0; at < count; at += SIMD_WIDTH) {
        Word *to[SIMD_WIDTH];
#pragma GCC unroll 4
        for (size_t each = 0; each < SIMD_WIDTH; each++) { /* past the last, that one again */
            size_t place = smaller(at + each, count - 1);
            to[each] = vectors[targets ? targets[place] : place].words + first;
            __builtin_prefetch(to[each] + HELD + SIMD_WIDTH, 1, 2);
        }
        for (size_t lane = 0; lane < lanes; lane += SIMD_WIDTH) {
            Reals some[SIMD_WIDTH];
#pragma GCC unroll 4
            for (size_t each = 0; each < SIMD_WIDTH; each++)
                some[each] = load(loop->held + (lane + each) * stride + at);
            transpose(some);
#pragma GCC unroll 4
            for (size_t each = SIMD_WIDTH; each--;) /* so that its own values are the last that it gets */
                store(to[each] + lane, some[each]);
        }
    }
}

/* Copies the lane's results from their slots, and goes round again. They are held back until they fill
   a cache line of each vector. The first `nullable` are those that are not floats. Unless a result
   `may_point` at them, the texts and collections that the lane made are dropped. */
static void run_next_lane(Run *run, const Op_next_lane *op) {
    Loop *loop = &run->loop;
    const Slot *results = items_of(run, op->results);
    const Vector *targets = run->vectors + op->targets.first;
    if (!loop->held)
        start_holding(run, (Holding){results, NULL, op->targets.count});
    if (!loop->lane)
        loop->kept_mark = run->kept->top;
    else if (!op->may_point)
        rewind_to(run->kept, loop->kept_mark);
    Word *held = held_for_lane(loop);
    const Holding holding = loop->holding;
    for (size_t at = loop->written; at < holding.count; at += SIMD_WIDTH)
        store(held + at, load_at(run->slots, holding.slots + at));
    loop->written = 0;
    const size_t lane = loop->lane++, width = run->frames[((const Op_begin_lanes *)loop->begin)->frame].width;
    for (size_t at = 0; at < op->nullable; at++)
        targets[at].nulls[lane] = run->slot_nulls[results[at]];
    if (lane % HELD == HELD - 1 || lane + 1 == width)
        write_held(loop, lane % HELD + 1, targets, lane / HELD * HELD);
    enter_lane(run);
}
