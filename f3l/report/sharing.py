"""Which features of a plan use each node and each pass, and so what each one adds."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from f3l.graph.config import output_of
from f3l.graph.node import in_dependency_order
from f3l.release.measures import footprint
from f3l.runtime.catalog import Catalog


class Cost(NamedTuple):
    """A feature's nodes and passes over events, and those of them that no other feature needs.

    The added ones are what the release's cost gate would find, were the other features live.
    """

    nodes: int
    passes: int
    added_nodes: int
    added_passes: int


class Sharing:
    def __init__(self, catalog: Catalog) -> None:
        self.footprints = {
            name: footprint.measure(in_dependency_order([output_of(config)]))
            for name, config in catalog.configs.items()
        }
        self.users: dict[str, list[str]] = defaultdict(list)  # by node ID, in output order
        for name, own in self.footprints.items():
            for id_ in own.nodes:
                self.users[id_].append(name)
        self.passes = Counter([key for own in self.footprints.values() for key in own.passes])

    def cost(self, name: str) -> Cost:
        own = self.footprints[name]
        return Cost(
            len(own.nodes),
            len(own.passes),
            sum([len(self.users[id_]) == 1 for id_ in own.nodes]),
            sum([self.passes[key] == 1 for key in own.passes]),
        )


_known: WeakKeyDictionary[Catalog, Sharing] = WeakKeyDictionary()


def sharing_of(catalog: Catalog) -> Sharing:
    """Worked out once for each plan."""
    if catalog not in _known:
        _known[catalog] = Sharing(catalog)
    return _known[catalog]
