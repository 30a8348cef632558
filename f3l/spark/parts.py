"""A part of the graph as a DataFrame: its rows meet the events that they need in buckets."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import MapType, StructType

from f3l.graph import types
from f3l.graph.analysis import Declared, inputs_of, source_of
from f3l.graph.node import Node, in_dependency_order
from f3l.spark.cut import Cut, Part
from f3l.spark.frames import Frame, checkpointed, hashable
from f3l.spark.lookups import Listing, waves_of
from f3l.spark.rows import Rows, column_of
from f3l.spark.tasks import BUCKET, FAILURES, ROW, SOURCE, Compute, Extend, KeyLists, Share, Ticks


class PartRun:
    """`ties` has the Spark column of each source's tiebreak."""

    def __init__(
        self, cut: Cut, part: Part, rows: Rows, events: Mapping[str, Frame], ties: Mapping[str, str]
    ) -> None:
        self._cut, self._part, self._rows, self._events, self._ties = cut, part, rows, events, ties
        self._values = list(part.values.values())
        self._nodes = {node.id: node for node in in_dependency_order(self._values)}
        self._waves = waves_of(self._values, cut.failed)
        self._read = _columns_read(self._nodes.values(), cut.failed)
        self._shares = dict.fromkeys(self._read, Share({}, []))
        self._sent: dict[str, DataFrame] = {}  # by source, with a bucket for each event
        self.may_fail = any(node.op in ("extern", "each", ".explode") for node in self._nodes.values())

    def frame(self) -> DataFrame:
        """The row's id, a column for each value, and the failures."""
        home, rows = self._part.home, self._rows
        data, fields = rows.with_fields(self._values)
        group = rows.group if home.needs == "group" else None
        data = data.select(*dict.fromkeys([ROW, rows.at[0], group or ROW, *fields.values()]))
        if home.needs == "events":
            data = self._by_key(data, fields)
        else:
            data = rows.by_group(data, group) if group else rows.bucketed(data, [])
        asked: dict[str, DataFrame] = {}
        for wave in self._waves:
            listed = checkpointed(self._listed(data, fields, wave))
            for source in {it.source.id: it.source for it in wave}.values():
                own = listed.where(sql.col(SOURCE) == source.params[0])
                own = own.select(BUCKET, _hash_of_listed(source).alias("key"))
                asked[source.id] = asked[source.id].union(own) if source.id in asked else own
                self._send_looked_up(source, asked[source.id].distinct())

        declared = {column_of(id_): node.type for id_, node in self._part.values.items()}
        schema, arrow = rows.schemas({ROW: types.INT, FAILURES: types.STR} | _without_times(declared))
        subgraph = rows.subgraph(self._values, self._cut, group)
        task = Compute(subgraph, fields, dict(self._shares), arrow, self.may_fail)
        if self._sent:
            return self._cogrouped(data, task.run, schema)
        if group:
            return data.groupBy(BUCKET).applyInArrow(lambda own: task.run(own, None), schema)
        return data.mapInArrow(task.run_batches, schema)

    def _by_key(self, data: DataFrame, fields: Mapping[str, str]) -> DataFrame:
        """Gives the rows their buckets, and sends the events that can match to theirs.

        Many keys share a bucket, since each group costs a call of Python and of the plan.
        """
        home, rows = self._part.home, self._rows
        keys = [self._nodes[id_] for id_ in home.keys]
        declared = [(column, key.params[-1]) for column, key in zip(home.columns, keys, strict=True)]
        events, hashes = self._keyed(home.source, declared)
        if not keys:  # every bucket needs every event; the copies together stay within the spine's size
            count = min(max(rows.spine.data.count() // max(events.count(), 1), 1), rows.buckets)
            copies = sql.explode(sql.sequence(sql.lit(0).cast("long"), sql.lit(count - 1).cast("long")))
            self._send(home.source, events.withColumn(BUCKET, copies))
            return data.withColumn(BUCKET, sql.pmod(sql.xxhash64(ROW), count))
        self._send(home.source, events.withColumn(BUCKET, sql.pmod(sql.xxhash64(*hashes), rows.buckets)))

        # Spark can hash a field as it is, but for a time, which has too many spellings.
        plain = {
            it.id: fields[inputs_of(it)[0].path] for it in keys if it.op == "field" and it.type != types.TIME
        }
        computed = {f"k{it.id}": it.inputs[0] if it.op == "key" else it for it in keys if it.id not in plain}
        if computed:
            schema, arrow = rows.schemas(_without_times({name: it.type for name, it in computed.items()}))
            task = Extend(rows.subgraph(list(computed.values()), self._cut), fields, data.columns, arrow)
            data = data.mapInArrow(task.run, _beside(data, schema))
        return rows.bucketed(data, [hashable(plain.get(it.id, f"k{it.id}"), it.type) for it in keys])

    def _keyed(self, source: str, keys: Sequence[Declared]) -> tuple[DataFrame, list[Column]]:
        """The events whose key has no null, with the columns that are read, and that key as it is hashed."""
        frame, name = self._frame_of(source), self._cut.looked_up.get(source, source)
        ties = [self._ties[name]] if name in self._ties else []
        events = frame.data.select(*dict.fromkeys([*frame.among(self._read[source]).values(), *ties]))
        hashes = []
        for column, declared in keys:
            own = frame.names[column]
            if types.value_type(declared) == types.TIME:
                schema = _beside(events, self._rows.schemas({f"t{own}": types.INT})[0])
                events, own = events.mapInArrow(Ticks(own, declared, f"t{own}").run, schema), f"t{own}"
            hashes.append(hashable(own, types.value_type(declared)))
        return reduce(lambda kept, key: kept.where(key.isNotNull()), hashes, events), hashes

    def _send_looked_up(self, source: Node, asked: DataFrame) -> None:
        """A bucket gets every row of the keys that it asks for, since each of its rows has its own time."""
        events, hashes = self._keyed(source.params[0], source_of(source).keys)
        events = events.withColumn("key", sql.xxhash64(*hashes))
        self._send(source.params[0], events.join(asked.hint("merge"), "key"))

    def _send(self, source: str, events: DataFrame) -> None:
        """Sources share a DataFrame, so each one's columns get names of their own."""
        columns = self._frame_of(source).among(self._read[source])
        tie = self._ties.get(self._cut.looked_up.get(source, source))
        order = [sql.col(tie)] if tie else []
        if self._waves and columns:  # the keys that are listed must be those that a later pass looks up
            order.append(_digest(events, columns.values()))
        prefix = f"s{list(self._shares).index(source)}"
        share = Share(
            {name: prefix + own for name, own in columns.items()},
            [f"{prefix}o{number}" for number in range(len(order))],
        )
        named = zip(
            [*map(sql.col, columns.values()), *order], [*share.columns.values(), *share.order], strict=True
        )
        self._shares[source] = share
        self._sent[source] = events.select(
            BUCKET, sql.lit(source).alias(SOURCE), *(column.alias(name) for column, name in named)
        )

    def _listed(self, data: DataFrame, fields: Mapping[str, str], wave: Sequence[Listing]) -> DataFrame:
        """Each bucket's distinct keys, by source."""
        rows, keys = self._rows, [key for it in wave for key in it.keys]
        declared = {name: type_ for it in wave for name, type_ in _listed_columns(it.source).items()}
        schema, arrow = rows.schemas({BUCKET: types.INT, SOURCE: types.STR} | _without_times(declared))
        listings = [(it.source.params[0], list(_listed_columns(it.source))) for it in wave]
        task = KeyLists(rows.subgraph(keys, self._cut), fields, dict(self._shares), listings, arrow)
        if self._sent:
            return self._cogrouped(data, task.run, schema)
        return data.groupBy(BUCKET).applyInArrow(lambda own: task.run(own, None), schema)

    def _cogrouped(
        self, data: DataFrame, run: Callable[[pa.Table, pa.Table], pa.Table], schema: StructType
    ) -> DataFrame:
        events = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), self._sent.values())
        groups = data.groupBy(BUCKET).cogroup(events.groupBy(BUCKET))
        # Spark counts a function's parameters to see whether it takes the key, and would count `self`.
        return groups.applyInArrow(lambda rows, events: run(rows, events), schema)

    def _frame_of(self, source: str) -> Frame:
        return self._events[self._cut.looked_up.get(source, source)]


def _columns_read(nodes: Iterable[Node], failed: Container[str]) -> dict[str, list[str]]:
    """By source, but for those that have failed."""
    read: dict[str, list[str]] = {}
    for node in nodes:
        for it in inputs_of(node):
            if it.kind == "source":
                read.setdefault(it.owner, [])
            elif it.kind == "column" and node.id not in failed:
                read[it.owner].append(it.name)
    return read


def _listed_columns(source: Node) -> dict[str, str]:
    return {f"k{number}_{source.id}": key.type for number, key in enumerate(source.inputs)}


def _hash_of_listed(source: Node) -> Column:
    return sql.xxhash64(*(hashable(name, type_) for name, type_ in _listed_columns(source).items()))


def _without_times(declared: Mapping[str, str]) -> dict[str, str]:
    return {name: type_.replace(types.TIME, types.INT) for name, type_ in declared.items()}


def _beside(data: DataFrame, more: StructType) -> StructType:
    return StructType([*data.schema.toNullable(), *more])


def _digest(events: DataFrame, columns: Iterable[str]) -> Column:
    """Spark hashes no map, and passes over a null."""
    schema = events.schema
    values = [
        sql.map_entries(it) if isinstance(schema[it].dataType, MapType) else sql.col(it) for it in columns
    ]
    return sql.xxhash64(*values, *map(sql.isnull, values))
