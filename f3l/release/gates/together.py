"""What the verdicts on one release's changes mean for each other."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping

import msgspec
import sqlalchemy as sa

from f3l.base.words import listed, show
from f3l.release.records import (
    FAILED,
    LIVE,
    NEEDS_APPROVAL,
    QUEUED,
    REJECTED,
    TRIAL,
    WAITING,
    WARNING,
    Check,
    Outcome,
    RegistryError,
)
from f3l.release.storage import database, models, schema, terms
from f3l.release.storage.database import Database

GATE = "together"

_MOST_NAMED = 5


def bind(verdicts: Mapping[str, tuple[Check, ...]]) -> dict[str, tuple[Check, ...]]:
    """The verdicts on changes that go together: all are rejected, all wait, or all pass."""
    own = {name: tuple([it for it in checks if it.gate != GATE]) for name, checks in verdicts.items()}
    for result in (FAILED, NEEDS_APPROVAL):
        if causes := {name for name, checks in own.items() if any(it.result == result for it in checks)}:
            if result == FAILED:
                shared = stopped_by(causes, "rejected")
            else:
                shared = Check(GATE, WAITING, f"it ships with the approval of {named(causes)}")
            return {name: checks if name in causes else (*checks, shared) for name, checks in own.items()}
    return own


def with_mixes(db: Database, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """The outcomes of changes that shipped one by one, with a warning where a model gets a mix of them."""
    if not any(outcome.models and outcome.state in (LIVE, TRIAL) for outcome in outcomes.values()):
        return dict(outcomes)
    judged = [
        name
        for name, it in outcomes.items()
        if (it.release or it.checks) and it.state in (LIVE, TRIAL, REJECTED)  # a dry run has no release
    ]
    with db.read() as connection:  # since one that does not compile has no `models`
        readers = models.readers(connection, filter(database.is_storable, judged))
        bound = terms.going_together(connection, [outcomes[name].release or 0 for name in readers])
    reaching: dict[tuple[str, bool, int], list[str]] = {}  # by model, whether it is trained, and release
    for name in readers:
        if (release := outcomes[name].release or 0) not in bound:
            for model in (model for model in readers[name] if not model.pinned):
                reaching.setdefault((model.name, model.trained is not None, release), []).append(name)

    warned = dict(outcomes)
    for (model_name, is_trained, _), names in sorted(reaching.items()):
        if mix := _mix(model_name, is_trained, {name: outcomes[name].state for name in names}):
            warning = Check(GATE, WARNING, mix)
            for name in (name for name in names if outcomes[name].state != REJECTED):
                own = warned[name]
                reason = "; ".join(filter(None, [own.reason, str(warning)]))
                warned[name] = msgspec.structs.replace(own, reason=reason, checks=(*own.checks, warning))
    return warned


def warning_of_mixes(db: Database, settled: Iterable[dict[str, Outcome]]) -> Iterator[dict[str, Outcome]]:
    """Outcomes as they come. Once a release has left the queue, those that get a warning come again."""
    kept: dict[int | None, dict[str, Outcome]] = {}  # by release
    for outcomes in settled:
        for name, outcome in outcomes.items():
            if outcome.models:
                kept.setdefault(outcome.release, {})[name] = outcome
        warned: dict[str, Outcome] = {}
        if kept:
            query = sa.select(schema.jobs.c.release).where(schema.jobs.c.state == QUEUED).distinct()
            with contextlib.suppress(RegistryError):  # a worker outlasts that, and asks again next time
                with db.read() as connection:
                    finished = kept.keys() - set(connection.scalars(query))
                for release in finished:
                    own = kept[release]
                    warned |= {name: it for name, it in with_mixes(db, own).items() if it != own[name]}
                    del kept[release]
        yield outcomes
        if warned:
            yield warned


def _mix(model: str, is_trained: bool, states: Mapping[str, str]) -> str | None:
    rejected, tried = ([name for name in states if states[name] == it] for it in (REJECTED, TRIAL))
    if rejected and (passed := states.keys() - rejected):
        mix = f"the model {show(model)} now mixes the new {named(passed)} with the old {named(rejected)}"
        return f"{mix}: a release with together ships all or none"
    if len(tried) > 1 and not is_trained:  # a trained model's test sees the trials that are served
        mix = f"the model {show(model)} mixes the trials of {named(tried)}, which were tested one by one"
        return f"{mix}: a release with together tests them as one"
    return None


def stopped_by(names: Collection[str], state: str) -> Check:
    return Check(GATE, FAILED, f"{named(names)} {'is' if len(names) == 1 else 'are'} {state}, so none ships")


def named(names: Collection[str]) -> str:
    return listed([show(name) for name in sorted(names)], _MOST_NAMED)
