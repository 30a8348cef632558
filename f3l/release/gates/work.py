"""The cost gate's second half: the events and bytes that a change comes to in one heavy request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from f3l.base.words import counted, listed, printable
from f3l.graph.analysis import source_of
from f3l.graph.config import FeatureConfig, output_of
from f3l.graph.node import Node, in_dependency_order
from f3l.plan.budget.limits import Count
from f3l.plan.budget.tariff import Tariff
from f3l.release.case import Case
from f3l.release.gates.busiest import BusiestRequests, Focus, focus_of
from f3l.release.gates.computed_keys import with_settable_keys
from f3l.release.gates.replay import isolating
from f3l.release.gates.variety import too_varied
from f3l.release.records import FAILED, PASSED, WARNING, Check, Policy
from f3l.release.storage import database
from f3l.release.storage.sample import Sample
from f3l.runtime.counts import Work, most_work

LARGE = Count(events=1_000_000, bytes=64 << 20)


def check(
    cases: Sequence[Case], configs: Mapping[str, FeatureConfig], sample: Sample | None
) -> dict[str, Check]:
    """By feature. A detail is empty where there is nothing to say."""
    checks: dict[str, Check] = {}
    for policy in {case.policy for case in cases}:
        own = [configs[case.feature] for case in cases if case.policy == policy]
        if sample is not None and sample.spine.num_rows:
            checks |= _check_all(own, policy, sample)
        else:
            why = "there is no sample" if sample is None else "the sample has no rows"
            skipped = (
                _uncounted(f"{why}, so the policy's limits are not enforced")
                if _limits(policy)
                else Check("cost", PASSED)
            )
            checks |= dict.fromkeys([config.name for config in own], skipped)
    return checks


def _check_all(configs: Sequence[FeatureConfig], policy: Policy, sample: Sample) -> dict[str, Check]:
    """Features share their requests if they have the same sources and focus, and agree on their fields'
    types."""
    settable = with_settable_keys([output_of(config) for config in configs])
    outputs = {config.name: output for config, output in zip(configs, settable, strict=True)}
    tariff = Tariff(in_dependency_order(settable))
    nodes = {name: in_dependency_order([output]) for name, output in outputs.items()}
    inputs = {name: [it for it in own if it.op in ("source", "field")] for name, own in nodes.items()}
    focus = {name: focus_of(own, tariff) for name, own in nodes.items()}
    fields = {it.params for own in inputs.values() for it in own if it.op == "field"}
    declarations = Counter(params[:2] for params in fields)
    groups: dict[tuple[frozenset[str], Focus], list[FeatureConfig]] = {}
    for config in configs:
        apart = [it.id for it in inputs[config.name] if it.op == "source" or declarations[it.params[:2]] > 1]
        groups.setdefault((frozenset(apart), focus[config.name]), []).append(config)
    requests = BusiestRequests(sample, policy.candidates)

    def judge(some: Sequence[FeatureConfig]) -> dict[str, Check]:
        read = {it.id: it for config in some for it in inputs[config.name]}.values()
        sources = [it for it in read if it.op == "source"]
        heaviest = list(requests.of(sources, [it for it in read if it.op == "field"], focus[some[0].name]))
        by_id = most_work([outputs[config.name] for config in some], heaviest)
        works = {config.name: by_id[outputs[config.name].id] for config in some}
        counted_out = [name for name, work in works.items() if work.has_all_events]  # so its keys may be run
        aggregates = {it.id: it for name in counted_out for it in nodes[name] if it.id in tariff.reaches}
        constant = [it for it in aggregates.values() if it.inputs[0].timed and not tariff.grows(it)]
        varied = too_varied(constant, tariff.growth, heaviest)
        checks = {}
        for config in some:
            own = next((varied[it.id] for it in nodes[config.name] if it.id in varied), None)
            checks[config.name] = _judge(works[config.name], own, policy, sources, sample)
        return checks

    found = {name: it for group in groups.values() for name, it in isolating(judge, group).items()}
    return {name: _uncounted(it) if isinstance(it, str) else it for name, it in found.items()}


def _judge(work: Work, varied: str | None, policy: Policy, sources: Sequence[Node], sample: Sample) -> Check:
    request = f"for {counted(policy.candidates, 'candidate')}"
    request += " on the sample's busiest key" if sources else ""
    size = counted(work.bytes, "byte") if work.is_whole else f"at least {counted(work.bytes, 'byte')}"
    visits = ("" if work.has_all_events else "at least ") + counted(work.events, "event")
    found = f"{request} it visits {visits} and holds {size}"
    if past := [f"max_{it} is {most:,}" for it, most in _limits(policy).items() if getattr(work, it) > most]:
        return Check("cost", FAILED, f"{found}, which is too much: {' and '.join(past)}")
    if work.events > LARGE.events or work.bytes > LARGE.bytes or not work.is_whole:
        return Check("cost", WARNING, f"{found}, which is large")
    if varied:
        scans = f"{found}, but that key has {varied}, so each request reads its window, which is not counted"
        return Check("cost", WARNING, database.clean(scans))
    if absent := sorted({source_of(it).name for it in sources} - set(sample.events)):
        lacks = f"{found}, but the sample lacks {listed(list(map(printable, absent)))}"
        return Check("cost", WARNING if _limits(policy) else PASSED, database.clean(lacks))
    return Check("cost", PASSED, found)


def _limits(policy: Policy) -> dict[str, int]:
    given = {"events": policy.max_events, "bytes": policy.max_bytes}
    return {name: most for name, most in given.items() if most is not None}


def _uncounted(why: str) -> Check:
    return Check("cost", WARNING, database.clean(f"its events and bytes are not counted: {why}"))
