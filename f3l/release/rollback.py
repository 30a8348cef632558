"""Taking versions out of service, at once and without the queue."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.release import jobs
from f3l.release.case import read_policy
from f3l.release.records import LIVE, REJECTED, UNCHANGED, WITHDRAWN, Outcome, RegistryError
from f3l.release.storage import history, models, schema, usage, versions
from f3l.release.storage.history import Journal
from f3l.release.storage.models import Reader
from f3l.release.storage.versions import Version

_shipped = schema.shipped.c


def of_feature(
    connection: sa.Connection, journal: Journal, name: str, to: int | None, reason: str | None
) -> Outcome:
    versions.check_known(connection, name)
    query = sa.select(_shipped.version, _shipped.previous).where(_shipped.feature == name)
    previous: dict[int, int | None] = dict(map(tuple, connection.execute(query)))
    current = versions.live_numbers(connection, [name]).get(name)
    if to is not None and to not in previous:
        have = ", ".join(map(str, sorted(previous))) or "none"
        raise RegistryError(f"version {to} of {show(name)} never passed the gates; those that did: {have}")
    if to is None and current is None:
        raise RegistryError(f"{show(name)} is not live: name a version to restore")
    if to is not None and to == current:
        jobs.drop(connection, journal, [name], "the feature was rolled back")
        return Outcome(UNCHANGED, current)

    target = previous[current] if to is None and current is not None else to
    # Going back several versions holds each of them, as going back one at a time would.
    passed_over = []
    while current is not None and (target is None or current > target):
        passed_over.append((name, current))
        current = previous[current]
    outcome = _move(connection, journal, {name: target}, passed_over, reason)[name]
    if outcome.state == REJECTED:
        raise RegistryError(f"{show(name)} can't be rolled back: {outcome.reason}")
    return outcome


def of_release(
    connection: sa.Connection, journal: Journal, release: int, reason: str | None
) -> dict[str, Outcome]:
    """Each feature that still has the release's version goes back. What it left in the queue is dropped."""
    newest = connection.scalar(sa.select(sa.func.max(schema.releases.c.id))) or 0
    exists = sa.select(schema.releases.c.id).where(schema.releases.c.id == release)
    if not 0 < release <= newest or connection.scalar(exists) is None:
        raise InputError(f"there is no release {release}" + (f": the last is {newest}" if newest else ""))
    shipped: Sequence[Any] = connection.execute(
        sa.select(schema.shipped).where(_shipped.release == release)
    ).all()
    pending = list(connection.scalars(sa.select(jobs.columns.feature).where(jobs.columns.release == release)))
    live = versions.live_numbers(connection, [row.feature for row in shipped] + pending)

    jobs.drop(connection, journal, pending, f"release {release} was rolled back")
    outcomes = {name: Outcome(UNCHANGED, live.get(name), "its pending change is dropped") for name in pending}
    still_live = []
    for row in shipped:
        if (number := live.get(row.feature)) == row.version:
            still_live.append(row)
        else:
            outcomes[row.feature] = Outcome(UNCHANGED, number, f"version {row.version} is no longer live")
    targets = {row.feature: row.previous for row in still_live}
    outcomes |= _move(
        connection, journal, targets, [(row.feature, row.version) for row in still_live], reason
    )
    return dict(sorted(outcomes.items()))


def retire(connection: sa.Connection, journal: Journal, name: str, reason: str | None) -> Outcome:
    versions.check_known(connection, name)
    if readers := models.readers(connection, [name]).get(name):
        raise RegistryError(f"{show(name)} can't be retired: {_read_by(readers)}")
    current = versions.pointed_at(connection, schema.live, [name]).get(name)
    if not jobs.drop(connection, journal, [name], "the feature was retired") and current is None:
        raise RegistryError(f"{show(name)} is not live")
    if current is not None:
        versions.make_live(connection, [current], [])
        journal.add(name, current.number, history.RETIRED, reason)
    return Outcome(WITHDRAWN, None)


def _move(
    connection: sa.Connection,
    journal: Journal,
    targets: Mapping[str, int | None],
    to_hold: Sequence[tuple[str, int]],
    reason: str | None,
) -> dict[str, Outcome]:
    """Make each target live. None withdraws the feature. One that is refused leaves the others to go on."""
    old = versions.pointed_at(connection, schema.live, targets)
    new = versions.numbered(connection, [(name, number) for name, number in targets.items() if number])
    readers = models.readers(connection, targets)
    refused_tags = read_policy(connection).refuse
    known_tags = versions.known_tags(connection, refused_tags)

    def refused_reads(version: Version | None) -> set[versions.Tagged]:
        tagged = version.tagged + versions.lost_tags(version, known_tags) if version else ()
        return {(path, tag) for path, tag in tagged if tag in refused_tags}

    outcomes, moving = {}, []
    for name in targets:
        newly_refused = refused_reads(new.get(name)) - refused_reads(old.get(name))
        if cause := _obstacle(new.get(name), readers.get(name, []), newly_refused):
            outcomes[name] = Outcome(REJECTED, old[name].number if name in old else None, cause)
        else:
            moving.append(name)

    leaving = [old[name] for name in moving if name in old]
    coming = [new[name] for name in moving if name in new]
    jobs.drop(connection, journal, moving, "the feature was rolled back")
    versions.make_live(connection, leaving, coming)
    versions.set_held(connection, [(name, number) for name, number in to_hold if name not in outcomes], True)
    versions.lift_holds(connection, coming)
    versions.remember_tags(connection, coming)
    for version in leaving:
        journal.add(version.feature, version.number, history.ROLLED_BACK, reason)
    for version in coming:
        journal.add(version.feature, version.number, history.RESTORED, reason)

    copies = _copies(connection, [v for v in leaving if v.feature not in new or new[v.feature].id != v.id])
    for name in moving:
        reached, holders = models.following(readers.get(name, ())), tuple(copies.get(name, ()))
        outcomes[name] = Outcome(
            LIVE if name in new else WITHDRAWN, targets[name], models=reached, copies=holders
        )
    return outcomes


def _obstacle(target: Version | None, readers: list[Reader], refused: set[versions.Tagged]) -> str | None:
    if target is None:
        return f"it has no earlier version, and {_read_by(readers)}" if readers else None
    if refused:
        path, tag = min(refused)
        return f"version {target.number} reads {path}, whose tag {show(tag)} the policy refuses"
    damage = target.damage()
    return damage and f"version {target.number} can't be loaded: {damage}"


def _read_by(readers: list[Reader]) -> str:
    names = ", ".join(show(model.name) for model in readers)
    return f"the model {names} reads it" if len(readers) == 1 else f"the models {names} read it"


class _Nodes(msgspec.Struct, gc=False):
    nodes: list[str]


def _copies(connection: sa.Connection, withdrawn: Sequence[Version]) -> dict[str, list[str]]:
    """For each withdrawn version, the other live features that have its output node."""
    used = usage.in_use(connection, usage.NODE, [version.id for version in withdrawn])
    holders: dict[str, list[str]] = {id_: [] for id_ in used}
    if used:
        own = schema.versions.c
        query = sa.select(own.feature, versions.as_bytes(connection, own.footprint))
        for name, measured in connection.execute(query.select_from(versions.joined_to(schema.live))):
            try:
                nodes = msgspec.json.decode(measured, type=_Nodes).nodes
            except (msgspec.DecodeError, UnicodeError):
                continue
            for id_ in used.intersection(nodes):
                holders[id_].append(name)
    return {v.feature: sorted(set(holders.get(v.id, ())) - {v.feature}) for v in withdrawn}
