"""The last gate: each model that reads a change runs its own test on it."""

from __future__ import annotations

import itertools
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from f3l.base.errors import ConfigError
from f3l.base.words import show
from f3l.graph import types
from f3l.graph.config import FeatureConfig
from f3l.release.case import Case
from f3l.release.gates import command, replay
from f3l.release.records import FAILED, NEEDS_APPROVAL, NOT_CHECKED, NOT_NEEDED, PASSED, Check
from f3l.release.sample import Sample
from f3l.release.storage import database, models, versions
from f3l.release.storage.database import Database
from f3l.release.storage.models import Reader
from f3l.release.storage.versions import Version
from f3l.tables.convert.canonical import arrow_type

GATE = "model test"

_LONGEST_VARIABLE = 100_000  # bytes: Linux starts no program with one of over 128 KiB


class _NoInputs(Exception):
    """The model's inputs can't be computed."""


def check(
    db: Database,
    cases: Sequence[Case],
    configs: Mapping[str, FeatureConfig],
    sample: Sample | None,
    stop: threading.Event,
) -> dict[str, list[Check]]:
    """Each feature's checks, where the changes ship as one: a model's test runs once, on all that it reads.

    No test runs after one has failed.
    """
    checks: dict[str, list[Check]] = {case.feature: [] for case in cases}
    reached: dict[Reader, list[Case]] = {}
    for case in cases:
        if not case.readers:
            checks[case.feature].append(Check(GATE, NOT_NEEDED, "no model follows it"))
        elif not case.moves_values:
            checks[case.feature].append(Check(GATE, NOT_NEEDED, "its values are the same"))
        else:
            for model in case.readers:
                reached.setdefault(model, []).append(case)
    for model in sorted(reached, key=lambda model: model.name):
        if model.test is None:
            found = Check(GATE, NEEDS_APPROVAL, f"the model {show(model.name)} reads it, and has no test")
        else:
            found = _run(db, model, reached[model], configs, sample, stop)
        for case in reached[model]:
            checks[case.feature].append(found)
        if found.result == FAILED:
            break
    untested = Check(GATE, NOT_CHECKED, "another model's test failed first")
    return {name: own or [untested] for name, own in checks.items()}


def _run(
    db: Database,
    model: Reader,
    cases: Sequence[Case],
    configs: Mapping[str, FeatureConfig],
    sample: Sample | None,
    stop: threading.Event,
) -> Check:
    subject = f"the test of {show(model.name)}"
    with db.read() as connection:
        served = models.served(connection, model.name)
        found = versions.numbered(connection, served)
    try:
        before, after = _inputs([found[name] for name, _ in served], cases, configs, sample)
    except _NoInputs as error:
        return Check(GATE, FAILED, database.clean(f"{subject} can't run: {error}"))

    with tempfile.TemporaryDirectory(prefix="f3l-test-", ignore_cleanup_errors=True) as folder:
        variables = {"F3L_MODEL": model.name, "F3L_FEATURE": _joined([case.feature for case in cases])}
        for name, table in (("before", before), ("after", after)):
            variables[f"F3L_{name.upper()}"] = path = os.path.join(folder, f"{name}.parquet")
            pq.write_table(table, path)
        inherited = {name: value for name, value in os.environ.items() if name != "F3L_REGISTRY"}
        failure, printed = command.run(model.test or (), inherited | variables, model.timeout, stop)

    output = database.clean(db.address.scrub(printed))
    last_line = "".join(f": {line[:300]}" for line in output.strip().splitlines()[-1:])
    if failure:
        return Check(GATE, FAILED, f"{subject} {failure}{last_line}", output)
    if not before.num_rows:
        return Check(GATE, NOT_CHECKED, f"no sample, so {subject} exited 0 on no rows", output)
    return Check(GATE, PASSED, f"{subject} exited 0{last_line}", output)


def _joined(names: Sequence[str]) -> str:
    """As many of the names as a variable holds, with commas between."""
    ends = itertools.accumulate(len(name.encode()) + 1 for name in names)
    return ",".join([name for name, end in zip(names, ends, strict=True) if end <= _LONGEST_VARIABLE])


def _inputs(
    served: list[Version], cases: Sequence[Case], changed: Mapping[str, FeatureConfig], sample: Sample | None
) -> tuple[pa.Table, pa.Table]:
    """The model's columns in its order, as it gets them now and as it would."""
    values: Mapping[str, replay.Values] = {}
    changes, rows = {case.feature: case.change for case in cases}, 0
    if sample is not None and sample.spine.num_rows:
        others = [version for version in served if version.feature not in changes]
        try:
            configs = [other.load() for other in others]
        except ConfigError as error:
            raise _NoInputs(f"another of its features can't be loaded: {error}") from None
        configs += [*[changed[name] for name in changes], *filter(None, map(replay.live_config, cases))]
        values, rows = replay.compute(configs, sample), sample.spine.num_rows
        for other in others:
            if isinstance(cause := values[other.id], str):
                raise _NoInputs(f"its feature {show(other.feature)} is not ready on the sample: {cause}")

    def column(version: Version) -> pa.Array:
        if isinstance(found := values.get(version.id), pa.Array):
            return found
        return pa.nulls(rows, arrow_type(version.type) if types.is_declarable(version.type) else None)

    before = {version.feature: column(version) for version in served}
    return pa.table(before), pa.table(before | {name: column(it) for name, it in changes.items()})
