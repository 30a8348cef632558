"""The append-only history."""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from f3l.release.records import Check, Entry
from f3l.release.storage import database, schema, terms

# Events, besides the states live, trial, rejected and waiting.
SUBMITTED = "submitted"
APPROVED = "approved"
DROPPED = "dropped"  # from the queue, for a newer submission, a rollback or a retirement
ROLLED_BACK = "rolled back"
ENDED = "ended"  # a trial, without going live
REVERTED = "reverted"  # a trial, by a release that goes together: it ends if that ships
RESTORED = "restored"
RETIRED = "retired"
MODEL = "model"
POLICY = "policy"
MIGRATED = "migrated"


def user() -> str:
    try:
        return database.clean(os.environ.get("F3L_USER") or getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


class Journal:
    """The entries of one transaction, which `write` appends together."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.who = user()
        self._rows: list[dict[str, Any]] = []

    def add(
        self,
        feature: str | None,
        version: int | None,
        event: str,
        why: str | None,
        release: int | None = None,
        checks: tuple[Check, ...] = (),
        who: str | None = None,
    ) -> None:
        self._rows.append(
            {
                "feature": feature,
                "version": version,
                "event": event,
                "who": who or self.who,
                "at": self.now,
                "why": why and database.clean(why),
                "release": release,
                "checks": database.to_json(checks),
            }
        )

    def write(self, connection: sa.Connection) -> None:
        database.insert(connection, schema.history, self._rows)


def of_features(connection: sa.Connection, names: Iterable[str]) -> list[Entry]:
    """Each feature's entries, oldest first."""
    query = sa.select(schema.history).order_by(schema.history.c.number)
    return _entries(connection, database.rows_for(connection, query, schema.history.c.feature, names))


def newest(connection: sa.Connection, count: int | None, release: int | None = None) -> list[Entry]:
    """The last entries of the whole registry, or of one release, oldest first."""
    query = sa.select(schema.history).order_by(schema.history.c.number.desc()).limit(count)
    if release is not None:
        query = query.where(schema.history.c.release == release)
    return _entries(connection, connection.execute(query).all()[::-1])


def reverted_trials(connection: sa.Connection, releases: Iterable[int]) -> set[str]:
    """The features whose trials end when one of the releases ships."""
    if not database.is_migrated(connection):
        return set()
    told, trial = schema.history.c, schema.trials.c
    query = sa.select(trial.feature).where(
        told.feature == trial.feature,
        told.version == trial.version,
        told.event == REVERTED,
        told.release > trial.release,
    )
    return {row.feature for row in database.rows_for(connection, query, told.release, releases)}


def decode_checks(text: str) -> tuple[Check, ...]:
    return msgspec.json.decode(text, type=tuple[Check, ...])


def _entries(connection: sa.Connection, rows: Sequence[Any]) -> list[Entry]:
    together = terms.going_together(connection, [row.release for row in rows if row.release])
    return [_entry(row, row.release in together) for row in rows]


def _entry(row: Any, together: bool) -> Entry:
    when = datetime.fromtimestamp(row.at, UTC)
    checks = decode_checks(row.checks)
    return Entry(row.feature, row.version, row.event, row.who, when, row.why, row.release, checks, together)
