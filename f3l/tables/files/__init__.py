"""The one reader of files and folders. What a file is comes from its content, before its name."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pyarrow as pa

from f3l.base.errors import InputError
from f3l.tables.file import File
from f3l.tables.files import columnar, folders
from f3l.tables.files.formats import read_file
from f3l.tables.files.local import LocalFile
from f3l.tables.table import Table


def read(source: str | os.PathLike[str], label: str, keep: bool = False) -> Table:
    """With `keep`, the table no longer depends on the file. Raises `InputError`."""
    file = _local(source, label)
    if not os.path.isdir(file.path):
        return read_file(file, keep)
    folder = folders.Folder(file)
    return folder.joined([read_file(part, keep) for part in folder.parts])


def stream(source: str | os.PathLike[str], label: str, rows: int) -> Iterator[Table]:
    """One table or more, of at most so many rows. Parquet alone is never all in memory."""
    file = _local(source, label)
    if columnar.is_parquet(file):
        return columnar.stream_parquet(file, rows)
    if os.path.isdir(file.path):
        folder = folders.Folder(file)
        if all(map(columnar.is_parquet, folder.parts)):
            return folder.stream_parquet(rows)
    return read(source, label).pieces(rows)


def count_rows(source: str | os.PathLike[str], label: str) -> int | None:
    """None where only reading the rows would tell."""
    file = _local(source, label)
    parts = folders.Folder(file).parts if os.path.isdir(file.path) else [file]
    return sum(map(columnar.count_parquet, parts)) if all(map(columnar.is_parquet, parts)) else None


def parquet_schemas(source: str | os.PathLike[str], label: str) -> list[pa.Schema]:
    """Of a Parquet file, or of each in a folder. Raises `InputError` for any other."""
    file = _local(source, label)
    parts = folders.Folder(file).parts if os.path.isdir(file.path) else [file]
    for part in parts:
        with part.reading():
            os.stat(part.path)
        if not columnar.is_parquet(part):
            raise InputError(f"{part.label} is not a Parquet file")
    return [columnar.parquet_schema(part) for part in parts]


def _local(source: str | os.PathLike[str], label: str) -> LocalFile:
    return LocalFile(os.fsdecode(source), label, source if isinstance(source, File) else File(source))
