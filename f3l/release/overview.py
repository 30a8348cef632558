"""What `f3l status` and `f3l diff` show of a registry."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
import sqlalchemy as sa

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph.config import FeatureConfig
from f3l.release import diff, jobs, submission
from f3l.release.queue import Queue
from f3l.release.records import QUEUED
from f3l.release.storage import database, models, schema, usage, versions
from f3l.release.storage.versions import Version


class Pending(msgspec.Struct):
    """A job. Its state is queued, running or waiting."""

    feature: str
    version: int
    state: str
    release: int
    since: datetime
    reason: str | None


class Status(msgspec.Struct):
    live: dict[str, int]
    nodes: int
    passes: int
    pending: list[Pending]
    held: dict[str, list[int]]
    damaged: dict[str, str]
    models: list[str]


class Difference(msgspec.Struct):
    """`new` is None for a build's config, and either is None where there is no such version."""

    old: int | None
    new: int | None
    lines: list[str]


def status(queue: Queue) -> Status:
    with queue.db.read() as connection:
        live = versions.pointed_at(connection, schema.live, None)
        counts = sa.select(schema.usage.c.kind, sa.func.count()).group_by(schema.usage.c.kind)
        sizes = {row[0]: row[1] for row in connection.execute(counts)}
        queued = sorted(
            jobs.get(connection, None).values(), key=lambda job: (job.tested, job.since, job.feature)
        )
        held: dict[str, list[int]] = {}
        for name, number, *_ in versions.holds(connection, None):
            held.setdefault(name, []).append(number)
        model_names = models.names(connection)

    pending = []
    for job in queued:
        state, reason = job.state, jobs.outcome(job, ()).reason
        if state == QUEUED:
            state = "running" if jobs.is_held(job.lease, job.lease_ends, queue.clock()) else QUEUED
            reason = "it needs a model's test" if job.tested else None
        since = datetime.fromtimestamp(job.since, UTC)
        pending.append(Pending(job.feature, job.version, state, job.release, since, reason))
    damaged = {name: cause for name in sorted(live) if (cause := live[name].damage())}
    numbers = {name: live[name].number for name in sorted(live)}
    nodes, passes = sizes.get(usage.NODE, 0), sizes.get(usage.PASS, 0)
    return Status(numbers, nodes, passes, pending, held, damaged, model_names)


def diff_build(queue: Queue, configs: Mapping[str, FeatureConfig]) -> dict[str, Difference]:
    """How each config that a release would submit differs from the live version."""
    with queue.db.read() as connection:
        changed = sorted(configs.keys() - submission.find_unchanged(connection, configs, ()).keys())
        live = versions.pointed_at(connection, schema.live, filter(database.is_storable, changed))
    found = {name: _difference(live.get(name), configs[name], None) for name in changed}
    return {name: difference for name, difference in found.items() if difference.lines}


def diff_versions(queue: Queue, name: str, old: int | None, new: int | None) -> Difference:
    """By default, the newest version against the live one, or else against the one that it replaced."""
    with queue.db.read() as connection:
        versions.check_known(connection, name)
        newest = versions.newest_numbers(connection, [name])[name]
        for number in (old, new):
            if number is not None and not 1 <= number <= newest:
                raise InputError(f"{show(name)} has no version {number}: its last is {newest}")
        new = new or newest
        if old is None and (old := versions.live_numbers(connection, [name]).get(name)) == new:
            own = schema.shipped.c
            old = connection.scalar(sa.select(own.previous).where(own.feature == name, own.version == new))
        before = versions.numbered(connection, [(name, old)])[name] if old else None
        after = versions.numbered(connection, [(name, new)])[name]
    return _difference(before, after.load(), new)


def _difference(old: Version | None, config: FeatureConfig, number: int | None) -> Difference:
    if old is None:
        return Difference(None, number, diff.between(None, config))
    if damage := old.damage():
        return Difference(old.number, number, [f"- ({damage})", *diff.between(None, config)])
    return Difference(old.number, number, diff.between(old.load(), config))
