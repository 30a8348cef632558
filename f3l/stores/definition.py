"""What a shared store holds about a source, so that any process can append to it."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.graph.analysis import inputs_of, source_of
from f3l.graph.config import FeatureConfig, output_of
from f3l.graph.node import in_dependency_order

Index = tuple[str, ...]  # key columns, sorted


class SourceDefinition(msgspec.Struct, frozen=True):
    """A source's time column, types, indexes and retention. Its JSON is stored, and has times in nanoseconds.

    Each of `indexes` holds every event, and each of `building` is being filled.
    """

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

    def keeping(self, retention: int | None, now: int) -> SourceDefinition:
        since = self.complete_since
        if self.retention is not None and (retention is None or retention > self.retention):
            since = now - (self.kept(now) or 0)
        return msgspec.structs.replace(self, retention=retention, complete_since=since)

    def adding(self, source: str, other: SourceDefinition) -> SourceDefinition:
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


def checked_name(source: str) -> str:
    if not isinstance(source, str):
        raise InputError(f"a source's name must be text, not {type(source).__name__}")
    return source


def definitions_in(configs: Iterable[FeatureConfig], format_: int) -> dict[str, SourceDefinition]:
    """Of each source that they read. A column that they read as two types keeps its own."""
    listed = list(configs) if isinstance(configs, Iterable) else [configs]
    if not all(isinstance(config, FeatureConfig) for config in listed):
        raise InputError("define takes configs, such as build.configs.values()")
    times: dict[str, str | None] = {}
    indexes: dict[str, set[Index]] = {}
    declared: dict[str, dict[str, set[str]]] = {}
    for node in in_dependency_order(output_of(config) for config in listed):
        if node.op == "source":
            source, keys, time, _ = source_of(node)
            at = time and time[0]
            if times.setdefault(source, at) != at:
                both = f"{described(times[source])} and {described(at)}"
                raise InputError(f"source {show(source)} is read {both}, and a store holds it one way")
            indexes.setdefault(source, set()).add(tuple(name for name, _ in keys))
        for read in inputs_of(node):
            if read.kind == "column":
                declared.setdefault(read.owner, {}).setdefault(read.name, set()).add(read.type)
    definitions = {}
    for source, at in sorted(times.items()):
        found = dict(sorted(declared.get(source, {}).items()))
        for name, own in found.items():
            if len(own) > 1 and (name == at or any(name in index for index in indexes[source])):
                raise _two_types(source, name, own)
        agreed = {name: min(own) for name, own in found.items() if len(own) == 1}
        definitions[source] = SourceDefinition(format_, at, agreed, tuple(sorted(indexes[source])))
    return definitions


def described(at: str | None) -> str:
    return "as static" if at is None else f"at {show(at)}"


def _two_types(source: str, name: str, both: Iterable[str]) -> InputError:
    listed = " and ".join(sorted(both))
    return InputError(
        f"column {show(name)} of source {show(source)} is a key or its time, and can't be both {listed}"
    )
