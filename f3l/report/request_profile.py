"""`profile`: where one request's time goes, op by op."""

from __future__ import annotations

import copy
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from f3l.base.errors import InputError
from f3l.base.words import counted, listed, printable, show
from f3l.report.attribution import Attribution
from f3l.report.calls import Call, repeatable
from f3l.report.wording import table
from f3l.runtime.engine import Engine, catalog_of
from f3l.runtime.request import answer
from f3l.runtime.trials import Arm, catalog_for

_MOST_REPEATS = 10_000
_MOST_LISTED = 20


@dataclass(frozen=True, repr=False)
class OpTime:
    """An op's seconds in one request. `source` is the one that it scans or looks up in, if any.

    The ops are the planner's own, and their names may change in any release.
    """

    op: str
    source: str | None
    seconds: float
    features: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<OpTime {self.op!r}: {_micros(self.seconds)} µs, {counted(len(self.features), 'feature')}>"


@dataclass(frozen=True, repr=False)
class Profile:
    """`seconds` is a whole `extract` with no op timed, and `ops` are the slowest first. All are medians.

    `errors` has the features that were not ready, whose work may have been skipped. `trials` has the
    version of each trial that the request got. An op's features have their own names for the versions that
    it got, and names such as "ctr@1" for the others in its plan.
    """

    seconds: float
    ops: tuple[OpTime, ...]
    errors: Mapping[str, str]
    trials: Mapping[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Profile: {_micros(self.seconds)} µs, {counted(len(self.ops), 'op')}; print it to see them>"

    def __str__(self) -> str:
        total = sum(op.seconds for op in self.ops)

        def cells(seconds: float) -> list[str]:
            return [_micros(seconds), f"{seconds / total if total else 0:.1%}"]

        by_kind: dict[str, list[float]] = {}
        for op in self.ops:
            by_kind.setdefault(op.op.partition(" ")[0], []).append(op.seconds)
        kinds = [["µs", "Share", "Kind", "Ops"]]
        for kind, times in sorted(by_kind.items(), key=lambda pair: -sum(pair[1])):
            kinds.append([*cells(sum(times)), kind, f"{len(times):,}"])
        slowest = [["µs", "Share", "Op", "Source", "Serves"]]
        for op in self.ops[:_MOST_LISTED]:
            serves = listed(op.features) or "(set-up)"
            slowest.append([*cells(op.seconds), printable(op.op), printable(op.source or ""), serves])
        lines = [
            f"A request takes {_micros(self.seconds)} µs. "
            f"Timed one by one, its {counted(len(self.ops), 'op')} add up to {_micros(total)} µs."
        ]
        if self.trials:
            got = [f"{name}@{version}" for name, version in self.trials.items()]
            lines.append(f"It gets {listed(got)} on trial, from a plan that has both versions.")
        if self.errors:
            lines.append(f"Not ready, and so perhaps skipped: {listed(list(self.errors))}.")
        if self.ops:
            lines += ["", *table(kinds, right=(0, 1, 3)), "", *table(slowest, right=(0, 1))]
        if rest := self.ops[_MOST_LISTED:]:
            lines.append(
                f"… and {counted(len(rest), 'more op')}, {_micros(sum(op.seconds for op in rest))} µs"
            )
        return "\n".join(lines)


def profile(
    engine: Engine,
    request: Mapping[str, Any],
    *,
    at: datetime | np.datetime64 | str | None = None,
    events: Mapping[str, Any] | None = None,
    candidates: Any = None,
    repeat: int = 50,
) -> Profile:
    """Times one request `repeat` times as a whole, and as often op by op. The engine is left as it is."""
    catalog = catalog_for(catalog_of(engine), request)
    if type(repeat) is not int or not 1 <= repeat <= _MOST_REPEATS:
        raise InputError(f"repeat is a whole number from 1 to {_MOST_REPEATS:,}, not {show(repeat)}")
    plan = catalog.online.plan
    call = repeatable(catalog, Call(request, at, events, candidates))

    spent = Counter[str]()
    timed = copy.copy(catalog)
    timed.host = catalog.host._replace(
        functions={key: _timed(function, key, spent) for key, function in catalog.host.functions.items()}
    )
    offsets, timings = np.array([op.offset for op in plan.ops], np.intp), np.zeros(plan.words, np.int64)
    errors = answer(catalog, *call).errors  # which also warms the buffers
    wholes, op_times, extern_times = [], [], []
    for _ in range(repeat):
        started = time.perf_counter_ns()
        answer(catalog, *call)
        wholes.append(time.perf_counter_ns() - started)
        answer(timed, *call, timings)
        op_times.append(timings[offsets])
        extern_times.append(spent.copy())
        timings[offsets] = 0
        spent.clear()

    owners = Attribution(catalog.plan.both if isinstance(catalog, Arm) else catalog)
    ops = [
        OpTime(f"{op.op} {op.detail}".strip(), owners.source(op), median / 1e9, features)
        for (op, features), median in zip(owners.ops(), np.median(op_times, axis=0).tolist(), strict=True)
        if op.op != "call_extern"
    ]
    for key in dict.fromkeys(extern.key for extern in plan.externs):
        callers = owners.features([extern.result.node for extern in plan.externs if extern.key == key])
        median = statistics.median([times[key] for times in extern_times])
        ops.append(OpTime(f"extern {key}", None, median / 1e9, callers))
    ops.sort(key=lambda op: -op.seconds)
    got = {}
    if isinstance(catalog, Arm):
        got = dict(catalog.got)
        names = {name: f"{name}@{catalog.versions[name]}" for name in got}
        names |= {catalog.plan.labels[name]: name for name in got}
        ops = [replace(op, features=tuple([names.get(it, it) for it in op.features])) for op in ops]
    return Profile(statistics.median(wholes) / 1e9, tuple(ops), errors, got)


def _timed(function: Callable[..., Any], key: str, spent: Counter[str]) -> Callable[..., Any]:
    def call(*arrays: Any) -> Any:
        started = time.perf_counter_ns()
        try:
            return function(*arrays)
        finally:
            spent[key] += time.perf_counter_ns() - started

    return call


def _micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f}"
