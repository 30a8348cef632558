/* Readiness: a bit for each logical node, apart from the values. It follows from the logical graph
   alone, so that fusion can't change it, and it costs nothing until something fails. */
#pragma once

#include "f3l/base/arena.h"

/* The nodes that read node n are dependents[starts[n]] up to dependents[starts[n + 1]]. */
typedef struct {
    size_t count;
    const uint32_t *starts;
    const uint32_t *dependents;
    /* For the edge into a `fallback`, its other operand. For any other edge, the edge's own node. */
    const uint32_t *alternatives;
} Graph;

typedef struct {
    uint64_t *unready; /* NULL while all is ready */
    uint32_t *causes;  /* for a node that is not ready, the one whose failure reached it */
    uint32_t *pending;
} Readiness;

static inline bool is_ready(const Readiness *readiness, uint32_t node) {
    return !readiness->unready || !(readiness->unready[node / 64] >> node % 64 & 1);
}

static inline void clear_ready(Readiness *readiness, uint32_t node, uint32_t cause) {
    readiness->unready[node / 64] |= 1ull << node % 64;
    readiness->causes[node] = cause;
}

static inline void spread_failure(Readiness *readiness, const Graph *graph, uint32_t failed, uint32_t cause) {
    size_t pending = 0;
    clear_ready(readiness, failed, cause);
    readiness->pending[pending++] = failed;
    while (pending) {
        uint32_t node = readiness->pending[--pending];
        for (size_t edge = graph->starts[node]; edge < graph->starts[node + 1]; edge++) {
            uint32_t dependent = graph->dependents[edge];
            assert(node < dependent && dependent < graph->count);
            if (is_ready(readiness, dependent) && !is_ready(readiness, graph->alternatives[edge])) {
                clear_ready(readiness, dependent, cause);
                readiness->pending[pending++] = dependent;
            }
        }
    }
}

/* Takes the node down, and exactly its dependents with it. */
static inline Status fail_node(Readiness *readiness, Arena *arena, const Graph *graph, uint32_t node) {
    GUARD(arena, arena);
    if (!readiness->unready) {
        readiness->causes = NEW(arena, uint32_t, graph->count);
        readiness->pending = NEW(arena, uint32_t, graph->count);
        readiness->unready = NEW_ZEROS(arena, uint64_t, graph->count / 64 + 1);
    }
    if (is_ready(readiness, node))
        spread_failure(readiness, graph, node, node);
    return DONE;
}
