"""Emits a plan stage by stage: values, a fetch of the events that they key, and the scans of those."""

from __future__ import annotations

from contextlib import nullcontext

from f3l.plan.budget.checkpoint import Checkpoint
from f3l.plan.budget.meter import Meter
from f3l.plan.inputs import Extern, Stage
from f3l.plan.lowering import PlanLowering
from f3l.plan.scan.emit import emit_scan
from f3l.plan.scan.fusion import Fusion
from f3l.plan.scan.scan import Keyed
from f3l.plan.schedule import emit_values
from f3l.plan.values import ALWAYS_READY, STAGE_DEPTH, Value

Pause = Extern | Stage | Checkpoint


def emit_stages(
    lowering: PlanLowering, fusion: Fusion, outputs: list[Value], meter: Meter | None
) -> list[Pause]:
    """Gives what the walk pauses for, in order. A fetch comes as soon as its keys are known."""
    assembler, pending = lowering.builder.assembler, lowering.builder.pending
    pauses: list[Pause] = []

    def add_extern(value: Value) -> int:
        name, version, takes, gives = lowering.externs[value].params
        operands = [it.place(ALWAYS_READY, type_) for it, type_ in zip(value.operands, takes, strict=True)]
        pauses.append(Extern(f"{name}@{version}", operands, value.place(value.node, gives)))
        return len(pauses) - 1

    def emit_between(low: int, high: int) -> int:
        emit_values(assembler, [value for value in pending if low <= value.depth < high], add_extern)
        return high

    done = 0
    ends = sorted({scan.depth for scan in lowering.scans.values()})
    if meter and len(ends) > 1:
        raise NotImplementedError("a budget counts the events of one stage")
    if meter and not ends:
        pauses.append(meter.emit_first(len(pauses)))
    for end in ends:
        if sources := [it for it in lowering.sources.values() if end - STAGE_DEPTH <= _depth_of(it) < end]:
            done = emit_between(done, max(map(_depth_of, sources)) + 1)
            reads = list(dict.fromkeys(read for read, _ in sources))
            for read, number in zip(reads, assembler.reserve("ViewId", len(reads)), strict=True):
                read.number = number
            for read, keys in sources:
                typed = zip(keys, read.keys, strict=True)
                read.key_places.append(tuple([key.place(key.node, type_) for key, (_, type_) in typed]))
            assembler.emit("fetch", pause=len(pauses), last=reads[-1].number)
            pauses.append(Stage(reads))
        if meter:
            pauses.append(meter.emit_first(len(pauses)))
        done = emit_between(done, end)
        for scan in lowering.scans.values():
            if scan.depth == end:
                summaries = lowering.summaries.get(scan)
                summaries = summaries if summaries and summaries.pays else None
                with meter.scanning(scan, summaries is not None) if meter else nullcontext():
                    emit_scan(scan, fusion, summaries)
    if meter and (second := meter.emit_second(len(pauses))):
        pauses.append(second)
    emit_values(assembler, [value for value in pending if value.depth >= done], add_extern, outputs)
    return pauses


def _depth_of(source: Keyed) -> int:
    return max([key.depth for key in source.keys], default=0)
