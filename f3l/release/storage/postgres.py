"""A registry on a PostgreSQL server.

Nothing outlasts a transaction: no setting, lock or prepared statement. So a pooler such as PgBouncer may run
each transaction in another session. A fork waits for no server: the child makes connections of its own.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import psycopg
import sqlalchemy as sa
from psycopg.pq import Conninfo, TransactionStatus

from f3l.base.errors import InputError
from f3l.base.forks import after_fork
from f3l.base.words import first_line, show
from f3l.release.records import RegistryError
from f3l.release.storage import driver, watchdog
from f3l.release.storage.address import Address

CONNECT_SECONDS = 5
ANSWER_SECONDS = 10  # to begin a transaction, and to report that a statement has run out of time
STATEMENT_SECONDS = 60

_LONGEST_LIFE = 600  # seconds: after a failover, the old server may go on answering from its stale copy
_WRITERS_LOCK = int.from_bytes(b"f3l")


class Postgres:
    """The `Driver` for a server, with a small pool of connections for each process."""

    def __init__(self, address: Address) -> None:
        assert address.url is not None
        self._address, self._url = address, address.url
        # libpq still takes `requiressl` without listing it, and `autocommit` is on whatever the URL says.
        known = {option.keyword.decode() for option in Conninfo.get_defaults()} | {"requiressl", "autocommit"}
        for name in sorted(self._url.query.keys() - known):
            why = "f3l prepares no statements" if name == "prepare_threshold" else "it is not libpq's"
            raise InputError(
                f"remove the parameter {show(address.scrub(name))} from the URL of {address.label}: {why}"
            )
        self._start()

    @contextmanager
    def begin(self, is_writing: bool) -> Iterator[sa.Connection]:
        if self._process != os.getpid():
            self._start()
        # Read committed: each statement sees what the writer before this one committed.
        level = "READ COMMITTED" if is_writing else "REPEATABLE READ READ ONLY"
        with self.engine.connect() as connection:
            try:
                connection.exec_driver_sql(
                    f"BEGIN ISOLATION LEVEL {level};"
                    f"SET LOCAL lock_timeout = '{driver.LOCK_SECONDS}s';"
                    f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s';"
                    f"SET LOCAL idle_in_transaction_session_timeout = '{STATEMENT_SECONDS}s'"
                )
                if is_writing:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
                yield connection
            except sa.exc.DBAPIError as error:
                if isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction):
                    connection.invalidate()  # the server is a standby now: look for the primary again
                    self.close()
                raise

    def cause(self, error: BaseException, is_writing: bool) -> str:
        text = self._address.scrub(str(error))
        attempts = [line[2:] for line in text.splitlines() if line.startswith("- host")]  # of several hosts
        cause = "; ".join(first_line(Exception(part)) for part in attempts or [text])
        if is_writing and isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            cause += ": name the primary in the URL, or to several hosts add target_session_attrs=read-write"
        return cause

    def close(self) -> None:
        _dispose(self.engine, self._process)

    def _start(self) -> None:
        """Again in a forked child, where the parent's threads may have left the pool half changed."""
        defaults: dict[str, Any] = {
            "connect_timeout": CONNECT_SECONDS,
            "tcp_user_timeout": driver.LOCK_SECONDS * 1000,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "client_encoding": "utf8",
        }
        # `begin` starts each transaction itself.
        fixed: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "cursor_factory": _Cursor}
        try:
            engine = sa.create_engine(
                self._url,
                pool_size=2,
                max_overflow=-1,
                pool_pre_ping=True,
                pool_recycle=_LONGEST_LIFE,
                hide_parameters=True,
                use_native_hstore=False,  # its look-up would go round `_Cursor`
            )
        except (sa.exc.ArgumentError, ValueError):
            label = self._address.label
            raise RegistryError(f"the URL of the registry {label} has a bad host or port") from None

        @sa.event.listens_for(engine, "do_connect")
        def connect(dialect: object, record: object, arguments: list[Any], given: dict[str, Any]) -> Any:
            try:
                connection = _Connection.connect(*arguments, **defaults | given | fixed)
            except UnicodeError:
                raise psycopg.OperationalError("its URL has a bad host name or character") from None
            after_fork(connection, _Connection.leave_to_parent)
            return connection

        weakref.finalize(self, _dispose, engine, os.getpid())
        self.engine = engine
        self._process: int = os.getpid()


class _Connection(psycopg.Connection[Any]):
    """Waits only so long for each reply."""

    def commit(self) -> None:
        with self.limited():
            super().commit()

    def rollback(self) -> None:
        with self.limited():
            super().rollback()

    @contextmanager
    def limited(self) -> Iterator[watchdog.Wait]:
        is_idle = self.info.transaction_status == TransactionStatus.IDLE
        with watchdog.limit(self.fileno(), ANSWER_SECONDS + (0 if is_idle else STATEMENT_SECONDS)) as wait:
            try:
                yield wait
            except psycopg.Error:
                if not wait.was_cut:
                    raise
                self.close()
                raise psycopg.OperationalError(f"it did not answer within {wait.seconds:g} s") from None

    def leave_to_parent(self) -> None:
        """In a forked child, whose copy of the socket would keep a killed parent's lock held.

        The descriptor stays taken, since libpq still has its number.
        """
        if not self.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self.fileno(), inheritable=False)


class _Cursor(psycopg.Cursor[Any]):
    """Runs each statement under its connection's time limit."""

    connection: _Connection

    def execute(self, *arguments: Any, **options: Any) -> Self:
        with self.connection.limited():
            return super().execute(*arguments, **options)

    def executemany(self, query: Any, params_seq: Iterable[Any], **options: Any) -> None:
        """Each row is a statement, with a time limit of its own."""

        def rows() -> Iterator[Any]:
            for row in params_seq:
                wait.renew()
                yield row

        with self.connection.limited() as wait:
            super().executemany(query, rows(), **options)


def _dispose(engine: sa.Engine, process: int) -> None:
    if process == os.getpid():
        engine.dispose()
