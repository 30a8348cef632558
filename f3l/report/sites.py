"""The chain over which each expression of a feature is counted.

`position()`, `previous(x)` and a lookup take their meaning, or their keys, from the chain that uses them.
That chain is the *site* of any expression that has one of them. Other expressions have no site.
"""

from __future__ import annotations

from typing import NamedTuple

from f3l.graph import types
from f3l.graph.maker import make
from f3l.graph.node import Node
from f3l.graph.notation import written_operands
from f3l.plan.scan.chains import conditions_of


class Placed(NamedTuple):
    """A node at one of its sites."""

    node: Node
    site: Node | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.node.id, self.site.id if self.site else None


def operands_of(node: Node, site: Node | None = None) -> list[Placed]:
    """The node's written operands. `site` is the node's own."""
    operands = written_operands(node)
    if node.op[0] == "." and any(map(_needs_site, operands[1:])):
        site = _site_in(node)
    return [Placed(it, site if _needs_site(it) else None) for it in operands]


def all_placed(output: Node) -> list[Placed]:
    """The output and all that is written beneath it, each before its operands."""
    found: dict[tuple[str, str | None], Placed] = {}
    pending = [Placed(output)]
    while pending:
        if (placed := pending.pop()).key not in found:
            found[placed.key] = placed
            pending += reversed(operands_of(*placed))
    return list(found.values())


def _needs_site(node: Node) -> bool:
    return node.ordered or node.lookups > 0


def _site_in(method: Node) -> Node:
    """As in the plan, a filter looks up only for the events that meet its plain conditions."""
    events, operand, *_ = method.inputs
    if events.type == types.GROUPS:
        return events.inputs[0]
    for condition in conditions_of(operand) if method.op == ".where" and not operand.ordered else ():
        if not condition.derived:
            events = make(".where", (events, condition))
    return events
