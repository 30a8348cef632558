"""The store protocol: what an engine asks of events that are kept outside the process."""

from __future__ import annotations

import io
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from f3l.base.errors import Error, InputError


class StoreError(Error):
    """A store can't be reached or read, or it refuses an operation."""


class Damaged(StoreError):
    """Stored bytes that no release of f3l wrote."""

    def __init__(self, what: str = "a stored event") -> None:
        super().__init__(f"{what} is damaged")


@dataclass(frozen=True, slots=True)
class Query:
    """The events of a source whose `key_columns` equal one of `keys`, and whose time is in `[start, end)`.

    `keys` are distinct and hold no null. There may be none, and a source without key columns has the one
    key `()`. Times, in a key too, are nanoseconds since 1970. `start` is None where the plan reads all
    history, and a static source has no `at`, `start` or `end`. `columns` has the declared type of each
    column that the answer needs, with the key's and the time's.
    """

    source: str
    key_columns: tuple[str, ...]
    keys: Sequence[tuple[Any, ...]]
    at: str | None
    start: int | None
    end: int | None
    columns: Mapping[str, str]


@runtime_checkable
class Store(Protocol):
    """Any number of threads may call it.

    A store that drops old events also has `retention`, a mapping of source to `timedelta`.
    """

    def read(self, queries: Sequence[Query], /) -> Sequence[Any] | Awaitable[Sequence[Any]]:
        """Called once for each stage. For each query, a table or the exception that kept it from being read.

        Rows beyond the query do no harm. Of a key's rows at one time, the later is the newer.

        `Engine.extract_async` calls a plain `read` on a worker thread. It alone can use one that is
        `async def` or returns an awaitable, which it awaits on the caller's loop, and may cancel.
        """


def checked_store(store: Store | None) -> Store | None:
    if not isinstance(store, Store | None) or isinstance(store, io.IOBase | type):
        raise InputError(
            f"store must be a store, such as f3l.MemoryStore(tables), not {type(store).__name__}"
        )
    return store
