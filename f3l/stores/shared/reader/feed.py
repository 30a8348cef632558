"""The feed of a shared store: each request gets a view of its own keys' histories."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from f3l._engine import core
from f3l.plan.planner import Plan
from f3l.stores.feed import Feed, Need, unread
from f3l.stores.protocol import Store, StoreError
from f3l.stores.readers import Readers
from f3l.stores.shared.deadline import Deadline
from f3l.stores.shared.medium import Medium
from f3l.stores.shared.reader.fetch import Fetch, Task
from f3l.stores.shared.reader.loader import Loader
from f3l.stores.shared.reader.readings import Reading
from f3l.stores.shared.reader.replica import Cache
from f3l.stores.views import Bound, Wanted
from f3l.stores.workers import on_worker


class Access(NamedTuple):
    """What a store object lends its feeds. `timeout` is in seconds."""

    medium: Medium
    cache: Cache
    loader: Loader
    timeout: float | None


class SharedFeed(Feed):
    def __init__(self, store: Store, wanted: Sequence[Wanted], plan: Plan, access: Access) -> None:
        super().__init__(store, wanted)
        self._access = access
        self._readings = [Reading(read, plan) for read in plan.reads]
        self._readers = [Readers(plan, *it) for it in enumerate(wanted)]

    def fixed(self) -> None:
        return None

    def fetch(self, needs: Sequence[Need], memory: core.Memory) -> Sequence[Bound]:
        return self.fetch_by(self._deadline(), needs, memory)

    async def fetch_async(self, needs: Sequence[Need], memory: core.Memory) -> Sequence[Bound]:
        return await on_worker(self.fetch_by, self._deadline(), needs, memory)

    def fetch_by(
        self, deadline: Deadline | None, needs: Sequence[Need], memory: core.Memory
    ) -> Sequence[Bound]:
        return [self._bound(*it) for it in zip(needs, self._tasks(deadline, needs), strict=True)]

    def _deadline(self) -> Deadline | None:
        return Deadline(self._access.timeout) if self._access.timeout else None

    def _tasks(self, deadline: Deadline | None, needs: Sequence[Need]) -> list[Task]:
        tasks = [Task(self._readings[need.read], need.keys, need.now) for need in needs]
        Fetch(self._access.medium, self._access.cache, deadline).run(tasks)
        late = [
            Task(it.reading, it.keys, it.now)
            for it in tasks
            if it.is_following and not (it.is_complete or it.has_too_large_key)
        ]
        if late:
            self._access.loader.offer(late)
        return tasks

    def _bound(self, need: Need, task: Task) -> Bound:
        wanted, late = self.wanted[need.read], {}
        if task.failure:
            return unread(wanted, task.failure)
        if not task.is_complete:
            cause = task.delay if task.delay and not task.is_following else self._lateness(task)
            raw_age, summarised_age = task.finish_partly()
            nodes = [
                it.node
                for it in task.reading.aggregates
                if it.far > (summarised_age if it.is_summarised else raw_age)
            ]
            if len(nodes) == len(task.reading.aggregates):
                return unread(wanted, cause)
            late = dict.fromkeys(nodes, str(unread(wanted, cause).failure))
        view, flaws = task.view()
        self._access.cache.native.serve(view, task.shelf.cached_as, task.erasures, 0)
        bound, flaws = Bound(view, None, {}, False, late), flaws + task.shelf.projection.unknown
        return self._readers[need.read].failing(bound, flaws, need.now) if flaws else bound

    def _lateness(self, task: Task) -> StoreError:
        goes_on = ", and the loading goes on" if self._access.cache.most_bytes else ""
        if task.has_too_large_key:
            goes_on = ", and one key's take more than the store's cache= has room for"
        label, seconds = self._access.medium.label, self._access.timeout
        return StoreError(f"its events did not all come from {label} within {seconds:g} s{goes_on}")
