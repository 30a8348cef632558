"""From a build to jobs: which features changed, and what version each gets."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from f3l.base.words import show
from f3l.graph.config import FeatureConfig
from f3l.release import jobs
from f3l.release.case import Case, gather
from f3l.release.records import (
    FAILED,
    HELD,
    QUEUED,
    REJECTED,
    UNCHANGED,
    WAITING,
    Check,
    Outcome,
    reason_from,
)
from f3l.release.sample import Part
from f3l.release.storage import database, history, schema, versions
from f3l.release.storage.history import Journal
from f3l.release.storage.versions import Version


class Release(msgspec.Struct):
    """One call of `release`. It gets its `id` with the first thing that it writes."""

    reason: str | None = None
    force: Collection[str] = ()
    dry_run: bool = False
    wait: bool = True
    sample: Sequence[Part] = ()
    functions: Collection[str] = ()
    id: int | None = None


class Triage(msgspec.Struct):
    """`settled` needs no gates. `changes` does, and of those, `new` are not stored yet."""

    settled: dict[str, Outcome] = {}
    changes: list[Version] = []
    new: list[Version] = []


def find_unchanged(
    connection: sa.Connection, configs: Mapping[str, FeatureConfig], force: Collection[str]
) -> dict[str, Outcome]:
    """The features for which there is nothing to do. It reads no config, and takes no lock."""
    own = schema.versions.c
    query = sa.select(own.feature, own.version, own.id, own.notes).select_from(
        versions.joined_to(schema.live)
    )
    query = query.where(~sa.exists().where(jobs.columns.feature == own.feature))
    few = list(filter(database.is_storable, configs)) if len(configs) <= database.MOST_PARAMETERS else None
    unchanged = {}
    for name, number, id_, notes in database.rows_for(connection, query, schema.live.c.feature, few):
        config = configs.get(name)
        if (
            config is not None
            and config.id == id_
            and versions.notes_of(config) == notes
            and name not in force
        ):
            unchanged[name] = Outcome(UNCHANGED, number)
    return unchanged


def refusal(gate: str, cause: str) -> Outcome:
    """The outcome of a feature that gets no version, since there is nothing that could be stored."""
    checks = (Check(gate, FAILED, database.clean(cause)),)
    return Outcome(REJECTED, None, reason_from(checks), checks=checks)


def unstorable(draft: Version) -> Outcome | None:
    names = [draft.feature, *[read.path for read in draft.footprint.inputs]]
    for name in names + [name for pair in draft.tagged for name in pair]:
        if not database.is_storable(name):
            rule = f"a name or a tag in a registry has 1 to {database.LONGEST_NAME} bytes, none of them NUL"
            return refusal("soundness", f"{show(name)}: {rule}")
    return None


def triage(connection: sa.Connection, drafts: Sequence[Version], force: Collection[str]) -> Triage:
    names = [draft.feature for draft in drafts]
    newest_numbers = versions.newest_numbers(connection, names)
    newest = versions.numbered(connection, newest_numbers.items())
    live = versions.pointed_at(connection, schema.live, newest)
    queued = jobs.get(connection, newest)
    own = schema.versions.c
    query = sa.select(own.feature, own.version, own.id, own.notes, schema.shipped.c.held)
    query = query.select_from(versions.joined_to(schema.shipped)).order_by(own.version)
    shipped = database.rows_for(connection, query, schema.shipped.c.feature, newest)
    has_shipped = {(row.feature, row.version) for row in shipped}
    held: dict[str, list[tuple[int, str, str]]] = {}
    for row in shipped:
        if row.held:
            held.setdefault(row.feature, []).append((row.version, row.id, row.notes))

    result = Triage()
    for draft in drafts:
        name = draft.feature
        current, last = live.get(name), newest.get(name)
        if current and _is_same(draft, current) and (name not in force or not current.damage()):
            result.settled[name] = Outcome(UNCHANGED, current.number)
        elif last and name in queued and _is_same(draft, last) and not last.damage():
            result.changes.append(last)
        elif name not in force and (number := _held_as(draft, current, held.get(name, []))):
            reason = f"version {number} was rolled back: name the feature in force to ship it again"
            result.settled[name] = Outcome(HELD, number, reason)
        elif last and last.config == draft.config and (name, last.number) not in has_shipped:
            result.changes.append(last)  # another try of what was rejected or dropped
        else:
            result.new.append(msgspec.structs.replace(draft, number=newest_numbers.get(name, 0) + 1))
            result.changes.append(result.new[-1])
    return result


def _is_same(draft: Version, stored: Version) -> bool:
    return (draft.id, draft.notes) == (stored.id, stored.notes)


def _held_as(draft: Version, live: Version | None, held: list[tuple[int, str, str]]) -> int | None:
    """A rolled-back definition stays held under other annotations, unless they were what was wrong."""
    is_live_definition = live is not None and live.id == draft.id
    for number, id_, notes in reversed(held):
        if id_ == draft.id and (notes == draft.notes or not is_live_definition):
            return number
    return None


def submit(
    connection: sa.Connection, journal: Journal, release: Release, drafts: Sequence[Version]
) -> dict[str, Outcome]:
    """Queue what changed. Whatever the build now says of a feature replaces its job."""
    found = triage(connection, drafts, release.force)
    outcomes = dict(found.settled)
    replaced = [*found.settled, *[version.feature for version in found.new]]
    for name in jobs.drop(connection, journal, replaced, "a newer submission replaced it"):
        if name in outcomes and outcomes[name].state == UNCHANGED:
            outcomes[name] = Outcome(
                UNCHANGED, outcomes[name].version, "the change that was pending is dropped"
            )
    versions.add(connection, found.new)
    versions.remember_tags(connection, found.changes)

    existing = jobs.get(connection, [change.feature for change in found.changes])
    to_queue = []
    for case in gather(connection, found.changes):
        job = existing.get(case.feature)
        if job is not None and _is_in_hand(connection, job, case, release, journal.now):
            outcomes[case.feature] = jobs.outcome(job, case.models)
        else:
            to_queue.append(case)
    if not to_queue:
        return outcomes

    id_ = _open(connection, journal, release)
    rows = []
    for case in to_queue:
        name, number, job = case.feature, case.change.number, existing.get(case.feature)
        row = {
            "feature": name,
            "version": number,
            "release": id_,
            "state": QUEUED,
            "tested": bool(case.tests),
        }
        row |= {"lease_ends": 0.0, "checks": "[]", "basis": ""}
        # A job that is taken over keeps its age and its approvals.
        rows.append(
            row | {"since": job.since if job else journal.now, "approved": job.approved if job else "[]"}
        )
        journal.add(name, number, history.SUBMITTED, release.reason, id_)
        outcomes[name] = Outcome(QUEUED, number, None, id_, models=case.models)
    jobs.remove(connection, [case.feature for case in to_queue if case.feature in existing])
    database.insert(connection, schema.jobs, rows)
    _keep_sample(connection, id_, release.sample)
    return outcomes


def _is_in_hand(connection: sa.Connection, job: Any, case: Case, release: Release, now: float) -> bool:
    """Whether a job for this very version is best left as it is."""
    if job.state != WAITING:
        return jobs.is_held(job.lease, job.lease_ends, now)
    had_sample = sa.select(schema.releases.c.has_sample).where(schema.releases.c.id == job.release)
    return job.basis == case.basis and (not release.sample or bool(connection.scalar(had_sample)))


def record_refusals(
    connection: sa.Connection, journal: Journal, release: Release, refusals: Mapping[str, Outcome]
) -> dict[str, Outcome]:
    id_ = _open(connection, journal, release)
    for name, outcome in refusals.items():
        if database.is_storable(name):
            journal.add(name, None, REJECTED, outcome.reason, id_, outcome.checks)
    return {name: msgspec.structs.replace(outcome, release=id_) for name, outcome in refusals.items()}


def _open(connection: sa.Connection, journal: Journal, release: Release) -> int:
    if release.id is None:
        statement = schema.releases.insert().values(
            who=journal.who,
            at=journal.now,
            reason=release.reason and database.clean(release.reason),
            has_sample=bool(release.sample),
            functions=database.to_json(sorted(release.functions)),
        )
        connection.execute(statement)
        release.id = int(connection.execute(sa.select(sa.func.max(schema.releases.c.id))).scalar_one())
    return release.id


def _keep_sample(connection: sa.Connection, id_: int, parts: Sequence[Part]) -> None:
    """With each chunk of jobs: workers may have finished the earlier ones, and discarded it."""
    if parts and not connection.scalar(sa.select(sa.exists().where(schema.samples.c.release == id_))):
        rows = [
            {"release": id_, "number": number, "header": header, "data": data}
            for number, (header, data) in enumerate(parts)
        ]
        database.insert(connection, schema.samples, rows)
