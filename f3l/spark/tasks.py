"""What runs in Spark's Python workers: Arrow in and Arrow out."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.errors import Error
from f3l.base.words import show
from f3l.graph.config import Annotations, FeatureConfig, make_config
from f3l.graph.node import Node, in_dependency_order
from f3l.runtime.backfill.run import Backfill
from f3l.runtime.backfill.versions import VERSIONS, versions_read
from f3l.runtime.catalog import Catalog
from f3l.runtime.engine import Engine, catalog_of
from f3l.runtime.externs import Functions
from f3l.tables.in_memory import ArrowColumn
from f3l.tables.intake import Mismatch, Table

ROW, TIEBREAK = "row", "tiebreak"  # Spark columns; the caller's own have numbered names there
_AT = "at"
_MOST_CATALOGS = 32
_BATCH_ROWS = 10_000

Aliases = Mapping[str, str]  # a column's name for the engine, and its name in Spark
Rows: TypeAlias = pa.Table | pa.RecordBatch

_catalogs: dict[str, Catalog] = {}  # a worker lives through many tasks


class Want(NamedTuple):
    """A column that a plan reads. `needs` says who can't do without a value in it."""

    name: str
    type: str
    needs: str | None = None


def table_of(data: Rows, names: Aliases, label: str) -> Table:
    columns = [ArrowColumn(data.column(own)) for own in names.values()]
    return Table(label, list(names), columns, data.num_rows, place=lambda _: "some row")


def misfits(table: Table, wants: Sequence[Want]) -> dict[int, str]:
    """Why the table fails some of the wants, by their position."""
    causes = {}
    for number, want in enumerate(wants):
        try:
            if table.read(want.name, want.type).null_count and want.needs:
                causes[number] = (
                    f"{table.label} has a null in column {show(want.name)}: {want.needs} needs a time"
                )
        except Mismatch as mismatch:
            causes[number] = str(mismatch)
    return causes


def causes_batch(causes: Mapping[str, str]) -> pa.RecordBatch:
    return pa.record_batch(
        [pa.array(each, pa.string()) for each in (list(causes), list(causes.values()))], ["what", "cause"]
    )


@dataclass(frozen=True)
class Check:
    """Finds the columns that don't fit their declared types."""

    label: str
    names: Aliases
    wants: Sequence[Want]

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        causes: dict[int, str] = {}
        for batch in batches:
            causes = misfits(table_of(batch, self.names, self.label), self.wants) | causes
        yield causes_batch({str(number): cause for number, cause in causes.items()})


class Subgraph:
    """A part of the graph, shipped as the JSON of one config for each output."""

    def __init__(
        self, outputs: Sequence[Node], at: tuple[str, str], failed: Mapping[str, str], functions: Functions
    ) -> None:
        """`at` has the time column's name in Spark, and its type. `failed` has causes by node ID."""
        self._token = uuid.uuid4().hex
        self._configs = [
            make_config(str(number), in_dependency_order([node]), Annotations()).to_json()
            for number, node in enumerate(outputs)
        ]
        self._versions = {key: it for read in versions_read(outputs) for key, it in read.items()}
        self._at = at
        self._functions = functions
        self.failed = dict(failed)

    def run(
        self, spine: Rows, fields: Aliases, events: Mapping[str, object]
    ) -> tuple[list[pa.ChunkedArray], dict[str, str]]:
        """The outputs, and what has failed that had not before."""
        column, type_ = self._at
        times = table_of(spine, {_AT: column}, "the spine").read(_AT, type_)
        given = {_AT: times} | {name: spine.column(own) for name, own in fields.items()}
        backfill = Backfill(self._catalog(), events, strict=False, threads=1)
        backfill.fail(self.failed)
        rows = backfill.run(table_of(pa.table(given), {name: name for name in given}, "the spine"), _AT)
        new = {id_: cause for id_, cause in backfill.failures().items() if id_ not in self.failed}
        return rows.to_arrow().columns[len(given) :], new

    def values(
        self, spine: Rows, fields: Aliases, events: Mapping[str, object], schema: pa.Schema
    ) -> list[pa.Array]:
        """The outputs as Spark takes them. Other tasks have run without a new failure, so one is fatal."""
        columns, new = self.run(spine, fields, events)
        if new:
            raise Error(next(iter(new.values())))
        return [
            column.chunk(0).cast(field.type, safe=False)  # which only cuts nanoseconds
            for column, field in zip(columns, schema, strict=True)
        ]

    def _catalog(self) -> Catalog:
        if self._token not in _catalogs:
            for key, version in self._versions.items():
                if VERSIONS[key] != version:
                    raise Error(
                        f"the driver has {key.removeprefix('f3l.')} {version} and an executor has "
                        f"{VERSIONS[key]}, so values could differ between rows: install the same on all"
                    )
            if len(_catalogs) >= _MOST_CATALOGS:
                del _catalogs[next(iter(_catalogs))]
            configs = [FeatureConfig.from_json(text) for text in self._configs]
            names = [config.name for config in configs]
            _catalogs[self._token] = catalog_of(Engine(configs, features=names, functions=self._functions))
        return _catalogs[self._token]


@dataclass(frozen=True)
class Aggregate:
    """A cogroup's aggregates, for the rows and the events of one bucket of keys."""

    subgraph: Subgraph
    fields: Aliases
    source: str
    columns: Aliases
    schema: pa.Schema  # of the aggregates

    def run(self, spine: pa.Table, events: pa.Table) -> pa.Table:
        if not spine.num_rows:
            return self.schema.insert(0, pa.field(ROW, pa.int64())).empty_table()
        if TIEBREAK in events.column_names:
            ties = events.column(TIEBREAK)
            order = pa.table({"has": ties.is_valid(), "tie": ties})
            events = events.take(pc.sort_indices(order, [("has", "ascending"), ("tie", "ascending")]))
        given = {self.source: table_of(events, self.columns, f"source {self.source}")}
        values = self.subgraph.values(spine, self.fields, given, self.schema)
        table = pa.table([spine.column(ROW), *values], [ROW, *self.schema.names])
        return pa.Table.from_batches(table.to_batches(_BATCH_ROWS))


@dataclass(frozen=True)
class Finish:
    """The features, from the spine's columns and the aggregates that were joined to them."""

    subgraph: Subgraph
    fields: Aliases
    no_events: Mapping[str, object]  # an empty table for each source
    kept: Sequence[str]  # of the spine's columns
    schema: pa.Schema  # of the features

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            values = self.subgraph.values(batch, self.fields, self.no_events, self.schema)
            yield pa.record_batch([*map(batch.column, self.kept), *values], [*self.kept, *self.schema.names])

    def try_externs(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Gives the externs that fail, in place of the features."""
        causes: dict[str, str] = {}
        for batch in batches:
            causes = self.subgraph.run(batch, self.fields, self.no_events)[1] | causes
        yield causes_batch(causes)
