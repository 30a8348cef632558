"""What Redis holds about a source, so that any process can append to it: its time, indexes and types."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.graph.config import FeatureConfig, output_of
from f3l.graph.node import in_dependency_order
from f3l.stores.protocol import StoreError
from f3l.stores.redis.format1 import Damaged, plain
from f3l.tables.table import Table

FORMAT = 1

Index = tuple[str, ...]  # key columns, sorted


class _Versioned(msgspec.Struct):
    format: int


class Definition(msgspec.Struct, frozen=True):
    """Times are nanoseconds. Each of `indexes` holds every event, and each of `building` is being filled."""

    format: int
    at: str | None
    columns: dict[str, str]
    indexes: tuple[Index, ...]
    building: tuple[Index, ...] = ()
    retention: int | None = None
    complete_since: int | None = None  # where a shorter retention has dropped earlier events

    def kept(self, now: int) -> int | None:
        """How far back from now no event is missing."""
        spans = [self.retention, None if self.complete_since is None else max(now - self.complete_since, 0)]
        return min((span for span in spans if span is not None), default=None)

    def keeping(self, retention: int | None, now: int) -> Definition:
        since = self.complete_since
        if self.retention is not None and (retention is None or retention > self.retention):
            since = now - (self.kept(now) or 0)
        return msgspec.structs.replace(self, retention=retention, complete_since=since)

    def adding(self, source: str, other: Definition) -> Definition:
        if other.at != self.at:
            both = f"{described(self.at)}, and can't also be {described(other.at)}"
            raise InputError(f"source {show(source)} is stored {both}")
        known = self.indexes + self.building
        for name in {name for index in known for name in index} & other.columns.keys():
            if types.value_type(self.columns[name]) != types.value_type(other.columns[name]):
                raise _two_types(source, name, [self.columns[name], other.columns[name]])
        new = tuple(index for index in other.indexes if index not in known)
        return msgspec.structs.replace(
            self, columns=self.columns | other.columns, building=self.building + new
        )

    def keys_in(self, table: Table, index: Index) -> list[tuple[Any, ...]]:
        """Each row's. Raises `Mismatch`."""
        columns = [plain(table.column(name, self.columns[name]), self.columns[name]) for name in index]
        return list(zip(*columns, strict=True)) if index else [()] * table.num_rows


class Names:
    """The Redis keys of one source. JSON keeps users' names and values apart, whatever they hold."""

    def __init__(self, prefix: str, source: str) -> None:
        self._start = start = f"{prefix}:{_json(source)}"
        self.definition = f"{start}:definition"
        self.shapes = f"{start}:shapes"
        self.directory = f"{start}:keys"
        self.counter = f"{start}:batches"

    def batch(self, name: str) -> str:
        return f"{self._start}:batch:{_json(name)}"

    def index(self, index: Index) -> str:
        return f"{self._start}:events:{_json(index)}:"

    def events(self, index: Index, keys: Iterable[Sequence[Any]]) -> list[str]:
        start = self.index(index)
        return [start + _json([part + 0.0 if type(part) is float else part for part in key]) for key in keys]


_json = json.JSONEncoder(separators=(",", ":")).encode


@functools.lru_cache(1024)
def load(text: bytes) -> Definition:
    """Raises `StoreError`."""
    try:
        if (format_ := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
            raise StoreError(
                f"the source is stored in format {show(format_)}, and this release reads {FORMAT}"
            )
        found = msgspec.json.decode(text, type=Definition)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Damaged("the source's definition") from None
    named = [name for index in found.indexes + found.building for name in index]
    if not (
        found.indexes
        and all(map(types.is_declarable, found.columns.values()))
        and all(types.value_type(found.columns.get(name, "")) in types.SCALARS for name in named)
        and (found.at is None or types.value_type(found.columns.get(found.at, "")) == types.TIME)
        and all(abs(time) < 1 << 63 for time in (found.retention or 0, found.complete_since or 0))
        and (found.retention is None or found.retention > 0)
    ):
        raise Damaged("the source's definition")
    return found


def definitions_in(configs: Iterable[FeatureConfig]) -> dict[str, Definition]:
    """Of each source that they read. A column that they read as two types keeps its own."""
    listed = list(configs) if isinstance(configs, Iterable) else [configs]
    if not all(isinstance(config, FeatureConfig) for config in listed):
        raise InputError("define takes configs, such as build.configs.values()")
    times: dict[str, str | None] = {}
    indexes: dict[str, set[Index]] = {}
    declared: dict[str, dict[str, set[str]]] = {}
    for node in in_dependency_order(output_of(config) for config in listed):
        if node.op == "source":
            source, keys, at, at_type, arrived, arrived_type = node.params
            if times.setdefault(source, at) != at:
                both = f"{described(times[source])} and {described(at)}"
                raise InputError(f"source {show(source)} is read {both}, and a store holds it one way")
            indexes.setdefault(source, set()).add(keys)
            columns = [(key, field.param("type")) for key, field in zip(keys, node.inputs, strict=True)]
            columns += [(at, at_type), (arrived, arrived_type)]
        elif node.op == "column":
            source, columns = node.inputs[0].params[0], [node.params]
        else:
            continue
        for name, type_ in columns:
            if name is not None:
                declared.setdefault(source, {}).setdefault(name, set()).add(type_)
    definitions = {}
    for source, at in sorted(times.items()):
        found = dict(sorted(declared.get(source, {}).items()))
        for name, own in found.items():
            if len(own) > 1 and (name == at or any(name in index for index in indexes[source])):
                raise _two_types(source, name, own)
        agreed = {name: min(own) for name, own in found.items() if len(own) == 1}
        definitions[source] = Definition(FORMAT, at, agreed, tuple(sorted(indexes[source])))
    return definitions


def described(at: str | None) -> str:
    return "as static" if at is None else f"at {show(at)}"


def _two_types(source: str, name: str, both: Iterable[str]) -> InputError:
    listed = " and ".join(sorted(both))
    return InputError(
        f"column {show(name)} of source {show(source)} is a key or its time, and can't be both {listed}"
    )
