"""Orders values by depth, and emits those that share a depth and an op as one wide op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from f3l._engine import core
from f3l._engine.core import SIMD_WIDTH
from f3l.base.turns import in_turns
from f3l.plan.assembler import Assembler
from f3l.plan.values import FLOAT, SLOTS, STAGE_DEPTH, Stored, Value


def emit_values(
    assembler: Assembler,
    values: Iterable[Value],
    on_extern: Callable[[Value], int] | None = None,
    outputs: Iterable[Value] | None = None,
) -> None:
    """Where `outputs` has all that is read afterwards, a vector's last reader may overwrite it."""
    runs: dict[tuple[object, ...], list[Value]] = {}
    for value in in_turns(values):
        shape = [operand.kind for operand in value.operands]
        source = value.operands[0].frame if value.op == "expand" else None
        runs.setdefault((value.depth, value.op, value.frame, value.kind, source, *shape), []).append(value)
    ordered = sorted(runs.values(), key=lambda run: run[0].depth)
    homes = {} if outputs is None else _find_homes(ordered, outputs)
    for run in ordered:
        if run[0].op == "distinct":
            assembler.emit("distinct", frame=run[0].frame.number, keys=indices(run[0].operands))
        elif run[0].op == "extern" and on_extern:
            for value in run:
                assign(assembler, [value])
                assembler.emit("call_extern", "", [value.node], pause=on_extern(value))
        elif isinstance(run[0], Stored):
            for value in run:
                _emit_stored(assembler, cast(Stored, value))
        else:
            _emit_run(assembler, run, homes)


def indices(values: Iterable[Value]) -> list[int]:
    return [value.index for value in values]


def assign(assembler: Assembler, values: Sequence[Value]) -> range:
    """Gives values of one frame consecutive slots or vectors."""
    if not values:
        return range(0)
    if values[0].frame is not SLOTS:
        targets = assembler.reserve("VectorId", len(values))
    else:
        targets = assembler.reserve_run(len(values))
    for value, index in zip(values, targets, strict=True):
        value.index = index
    return targets


def _find_homes(runs: list[list[Value]], outputs: Iterable[Value]) -> dict[Value, Value]:
    """Working in place halves what the candidates' arithmetic takes from the cache."""
    last_reader: dict[Value, Value | None] = {
        operand: value
        for run in runs
        if run[0].frame is not SLOTS
        for value in in_turns(run)
        for operand in value.operands
        if operand.depth >= STAGE_DEPTH  # so it is the request's own, and no input's memory
    }
    last_reader |= dict.fromkeys(in_turns(outputs))
    return {
        value: operand
        for operand, value in in_turns(last_reader.items())
        if value and value.frame is operand.frame and value.kind == operand.kind == FLOAT
    }


def _emit_stored(assembler: Assembler, value: Stored) -> None:
    *keys, last = indices(value.operands)
    fields: dict[str, object] = {"found": last, "column": value.column, "kind": value.kind}
    if value.op == "find_newest":
        fields = {"keys": keys, "now": last, "arrived": [] if value.column is None else [value.column]}
    target = assign(assembler, [value]).start
    assembler.emit(
        value.op, "", [value.node], view=value.read.number, frame=value.frame.number, target=target, **fields
    )


def _emit_run(assembler: Assembler, run: list[Value], homes: dict[Value, Value]) -> None:
    first = run[0]
    nodes = [value.node for value in run]
    fields = {
        "frame": first.frame.number,
        "kind": first.kind,
        "nodes": nodes,
        "targets": assign(assembler, run),
    }
    if first.op == "test_ready":
        assembler.emit("test_ready", **fields)
    elif first.op in ("broadcast", "expand", "look_up"):
        if first.op == "expand":
            fields["frame"] = first.operands[0].frame.number
        assembler.emit(first.op, "", nodes, sources=[value.operands[0].index for value in run], **fields)
    elif first.frame is SLOTS:
        operands = [value.operands[at].index for at in range(len(first.operands)) for value in run]
        operands += operands[-1:] * (-len(run) % SIMD_WIDTH)
        fields["operand_kinds"] = [operand.kind for operand in first.operands]
        assembler.emit(
            "map_slots", first.op, nodes, kernel=core.KERNELS[first.op], operands=operands, **fields
        )
    else:
        operands = [operand.index for value in run for operand in value.operands]
        fields["homes"] = [homes.get(value, value).index for value in run]
        assembler.emit(
            "map_vectors", first.op, nodes, kernel=core.KERNELS[first.op], operands=operands, **fields
        )
