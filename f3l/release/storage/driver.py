"""What differs between the databases, and the time limit that they share."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

import sqlalchemy as sa

LOCK_SECONDS = 30


class Driver(Protocol):
    """One kind of database: how it begins a transaction, and what its errors mean."""

    engine: sa.Engine

    def begin(self, is_writing: bool) -> AbstractContextManager[sa.Connection]:
        """A transaction, which is rolled back unless it was committed. A writer has the writers' lock."""

    def cause(self, error: BaseException, is_writing: bool) -> str:
        """The driver's error in one line, with what to do about it. It holds no password."""

    def close(self) -> None:
        """Closes the idle connections."""
