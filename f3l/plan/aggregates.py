"""Which of each read's events a plan's aggregates depend on."""

from __future__ import annotations

from collections.abc import Container, Sequence

import msgspec

from f3l.base.turns import in_turns
from f3l.graph.analysis import reaches
from f3l.graph.node import Node, root_of
from f3l.plan.inputs import Read
from f3l.plan.scan.growth import Growth


class Aggregate(msgspec.Struct, frozen=True, gc=False):
    """Its node's number, and the ages between which its events lie."""

    node: int
    near: int
    far: int
    is_summarised: bool


def aggregates_of(
    nodes: Sequence[Node], reads: Sequence[Read], is_metered: bool, heavy: Container[str]
) -> dict[Read, list[Aggregate]]:
    """A plan that `is_metered` counts the events that a window's offset passes over, and so needs them."""
    growth = Growth(nodes if is_metered or any(read.outlines for read in reads) else (), heavy)
    reach = reaches(nodes)
    by_source: dict[str, list[Read]] = {}  # a lookup's source may be read in several stages
    for read in reads:
        for number in read.nodes:
            by_source.setdefault(nodes[number - 1].id, []).append(read)
    found: dict[Read, list[Aggregate]] = {read: [] for read in reads}
    for number, node in enumerate(in_turns(nodes), 1):
        for read in by_source.get(root_of(node).id, ()) if node.id in reach else ():
            near, far, *_ = reach[node.id]
            is_summarised = bool(read.outlines) and not growth.obstacle(node)
            is_counted = is_metered and growth.obstacle(node)
            found[read].append(Aggregate(number, 0 if is_counted else near, far, is_summarised))
    return found
