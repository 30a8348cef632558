"""Finds the lookups that others already make, for those events and more.

A family of features looks the same keys up in several windows and under several filters. Where one of them
has all the events of another, one scan serves both, and no key is fetched that no feature needs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import msgspec

from f3l.base.turns import in_turns
from f3l.graph.analysis import ENDLESS
from f3l.graph.node import Node
from f3l.plan.scan.chains import conditions_of, is_plain

_MOST_HOSTS = 64  # that are tried for each, which keeps the search linear


class Extent(msgspec.Struct, frozen=True, gc=False):
    """Some events: those of `floor` that lie in a window and meet conditions on their own columns."""

    floor: str
    near: int
    far: int
    conditions: frozenset[str]

    def holds(self, other: Extent) -> bool:
        return self.near <= other.near and other.far <= self.far and self.conditions <= other.conditions


def hosts_of(nodes: Iterable[Node]) -> dict[str, Extent]:
    """For each filter or aggregate with lookups, by its ID: the widest events that have the same made."""
    users: dict[tuple[str, frozenset[tuple[str, ...]]], dict[str, Extent]] = {}
    for node in in_turns(nodes):
        if node.op[0] == "." and node.inputs[-1].lookups and (extent := _extent_of(node)):
            keys = [
                (it.inputs[0].inputs[0].id, *[key.id for key in it.inputs[1:]])
                for it in lookups_in(node.inputs)
            ]
            users.setdefault((extent.floor, frozenset(keys)), {})[node.id] = extent
    found: dict[str, Extent] = {}
    for extents in users.values():
        hosts: list[Extent] = []
        for id_, own in in_turns(
            sorted(extents.items(), key=lambda it: (len(it[1].conditions), -it[1].far, it[1].near))
        ):
            found[id_] = host = next((it for it in hosts if it.holds(own)), own)
            if host is own and len(hosts) < _MOST_HOSTS:
                hosts.append(own)
    return found


def lookups_in(operands: Sequence[Node]) -> list[Node]:
    """Each after those that its keys read."""
    found: dict[str, Node] = {}
    pending = [it for it in operands if it.lookups]
    while pending:
        if (node := pending.pop()).id not in found:
            found[node.id] = node
            pending += [it for it in node.inputs if it.lookups]
    return sorted([it for it in found.values() if it.op == "lookup"], key=lambda it: (it.lookups, it.id))


def _extent_of(node: Node) -> Extent | None:
    if node.op in (".group_by", ".explode") or node.inputs[-1].ordered or node.inputs[0].op == ".group_by":
        return None
    conditions = [it for it in conditions_of(node.inputs[1]) if is_plain(it)] if node.op == ".where" else []
    events, near, far = node.inputs[0], 0, ENDLESS
    while events.op == ".window" or (events.op == ".where" and is_plain(events.inputs[1])):
        if events.op == ".window":
            length, offset = events.params
            near, far = max(near, offset), min(far, offset + length)
        else:
            conditions += conditions_of(events.inputs[1])
        events = events.inputs[0]
    return Extent(events.id, near, far, frozenset([it.id for it in conditions]))
