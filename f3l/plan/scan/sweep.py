"""Emits the body of a backfill's sweep: what each of a key's rows sees, and the aggregates of that."""

from __future__ import annotations

from typing import NamedTuple

from f3l.plan.scan.origins import SourceScan
from f3l.plan.scan.registers import Registers
from f3l.plan.scan.scan import Aggregation, Match, Term
from f3l.plan.schedule import emit_values, indices
from f3l.plan.values import MOST_COUNT


class _Window(NamedTuple):
    """What makes ranges of a selection. With `each_row`, rows that see the same events still differ."""

    near: int
    far: int
    limit: int
    each_row: bool


_Windows = dict[_Window, list[Aggregation]]


def emit_sweeps(scan: SourceScan, registers: Registers) -> None:
    assembler = registers.assembler
    assembler.emit("find_row_edges", ages=registers.age_slots())
    emit_values(assembler, scan.builder.pending)
    matches: dict[Match | None, dict[tuple[Term, ...], _Windows]] = {None: {}}  # no op undoes a match
    for each in scan.aggregations:
        limit = min(each.limit or int(MOST_COUNT), int(MOST_COUNT))
        window = _Window(each.near, each.far, limit, each.measure.periods is not None)
        matches.setdefault(each.match, {}).setdefault(each.terms, {}).setdefault(window, []).append(each)
    for match, selections in matches.items():
        if match:
            served = [node for windows in selections.values() for node in _nodes(scan, *windows.values())]
            assembler.emit("match_rows", "", served, fields=indices(match.fields), keys=indices(match.keys))
        for terms, windows in selections.items():
            _emit_selection(scan, registers, terms, windows)


def _emit_selection(
    scan: SourceScan, registers: Registers, terms: tuple[Term, ...], windows: _Windows
) -> None:
    assembler = registers.assembler
    listed = any(_needs_list(scan, each) for aggregations in windows.values() for each in aggregations)
    served = _nodes(scan, *windows.values())
    assembler.emit("select", "", served, terms=registers.bitmaps(terms), near=0, fars=[1], listed=listed)
    for window, aggregations in windows.items():
        _emit_ranges(scan, registers, window, aggregations)
        for each in aggregations:
            measure, result = each.measure, scan.aggregations[each]
            fields = {"measure": registers.measure(measure), "target": result.index}
            assembler.emit("sweep", measure.statistic.lower(), [result.node], **fields)


def _emit_ranges(
    scan: SourceScan, registers: Registers, window: _Window, aggregations: list[Aggregation]
) -> None:
    is_general = window.each_row or scan.arrived or aggregations[0].match
    registers.assembler.emit(
        "cut_ranges" if is_general else "find_ranges",
        "",
        _nodes(scan, aggregations),
        near=registers.edges[window.near],
        far=registers.edges[window.far],
        limit=registers.int_slot(window.limit),
        arrived=[scan.arrived.index] if scan.arrived else [],
        each_row=window.each_row,
        is_listed=any(_needs_list(scan, each) for each in aggregations),
    )


def _needs_list(scan: SourceScan, each: Aggregation) -> bool:
    return bool(each.measure.statistic != "COUNT" or each.measure.groups or each.match or scan.arrived)


def _nodes(scan: SourceScan, *lists: list[Aggregation]) -> list[int]:
    return [scan.aggregations[each].node for aggregations in lists for each in aggregations]
