"""What a budget would count for some features in a request, found without computing them.

A plan under a budget of nothing reads its gauges, and drops all its work. That leaves the sizes of the
aggregates' results unknown. So the aggregates that give a text, a list or a map are run, and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from f3l._engine import core
from f3l.base.limits import MOST_COUNTED
from f3l.graph.config import Annotations, make_config
from f3l.graph.node import Node
from f3l.plan.budget.checkpoint import Checkpoint
from f3l.plan.budget.formulas import Gauge, Valuation
from f3l.plan.budget.limits import Budget, Count
from f3l.plan.budget.tariff import Price
from f3l.plan.planner import Tuning
from f3l.runtime.catalog import Catalog, Host
from f3l.runtime.request import answer
from f3l.runtime.result import run_of

MOST_RUN = Count(events=2_000_000, bytes=128 << 20)  # of one feature's aggregates, and of those run at once


class Request(NamedTuple):
    fields: Mapping[str, Any]
    at: np.datetime64
    events: Mapping[str, Any]
    candidates: Any


class Work(NamedTuple):
    """A feature's count, if no `fallback` drops an operand.

    Unless it `is_whole`, its aggregates were too costly to run, and `bytes` takes their results to be empty.
    """

    events: int
    bytes: int
    is_whole: bool


def most_work(outputs: Iterable[Node], requests: Iterable[Request]) -> dict[str, Work]:
    """By ID, the most events and the most bytes in any of the requests."""
    catalog = _catalog_of(outputs, Budget(events=0, bytes=0))
    checkpoint = catalog.online.plan.checkpoints[0]
    each = [_work_by_bill(checkpoint, _run(catalog, request), request) for request in requests]
    found: dict[str, Work] = {}
    for payers, works in zip(checkpoint.ledger.payers, zip(*each, strict=True), strict=True):
        events, sizes, wholes = zip(*works, strict=True)
        most = Work(max(events), max(sizes), all(wholes))
        found |= {catalog.features[at]: most for at in payers.tolist()}
    return found


def _work_by_bill(checkpoint: Checkpoint, run: core.Run, request: Request) -> list[Work]:
    ledger, read = checkpoint.ledger, partial(checkpoint.reading, run)
    first = Valuation(ledger.factors, read)
    own: dict[int, Count] = {}  # of each aggregate whose result's size matters
    wanted: set[int] = set()
    wholes = []
    for bill in ledger.bills:
        factors = [ledger.factors.each[it] for it in ledger.factors.beneath(bill.formulas)]
        nodes = {it.node for it in factors if isinstance(it, Gauge) and it.kind == "aggregate"}
        own |= {it: _count(first, ledger.bill_of(ledger.beneath([it]))) for it in nodes if it not in own}
        wholes.append(_may_run(_total(own[it] for it in nodes)))
        wanted |= nodes if wholes[-1] else set()

    sizes: dict[Gauge, float] = {}
    for batch in _batches({node: own[node] for node in sorted(wanted)}):
        sizes |= _sizes({node: ledger.nodes[node - 1] for node in batch}, request)
    second = Valuation(ledger.factors, lambda gauge: sizes[gauge] if gauge in sizes else read(gauge))
    return [
        Work(*_count(second if is_whole else first, bill), is_whole)
        for bill, is_whole in zip(ledger.bills, wholes, strict=True)
    ]


def _sizes(aggregates: Mapping[int, Node], request: Request) -> dict[Gauge, float]:
    """Runs them in a plan of their own. Gives their gauges under the numbers that they came with."""
    catalog = _catalog_of(aggregates.values(), Budget(bytes=MOST_COUNTED))
    run, checkpoint = _run(catalog, request), catalog.online.plan.checkpoints[-1]
    here = dict(zip(catalog.features, checkpoint.ledger.outputs, strict=True))
    gauges = [Gauge("aggregate", number, part=part) for number in aggregates for part in (0, 1)]
    return {it: checkpoint.reading(run, replace(it, node=here[aggregates[it.node].id])) for it in gauges}


def _batches(counts: Mapping[int, Count]) -> Iterator[list[int]]:
    batch: list[int] = []
    total = Count(0, 0)
    for node, count in counts.items():
        if not _may_run(total := _total([total, count])):
            yield batch
            batch, total = [], count
        batch.append(node)
    if batch:
        yield batch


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
