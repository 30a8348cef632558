"""The last gate: each model that reads a change runs its own test on it."""

from __future__ import annotations

import itertools
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from f3l.base.words import show
from f3l.release.case import Case
from f3l.release.gates import command, model_inputs, together
from f3l.release.records import FAILED, NEEDS_APPROVAL, NOT_CHECKED, NOT_NEEDED, PASSED, Check
from f3l.release.storage import database
from f3l.release.storage.database import Database
from f3l.release.storage.models import Reader
from f3l.release.storage.sample import Sample, spine_for_tests
from f3l.release.storage.versions import Version

GATE = "model test"

_LONGEST_VARIABLE = 100_000  # bytes: Linux starts no program with one of over 128 KiB


def check(
    db: Database,
    cases: Sequence[Case],
    sample: Sample | None,
    stop: threading.Event,
    rehearsed: Mapping[str, Version] | None = None,
    as_trials: bool = False,
) -> dict[str, list[Check]]:
    """Each feature's checks, where the changes ship as one: a model's test runs once, on all that it reads.

    No test runs after one has failed. `rehearsed` are the changes that a dry run has passed so far, which
    count as shipped for a model with `trained_on`. With `as_trials`, they and the changes go on trial.
    """
    checks: dict[str, list[Check]] = {case.feature: [] for case in cases}
    reached: dict[str, tuple[Reader, list[Case]]] = {}
    for case in cases:
        if not case.readers:
            checks[case.feature].append(Check(GATE, NOT_NEEDED, "no model follows it"))
        elif not case.moves_values:
            checks[case.feature].append(Check(GATE, NOT_NEEDED, "its values are the same"))
        else:
            for model in case.readers:
                reached.setdefault(model.name, (model, []))[1].append(case)
    for _, (model, own) in sorted(reached.items()):
        if model.test is None:
            found = Check(GATE, NEEDS_APPROVAL, f"the model {show(model.name)} reads it, and has no test")
        else:
            found = _test(db, model, own, (rehearsed or {}) if model.trained else {}, as_trials, sample, stop)
        for case in own:
            checks[case.feature].append(found)
        if found.result == FAILED:
            break
    untested = Check(GATE, NOT_CHECKED, "another model's test failed first")
    return {name: own or [untested] for name, own in checks.items()}


def _test(
    db: Database,
    model: Reader,
    cases: Sequence[Case],
    rehearsed: Mapping[str, Version],
    as_trials: bool,
    sample: Sample | None,
    stop: threading.Event,
) -> Check:
    subject, changes = f"the test of {show(model.name)}", {case.feature: case.change for case in cases}
    shipped, tried = ({}, rehearsed) if as_trials else (rehearsed, {})
    try:
        with db.read() as connection:
            columns = cases[0].columns[model.name]
            lineups = model_inputs.lineups(connection, columns, {**shipped, **changes}, tried)
        if (groups := len(lineups.groups) + as_trials) > model_inputs.MOST_GROUPS:
            raise model_inputs.NoInputs(
                f"its units could get any mix of {groups} separate trials, and at most "
                f"{model_inputs.MOST_GROUPS} are tested: release them with together, or end some"
            )
        mixes = lineups.mixes()
        each = [lineups.before, *[lineups.after | mix for mix in mixes]]
        # A live version that fails must not keep out the change that mends it.
        needed = [it for own in each[0 if model.trained else 1 :] for it in own.values()]
        before, *afters = model_inputs.tables(each, needed, sample)
    except model_inputs.NoInputs as error:
        return Check(GATE, FAILED, database.clean(f"{subject} can't run: {error}"))

    spine, lacks = spine_for_tests(sample)
    variables = {"F3L_MODEL": model.name, "F3L_FEATURE": _joined(list(changes))}
    for after, mix in zip(afters, mixes, strict=True):
        how = (
            f", with the {'trials' if len(mix) > 1 else 'trial'} of {together.named(mix)} too," if mix else ""
        )
        tables = {"before": before, "after": after, "spine": spine}
        failure, printed = _run(model, variables, tables, stop)
        output = database.clean(db.address.scrub(printed))
        last_line = "".join(f": {line[:300]}" for line in output.strip().splitlines()[-1:])
        if failure:
            remark = database.clean(f"; F3L_SPINE lacks {lacks}") if lacks else ""
            return Check(GATE, FAILED, f"{subject}{how} {failure}{last_line}{remark}", output)
    if not before.num_rows:
        return Check(GATE, NOT_CHECKED, f"no sample, so {subject} exited 0 on no rows", output)
    return Check(GATE, PASSED, f"{subject}{how} exited 0{last_line}", output)


def _run(
    model: Reader, variables: Mapping[str, str], tables: Mapping[str, pa.Table], stop: threading.Event
) -> tuple[str | None, str]:
    environment = {name: value for name, value in os.environ.items() if name != "F3L_REGISTRY"}
    with tempfile.TemporaryDirectory(prefix="f3l-test-", ignore_cleanup_errors=True) as folder:
        for name, table in tables.items():
            environment[f"F3L_{name.upper()}"] = path = os.path.join(folder, f"{name}.parquet")
            pq.write_table(table, path)
        return command.run(model.test or (), {**environment, **variables}, model.timeout, stop)


def _joined(names: Sequence[str]) -> str:
    """As many of the names as a variable holds, with commas between."""
    ends = itertools.accumulate(len(name.encode()) + 1 for name in names)
    return ",".join([name for name, end in zip(names, ends, strict=True) if end <= _LONGEST_VARIABLE])
