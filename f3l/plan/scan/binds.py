"""Emits the ops that give a scan its events, with those of the scans that it is derived from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from f3l.base.limits import MAX_EXPLODED_ROWS
from f3l.plan.scan.origins import CutScan, RowScan, SourceScan
from f3l.plan.scan.registers import Registers
from f3l.plan.scan.scan import Scan
from f3l.plan.schedule import assign, emit_values, indices
from f3l.plan.values import Value


def lineage(scan: Scan) -> list[Scan]:
    """The scans that it is derived from, and then itself."""
    scans = [scan]
    while isinstance(scans[-1], CutScan):
        scans.append(scans[-1].parent)
    return scans[::-1]


def emit_bind(scan: Scan, registers: Registers, served: Sequence[int], flags: dict[str, int]) -> None:
    """`flags` has the slot that tells of each `explode` over its limit, by its ID."""
    for it in lineage(scan):
        if isinstance(it, CutScan):
            it.narrow()
    before: Registers | None = None
    for it in lineage(scan):
        own = registers if it is scan else Registers(it)
        if isinstance(it, SourceScan):
            bind_source(it, own, it.clock)
        elif isinstance(it, RowScan):
            _bind_rows(it, own)
        else:
            assert isinstance(it, CutScan) and before
            _derive(it, before, served, flags)
        before = own


def bind_source(scan: SourceScan, registers: Registers, earliest: Value) -> None:
    registers.assembler.emit(
        "bind",
        "",
        [scan.times.node],
        view=scan.read.number,
        keys=indices(scan.keys),
        key_kinds=[key.kind for key in scan.keys],
        now=scan.clock.index,
        earliest=earliest.index,
        reach=registers.age_slot(registers.ages[-1]) if scan.reach is None else scan.reach,
        columns=list(scan.columns),
        kinds=[column.kind for column in scan.columns.values()],
        targets=scan.assign_columns(),
        times=scan.times.index,
    )


def emit_edges(scan: Scan, registers: Registers) -> None:
    has_others = isinstance(scan, CutScan) and scan.root.timed
    registers.assembler.emit(
        "find_edges", now=scan.clock.index, ages=registers.age_slots(), has_others=has_others
    )


def emit_terms(scan: Scan, registers: Registers, values: Iterable[Value]) -> None:
    """The values, and then the terms that are not emitted when a filter asks for them."""
    emit_values(registers.assembler, values)
    registers.bitmaps(term for term in scan.terms.values() if term.latest)


def _bind_rows(scan: RowScan, registers: Registers) -> None:
    targets = assign(registers.assembler, [*scan.gathered.values(), scan.times])
    fields = {"sources": indices(scan.gathered), "targets": targets[:-1], "times": targets[-1]}
    registers.assembler.emit("bind_rows", "", [scan.times.node], frame=scan.over.number, **fields)


def _derive(scan: CutScan, registers: Registers, served: Sequence[int], flags: dict[str, int]) -> None:
    """`registers` are the parent's."""
    assembler, parent, kept = registers.assembler, scan.parent, scan.parent.passed_on
    assert kept
    emit_edges(parent, registers)
    emit_terms(parent, registers, parent.builder.pending)
    near, far = registers.edges[kept.near], registers.edges[kept.far]
    assembler.emit("select", "", served, terms=registers.bitmaps(kept.terms), near=near, fars=[far], listed=1)
    assembler.emit(
        "derive",
        "",
        served,
        sources=indices([*scan.gathered, parent.times]),
        targets=assign(assembler, [*scan.gathered.values(), scan.times]),
        lists=indices(scan.lists),
        kinds=[it.kind for it in scan.items.values()],
        items=assign(assembler, list(scan.items.values())),
        is_timed=scan.root.timed,
        most=registers.int_slot(MAX_EXPLODED_ROWS),
        is_over=flags[scan.cut.exploded.id] if scan.cut.exploded else registers.int_slot(0),
    )
