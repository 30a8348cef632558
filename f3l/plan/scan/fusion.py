"""Fused passes, and which filters get one. include/f3l/ops/fused.h runs them.

A fused pass costs every event a fixed amount, and a filter on its own costs a fixed amount, so the
first wins for many filters and the second for few. Both give the same bits, so this is only about speed.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from f3l._engine import core
from f3l.plan.scan.banks import Bank, Banks, fits_a_bank
from f3l.plan.scan.registers import Registers
from f3l.plan.scan.routes import Cell, Route, cell_of, emit_routes, find_routes, share_of
from f3l.plan.scan.scan import Request, Scan, Term
from f3l.plan.schedule import assign, emit_values, indices
from f3l.plan.values import EVENTS, SLOTS, Value

Fusion = Literal["auto", "always", "never"]

_MOST_CELLS = 1024  # more would not stay in the second-level cache

# Rough cycles, from the profiles of catalogs of 50 to 20,000 features.
_EVENTS, _EVENTS_A_LANE = 600, 100  # that a scan is taken to have
_SKEW = 1.5  # filters ask for common values more than for rare ones
_HIT_CYCLES = {"MOMENTS": 8, "INTS": 8, "SEEN": 4}
_STAGE_CYCLES = 5  # an event's, for each route and each bank
_SELECT_CYCLES = 130
_SERIES_CYCLES = 70
_STEP_CYCLES = 4


class Routed(NamedTuple):
    """A filter that a route can take, and all that is asked of it."""

    cell: Cell
    requests: list[Request]
    hits: float  # in a scan
    cycles_apart: float


def emit_fused(scan: Scan, registers: Registers, fusion: Fusion) -> list[Request]:
    """Emits the passes that pay, and gives the requests that are left."""
    events = _EVENTS if scan.frame is SLOTS else _EVENTS_A_LANE
    left: list[Request] = []
    by_near: dict[int, dict[tuple[Term, ...], list[Request]]] = {}
    for request in scan.requests:
        if fusion == "never" or request.lanes or not fits_a_bank(request.measure):
            left.append(request)
        else:
            by_near.setdefault(request.near, {}).setdefault(request.terms, []).append(request)
    for filters in by_near.values():
        cycles_a_hit = _cycles_a_hit(
            Banks(each.measure for requests in filters.values() for each in requests)
        )
        chosen: list[Routed] = []
        for terms, requests in filters.items():
            routed = _routed(terms, requests, events)
            if routed and (fusion == "always" or routed.hits * cycles_a_hit < routed.cycles_apart):
                chosen.append(routed)
            else:
                left += requests
        for first in range(0, len(chosen), _MOST_CELLS):
            some = chosen[first : first + _MOST_CELLS]
            banks = Banks(request.measure for routed in some for request in routed.requests)
            routes = find_routes([routed.cell for routed in some])
            if fusion == "always" or _pays(some, routes, banks, events):
                _emit_pass(scan, registers, [routed.requests for routed in some], routes, banks)
            else:
                left += [request for routed in some for request in routed.requests]
    return left


def _routed(terms: tuple[Term, ...], requests: list[Request], events: int) -> Routed | None:
    cell = cell_of(terms)
    if cell is None:
        return None
    hits = min(_SKEW * share_of(cell), 1) * events
    measures = {request.measure for request in requests}
    steps = hits * sum(measure.statistic not in ("COUNT", "LAST") for measure in measures)
    return Routed(
        cell, requests, hits, _SELECT_CYCLES + _SERIES_CYCLES * len(measures) + _STEP_CYCLES * steps
    )


def _cycles_a_hit(banks: Banks) -> float:
    return sum(_HIT_CYCLES.get(bank.family, 1 + bank.width / 2) for bank in banks.banks)


def _pays(filters: list[Routed], routes: list[Route], banks: Banks, events: int) -> bool:
    hits = max(sum(routed.hits for routed in filters), 2 * events)  # one cell's additions wait on each other
    staging = events * _STAGE_CYCLES * (len(routes) + len(banks.banks))
    return staging + _cycles_a_hit(banks) * (hits + len(filters)) < sum(each.cycles_apart for each in filters)


def _emit_pass(
    scan: Scan, registers: Registers, cells: list[list[Request]], routes: list[Route], banks: Banks
) -> None:
    assembler = registers.assembler
    snapshots: dict[int, dict[tuple[int, str, int], tuple[list[int], list[Value]]]] = {}
    layout = {
        measure: ((bank, statistic, registers.parameter(measure)), banks.banks[bank].words, column)
        for measure, (bank, column, statistic) in banks.places.items()
    }
    for cell, requests in enumerate(cells):
        for request in requests:
            key, words, column = layout[request.measure]
            at_edge = snapshots.get(request.far) or snapshots.setdefault(request.far, {})
            places, values = at_edge.get(key) or at_edge.setdefault(key, ([], []))
            places.append(cell * words + column)
            values.append(scan.requests[request])

    edges = {"near": registers.edges[cells[0][0].near], "far": registers.edges[max(snapshots)]}
    emit_routes(registers, routes, cells=len(cells), banks=len(banks.banks), **edges)
    for bank in banks.banks:
        _emit_bank(scan, registers, bank)
    served = [
        value.node for at_edge in snapshots.values() for _, values in at_edge.values() for value in values
    ]
    for far in sorted(snapshots):
        assembler.emit("advance", "", served, edge=registers.edges[far])
        for (number, statistic, parameter), (places, values) in snapshots[far].items():
            assembler.emit(
                "snapshot",
                statistic.lower(),
                [value.node for value in values],
                bank=number,
                statistic=core.STATISTICS[statistic],
                parameter=parameter,
                places=places,
                targets=assign(assembler, values),
            )


def _emit_bank(scan: Scan, registers: Registers, bank: Bank) -> None:
    columns = {at: it if isinstance(it, Value) else _ones(scan) for at, it in bank.columns.items()}
    first = next(iter(columns.values()))
    registers.assembler.emit(
        "add_bank",
        bank.family.lower(),
        family=core.BANKS[bank.family][0],
        columns=indices(columns.get(at, first) for at in range(bank.width)),
        ids=[registers.ids(first)] if bank.family == "SEEN" else [],
    )


def _ones(scan: Scan) -> Value:
    ones = scan.builder.spread(scan.builder.whole(1), EVENTS)
    if ones.index < 0:
        emit_values(scan.builder.assembler, [ones])
    return ones
