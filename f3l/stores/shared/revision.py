"""One change to one key's tree. It moves the tail into the tree, and may add or remove other events.

It does no reading itself: it yields the items that it needs, so that many keys share each round trip.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from f3l._engine import core
from f3l.base.durations import SECOND
from f3l.stores.columns.forms import Flags
from f3l.stores.protocol import Damaged
from f3l.stores.shared import tree
from f3l.stores.shared.columns import checked_leaf, read_block, read_tail
from f3l.stores.shared.layout import SharedDefinition, schema_of
from f3l.stores.shared.medium import HEAD, TAIL, Rewrite
from f3l.stores.shared.summaries import Summariser
from f3l.stores.shared.tree import Branch, Head, Sizes, Tile

T = TypeVar("T")
Asking = Generator[list[bytes], Sequence[bytes | None], T]  # yields items' names, and is sent the items


class Vanished(Exception):
    """An item that a head or a node lists is gone: another writer was there, or the store is damaged."""

    def __init__(self, mark: bytes) -> None:
        self.mark = mark  # of the head that was read


class Edit:
    """What a revision does besides. This one adds blocks, whose serials are their events' own."""

    is_optional = False  # whether it can be left to a later writer
    remakes_tiles = False
    makes_room = False  # whether a full server should take it

    def __init__(self, added: Sequence[bytes] = ()) -> None:
        self.added = added

    def is_needless(self, head: Head, tail: bytes) -> bool:
        return False

    def touches(self, branch: Branch) -> bool:
        """Whether the branch must be opened, even if it gets no event."""
        return False

    def removes_all(self, branch: Branch) -> bool:
        """Whether a leaf can go unread."""
        return False

    def removes(self, events: core.Events) -> Flags | None:
        return None


class Compaction(Edit):
    """Only moves the tail."""

    is_optional = True

    def is_needless(self, head: Head, tail: bytes) -> bool:
        return tail == tree.mark_of(tail) or head.reserved_until > time.time_ns()


class NewTiles(Edit):
    """Makes each node's tile again, with the summaries that are now defined."""

    remakes_tiles = True

    def is_needless(self, head: Head, tail: bytes) -> bool:
        return not any(map(self.touches, head.branches))

    def touches(self, branch: Branch) -> bool:
        return branch.level > 0


class Expiry(Edit):
    """Removes the events before a time."""

    makes_room = True

    def __init__(self, horizon: int) -> None:
        super().__init__()
        self._horizon = horizon

    def touches(self, branch: Branch) -> bool:
        return branch.oldest < self._horizon

    def removes_all(self, branch: Branch) -> bool:
        return branch.newest < self._horizon

    def removes(self, events: core.Events) -> Flags:
        return events.times() < self._horizon


class Removal(Edit):
    """Removes the events of some blocks."""

    def __init__(self, events: core.Events) -> None:
        super().__init__()
        self._times, self._serials = np.sort(events.times()), events.serials()

    def touches(self, branch: Branch) -> bool:
        return bool(
            self._times.searchsorted(branch.oldest) < self._times.searchsorted(branch.newest, "right")
        )

    def removes(self, events: core.Events) -> Flags:
        return np.isin(events.serials(), self._serials)


class Reservation(Edit):
    """Keeps appends from moving the key's tail for a while, which would undo a long change each time."""

    makes_room = True  # as the change that it is for may

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.until = time.time_ns() + int(seconds * SECOND)

    def is_needless(self, head: Head, tail: bytes) -> bool:
        """Two long changes that each reserved the key anew would undo one another for ever."""
        return head.reserved_until > time.time_ns()


class Context(NamedTuple):
    """What all revisions of one index's keys have in common. `summariser` is called only for a new node."""

    definition: SharedDefinition
    sizes: Sizes
    summariser: Callable[[], Summariser]


class Revision:
    """One attempt at an edit of one key. Events and branches always run from the newest."""

    def __init__(self, name: bytes, edit: Edit, context: Context) -> None:
        self._name, self._edit, self._context = name, edit, context
        self._sizes, self._schema = context.sizes, schema_of(context.definition.stored)
        self._mark = b""
        self._items: dict[bytes, bytes] = {}  # to be written, or with b"" deleted

    def run(self) -> Asking[Rewrite | None]:
        """None where there is nothing to do."""
        edit, schema = self._edit, self._schema
        stored, tail = [it or b"" for it in (yield [HEAD + self._name, TAIL + self._name])]
        head, block = tree.load_head(stored, tail)
        self._mark = tree.mark_of(tail)
        if edit.is_needless(head, tail):
            return None
        blocks = [read_block(it, schema) for it in (*edit.added, block) if it]
        events = core.merge_events([read_tail(tail, schema), *blocks], schema)
        if self._context.definition.at is None and len(events):
            events = events.take([0])
        events = self._kept(events)
        newer = (
            _newer_than(events, head.branches[0].newest, head.branches[0].newest_serial)
            if head.branches
            else len(events)
        )
        branches = yield from self._revised(head.branches, _between(events, newer, len(events)))
        still_open = newer % self._sizes.leaf if newer > self._sizes.leaf else newer
        starts = range(still_open, newer, self._sizes.leaf)
        branches = yield from self._grouped(
            [*[self._leaf(events, at, self._sizes.leaf) for at in starts], *branches]
        )
        if not (branches or still_open):
            return Rewrite(self._name, self._mark, tail, b"", b"", None, self._items, edit.makes_room)
        block, digest, _ = events.pack(0, still_open) if still_open else (b"", 0, None)
        new = Head(
            tuple(branches),
            (digest + sum(branch.digest for branch in branches)) % (1 << 64),
            max(head.last_serial, events.last_serial),
            edit.until if isinstance(edit, Reservation) else 0,
        )
        mark, score = tree.new_mark(), (branches[-1].oldest if branches else events.extent()[1]) // SECOND
        stored = tree.dump_head(mark, new, block)
        return Rewrite(self._name, self._mark, tail, stored, mark, score, self._items, edit.makes_room)

    def _revised(self, branches: Sequence[Branch], added: core.Events | None) -> Asking[list[Branch]]:
        """Each added event goes to the newest branch that has an older one, or else to the oldest."""
        revised: list[Branch] = []
        done = 0
        for branch in branches:
            own = None
            if added is not None:
                end = _newer_than(added, branch.oldest, branch.oldest_serial - 1)
                end = len(added) if branch is branches[-1] else end
                own, done = _between(added, done, end), end
            if own is None and not self._edit.touches(branch):
                revised.append(branch)
            else:
                revised += yield from (self._node if branch.level else self._block)(branch, own)
        return revised

    def _block(self, leaf: Branch, added: core.Events | None) -> Asking[list[Branch]]:
        parts = [] if self._edit.removes_all(leaf) else (yield from self._events_of([leaf]))
        events = self._kept(core.merge_events([*parts, *([added] if added else [])], self._schema))
        if added is None and len(events) == leaf.events:
            return [leaf]
        self._items[tree.branch_item(self._name, leaf)] = b""
        return [self._leaf(events, at, end - at) for at, end in _shares(len(events), self._sizes.leaf)]

    def _node(self, node: Branch, added: core.Events | None) -> Asking[list[Branch]]:
        (data,) = yield from self._read([tree.branch_item(self._name, node)])
        children = list(tree.load_node(data, node))
        revised = yield from self._revised(children, added)
        if revised == children and not self._edit.remakes_tiles:
            return [node]
        self._items[tree.branch_item(self._name, node)] = self._items[tree.tile_item(self._name, node)] = b""
        nodes = []
        for at, end in _shares(len(revised), self._sizes.fan):
            nodes.append((yield from self._over(revised[at:end])))
        return nodes

    def _grouped(self, branches: list[Branch]) -> Asking[list[Branch]]:
        """Puts a node over each so many neighbours of one level, from the oldest."""
        fan, stack = self._sizes.fan, []
        for branch in reversed(branches):
            stack.append(branch)
            while len(stack) >= fan and all(it.level == stack[-1].level for it in stack[-fan:]):
                stack[-fan:] = [(yield from self._over(stack[-fan:][::-1]))]
        return stack[::-1]

    def _leaf(self, events: core.Events, first: int, count: int) -> Branch:
        block, digest, ends = events.pack(first, count)
        leaf = Branch(tree.branch_id(0, digest), count, len(block), *ends)
        self._items[tree.branch_item(self._name, leaf)] = block
        return leaf

    def _over(self, children: list[Branch]) -> Asking[Branch]:
        node = tree.over(children)
        self._items[tree.branch_item(self._name, node)] = tree.dump_node(children)
        summariser = self._context.summariser()
        if summariser and (tile := (yield from self._tile(summariser, children))):
            self._items[tree.tile_item(self._name, node)] = tree.dump_tile(tile)
        return node

    def _tile(self, summariser: Summariser, children: list[Branch]) -> Asking[Tile | None]:
        """None where a child has none yet, as while `define` is adding them."""
        if not children[0].level:
            return summariser.of_leaves((yield from self._events_of(children)), self._context.definition)
        tiles = yield from self._read([tree.tile_item(self._name, it) for it in children], may_lack=True)
        return summariser.of_tiles(children, list(map(tree.load_tile, tiles))) if all(tiles) else None

    def _events_of(self, leaves: Sequence[Branch]) -> Asking[list[core.Events]]:
        blocks = yield from self._read([tree.branch_item(self._name, leaf) for leaf in leaves])
        return [
            checked_leaf(read_block(it, self._schema), leaf) for it, leaf in zip(blocks, leaves, strict=True)
        ]

    def _read(self, names: list[bytes], may_lack: bool = False) -> Asking[list[bytes]]:
        asked = [name for name in names if name not in self._items]
        found = dict(zip(asked, (yield asked), strict=True)) if asked else {}
        items = [found.get(name) or self._items.get(name, b"") for name in names]
        if not (may_lack or all(items)):
            raise Vanished(self._mark)
        return items

    def _kept(self, events: core.Events) -> core.Events:
        removed = self._edit.removes(events)
        return events if removed is None or not removed.any() else events.take(np.flatnonzero(~removed))


def collected(name: bytes, schema: core.Schema, start: int, end: int) -> Asking[list[core.Events]]:
    """The key's blocks that have any time from `start` to `end`, both included, all as of one moment."""
    found: dict[bytes, bytes] = {}
    failed = None
    while True:  # again where a writer took a branch away meanwhile
        stored, tail = [it or b"" for it in (yield [HEAD + name, TAIL + name])]
        head, block = tree.load_head(stored, tail)
        if (mark := tree.mark_of(tail)) == failed:
            raise Damaged
        leaves, branches = [], list(head.branches)
        while branches := [it for it in branches if it.oldest <= end and it.newest >= start]:
            if asked := [it for it in branches if it.id not in found]:
                items = yield [tree.branch_item(name, it) for it in asked]
                found |= {it.id: item for it, item in zip(asked, items, strict=True) if item}
                if not all(items):
                    break
            leaves += [it for it in branches if not it.level]
            branches = [child for it in branches if it.level for child in tree.load_node(found[it.id], it)]
        else:
            events = [checked_leaf(read_block(found[it.id], schema), it) for it in leaves]
            return [read_tail(tail, schema), *([read_block(block, schema)] if block else []), *events]
        # A node may have the same events again, and so its name, but other children.
        failed, found = mark, {it.id: found[it.id] for it in leaves}


def _newer_than(events: core.Events, time: int, serial: int) -> int:
    if not len(events) or events.extent()[1] > time:
        return len(events)
    times = events.times()
    return int(np.count_nonzero((times > time) | ((times == time) & (events.serials() > serial))))


def _between(events: core.Events, first: int, end: int) -> core.Events | None:
    return events.take(np.arange(first, end)) if first < end else None


def _shares(count: int, least: int) -> list[tuple[int, int]]:
    """The starts and ends of even shares, each of fewer than twice `least`."""
    shares = max(count // least, 1)
    return list(itertools.pairwise(count * at // shares for at in range(shares + 1))) if count else []
