"""The registry's tables. Any change to them, or to the JSON in them, needs a new `VERSION`.

Schema 2 only adds tables, those of `ADDED`. A registry of schema 1 lacks them until it is migrated.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Double, Integer, LargeBinary, Text

VERSION = 2

metadata = sa.MetaData()

_Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only an INTEGER key itself


def _key(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=type_ is _Serial)


def _required(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False)


# One row. `stamp` is drawn afresh whenever what is served may have changed. Unlike a counter, it
# can't repeat after a backup is restored.
registry = sa.Table(
    "f3l_registry",
    metadata,
    _key("schema_version", Integer),
    _required("stamp", Text),
    _required("policy", Text),
)

# Never updated. All but `config` also follows from it, and stays readable when it is damaged.
versions = sa.Table(
    "f3l_versions",
    metadata,
    _key("feature", Text),
    _key("version", Integer),
    _required("id", Text),
    _required("notes", Text),
    _required("type", Text),
    _required("per_candidate", Boolean),
    _required("footprint", Text),
    _required("config", Text),
)

live = sa.Table("f3l_live", metadata, _key("feature", Text), _required("version", Integer))

# The versions that passed the gates. `previous` was live just before, and `held` marks a rollback.
shipped = sa.Table(
    "f3l_shipped",
    metadata,
    _key("feature", Text),
    _key("version", Integer),
    _required("release", BigInteger),
    sa.Column("previous", Integer),
    _required("held", Boolean),
    sa.Index("f3l_shipped_by_release", "release"),
)

# How many live features use each node, pass and input: the live merged plan, without its configs.
usage = sa.Table("f3l_usage", metadata, _key("kind", Text), _key("key", Text), _required("uses", Integer))

# Every tag that a submission has put on an input, until its removal is approved.
tags = sa.Table("f3l_tags", metadata, _key("input", Text), _key("tag", Text))

# Never updated.
history = sa.Table(
    "f3l_history",
    metadata,
    _key("number", _Serial),
    sa.Column("feature", Text),
    sa.Column("version", Integer),
    _required("event", Text),
    _required("who", Text),
    _required("at", Double),
    sa.Column("why", Text),
    sa.Column("release", BigInteger),
    _required("checks", Text),
    sa.Index("f3l_history_by_feature", "feature", "number"),
)

# `functions` names the externs that came with the sample.
releases = sa.Table(
    "f3l_releases",
    metadata,
    _key("id", _Serial),
    _required("who", Text),
    _required("at", Double),
    sa.Column("reason", Text),
    _required("has_sample", Boolean),
    _required("functions", Text),
)

# A release's sample, until its last job and trial end: an Arrow IPC stream for each column and declared type.
samples = sa.Table(
    "f3l_samples",
    metadata,
    _key("release", BigInteger),
    _key("number", Integer),
    _required("header", Text),
    sa.Column("data", LargeBinary),
)

# At most one job a feature. `checks` and `basis` are those of a job that waits for approval.
# Until then, `checks` has only what the store gate found.
jobs = sa.Table(
    "f3l_jobs",
    metadata,
    _key("feature", Text),
    _required("version", Integer),
    _required("release", BigInteger),
    _required("state", Text),
    _required("tested", Boolean),
    _required("since", Double),
    sa.Column("lease", Text),
    _required("lease_ends", Double),
    _required("checks", Text),
    _required("basis", Text),
    _required("approved", Text),
    sa.Index("f3l_jobs_in_order", "state", "tested", "since", "feature"),
    sa.Index("f3l_jobs_by_release", "release"),
    sa.Index("f3l_jobs_by_lease", "lease"),
)

models = sa.Table(
    "f3l_models",
    metadata,
    _key("name", Text),
    sa.Column("test", Text),
    _required("timeout", Double),
)

# `pin` is the version that the model keeps, or null to follow the live one.
model_inputs = sa.Table(
    "f3l_model_inputs",
    metadata,
    _key("model", Text),
    _key("position", Integer),
    _required("feature", Text),
    sa.Column("pin", Integer),
    sa.Index("f3l_model_inputs_by_feature", "feature"),
)

# Of a model's inputs, those with more to say. `name` is the column's, such as "ctr@2", and `trained` is the
# version that the model learnt from.
model_columns = sa.Table(
    "f3l_model_columns",
    metadata,
    _key("model", Text),
    _key("position", Integer),
    _required("name", Text),
    sa.Column("trained", Integer),
)

# The releases that go together, or whose changes become trials at a `share`.
release_terms = sa.Table(
    "f3l_release_terms",
    metadata,
    _key("release", BigInteger),
    _required("together", Boolean),
    sa.Column("share", Double),
)

# A version that is served, in place of the live one, to a share of the units.
trials = sa.Table(
    "f3l_trials",
    metadata,
    _key("feature", Text),
    _required("version", Integer),
    _required("release", BigInteger),
    _required("share", Double),
)

# The gates' verdict on each trial, which a ramp relies on while `basis` is the same. Once it is not, the
# ramp is a job of the trial's release, and `goal` is the share that it asks for.
trial_verdicts = sa.Table(
    "f3l_trial_verdicts",
    metadata,
    _key("feature", Text),
    _required("basis", Text),
    _required("checks", Text),
    _required("goal", Double),
)

# The versions whose trials were rolled back. They were never live, so `shipped` has no row to mark.
trial_holds = sa.Table("f3l_trial_holds", metadata, _key("feature", Text), _key("version", Integer))

ADDED = (model_columns, release_terms, trials, trial_verdicts, trial_holds)
