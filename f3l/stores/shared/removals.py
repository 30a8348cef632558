"""Taking events out of a source: those that have expired, those of a key, and a pruned index's."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from f3l.base.durations import SECOND
from f3l.base.errors import InputError
from f3l.base.limits import INT_MAX, INT_MIN
from f3l.stores.definition import Index
from f3l.stores.erasure import Key, check_key, matching, typed_key
from f3l.stores.retention import GRACE
from f3l.stores.shared.columns import Columns, names_of_keys, read_block
from f3l.stores.shared.layout import name_of, schema_of
from f3l.stores.shared.medium import Cause
from f3l.stores.shared.revision import Edit, Expiry, Removal
from f3l.stores.shared.source import Source

_MOST_DUE = 1000


class Everything(Expiry):
    """Removes all of a key."""

    def __init__(self) -> None:
        super().__init__(INT_MAX + 1)


def expire(source: Source, slack: int = 0, most: int | None = None) -> bool:
    """Trims the keys whose oldest event is over `slack` past its time, or up to `most` of them in each index
    and shard. Says whether that was all."""

    def trim() -> bool:
        definition = source.definition
        if not definition.retention:
            return True
        horizon = max(time.time_ns() - definition.retention - 2 * GRACE, INT_MIN) // SECOND
        found = [
            source.medium.due(
                source.name, definition.number_of(index), horizon - slack // SECOND, most or _MOST_DUE
            )
            for index in definition.written
        ]
        source.revise(dict.fromkeys([name for names in found for name in names], Expiry(horizon * SECOND)))
        return all(len(names) < (most or _MOST_DUE) for names in found)

    while not (is_done := source.steadily(trim)) and most is None:
        pass
    return is_done


def finish_dropping(source: Source) -> None:
    def drop() -> None:
        for number in source.definition.dropping:
            source.medium.settle(source.name)
            for names in source.names(number):
                source.revise(dict.fromkeys(names, Everything()), Cause.ERASED)
        source.redefine(msgspec.structs.replace(source.definition, dropping=()))

    if source.definition.dropping:
        source.steadily(drop)


def erase(source: Source, key: Mapping[str, Any]) -> int:
    """Events are found under one index, and leave that one last. So a call that was cut short can be made
    again, and finds what is left."""
    erased: list[int] = []

    def work() -> None:
        definition = source.definition
        definition.check_erasable(source.name)
        check_key(key)
        typed, asked = typed_key(key, definition.erasable(key, definition.stored)), tuple(sorted(key))
        # A static row that was replaced under one index may live on under another.
        is_history = definition.at is not None or len(definition.indexes) == 1
        pages: Iterable[tuple[Index, Sequence[bytes]]]
        if is_history and asked in definition.indexes and typed.keys() >= set(definition.keys_of(asked)):
            values = [typed[column] for column in definition.keys_of(asked)]
            pages = [(asked, names_of_keys(definition, asked, values))]
        else:
            pages = (
                (it, page) for it in definition.fillers() for page in source.names(definition.number_of(it))
            )
        for index, names in pages:
            erased.append(_erase_among(source, index, names, typed))

    source.medium.settle(source.name)
    finish_dropping(source)
    source.steadily(work)
    expire(source)  # what expired under this key may still be there under another
    return sum(erased)


def _erase_among(source: Source, finder: Index, names: Sequence[bytes], key: Key) -> int:
    definition = source.definition
    columns, schema, events = (
        Columns(source.name, definition),
        schema_of(definition.stored),
        source.events(names),
    )
    if not len(events):
        return 0
    for name, _ in key:
        if definition.is_unknown(name):
            raise InputError(columns.absence(name))
    found = matching(lambda column: columns.fitted(events, *column, by_row=True), key, len(events))
    events = events.take(np.flatnonzero(found))
    if not len(events):
        return 0
    source.medium.settle(source.name)  # each of them must have reached every index
    edits: dict[Index, dict[bytes, Edit]] = {}
    for index in definition.indexes:
        keys, number = (
            [columns.key(events, *it) for it in definition.keys_of(index)],
            definition.number_of(index),
        )
        groups: list[tuple[bytes, bytes, int]] = events.by_key(keys, 0, len(events), 0)
        edits[index] = {name_of(number, it): Removal(read_block(block, schema)) for it, block, _ in groups}
    last = edits.pop(finder)
    others = {name: edit for some in edits.values() for name, edit in some.items()}
    # One shard takes a change to all its keys at once, or in order where they are very many.
    for some in [others | last] if definition.shards == 1 else [others, last]:
        source.revise(some, Cause.ERASED)
    return len(events)
