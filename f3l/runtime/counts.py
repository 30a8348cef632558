"""What a budget would count for some features in a request, found without computing them.

A plan under a budget of nothing reads its gauges, and drops all its work. That leaves the sizes of the
aggregates' results unknown. So the aggregates that give a text, a list or a map are run, and nothing else.

A feature whose keys or chains read other values has sizes that only running it can tell. It is run under a
budget, which stops it where it is too costly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from f3l._engine import core
from f3l.base.limits import MOST_COUNTED
from f3l.graph import types
from f3l.graph.config import Annotations, make_config
from f3l.graph.maker import make
from f3l.graph.node import Node, in_dependency_order
from f3l.plan.budget.checkpoint import Checkpoint
from f3l.plan.budget.formulas import Gauge, Valuation
from f3l.plan.budget.limits import Budget, Count, excess
from f3l.plan.budget.rates import WORD
from f3l.plan.budget.tariff import Price
from f3l.plan.planner import Tuning
from f3l.runtime.catalog import Catalog, Host
from f3l.runtime.request import answer
from f3l.runtime.result import run_of

MOST_RUN = Count(events=2_000_000, bytes=128 << 20)  # of one feature's aggregates, and of those run at once
_MOST_TOGETHER = 64  # features that are run under shares of that


class Request(NamedTuple):
    fields: Mapping[str, Any]
    at: np.datetime64
    events: Mapping[str, Any]
    candidates: Any


class Work(NamedTuple):
    """A feature's count, if no `fallback` drops an operand.

    Unless it `is_whole`, its aggregates were too costly to run, and `bytes` takes some results to be empty.
    Unless it `has_all_events` either, so does `events`.
    """

    events: int
    bytes: int
    is_whole: bool
    has_all_events: bool = True


def most_work(outputs: Sequence[Node], requests: Sequence[Request]) -> dict[str, Work]:
    """By ID, the most events and the most bytes in any of the requests."""
    are_staged: set[str] = set()
    for node in in_dependency_order(outputs):
        is_inner = node.op[0] == "." and any(it.derived for it in node.inputs)
        if node.op == "key" or is_inner or any(it.id in are_staged for it in node.inputs):
            are_staged.add(node.id)
    staged = list({it.id: it for it in outputs if it.id in are_staged}.values())
    others = [it for it in outputs if it.id not in are_staged]
    found = _most_under(Budget(events=0, bytes=0), others, requests, _work_by_bill) if others else {}
    for start in range(0, len(staged), _MOST_TOGETHER):
        found |= _by_running(staged[start : start + _MOST_TOGETHER], requests)
    return found


def _most_under(
    budget: Budget,
    outputs: Sequence[Node],
    requests: Sequence[Request],
    by_bill: Callable[[list[Checkpoint], core.Run, Request], list[Work]],
) -> dict[str, Work]:
    catalog = _catalog_of(outputs, budget)
    checkpoints = catalog.online.plan.checkpoints
    each = [by_bill(checkpoints, _run(catalog, request), request) for request in requests]
    found: dict[str, Work] = {}
    for payers, works in zip(checkpoints[0].ledger.payers, zip(*each, strict=True), strict=True):
        events, sizes, wholes, with_events = zip(*works, strict=True)
        most = Work(max(events), max(sizes), all(wholes), all(with_events))
        found |= {catalog.features[at]: most for at in payers.tolist()}
    return found


def _by_running(outputs: Sequence[Node], requests: Sequence[Request]) -> dict[str, Work]:
    """Each has an equal share of `MOST_RUN`. Those that pass it are run again, fewer at a time."""
    share = Budget(events=MOST_RUN.events // len(outputs), bytes=MOST_RUN.bytes // len(outputs))

    def by_bill(checkpoints: list[Checkpoint], run: core.Run, _: Request) -> list[Work]:
        ledger = checkpoints[-1].ledger
        valuation = Valuation(ledger.factors, partial(checkpoints[-1].reading, run))
        counts = [_count(valuation, bill) for bill in ledger.bills]
        return [Work(*it, *[not excess(it, share)] * 2) for it in counts]

    found = _most_under(share, outputs, requests, by_bill)
    stopped = [it for it in outputs if not found[it.id].is_whole] if len(outputs) > 1 else []
    for half in filter(None, [stopped[::2], stopped[1::2]]):
        found |= _by_running(half, requests)
    return found


def greatest_values(counts: Iterable[Node], requests: Sequence[Request]) -> dict[str, int]:
    """By ID, the most that each is for any candidate in any of the requests, or 0 where it is never ready."""
    distinct = {node.id: node for node in counts}
    found = dict.fromkeys(distinct, 0)
    if distinct:
        catalog = _catalog_of(distinct.values(), Budget(bytes=MOST_COUNTED))
        for request in requests:
            for id_, value in answer(catalog, *request).to_dict().items():
                found[id_] = max([found[id_], *(value if isinstance(value, list) else [value])])
    return found


def _work_by_bill(checkpoints: list[Checkpoint], run: core.Run, request: Request) -> list[Work]:
    ledger, read = checkpoints[0].ledger, partial(checkpoints[0].reading, run)
    first = Valuation(ledger.factors, read)
    own: dict[int, Count] = {}  # of each aggregate whose result's size matters
    each: list[list[int] | None] = []  # each bill's, unless they are too costly to run
    for bill in ledger.bills:
        factors = [ledger.factors.each[it] for it in ledger.factors.beneath(bill.formulas)]
        nodes = {it.node for it in factors if isinstance(it, Gauge) and it.kind == "aggregate"}
        own |= {it: _count(first, ledger.bill_of(ledger.beneath([it]))) for it in nodes if it not in own}
        in_order = sorted(nodes, key=lambda it: ledger.nodes[it - 1].id)
        each.append(in_order if _may_run(_total(own[it] for it in nodes)) else None)

    wanted = {it: ledger.nodes[it - 1] for some in each for it in some or ()}
    results, works = _Results(wanted, own, request), []
    for bill, some in zip(ledger.bills, each, strict=True):
        sizes = results.sizes_of(some or ())
        valuation = Valuation(ledger.factors, partial(_reading, sizes, read))
        works.append(Work(*_count(valuation, bill), some is not None and len(sizes) == 2 * len(some)))
    return works


def _reading(sizes: Mapping[Gauge, float], read: Callable[[Gauge], float], gauge: Gauge) -> float:
    return sizes[gauge] if gauge in sizes else read(gauge)


class _Results:
    """Runs some aggregates for their sizes, a batch at a time, as they are asked for. `counts` take their
    results to be empty, so a batch also has room for an item for each event that a map could have."""

    def __init__(self, aggregates: Mapping[int, Node], counts: Mapping[int, Count], request: Request) -> None:
        self._aggregates, self._request = aggregates, request
        self._sizes: dict[Gauge, float] = {}
        events = {
            number: make(".count", (node.inputs[0].inputs[0],))
            for number, node in aggregates.items()
            if node.inputs[0].type == types.GROUPS
        }
        found = greatest_values(events.values(), [request])
        self._pending = {number: counts[number] for number in aggregates}
        for number, count in events.items():
            self._pending[number] = _total([counts[number], Count(0, 2 * WORD * found[count.id])])

    def sizes_of(self, numbers: Iterable[int]) -> dict[Gauge, float]:
        """Of each in turn, until their items come to more than may be run."""
        sizes: dict[Gauge, float] = {}
        items = 0.0
        for number in numbers:
            if not _may_run(Count(0, int(2 * WORD * items))):
                break
            if number in self._pending:
                self._run_from(number)
            sizes |= {
                it: self._sizes[it] for it in [Gauge("aggregate", number, part=part) for part in (0, 1)]
            }
            items += sizes[Gauge("aggregate", number)]
        return sizes

    def _run_from(self, first: int) -> None:
        batch, total = [first], self._pending.pop(first)
        for number, count in self._pending.items():
            if not _may_run(total := _total([total, count])):
                break
            batch.append(number)
        for number in batch[1:]:
            del self._pending[number]
        self._sizes |= _sizes({number: self._aggregates[number] for number in batch}, self._request)


def _sizes(aggregates: Mapping[int, Node], request: Request) -> dict[Gauge, float]:
    """Runs them in a plan of their own. Gives their gauges under the numbers that they came with."""
    catalog = _catalog_of(aggregates.values(), Budget(bytes=MOST_COUNTED))
    run, checkpoint = _run(catalog, request), catalog.online.plan.checkpoints[-1]
    here = dict(zip(catalog.features, checkpoint.ledger.outputs, strict=True))
    gauges = [Gauge("aggregate", number, part=part) for number in aggregates for part in (0, 1)]
    return {it: checkpoint.reading(run, replace(it, node=here[aggregates[it.node].id])) for it in gauges}


def _catalog_of(outputs: Iterable[Node], budget: Budget) -> Catalog:
    """Each is named by its ID. No config here is stored, so each is given only its output."""
    configs = [make_config(node.id, [node], Annotations()) for node in outputs]
    return Catalog(configs, None, Host(None, {}, Tuning(thresholds=None), budget), {})


def _run(catalog: Catalog, request: Request) -> core.Run:
    return run_of(answer(catalog, *request))[0]


def _count(valuation: Valuation, price: Price) -> Count:
    return Count(int(valuation.of(price.events)), int(valuation.of(price.bytes)))


def _total(counts: Iterable[Count]) -> Count:
    return Count(*map(sum, zip(Count(0, 0), *counts, strict=True)))


def _may_run(count: Count) -> bool:
    return count.events <= MOST_RUN.events and count.bytes <= MOST_RUN.bytes
