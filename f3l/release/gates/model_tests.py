"""The last gate: each model that reads a change runs its own test on it."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Mapping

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


class _NoInputs(Exception):
    """The model's inputs can't be computed."""


def check(
    db: Database, case: Case, config: FeatureConfig, sample: Sample | None, stop: threading.Event
) -> list[Check]:
    if not case.readers:
        return [Check(GATE, NOT_NEEDED, "no model follows it")]
    if not case.moves_values:
        return [Check(GATE, NOT_NEEDED, "its values are the same")]
    checks = []
    for model in case.readers:
        if model.test is None:
            checks.append(
                Check(GATE, NEEDS_APPROVAL, f"the model {show(model.name)} reads it, and has no test")
            )
            continue
        checks.append(_run(db, model, case, config, sample, stop))
        if checks[-1].result == FAILED:
            break
    return checks


def _run(
    db: Database,
    model: Reader,
    case: Case,
    config: FeatureConfig,
    sample: Sample | None,
    stop: threading.Event,
) -> Check:
    subject = f"the test of {show(model.name)}"
    with db.read() as connection:
        served = models.served(connection, model.name)
        found = versions.numbered(connection, served)
    try:
        before, after = _inputs([found[name] for name, _ in served], case, config, sample)
    except _NoInputs as error:
        return Check(GATE, FAILED, database.clean(f"{subject} can't run: {error}"))

    with tempfile.TemporaryDirectory(prefix="f3l-test-", ignore_cleanup_errors=True) as folder:
        variables = {"F3L_MODEL": model.name, "F3L_FEATURE": case.feature}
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


def _inputs(
    served: list[Version], case: Case, config: FeatureConfig, sample: Sample | None
) -> tuple[pa.Table, pa.Table]:
    """The model's columns in its order, as it gets them now and as it would."""
    values: Mapping[str, replay.Values] = {}
    rows = 0
    if sample is not None and sample.spine.num_rows:
        others = [version for version in served if version.feature != case.feature]
        try:
            configs = [config, *filter(None, [replay.live_config(case)]), *[other.load() for other in others]]
        except ConfigError as error:
            raise _NoInputs(f"another of its features can't be loaded: {error}") from None
        values, rows = replay.compute(configs, sample), sample.spine.num_rows
        for other in others:
            if isinstance(cause := values[other.id], str):
                raise _NoInputs(f"its feature {show(other.feature)} is not ready on the sample: {cause}")

    def column(version: Version) -> pa.Array:
        if isinstance(found := values.get(version.id), pa.Array):
            return found
        return pa.nulls(rows, arrow_type(version.type) if types.is_declarable(version.type) else None)

    before = {version.feature: column(version) for version in served}
    return pa.table(before), pa.table(before | {case.feature: column(case.change)})
