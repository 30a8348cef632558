"""The driver's part: check the inputs, run each cogroup, join on the row's id, run the remainder."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import AtomicType, LongType, StructField, StructType

from f3l.base.errors import InputError, NotReady
from f3l.base.words import show, suggest
from f3l.graph import types
from f3l.graph.analysis import Input, inputs_of
from f3l.graph.node import Node, in_dependency_order
from f3l.runtime.backfill.run import Backfill
from f3l.runtime.backfill.spine import columns_of, time_type
from f3l.runtime.backfill.versions import versions_read
from f3l.runtime.engine import Engine, catalog_of, with_store
from f3l.spark.cut import Cogroup, cut
from f3l.spark.frames import CAUSES, Frame, gather, hashable, types_of
from f3l.spark.tasks import ROW, TIEBREAK, Aggregate, Aliases, Finish, Subgraph, Want
from f3l.spark.version import refuse_old
from f3l.tables.mismatch import refusing

_BUCKET = "bucket"
_BUCKETS_A_PARTITION = 4  # Spark hashes buckets to partitions, and one each would leave many empty
_USUAL_PARTITIONS = 200


class Job:
    """One call of `f3l.spark.backfill`."""

    def __init__(
        self,
        engine: Engine,
        spine: DataFrame,
        at: str,
        events: Mapping[str, DataFrame],
        tiebreak: Mapping[str, str],
        strict: bool,
    ) -> None:
        self._catalog = catalog_of(with_store(engine, None))
        for name, given, items in (("events", events, "DataFrame"), ("tiebreak", tiebreak, "column")):
            if not isinstance(given, Mapping):
                raise InputError(
                    f"{name} must be a dict of source name to {items}, not {type(given).__name__}"
                )
        self._bound = self._catalog.backfilling
        self._spine = Frame(spine, "the spine")
        refuse_old("the session's Spark", spine.sparkSession.version)  # under Spark Connect, the server's
        self._events = {name: Frame(frame, f"source {name}") for name, frame in events.items()}
        self._ties = {source: self._tie_column(source, name) for source, name in tiebreak.items()}
        self._at, self._strict = at, strict
        self._failed: dict[str, str] = {}  # by node ID
        self._columns = list(columns_of(self._spine.empty, self._bound))
        settings = spine.sparkSession.conf
        partitions = str(settings.get("spark.sql.shuffle.partitions"))
        count = int(partitions) if partitions.isdecimal() else _USUAL_PARTITIONS
        self._buckets = _BUCKETS_A_PARTITION * count
        large_text = settings.get("spark.sql.execution.arrow.useLargeVarTypes", None)
        self._large_text = str(large_text).lower() == "true"
        if str(settings.get("spark.sql.caseSensitive")).lower() != "true":
            _refuse_case_twins(spine.columns, self._catalog.features)

    def run(self) -> DataFrame:
        self._errors()  # what the names alone show is raised before any job starts
        self._spine.number_rows()
        self._check_inputs()
        self._errors()
        catalog, spine = self._catalog, self._spine
        cogroups, remainder = cut(catalog.outputs, self._failed)
        joined, fields = spine.data, self._fields(catalog.outputs)
        for cogroup in cogroups:
            # The hint keeps Spark from broadcasting a side, which it does through the driver.
            joined = joined.join(self._aggregate(cogroup).hint("merge"), ROW, "left")
            fields |= {f"request.{node.id}": f"a{node.id}" for node in cogroup.aggregates}

        failed = {remainder[id_].id: cause for id_, cause in self._failed.items()}
        subgraph = self._subgraph([remainder[node.id] for node in catalog.outputs], failed)
        named = {name: f"f{number}" for number, name in enumerate(catalog.features)}
        schema, arrow = self._schemas(named.values(), [node.type for node in catalog.outputs])
        columns = zip(spine.numbered, spine.fields, strict=True)
        kept = {own: field for own, field in columns if field.name not in named}
        finish = Finish(subgraph, fields, {source: {} for source in catalog.sources}, list(kept), arrow)
        if self._bound.plan.externs and not self._strict:
            while new := gather(joined.mapInArrow(finish.try_externs, CAUSES)):
                subgraph.failed |= new
                self._failed |= {id_: new[node.id] for id_, node in remainder.items() if node.id in new}

        passed = [StructField(own, field.dataType, True, field.metadata) for own, field in kept.items()]
        rows = joined.mapInArrow(finish.run, StructType([*passed, *schema]))
        return rows.select(self._named(spine.names | named))

    def _errors(self) -> dict[str, str]:
        """What a backfill of no rows says, given the failures so far. It raises what this one must."""
        events = {name: frame.empty for name, frame in self._events.items()}
        backfill = Backfill(self._catalog, events, self._strict)
        backfill.fail(self._failed)
        result = backfill.run(self._spine.empty, self._at)
        result.to_arrow()  # which refuses a column that the spine has twice
        self._failed = backfill.failures()
        return result.errors

    def _check_inputs(self) -> None:
        """A bad value fails its column for all rows, so that is settled before any task computes one."""
        plan, at = self._bound.plan, Want(self._at, time_type(self._at, self._bound), "each row")
        wanted: dict[Frame, list[tuple[Want, Sequence[int]]]] = {self._spine: [(at, [])]}
        for field, column in self._columns:
            wanted[self._spine].append((Want(column, field.type), [field.place.node]))
        for read in plan.reads:
            if read.source in self._events:
                wants = wanted.setdefault(self._events[read.source], [])
                wants += [(Want(*key), read.nodes) for key in read.keys]
                wants += [(Want(*read.at, "an event"), read.nodes)] if read.at else []
                wants += [(Want(*column), list(read.column_nodes[n])) for column, n in read.columns.items()]
        for frame, wants in wanted.items():
            causes = frame.misfits([want for want, _ in wants])
            if at in causes:
                raise InputError(causes[at])
            for want, numbers in wants:
                for number in numbers if want in causes else ():
                    self._failed.setdefault(plan.nodes[number - 1].id, causes[want])

    def _aggregate(self, cogroup: Cogroup) -> DataFrame:
        """The row's id, and the cogroup's aggregates."""
        source, fields = self._events[cogroup.source], self._fields(cogroup.aggregates)
        columns = source.among(column.name for column in _inputs(cogroup.aggregates, "column"))
        ties = [sql.col(self._ties[cogroup.source]).alias(TIEBREAK)] if cogroup.source in self._ties else []
        events, row_bucket, event_bucket = self._bucketed(cogroup, fields)
        needed = dict.fromkeys([self._spine.names[self._at], *fields.values()])
        rows = self._spine.data.select(row_bucket, ROW, *needed)
        events = events.select(event_bucket, *columns.values(), *ties)
        sent = [node.type.replace(types.TIME, types.INT) for node in cogroup.aggregates]
        schema, arrow = self._schemas([f"a{node.id}" for node in cogroup.aggregates], sent)
        subgraph = self._subgraph(cogroup.aggregates, self._failed)
        task = Aggregate(subgraph, fields, cogroup.source, columns, arrow)
        groups = rows.groupBy(_BUCKET).cogroup(events.groupBy(_BUCKET))
        # Spark counts a function's parameters to see whether it takes the key, and would count `self`.
        return groups.applyInArrow(
            lambda rows, events: task.run(rows, events), StructType([StructField(ROW, LongType()), *schema])
        )

    def _bucketed(self, cogroup: Cogroup, fields: Aliases) -> tuple[DataFrame, Column, Column]:
        """The events that can match, and the bucket of a row and of an event.

        Many keys share a bucket, since each group costs a call of Python and of the plan.
        """
        source = self._events[cogroup.source]
        events, of_rows, of_events = source.data, [], []
        for column, field in cogroup.keys:
            if (key := hashable(source.names[column], field.type)) is not None:
                events = events.where(key.isNotNull())
                of_events.append(key)
                of_rows.append(hashable(fields[field.path], field.type))
        if of_events:
            count, event_bucket = self._buckets, sql.pmod(sql.xxhash64(*of_events), self._buckets)
            # A null key matches nothing, so such rows can go anywhere rather than all to one task.
            is_null = sql.array_contains(sql.array(*map(sql.isnull, of_rows)), True)
            row_hash = sql.when(is_null, sql.xxhash64(ROW)).otherwise(sql.xxhash64(*of_rows))
        else:  # every bucket needs every event; the copies together stay within the spine's size
            count = min(max(self._spine.data.count() // max(events.count(), 1), 1), self._buckets)
            event_bucket = sql.explode(sql.sequence(sql.lit(0).cast("long"), sql.lit(count - 1).cast("long")))
            row_hash = sql.xxhash64(ROW)
        return events, sql.pmod(row_hash, count).alias(_BUCKET), event_bucket.alias(_BUCKET)

    def _fields(self, outputs: Sequence[Node]) -> dict[str, str]:
        """The Spark column of each field that the outputs read, where the spine has it."""
        read, names = {field.path for field in _inputs(outputs, "field")}, self._spine.names
        columns = {f"{field.scope}.{field.name}": column for field, column in self._columns}
        return {path: names[column] for path, column in columns.items() if path in read and column in names}

    def _subgraph(self, outputs: Sequence[Node], failed: Mapping[str, str]) -> Subgraph:
        at = (self._spine.names[self._at], time_type(self._at, self._bound))
        called = {extern.key for extern in self._bound.plan.externs}
        functions = {key: function for key, function in self._catalog.host.functions.items() if key in called}
        return Subgraph(outputs, at, failed, functions)

    def _schemas(self, names: Iterable[str], declared: Iterable[str]) -> tuple[list[StructField], pa.Schema]:
        both = {name: types_of(type_, self._large_text) for name, type_ in zip(names, declared, strict=True)}
        fields = [StructField(name, spark) for name, (spark, _) in both.items()]
        return fields, pa.schema({name: arrow for name, (_, arrow) in both.items()})

    def _named(self, names: Mapping[str, str]) -> list[Column]:
        """The columns under the caller's names, and each feature with its ID and why it is not ready."""
        notes = {name: {"f3l.id": config.id} for name, config in self._catalog.configs.items()}
        for name, versions in zip(self._catalog.features, versions_read(self._catalog.outputs), strict=True):
            notes.setdefault(name, {}).update(versions)
        if errors := self._errors():
            warnings.warn(str(NotReady(errors)), stacklevel=4)
        for name, cause in errors.items():
            notes[name]["f3l.error"] = cause
        return [sql.col(own).alias(name, metadata=notes.get(name)) for name, own in names.items()]

    def _tie_column(self, source: str, name: str) -> str:
        if source not in self._events:
            hint = suggest(source, self._events)
            raise InputError(f"tiebreak: no events are given for {show(source)}: {hint}")
        frame = self._events[source]
        with refusing("tiebreak: "):
            frame.empty.raw(name)
        if not isinstance(frame.data.schema[frame.names[name]].dataType, AtomicType):
            raise InputError(
                f"tiebreak: column {show(name)} of {frame.label} must hold numbers, text or times"
            )
        return frame.names[name]


def _refuse_case_twins(columns: Sequence[str], features: Sequence[str]) -> None:
    """Spark would make such a DataFrame, and then refuse to write it or to select either column."""
    named = dict.fromkeys(columns, "the spine's column") | dict.fromkeys(features, "the feature")
    first: dict[str, str] = {}
    for name, what in named.items():
        if (twin := first.setdefault(name.lower(), name)) != name:
            raise InputError(
                f"{named[twin]} {show(twin)} and {what} {show(name)} are one name to Spark, which ignores "
                "case: rename one, or set spark.sql.caseSensitive"
            )


def _inputs(outputs: Sequence[Node], kind: str) -> list[Input]:
    return [it for node in in_dependency_order(outputs) for it in inputs_of(node) if it.kind == kind]
