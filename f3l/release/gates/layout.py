"""The layout gate: whether a change moves the columns of a model's matrix."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from f3l.base.words import show
from f3l.graph import types
from f3l.release.case import Case
from f3l.release.records import FAILED, WARNING, Check
from f3l.release.storage import versions
from f3l.release.storage.database import Database
from f3l.release.storage.models import Reader
from f3l.release.storage.versions import Version

GATE = "layout"


def check(db: Database, case: Case) -> list[Check]:
    """A finding for each model whose columns would move, but for one that learnt from the new layout."""
    if case.live is None or not case.readers or not (how := moves(case.live, case.change)):
        return []
    with db.read() as connection:
        unfit = broken(connection, case.live, case.change, case.readers)
    checks = []
    for model in case.readers:
        cause = f"it goes {how}, which moves the columns of the model {show(model.name)}"
        if model.trained is None:
            checks.append(Check(GATE, WARNING, cause))
        elif model in unfit:
            advice = "give it a new name, pin the model, or train the model on it and add that again"
            checks.append(Check(GATE, FAILED, f"{cause}: {advice}"))
    return checks


def broken(connection: sa.Connection, live: Version, new: Version, readers: Sequence[Reader]) -> list[Reader]:
    """The unpinned models with `trained_on` that would get a layout which they did not learn from."""
    if not moves(live, new):
        return []
    bound = [
        (model, (live.feature, model.trained)) for model in readers if model.trained and not model.pinned
    ]
    trained = versions.exactly(connection, [key for _, key in bound])
    return [model for model, key in bound if moves(trained.get(key, live), new)]


def moves(old: Version, new: Version) -> str:
    """How a feature's place in `dense` and `to_numpy` changes, or empty."""
    ways = []
    if (old.type in types.NUMERIC) != (new.type in types.NUMERIC):
        ways.append(f"from {old.type} to {new.type}")
    if old.per_candidate != new.per_candidate:
        ways.append(f"from one value a {_unit(old)} to one a {_unit(new)}")
    return " and ".join(ways)


def _unit(version: Version) -> str:
    return "candidate" if version.per_candidate else "request"
