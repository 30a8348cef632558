/* The ops that only a plan under a budget has. program.h says how to read them. */
#pragma once

#define F3L_BUDGET_OPS(OP)                                                                                   \
    /* gauges.h */                                                                                           \
    OP(gauge_rows, Slot target;)                                                                             \
    OP(gauge_values, FrameId frame; SlotList slots; KindIdList kinds; VectorIdList vectors;                  \
       SlotRange targets;)                                                                                   \
    OP(gauge_events, ViewId view; FrameId frame; SlotList slots; KindIdList kinds; VectorIdList vectors;     \
       Slot now; SlotList ages; NumberList columns; SlotRange targets;)                                      \
    OP(bind_listed, SlotList lists; KindIdList kinds; Slot times; Slot now; Slot age;                        \
       VectorIdRange targets;)                                                                               \
    OP(checkpoint, SlotList events; SlotList bytes; Slot most_events; Slot most_bytes; PauseId pause;)       \
    /* running.h */                                                                                          \
    OP(admit_map, FrameId frame; SlotList slots; VectorIdList vectors; SlotList counts; Slot most;)          \
    OP(count_map, FrameId frame; SlotList slots; VectorIdList vectors; SlotList counts; Slot largest;        \
       Flag is_per_candidate;)
