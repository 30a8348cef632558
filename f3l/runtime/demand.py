"""What each stage of a plan asks of a store that lacks some events, or must be asked for them."""

from __future__ import annotations

import copy
from collections.abc import Container

import numpy as np
import numpy.typing as npt

from f3l._engine import core
from f3l.base.limits import INT_MIN
from f3l.base.turns import in_turns
from f3l.graph.analysis import ENDLESS
from f3l.graph.node import is_open
from f3l.plan.inputs import Read, Stage
from f3l.plan.planner import Plan
from f3l.stores.feed import Feed, Need
from f3l.stores.retention import refusals
from f3l.stores.views import Bound

# For each read, its aggregates' nodes, and the nearest and the farthest age of each.
Spans = dict[Read, tuple[npt.NDArray[np.intp], npt.NDArray[np.uint64], npt.NDArray[np.uint64]]]


class Demand:
    """A stage's reads, with the ages of the events that its aggregates depend on.

    The store is `asked` for all of them, unless the demand is narrowed. `unasked` then stand for the others.
    """

    def __init__(self, reads: list[Read], plan: Plan) -> None:
        self.reads = self.asked = reads
        self.unasked: dict[Read, Bound] = {}
        self._keys = {read: read.key_places for read in reads}
        self._unread: dict[Read, frozenset[int]] = dict.fromkeys(reads, frozenset())  # columns
        self._ages: dict[Read, tuple[int, int]] = {}  # the nearest and the farthest
        self._reaches: dict[str, dict[int, list[int]]] = {}  # nodes, by source and by age from the farthest
        self._lookups: set[int] = set()
        for read in reads:
            own = plan.aggregates[read]
            nearest = min([min(it.near, it.far) for it in in_turns(own)], default=ENDLESS)
            self._ages[read] = nearest, max([it.far for it in own], default=0)
            for it in in_turns(own):
                self._reaches.setdefault(read.source, {}).setdefault(it.far, []).append(it.node)
                if it.far == ENDLESS and is_open(plan.nodes[it.node - 1].inputs[0]):
                    self._lookups.add(it.node)
        for source, by_age in self._reaches.items():
            self._reaches[source] = dict(sorted(by_age.items(), reverse=True))

    def narrowed(self, needed: npt.NDArray[np.bool_], spans: Spans, cause: str) -> Demand:
        """That of the needed nodes alone: no other read, key, column or age.

        The other reads fail for `cause`, but for one whose source is needed for another stage's lookups.
        """
        keys = {read: _needed_keys(read, needed) for read in self.reads}
        asked = [read for read in self.reads if keys[read]]
        ages, unread = {}, {}
        for read in asked:
            nodes, nears, fars = spans[read]
            own = needed[nodes]
            ages[read] = int(nears[own].min(initial=ENDLESS)), int(fars[own].max(initial=0))
            columns = enumerate(read.column_nodes)
            unread[read] = frozenset([at for at, users in columns if not any(needed[it] for it in users)])
        narrow = copy.copy(self)
        narrow.unasked = {
            read: Bound(None, None if needed[read.nodes].any() else cause)
            for read in self.reads
            if not keys[read]
        }
        narrow.asked, narrow._keys, narrow._ages, narrow._unread = asked, keys, ages, unread  # noqa: SLF001
        return narrow

    def need(self, read: Read, run: core.Run, now: int) -> Need:
        """The run must have paused for this stage, so that it has the keys."""
        keys, unread = core.Keys(run, self._keys[read]), self._unread[read]
        if read.at is None:
            return Need(read.number, keys, now, None, None, unread)
        nearest, farthest = self._ages[read]
        start, end = now - farthest, now - nearest
        return Need(read.number, keys, now, start if start > INT_MIN else None, max(end, INT_MIN), unread)

    def refused(self, feed: Feed, now: int, given: Container[str]) -> dict[int, str]:
        """The aggregates that reach past the store's retention. Sources that were `given` have none."""
        causes: dict[int, str] = {}
        for source, span in feed.retention.items():
            if source in self._reaches and source not in given and span is not None:
                causes |= refusals(source, span, self._reaches[source], now, self._lookups)
        return causes


def _needed_keys(read: Read, needed: npt.NDArray[np.bool_]) -> list[tuple[core.Place, ...]]:
    keys = zip(read.key_places, read.key_users, strict=True)
    return [places for places, users in keys if any(needed[it] for it in users)]


def spans_of(plan: Plan) -> Spans:
    return {
        read: (
            np.array([it.node for it in in_turns(own)], np.intp),
            np.array([min(it.near, it.far) for it in in_turns(own)], np.uint64),
            np.array([it.far for it in in_turns(own)], np.uint64),
        )
        for read, own in plan.aggregates.items()
    }


def demands_of(plan: Plan) -> dict[int, Demand]:
    """By the number of each stage's pause."""
    return {at: Demand(it.reads, plan) for at, it in enumerate(plan.pauses) if isinstance(it, Stage)}
