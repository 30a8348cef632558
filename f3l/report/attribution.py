"""Which features each op of a plan serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from f3l.graph.analysis import source_of
from f3l.graph.node import Node, root_of
from f3l.plan.assembler import Emitted
from f3l.plan.values import ALWAYS_READY
from f3l.report.sharing import sharing_of
from f3l.runtime.catalog import Catalog

_LOOKUPS = ("find_newest", "read_newest")


class Attribution:
    """The features behind each node number, from what the planner recorded."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._plan = plan = catalog.online.plan
        self._by_id = users = sharing_of(catalog).users
        self._users: dict[int, list[str]] = defaultdict(list)
        for number, node in enumerate(plan.nodes, 1):
            for listed in {number, plan.computed_as.get(number, number)} - {ALWAYS_READY}:
                self._users[listed] += users.get(node.id, ())

    def ops(self) -> Iterator[tuple[Emitted, tuple[str, ...]]]:
        """Each op in order, and its features. A scan's set-up serves all of the scan's."""
        of_scan, ordered = cache(self._using), cache(self.features)
        for op in self._plan.ops:
            # The rows that it finds serve the lookups of every column.
            own = (
                set(self._by_id[self._looked_up(op).id]) if op.op == "find_newest" else self._using(op.nodes)
            )
            if op.scan is None:
                yield op, self._in_order(own)
            else:
                yield op, self._in_order(own & of_scan(op.scan.nodes)) if own else ordered(op.scan.nodes)

    def source(self, op: Emitted) -> str | None:
        """The one that the op scans, or looks up in. A scan of a list's items or of candidates has none."""
        if op.op in _LOOKUPS:
            return source_of(self._looked_up(op)).name
        is_stored = op.scan and all(
            root_of(self._plan.nodes[it - 1]).op == "source" for it in op.scan.nodes[:1]
        )
        return op.scan.source if op.scan and is_stored else None

    def _looked_up(self, op: Emitted) -> Node:
        return root_of(self._plan.nodes[op.nodes[0] - 1])

    def features(self, numbers: Iterable[int]) -> tuple[str, ...]:
        """Those that have any of the nodes, in output order."""
        return self._in_order(self._using(numbers))

    def _using(self, numbers: Iterable[int]) -> set[str]:
        return set[str]().union(*[self._users[number] for number in set(numbers)])

    def _in_order(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=self._catalog.positions.__getitem__))
