"""One call of `release`, from its build to its outcomes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable

from f3l.base.errors import InputError
from f3l.base.words import show, suggest
from f3l.graph.build import Build
from f3l.graph.config import FeatureConfig
from f3l.release import gates, sample, submission
from f3l.release.case import gather
from f3l.release.queue import MOST_JOBS, Queue
from f3l.release.records import QUEUED, Outcome, reason_from, state_after
from f3l.release.sample import Sample
from f3l.release.storage import database, usage, versions
from f3l.release.storage.versions import Version
from f3l.release.submission import Release
from f3l.release.worker import Outcomes, Worker

Progress = Callable[[str, int, int], None]  # a title, and how many of how many features are done


def run(
    queue: Queue,
    build: Build,
    only: Collection[str] | None,
    traffic: Sample | None,
    release: Release,
    progress: Progress,
) -> Outcomes:
    configs, refusals = _choose(build, only, release.force)
    with queue.db.read() as connection:
        outcomes = submission.find_unchanged(connection, configs, release.force)
        live_inputs = usage.live_inputs(connection)

    drafts = []
    changed = sorted(configs.keys() - outcomes.keys())
    for chunk in _tracked(changed, "Preparing", progress):
        for draft in (versions.draft(configs[name]) for name in chunk):
            if refusal := submission.unstorable(draft):
                refusals[draft.feature] = refusal
            else:
                drafts.append(draft)
    if traffic is not None and drafts:
        # Also what is live: the versions being replaced, and the other inputs of the models to be tested.
        inputs = {read for draft in drafts for read in draft.footprint.inputs}.union(live_inputs)
        release.sample = sample.freeze(traffic, inputs)
        release.functions = list(traffic.functions)

    functions = traffic.functions if traffic else {}
    if release.dry_run:
        thawed = sample.thaw(release.sample, functions) if release.sample else None
        outcomes |= refusals | _rehearse(queue, drafts, release.force, thawed, progress)
        return dict(sorted(outcomes.items()))

    if refusals:
        with queue.writing() as (connection, journal):
            outcomes |= submission.record_refusals(connection, journal, release, refusals)
    for some in _tracked(drafts, "Submitting", progress):
        with queue.writing() as (connection, journal):
            outcomes |= submission.submit(connection, journal, release, some)
    queued = {name: outcome for name, outcome in outcomes.items() if outcome.state == QUEUED}
    if release.wait and queued:
        done = 0
        progress("Validating", done, len(queued))
        worker = Worker(queue, functions, lambda name: progress(f"Testing {show(name)}", done, len(queued)))
        for settled in worker.finish(queued):
            outcomes |= settled
            progress("Validating", done := done + len(settled), len(queued))
    return dict(sorted(outcomes.items()))


def _choose(
    build: Build, only: Collection[str] | None, force: Collection[str]
) -> tuple[dict[str, FeatureConfig], Outcomes]:
    """The configs to release, and the outcomes of the features that did not compile."""
    if not isinstance(build, Build):
        raise InputError(f"release takes the Build that f3l.compile gives, not {type(build).__name__}")
    refusals: Outcomes = {}
    for error in build.errors:
        if error.feature is not None and error.feature not in refusals:
            place = f"{error.file}:{error.line}:{error.column}"
            refusals[error.feature] = submission.refusal("compile", f"{place}: {error.message}")
    for option, names in (("only", only or ()), ("force", force)):
        for name in names:
            if name not in build.configs and name not in refusals:
                hint = suggest(name, [*build.configs, *refusals])
                raise InputError(f"{option} names {show(name)}, which is not in the build: {hint}")
    configs = {config.name: config for config in build.configs.values()}
    if only is None:
        return configs, refusals
    chosen = {name: configs[name] for name in only if name in configs}
    return chosen, {name: refusals[name] for name in only if name in refusals}


def _rehearse(
    queue: Queue, drafts: list[Version], force: Collection[str], traffic: Sample | None, progress: Progress
) -> Outcomes:
    """The outcomes that the gates would give, with nothing written."""
    outcomes: Outcomes = {}
    plan = gates.LivePlan()
    for chunk in _tracked(drafts, "Validating", progress):
        with queue.db.read() as connection:
            found = submission.triage(connection, chunk, force)
            gathered = gather(connection, found.changes)
        outcomes |= found.settled
        verdicts = gates.judge(queue.db, gathered, traffic, threading.Event(), plan)
        for case in gathered:
            checks = verdicts[case.feature]
            outcome = Outcome(
                state_after(checks), case.change.number, reason_from(checks), None, checks, case.models
            )
            outcomes[case.feature] = outcome
    return outcomes


def _tracked(items: list[database.T], title: str, progress: Progress) -> Iterable[list[database.T]]:
    for number, chunk in enumerate(database.chunks(items, MOST_JOBS)):
        progress(title, number * MOST_JOBS, len(items))
        yield chunk
