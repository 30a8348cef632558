"""Which features each op of a plan serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from f3l.graph.node import Node
from f3l.plan.assembler import Assembler, Emitted
from f3l.plan.lowering import Lowering
from f3l.plan.values import ALWAYS_READY
from f3l.report.sharing import sharing_of
from f3l.runtime.catalog import Catalog

_SCAN_OPENERS = ("new_results", "bind")  # a scan's loop may begin before its bind
_AGGREGATING = ("series", "matched", "snapshot")
_SCAN_CLOSERS = (*_AGGREGATING, "next_lane")


class Attribution:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._plan = plan = catalog.online.plan
        users = sharing_of(catalog).users
        self._users: dict[int, list[str]] = defaultdict(list)  # by node number
        for id_, numbers in _computed_as(plan.nodes):
            for number in numbers:
                self._users[number] += users.get(id_, ())

    def ops(self) -> Iterator[tuple[Emitted, str | None, tuple[str, ...]]]:
        """Each op in order, its source and its features. A scan's set-up serves all of the scan's."""
        for ops in _stretches(self._plan.ops):
            source = next((op.detail for op in ops if op.op == "bind"), None)
            of_scan = self._using([node for op in ops if op.op in _AGGREGATING for node in op.nodes])
            whole = self._in_order(of_scan)
            for op in ops:
                own = self._using(op.nodes)
                if source is None:
                    yield op, None, self._in_order(own)
                else:
                    yield op, source, self._in_order(own & of_scan) if own else whole

    def features(self, numbers: Iterable[int]) -> tuple[str, ...]:
        """Those that have any of the nodes, in output order."""
        return self._in_order(self._using(numbers))

    def _using(self, numbers: Iterable[int]) -> set[str]:
        return set[str]().union(*[self._users[number] for number in set(numbers) - {ALWAYS_READY}])

    def _in_order(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=self._catalog.positions.__getitem__))


def _stretches(ops: Sequence[Emitted]) -> Iterator[Sequence[Emitted]]:
    """The ops before the scans, those of each scan, and those after."""
    start, is_bound = 0, True
    for at, op in enumerate(ops):
        if op.op in _SCAN_OPENERS:
            if is_bound:
                yield ops[start:at]
                start = at
            is_bound = op.op == "bind"
    end = max((at + 1 for at, op in enumerate(ops) if op.op in _SCAN_CLOSERS), default=0)
    yield ops[start:end]
    yield ops[end:]


def _computed_as(nodes: Sequence[Node]) -> Iterator[tuple[str, set[int]]]:
    """Each node's ID, and the numbers that ops may list it under.

    Nodes such as `.window(7d).window(1d).count()` and `.window(1d).count()` come to one value, and an op
    lists only the first. A plan does not keep that, since serving has no use for it, so this lowers again.
    """
    lowering = Lowering(Assembler(), by_row=False)
    for number, node in enumerate(nodes, ALWAYS_READY + 1):
        lowering.add(node, number, [lowering.numbers[operand.id] for operand in node.inputs])
        value = lowering.values.get(node.id)
        yield node.id, {number, value.node} if value else {number}
