"""The spine on Spark, with the values that have been computed for its rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DoubleType, FloatType, StringType, StructField, StructType

from f3l.graph import types
from f3l.graph.analysis import inputs_of
from f3l.graph.node import Node, in_dependency_order
from f3l.runtime.backfill.spine import columns_of, time_type
from f3l.runtime.catalog import Catalog
from f3l.spark.cut import Cut
from f3l.spark.frames import Frame, checkpointed, hashable, types_of
from f3l.spark.tasks import BUCKET, FAILURES, ROW, Subgraph

_BUCKETS_A_PARTITION = 4  # Spark hashes buckets to partitions, and one each would leave many empty
_USUAL_PARTITIONS = 200


def column_of(id_: str) -> str:
    """The Spark column of a computed value."""
    return f"a{id_}"


class _Computed:
    """A part's values, by the row's id."""

    def __init__(self, data: DataFrame, is_kept: bool) -> None:
        self.data, self._is_kept = data, is_kept

    def keep(self) -> None:
        """Spark would compute them again for each reader, and so for each reader of that."""
        if not self._is_kept:
            self.data, self._is_kept = checkpointed(self.data), True


class Rows:
    """`known` has each computed value's part, by its node's ID."""

    def __init__(self, spine: Frame, catalog: Catalog, at: str, group: str | None) -> None:
        self.spine, bound = spine, catalog.backfilling
        self.at = (spine.names[at], time_type(at, bound))
        self.group = None if group is None else spine.names[group]
        self.known: dict[str, _Computed] = {}
        columns = {f"{field.scope}.{field.name}": it for field, it in columns_of(spine.empty, bound)}
        self._fields = {path: spine.names[it] for path, it in columns.items() if it in spine.names}
        self._functions = catalog.host.functions
        settings = spine.data.sparkSession.conf
        partitions = str(settings.get("spark.sql.shuffle.partitions"))
        self.buckets = _BUCKETS_A_PARTITION * (
            int(partitions) if partitions.isdecimal() else _USUAL_PARTITIONS
        )
        large_text = settings.get("spark.sql.execution.arrow.useLargeVarTypes", None)
        self._large_text = str(large_text).lower() == "true"

    def add(self, ids: Iterable[str], values: DataFrame, is_kept: bool) -> None:
        self.known |= dict.fromkeys(ids, _Computed(values.drop(FAILURES), is_kept))

    def with_fields(self, outputs: Sequence[Node], is_last: bool = False) -> tuple[DataFrame, dict[str, str]]:
        """The rows with each field that the outputs read, and its column by its path. One that has failed
        may have none."""
        read = [it for node in in_dependency_order(outputs) if node.op == "field" for it in inputs_of(node)]
        fields = {it.path: self._fields[it.path] for it in read if it.path in self._fields}
        fields |= {it.path: column_of(it.name) for it in read if it.name in self.known}
        data = self.spine.data
        for part in dict.fromkeys(self.known[it.name] for it in read if it.name in self.known):
            if not is_last:
                part.keep()
            # The hint keeps Spark from broadcasting a side, which it does through the driver.
            data = data.join(part.data.hint("merge"), ROW, "left")
        return data, fields

    def bucketed(self, data: DataFrame, keys: Sequence[Column]) -> DataFrame:
        """A null key matches nothing, so such rows can go anywhere rather than all to one task."""
        hashed = sql.xxhash64(ROW)
        if keys:
            is_null = sql.array_contains(sql.array(*map(sql.isnull, keys)), True)
            hashed = sql.when(is_null, hashed).otherwise(sql.xxhash64(*keys))
        return data.withColumn(BUCKET, sql.pmod(hashed, self.buckets))

    def by_group(self, data: DataFrame, column: str) -> DataFrame:
        like = {StringType: types.STR, FloatType: types.FLOAT, DoubleType: types.FLOAT}
        declared = like.get(type(data.schema[column].dataType))
        return self.bucketed(data, [hashable(column, declared) if declared else sql.col(column)])

    def subgraph(self, outputs: Sequence[Node], cut: Cut, group: str | None = None) -> Subgraph:
        nodes = in_dependency_order(outputs)
        called = {it.path for node in nodes if node.op == "extern" for it in inputs_of(node)}
        functions = {key: function for key, function in self._functions.items() if key in called}
        failed = {node.id: cut.failed[node.id] for node in nodes if node.id in cut.failed}
        return Subgraph(outputs, self.at, failed, functions, group)

    def schemas(self, declared: Mapping[str, str]) -> tuple[StructType, pa.Schema]:
        both = {name: types_of(type_, self._large_text) for name, type_ in declared.items()}
        fields = [StructField(name, spark) for name, (spark, _) in both.items()]
        return StructType(fields), pa.schema({name: arrow for name, (_, arrow) in both.items()})
