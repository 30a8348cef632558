"""The gates, in order. A change stops at the first that it fails."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from f3l.base.errors import ConfigError
from f3l.base.words import counted, show
from f3l.graph.config import FeatureConfig, output_of
from f3l.graph.node import in_dependency_order
from f3l.release.case import Case
from f3l.release.gates import layout, model_tests, replay, work
from f3l.release.measures.footprint import StoredInput
from f3l.release.measures.scaling import scaling_of
from f3l.release.records import (
    FAILED,
    LIVE,
    NEEDS_APPROVAL,
    NOT_CHECKED,
    PASSED,
    REJECTED,
    WARNING,
    Check,
    state_after,
)
from f3l.release.storage import database, usage
from f3l.release.storage.database import Database
from f3l.release.storage.sample import Sample
from f3l.release.storage.terms import PLAIN, Terms
from f3l.release.storage.usage import NODE, PASS
from f3l.release.storage.versions import Version
from f3l.runtime.engine import Engine

_TOO_COSTLY = Check("replay", NOT_CHECKED, "it costs more than the policy allows")


def judge(
    db: Database,
    cases: Sequence[Case],
    sample: Sample | None,
    stop: threading.Event,
    plan: LivePlan | None = None,
    terms: Terms = PLAIN,
) -> dict[str, tuple[Check, ...]]:
    """Each change's checks. Setting `stop` ends a model's test with `command.Stopped`."""
    plan = plan or LivePlan()
    plan.look_up(db, cases)
    checks: dict[str, list[Check]] = {}
    configs: dict[str, FeatureConfig] = {}
    for case in cases:
        try:
            configs[case.feature] = case.change.load()
            checks[case.feature] = [_input_types(case, plan.inputs), *_as_trial(case, terms), *_policy(case)]
        except ConfigError as error:
            checks[case.feature] = [Check("soundness", FAILED, str(error))]

    for name, cause in replay.isolating(_plan, list(configs.values())).items():
        checks[name] = [Check("soundness", FAILED, database.clean(f"no engine can plan it: {cause}"))]

    def still_in() -> list[Case]:
        return [case for case in cases if all(check.result != FAILED for check in checks[case.feature])]

    # Counted before the replay, which would do the very work that the policy refuses.
    works = work.check(still_in(), configs, sample)
    replayed = replay.check([it for it in still_in() if works[it.feature].result != FAILED], configs, sample)
    for name in works:
        checks[name].append(replayed.get(name, _TOO_COSTLY))
    as_trials = terms.share is not None
    shipped = {} if terms.share == 0 else plan.passed
    for case in still_in():
        own = checks[case.feature]
        own.append(plan.cost_of(case, configs[case.feature], works[case.feature]))
        if own[-1].result != FAILED:
            own += [case.store, *layout.check(db, case)]
        if state_after(tuple(own)) != REJECTED and not terms.together:
            own += model_tests.check(db, [case], sample, stop, shipped, as_trials)[case.feature]
        if state_after(tuple(own)) == LIVE:
            plan.add(case)
    if terms.together and len(still_in()) == len(cases):
        for name, tested in model_tests.check(db, cases, sample, stop, None, as_trials).items():
            checks[name] += tested
    return {name: tuple(own) for name, own in checks.items()}


def _plan(configs: Sequence[FeatureConfig]) -> dict[str, str]:
    """Once live, a config that can't be planned would keep every engine on its last plan."""
    Engine(configs)
    return {}


class LivePlan:
    """As much of the live merged plan as some changes touch, with those that have passed since."""

    def __init__(self) -> None:
        self.inputs: dict[tuple[bool, str], dict[StoredInput, int]] = {}  # by input, each type's readers
        self.passed: dict[str, Version] = {}
        self._nodes: set[str] = set()
        self._passes: set[str] = set()

    def look_up(self, db: Database, cases: Sequence[Case]) -> None:
        measured = [case.change.footprint for case in cases]
        with db.read() as connection:
            self._nodes |= usage.in_use(connection, NODE, [id_ for own in measured for id_ in own.nodes])
            self._passes |= usage.in_use(connection, PASS, [key for own in measured for key in own.passes])
            inputs = usage.live_inputs(connection)
        # A type that changes in one release is no conflict, so the versions being replaced don't count.
        for case in cases:
            for read in case.live.footprint.inputs if case.live else ():
                inputs[read] = inputs.get(read, 0) - 1
        self.inputs = {}
        for read, uses in inputs.items():
            if uses > 0:
                self.inputs.setdefault((read.is_field, read.path), {})[read] = uses

    def add(self, case: Case) -> None:
        self.passed[case.feature] = case.change
        self._nodes.update(case.change.footprint.nodes)
        self._passes.update(case.change.footprint.passes)

    def cost_of(self, case: Case, config: FeatureConfig, in_a_request: Check) -> Check:
        nodes = sum([id_ not in self._nodes for id_ in case.change.footprint.nodes])
        passes = sum([key not in self._passes for key in case.change.footprint.passes])
        adds = f"it adds {counted(nodes, 'node')} and {counted(passes, 'pass')} over events"
        rest = "; ".join(filter(None, [_growth(config), in_a_request.detail]))
        if nodes > case.policy.max_nodes:
            return Check("cost", FAILED, f"{adds}, and max_nodes is {case.policy.max_nodes:,}; {rest}")
        if passes > case.policy.max_passes:
            return Check("cost", FAILED, f"{adds}, and max_passes is {case.policy.max_passes:,}; {rest}")
        return Check("cost", in_a_request.result, f"{adds}; {rest}")


def _growth(config: FeatureConfig) -> str:
    """It bears on no verdict: the registry knows neither the store nor how busy its keys are."""
    scaling = scaling_of(in_dependency_order([output_of(config)]))
    reasons = scaling.obstacles or scaling.remarks
    return f"{scaling} ({'; '.join(reasons)})" if reasons else str(scaling)


def _input_types(case: Case, live: dict[tuple[bool, str], dict[StoredInput, int]]) -> Check:
    conflicts = [
        f"{read.path} is {read.type} here, and {other.type} in {counted(uses, 'live feature')}"
        for read in case.change.footprint.inputs
        for other, uses in live.get((read.is_field, read.path), {}).items()
        if other.type != read.type
    ]
    return Check("soundness", WARNING if conflicts else PASSED, "; ".join(conflicts))


def _as_trial(case: Case, terms: Terms) -> list[Check]:
    """A trial's value stands in the live version's column, so it must fit there."""
    if terms.share is None or case.live is None:
        return []
    old, new = (
        f"{it.type} for each {'candidate' if it.per_candidate else 'request'}"
        for it in (case.live, case.change)
    )
    if old == new:
        return []
    cause = f"it gives {new}, and the live version {old}: release it without a share, or under a new name"
    return [Check("trial", FAILED, cause)]


def _policy(case: Case) -> list[Check]:
    policy, tagged = case.policy, case.change.tagged
    refused = [
        f"{path} is tagged {show(tag)}, which is refused" for path, tag in tagged if tag in policy.refuse
    ]
    if refused:
        return [Check("policy", FAILED, "; ".join(refused))]

    asks = [f"{path} is tagged {show(tag)}" for path, tag in tagged if tag in policy.approve]
    lost = set(case.lost_tags)
    if case.live is not None:
        reads = {read.path for read in case.change.footprint.inputs}
        for path, tag in case.live.tagged:
            # Also where the input is no longer read: it may only have been renamed.
            is_gone = (path, tag) not in tagged if path in reads else tag not in case.change.tags
            if is_gone and tag in policy.approve + policy.refuse:
                lost.add((path, tag))
    asks += [f"it removes the tag {show(tag)} of {path}" for path, tag in sorted(lost)]
    if asks:
        return [Check("policy", NEEDS_APPROVAL, ask) for ask in asks]
    if tagged and not policy.approve + policy.refuse:
        path, tag = tagged[0]
        return [Check("policy", WARNING, f"{path} is tagged {show(tag)}, and the policy names no tags yet")]
    return [Check("policy", PASSED)]
