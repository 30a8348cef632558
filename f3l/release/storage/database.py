"""Transactions on SQLite and PostgreSQL, with the same guarantees on both.

Writers take turns, so each sees all earlier ones and none can deadlock. A reader sees one snapshot.
"""

from __future__ import annotations

import itertools
import os
import pathlib
import secrets
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from f3l.base.forks import no_fork
from f3l.base.words import first_line
from f3l.release.records import NoRegistry, RegistryError
from f3l.release.storage import schema
from f3l.release.storage.address import Address

T = TypeVar("T")

CONNECT_SECONDS = 5
LOCK_SECONDS = 30
STATEMENT_SECONDS = 60

# SQLite before 3.32 takes 999 parameters a statement, and PostgreSQL 65,535.
MOST_PARAMETERS = 900
LONGEST_NAME = 500  # bytes: two of them must fit a PostgreSQL index entry, a third of a page

_WRITERS_LOCK = int.from_bytes(b"f3l")


class Database:
    def __init__(self, address: Address, create: bool) -> None:
        self.address = address
        self._process = os.getpid()
        if address.path is None:
            self._engine = _postgres(address)
            # Read committed: each statement sees what the writer before this one committed.
            self._begin_read = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
            self._begin_write = [
                "BEGIN ISOLATION LEVEL READ COMMITTED",
                f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})",
            ]
        else:
            self._engine = _sqlite(address.path)
            # SQLite fails a reader that starts to write, without waiting. Lock from the start.
            self._begin_read, self._begin_write = ["BEGIN"], ["BEGIN IMMEDIATE"]
        weakref.finalize(self, _dispose, self._engine, self._process)
        self._open(create)

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._begin_read)

    def write(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._begin_write)

    def stamp(self) -> str:
        with self._transaction([]) as connection:
            return read_stamp(connection)

    def close(self) -> None:
        _dispose(self._engine, self._process)

    @contextmanager
    def _transaction(self, begin: list[str]) -> Iterator[sa.Connection]:
        with no_fork():
            if self._process != os.getpid():  # the parent's connections stay the parent's
                self._engine.dispose(close=False)
                self._process = os.getpid()
            try:
                with self._engine.connect() as connection:  # leaving it rolls back
                    for statement in begin:
                        connection.exec_driver_sql(statement)
                    yield connection
                    connection.commit()
                return
            except (sa.exc.SQLAlchemyError, msgspec.DecodeError) as error:
                cause = first_line(Exception(self.address.scrub(str(getattr(error, "orig", error)))))
                if isinstance(error, msgspec.DecodeError):
                    cause = f"a record is damaged: {cause}"
            # Raised out here, so that it does not carry the driver's error along.
            raise RegistryError(f"the registry {self.address.label} can't be used: {cause}")

    def _open(self, create: bool) -> None:
        absent = NoRegistry(f"there is no registry at {self.address.label}: a release creates it")
        if self.address.path is not None and not os.path.exists(self.address.path):
            if not create:
                raise absent
            try:
                with no_fork():
                    sqlite3.connect(self.address.path).close()
            except sqlite3.Error:
                cause = "its folder is missing, or can't be written"
                raise RegistryError(f"the registry {self.address.label} can't be created: {cause}") from None
        with self.read() as connection:
            if _exists(connection):
                read_stamp(connection)
                return
        if not create:
            raise absent
        with self.write() as connection:
            if not _exists(connection):  # another process may have won the race
                schema.metadata.create_all(connection, checkfirst=False)
                connection.execute(schema.registry.insert().values((schema.VERSION, "", "{}")))
                restamp(connection)


def read_stamp(connection: sa.Connection) -> str:
    found = connection.execute(sa.select(schema.registry.c.schema_version, schema.registry.c.stamp)).first()
    if found is None:
        raise RegistryError(f"the registry is damaged: {schema.registry.name} is empty")
    if found.schema_version != schema.VERSION:
        reads = f"this f3l reads {schema.VERSION}: upgrade f3l"
        raise RegistryError(f"the registry has schema {found.schema_version}, and {reads}")
    return str(found.stamp)


def restamp(connection: sa.Connection) -> None:
    """Tell the engines that watch to look again."""
    connection.execute(schema.registry.update().values(stamp=secrets.token_hex(8)))


def chunks(items: Iterable[T], size: int = MOST_PARAMETERS) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def rows_for(connection: sa.Connection, query: Any, column: Any, keys: Iterable[Any] | None) -> list[Any]:
    """The query's rows where the column holds one of any number of keys. None is all."""
    if keys is None:
        return list(connection.execute(query).all())
    return [row for chunk in chunks(keys) for row in connection.execute(query.where(column.in_(chunk))).all()]


def change_for(connection: sa.Connection, statement: Any, column: Any, keys: Iterable[Any]) -> None:
    """Run an update or a delete where the column holds one of any number of keys."""
    for chunk in chunks(keys):
        connection.execute(statement.where(column.in_(chunk)))


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that takes `on_conflict_…`, which both databases spell alike."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def is_storable(name: object) -> bool:
    """Whether both databases can use the name as a key."""
    return isinstance(name, str) and clean(name) == name and 0 < len(name.encode()) <= LONGEST_NAME


def clean(text: str) -> str:
    """Free text as both databases take it: without NUL, and without half of a surrogate pair."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _exists(connection: sa.Connection) -> bool:
    if connection.dialect.name == "sqlite":
        query = "SELECT 1 FROM sqlite_master WHERE name = :name"
    else:  # not to_regclass: it may answer from a cache that predates the writers' lock
        query = "SELECT 1 FROM pg_tables WHERE tablename = :name AND schemaname = ANY(current_schemas(false))"
    return connection.execute(sa.text(query), {"name": schema.registry.name}).first() is not None


def _sqlite(path: str) -> sa.Engine:
    """No connection outlives its transaction, so none crosses a fork and a replaced file is noticed.

    The default rollback journal is kept. With it the registry is one file, which a server may read
    from a read-only folder; a write-ahead log would need two more, and the right to create them.
    """

    def connect() -> sqlite3.Connection:
        uri = pathlib.Path(path).as_uri() + "?mode=rw"  # a file that has gone is not made anew
        connection = sqlite3.connect(uri, uri=True, timeout=LOCK_SECONDS, isolation_level=None)
        connection.execute("PRAGMA secure_delete = ON")  # samples hold users' events
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool, hide_parameters=True)


def _postgres(address: Address) -> sa.Engine:
    assert address.url is not None
    limits = {
        "connect_timeout": CONNECT_SECONDS,
        "tcp_user_timeout": LOCK_SECONDS * 1000,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "client_encoding": "utf8",
    }
    try:
        engine = sa.create_engine(
            address.url,
            connect_args={name: value for name, value in limits.items() if name not in address.url.query},
            pool_size=2,
            max_overflow=-1,
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise RegistryError(
            'a PostgreSQL registry needs psycopg: install f3l with its "postgres" extra'
        ) from None
    except (sa.exc.ArgumentError, ValueError):
        raise RegistryError(f"the URL of the registry {address.label} has a bad host or port") from None

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        connection.autocommit = True  # `Database` begins each transaction itself
        connection.execute(
            f"SET lock_timeout = '{LOCK_SECONDS}s'; SET statement_timeout = '{STATEMENT_SECONDS}s';"
            f"SET idle_in_transaction_session_timeout = '{STATEMENT_SECONDS}s'"
        )

    return engine


def _dispose(engine: sa.Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())
