"""Which keys a part looks up for each event, as aggregates that the engine can compute."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from f3l.graph import types
from f3l.graph.maker import make
from f3l.graph.node import Node, in_dependency_order, is_origin


class Listing(NamedTuple):
    """The keys that one chain's events look up in a source. Each column's are a map from their positions."""

    source: Node
    keys: list[Node]


def waves_of(values: Sequence[Node], failed: Collection[str]) -> list[list[Listing]]:
    """Each wave's listings read only the rows that those of earlier waves have asked for."""
    waves: dict[int, dict[tuple[str, ...], Listing]] = {}
    before: dict[str, int] = {}  # how many waves a node waits for
    unlisted: dict[str, dict[str, Node]] = {}  # of an expression over events: its lookups, inner ones first
    for node in in_dependency_order(values):
        before[node.id] = max((before[it.id] for it in node.inputs), default=0)
        lookups = {id_: lookup for it in node.inputs for id_, lookup in unlisted.get(it.id, {}).items()}
        if node.op[0] != ".":
            unlisted[node.id] = lookups | {node.id: node} if node.op == "lookup" else lookups
            continue
        events = node.inputs[0].inputs[0] if node.inputs[0].type == types.GROUPS else node.inputs[0]
        for lookup in lookups.values():
            source, keys = lookup.inputs[0].inputs[0], lookup.inputs[1:]
            if source.id in failed or any(key.type == types.NULL for key in keys):
                continue
            wave = max(before[events.id], before[lookup.id]) + lookup.lookups - 1
            before[node.id] = max(before[node.id], wave + 1)
            listing = Listing(source, [_by_position(events, key) for key in keys])
            waves.setdefault(wave, {})[source.id, *(it.id for it in listing.keys)] = listing
    return [list(waves[wave].values()) for wave in sorted(waves)]


def _by_position(events: Node, key: Node) -> Node:
    origin = events
    while not is_origin(origin):
        origin = origin.inputs[0]
    return make(".newest", (make(".group_by", (events, make("position", (origin,)))), key))
