"""Emits a plan stage by stage: values, a fetch of the events that they key, and the scans of those."""

from __future__ import annotations

from contextlib import nullcontext

from f3l.base.limits import MAX_EXPLODED_ROWS
from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.assembler import Assembler
from f3l.plan.budget.checkpoint import Checkpoint
from f3l.plan.budget.meter import Meter
from f3l.plan.inputs import Extern, Read, Refusal, Stage, TooManyRows
from f3l.plan.lowering import PlanLowering
from f3l.plan.scan.binds import lineage
from f3l.plan.scan.emit import emit_scan
from f3l.plan.scan.fusion import Fusion
from f3l.plan.scan.origins import CutScan, Keyed
from f3l.plan.schedule import emit_values
from f3l.plan.values import ALWAYS_READY, STAGE_DEPTH, Value

Pause = Extern | Stage | Checkpoint | Refusal


def emit_stages(
    lowering: PlanLowering, fusion: Fusion, outputs: list[Value], meter: Meter | None
) -> list[Pause]:
    """Gives what the walk pauses for, in order. A fetch comes as soon as its keys are known."""
    assembler, pending, placement = lowering.builder.assembler, lowering.builder.pending, lowering.placement
    pauses: list[Pause] = []

    def add_extern(value: Value) -> int:
        name, version, takes, gives = lowering.externs[value].params
        operands = [it.place(ALWAYS_READY, type_) for it, type_ in zip(value.operands, takes, strict=True)]
        pauses.append(Extern(f"{name}@{version}", operands, value.place(value.node, gives)))
        return len(pauses) - 1

    def emit_between(low: int, high: int) -> int:
        emit_values(assembler, [value for value in pending if low <= value.depth < high], add_extern)
        return high

    all_keys, all_reads = placement.list_keys(), placement.selections.reads.values()
    done, flags = 0, dict[str, int]()
    stages = {it.depth // STAGE_DEPTH - 1 for it in placement.scans.values()}
    stages |= {it.stage for it in all_reads}
    if meter and len(stages) > 1:
        raise NotImplementedError("a budget counts the events of one stage")
    if meter and not stages:
        pauses.append(meter.emit_first(len(pauses)))
    for stage in sorted(stages):
        start, end = stage * STAGE_DEPTH, (stage + 1) * STAGE_DEPTH
        if reads := [it for it in all_reads if it.stage == stage]:
            keyed = [it for it in all_keys if it.read.stage == stage]
            done = emit_between(done, max([start, *[key.depth for it in keyed for key in it.keys]]) + 1)
            pauses.append(_emit_fetch(assembler, reads, keyed, len(pauses)))
        if meter:
            pauses.append(meter.emit_first(len(pauses)))
        done = emit_between(done, end)
        for scan in placement.scans.values():
            if scan.depth == end:
                summaries = placement.summaries.get(scan)
                summaries = summaries if summaries and summaries.pays else None
                exploded = [
                    it.cut.exploded for it in lineage(scan) if isinstance(it, CutScan) and it.cut.exploded
                ]
                flags |= {
                    it.id: assembler.constant(types.FLOAT, 0.0) for it in exploded if it.id not in flags
                }
                with meter.scanning(scan, summaries is not None) if meter else nullcontext():
                    emit_scan(scan, fusion, summaries, flags)
                for node in exploded:
                    assembler.emit("refuse", flag=flags[node.id], pause=len(pauses))
                    pauses.append(Refusal(lowering.numbers[node.id], _too_many_rows(node)))
    if meter and (second := meter.emit_second(len(pauses))):
        pauses.append(second)
    emit_values(assembler, [value for value in pending if value.depth >= done], add_extern, outputs)
    return pauses


def _emit_fetch(assembler: Assembler, reads: list[Read], keyed: list[Keyed], pause: int) -> Stage:
    for read, number in zip(reads, assembler.reserve("ViewId", len(reads)), strict=True):
        read.number = number
    for read, keys in keyed:
        typed = zip(keys, read.keys, strict=True)
        read.key_places.append(tuple([key.place(key.node, type_) for key, (_, type_) in typed]))
    assembler.emit("fetch", pause=pause, last=reads[-1].number)
    return Stage(reads)


def _too_many_rows(node: Node) -> TooManyRows:
    advice = ": put a window or a latest before it" if node.op == ".explode" else ""
    return TooManyRows(f"{node.op.lstrip('.')} would make over {MAX_EXPLODED_ROWS:,} rows{advice}")
