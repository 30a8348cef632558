"""Fused passes, and which filters get one. include/f3l/scan/fused.h runs them.

A fused pass costs every event a fixed amount, and a filter on its own costs a fixed amount, so the
first wins for many filters and the second for few. Both give the same bits, so this is only about speed.
"""

from __future__ import annotations

from typing import Literal

import msgspec

from f3l._engine import core
from f3l.base.turns import in_turns
from f3l.plan.scan.banks import Bank, Banks
from f3l.plan.scan.registers import Registers
from f3l.plan.scan.routes import Cell, Route, cell_of, emit_routes, find_routes, share_of
from f3l.plan.scan.scan import Aggregation, Scan, Term
from f3l.plan.scan.statistics import TRAITS, Measure
from f3l.plan.schedule import assign, emit_values
from f3l.plan.values import EVENTS, FLOAT, INT, SLOTS, Value

Fusion = Literal["auto", "always", "never"]

_MOST_CELLS = 1024  # more would not stay in the second-level cache

_NEEDS = {"MOMENTS": "VAR", "SUMS": "SUM", "INTS": "LAST", "SEEN": "DISTINCT"}

# Rough cycles, from the profiles of catalogs of 50 to 20,000 features.
_EVENTS, _EVENTS_A_LANE = 600, 100  # that a scan is taken to have
_SKEW = 1.5  # filters ask for common values more than for rare ones
_HIT_CYCLES = {"MOMENTS": 8, "INTS": 8, "SEEN": 4}
_PACK_CYCLES = 5  # an event's, for each route and each bank
_SELECT_CYCLES = 130
_SERIES_CYCLES = 70
_STEP_CYCLES = 4


class Routed(msgspec.Struct, frozen=True, gc=False):
    """A filter that a route can take, and all that is asked of it."""

    cell: Cell
    aggregations: list[Aggregation]
    hits: float  # in a scan
    cycles_apart: float


def emit_fused(scan: Scan, registers: Registers, fusion: Fusion) -> list[Aggregation]:
    """Emits the passes that pay, and gives the aggregations that are left."""
    events = _EVENTS if scan.frame is SLOTS else _EVENTS_A_LANE
    left: list[Aggregation] = []
    by_near: dict[int, dict[tuple[Term, ...], list[Aggregation]]] = {}
    for each in in_turns(scan.aggregations):
        if fusion == "never" or each.match or each.measure.bank == "NO_BANK":
            left.append(each)
        else:
            by_near.setdefault(each.near, {}).setdefault(each.terms, []).append(each)
    for filters in by_near.values():
        cycles_a_hit = _cycles_a_hit(
            Banks(each.measure for aggregations in filters.values() for each in aggregations)
        )
        chosen: list[Routed] = []
        for terms, aggregations in in_turns(filters.items()):
            routed = _routed(terms, aggregations, events)
            if routed and (fusion == "always" or routed.hits * cycles_a_hit < routed.cycles_apart):
                chosen.append(routed)
            else:
                left += aggregations
        for first in range(0, len(chosen), _MOST_CELLS):
            some = chosen[first : first + _MOST_CELLS]
            banks = Banks(each.measure for routed in some for each in routed.aggregations)
            routes = find_routes([routed.cell for routed in some])
            if fusion == "always" or _pays(some, routes, banks, events):
                _emit_pass(scan, registers, [routed.aggregations for routed in some], routes, banks)
            else:
                left += [each for routed in some for each in routed.aggregations]
    return left


def _routed(terms: tuple[Term, ...], aggregations: list[Aggregation], events: int) -> Routed | None:
    cell = cell_of(terms)
    if cell is None:
        return None
    hits = min(_SKEW * share_of(cell), 1) * events
    measures = {each.measure for each in aggregations}
    steps = hits * sum(measure.statistic not in ("COUNT", "LAST") for measure in measures)
    return Routed(
        cell, aggregations, hits, _SELECT_CYCLES + _SERIES_CYCLES * len(measures) + _STEP_CYCLES * steps
    )


def _cycles_a_hit(banks: Banks) -> float:
    return sum(_HIT_CYCLES.get(bank.family, 1 + bank.width * 0.75) for bank in banks.banks)


def _pays(filters: list[Routed], routes: list[Route], banks: Banks, events: int) -> bool:
    hits = max(sum(routed.hits for routed in filters), 2 * events)  # one cell's additions wait on each other
    packing = events * _PACK_CYCLES * (len(routes) + len(banks.banks))
    return packing + _cycles_a_hit(banks) * (hits + len(filters)) < sum(each.cycles_apart for each in filters)


def _emit_pass(
    scan: Scan, registers: Registers, cells: list[list[Aggregation]], routes: list[Route], banks: Banks
) -> None:
    assembler = registers.assembler
    readings: dict[int, dict[tuple[int, str, int], tuple[list[int], list[Value]]]] = {}
    layout = {
        measure: ((bank, statistic, registers.parameter(measure)), banks.banks[bank].words, column)
        for measure, (bank, column, statistic) in banks.places.items()
    }
    for cell, aggregations in enumerate(in_turns(cells)):
        for each in aggregations:
            key, words, column = layout[each.measure]
            at_edge = readings.get(each.far) or readings.setdefault(each.far, {})
            places, values = at_edge.get(key) or at_edge.setdefault(key, ([], []))
            places.append(cell * words + column)
            values.append(scan.aggregations[each])

    edges = {"near": registers.edges[cells[0][0].near], "far": registers.edges[max(readings)]}
    emit_routes(registers, routes, cells=len(cells), banks=len(banks.banks), **edges)
    decayed = {measure.values: measure for measure in banks.places if measure.periods}
    for bank in banks.banks:
        _emit_bank(scan, registers, bank, decayed, max(readings))
    served = [
        value.node for at_edge in readings.values() for _, values in at_edge.values() for value in values
    ]
    for far in sorted(readings):
        assembler.emit("advance", "", served, edge=registers.edges[far])
        for (number, statistic, parameter), (places, values) in readings[far].items():
            assembler.emit(
                "read_cells",
                statistic.lower(),
                [value.node for value in values],
                bank=number,
                statistic=TRAITS[statistic].number,
                parameter=parameter,
                places=places,
                targets=assign(assembler, values),
            )


def _emit_bank(
    scan: Scan, registers: Registers, bank: Bank, decayed: dict[Value | None, Measure], far: int
) -> None:
    """Each column is given as a measure that has all that the bank needs of it: a grid, or ids."""
    columns = {}
    for at, given in bank.columns.items():
        values = given if isinstance(given, Value) else _ones(scan)
        statistic = _NEEDS[bank.family] if at < 2 or bank.family == "SUMS" else "LAST"
        measure = Measure(statistic, values, INT if bank.family == "INTS" else FLOAT, far=far)
        columns[at] = registers.measure(decayed.get(values, measure))
    first = next(iter(columns.values()))
    registers.assembler.emit(
        "add_bank",
        bank.family.lower(),
        family=core.BANKS[bank.family][0],
        columns=[columns.get(at, first) for at in range(bank.width)],
    )


def _ones(scan: Scan) -> Value:
    ones = scan.builder.spread(scan.builder.whole(1), EVENTS)
    if ones.index < 0:
        emit_values(scan.builder.assembler, [ones])
    return ones
