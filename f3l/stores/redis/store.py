"""`RedisStore`: events that many processes share."""

from __future__ import annotations

import hashlib
import itertools
import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.graph.config import FeatureConfig
from f3l.stores.definition import SourceDefinition, definitions_in, described
from f3l.stores.protocol import Query, StoreError
from f3l.stores.redis.connection import Command, Link
from f3l.stores.redis.format1 import FORMAT, bound, decode, load_definition
from f3l.stores.redis.keys import RedisKeys
from f3l.stores.redis.writer import Writer, pairs, undefined
from f3l.stores.retention import Retention, checked
from f3l.tables.intake import as_table

_MOST_UNFINISHED = 10_000


class RedisStore:
    """Events in a Redis server of version 7 or later. Any number of threads and processes may use it.

    A request waits for Redis for at most `timeout` seconds. Nothing connects until it is needed.
    """

    def __init__(self, url: str, *, timeout: float = 0.1) -> None:
        if type(timeout) not in (int, float) or not (math.isfinite(timeout) and 0 < timeout <= 3600):
            raise InputError(f"timeout is a number of seconds above 0 and up to 3,600, not {show(timeout)}")
        self._link = Link(url)
        self._timeout = timeout
        self._definitions: dict[str, SourceDefinition] = {}
        # The number and the rows done of each unnamed batch that failed, by its source and digest.
        self._unfinished: dict[tuple[str, bytes], tuple[int, int]] = {}

    @property
    def retention(self) -> Mapping[str, timedelta]:
        """How far back each source that this object has defined or read is complete."""
        now = time.time_ns()
        spans = ((source, definition.kept(now)) for source, definition in list(self._definitions.items()))
        return {source: timedelta(microseconds=span // 1000) for source, span in spans if span is not None}

    def define(self, configs: Iterable[FeatureConfig], *, retention: Retention | None = None) -> None:
        """Records, in Redis, the time column, keys and types with which the configs read each source.

        It adds to what was defined before, and fills a new index from the events that are there.
        `retention` maps a source to how long its events are kept, such as "30d", or to None for ever.
        """
        wanted, spans = definitions_in(configs, FORMAT), checked(retention)
        for source in sorted(wanted.keys() | spans.keys()):
            writer = Writer(self._link, source)
            writer.define(wanted.get(source), spans)
            self._definitions[source] = writer.definition

    def append(self, source: str, table: Any, *, batch: str | None = None) -> int:
        """Adds events, and gives how many. Raises `InputError`, and adds nothing, for a bad one.

        After a `StoreError`, call it again with the same table: nothing is added twice. With a `batch`
        name, that holds for any process, and after a success too.
        """
        if not isinstance(batch, str | None):
            raise InputError(f"batch must be text, not {type(batch).__name__}")
        writer = Writer(self._link, source)
        new = writer.prepare(as_table(table, f"source {source}"))
        if not new.table.num_rows:
            return 0
        if batch is None and self._unfinished:
            new.number, new.done = self._unfinished.pop((source, new.digest()), (0, 0))
        if not new.number:
            writer.number(new, batch)
        before = new.done
        try:
            writer.append(new, batch)
        except BaseException:
            if batch is None:
                self._unfinished[source, new.digest()] = new.number, new.done
                for oldest in list(self._unfinished)[:-_MOST_UNFINISHED]:
                    self._unfinished.pop(oldest, None)
            raise
        return new.done - before

    def erase(self, source: str, key: Mapping[str, Any]) -> int:
        """Removes, under every index, the events whose columns have the key's values. Gives their number."""
        return Writer(self._link, source).erase(key)

    def read(self, queries: Sequence[Query], /) -> list[Any]:
        """One round trip. The definition comes before the events and the shapes after: both cover them."""
        pipelines = [self._commands(query) for query in queries]
        with self._link.session(self._timeout) as session:
            replies = iter(session.try_each(list(itertools.chain(*pipelines))))
        return [
            self._answer(query, list(itertools.islice(replies, len(commands))))
            for query, commands in zip(queries, pipelines, strict=True)
        ]

    def close(self) -> None:
        """Closes the idle connections. A later call opens new ones."""
        self._link.close()

    def __repr__(self) -> str:
        return f"<RedisStore: {self._link.label}>"

    def _commands(self, query: Query) -> list[Command]:
        names = RedisKeys(self._link.prefix, query.source)
        start = b"-" if query.start is None else b"[" + bound(query.start)
        end = b"+" if query.end is None else b"(" + bound(query.end)
        ranges = [("ZRANGE", key, start, end, "BYLEX") for key in names.events(query.key_columns, query.keys)]
        return [("GET", names.definition), *ranges, ("HGETALL", names.shapes)]

    def _answer(self, query: Query, replies: list[Any]) -> Any:
        for reply in replies:
            if isinstance(reply, StoreError):
                return reply
        text, *ranges, shapes = replies
        try:
            if text is None:
                raise StoreError(undefined(query.source))
            definition = self._definitions[query.source] = load_definition(text)
            _check(query, definition)
            return decode(list(itertools.chain(*ranges)), pairs(shapes), query.at, query.columns)
        except StoreError as error:
            return StoreError(str(error))  # without the traceback, which would keep the request alive


def sources_of(store: RedisStore) -> list[str]:
    """Those that this object has defined or read."""
    return list(store._definitions)  # noqa: SLF001


def batch_names(
    store: RedisStore, files: Mapping[str, os.PathLike[str]], given: str | None
) -> dict[str, str | None]:
    """For each source's file, the name that keeps it from being added twice: by default, its digest.

    A static table gets none: it replaces rows, so loading an earlier version again is meant.
    """
    timed = {it for it in files if Writer(store._link, it).definition.at is not None}  # noqa: SLF001
    return {it: given or (_digest(Path(file)) if it in timed else None) for it, file in files.items()}


def _digest(path: Path) -> str | None:
    """None for a pipe, which can be read only once."""
    if not (path.is_file() or path.is_dir()):
        return None
    digest = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file():
            with part.open("rb") as file:
                digest.update(bytes(part.relative_to(path)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _check(query: Query, definition: SourceDefinition) -> None:
    if query.at != definition.at:
        raise StoreError(f"it is stored {described(definition.at)}, and is read {described(query.at)}")
    if query.key_columns not in definition.indexes:
        index = f"by {', '.join(map(show, query.key_columns))}" if query.key_columns else "without a key"
        if query.key_columns in definition.building:
            raise StoreError(f"its index {index} is still being built")
        raise StoreError(f"it has no index {index}: add one with store.define, or f3l ingest PATH")
    for name in query.key_columns:
        stored, read = (types.value_type(found[name]) for found in (definition.columns, query.columns))
        if stored != read:
            raise StoreError(f"its key {show(name)} is stored as {stored}, and is read as {read}")
