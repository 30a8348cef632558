"""Finds the aggregates that are constant in name only: a busy key has too many values for their summaries."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from f3l.graph.maker import make
from f3l.graph.node import Node
from f3l.plan.scan.growth import Growth
from f3l.plan.scan.summaries import Thresholds
from f3l.release.measures.scaling import most_variants, plain_name, split_of, variants
from f3l.runtime.counts import Request, greatest_values


def too_varied(aggregates: Collection[Node], growth: Growth, requests: Sequence[Request]) -> dict[str, str]:
    """By an aggregate's ID, such as "600 values of ad". They are all of constant cost."""
    splits, counts = {}, {}
    for aggregate in aggregates:
        if split := split_of(growth.selected[aggregate.inputs[0].id]):
            events = growth.before_split(aggregate.inputs[0])
            value = split[0] if len(split) == 1 else make("hash", split, (None, 0))
            splits[aggregate.id] = split
            counts[aggregate.id] = make(".count", (events,)), make(".count_distinct", (events, value))
    sizes = greatest_values([size for size, _ in counts.values()], requests)
    busy = {id_: it for id_, (size, it) in counts.items() if sizes[size.id] >= Thresholds().of_request}
    found = greatest_values(busy.values(), requests)
    return {
        id_: variants(found[it.id], splits[id_], plain_name)
        for id_, it in busy.items()
        if found[it.id] > most_variants(splits[id_])
    }
