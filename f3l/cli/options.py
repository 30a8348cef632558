"""The arguments that several commands share, and what turns them into values.

A command that reads files takes `Dates`, `Decimal`, `Separator` and `Encoding`, each with the default
None, and opens every file through one `Files`.
"""

from __future__ import annotations

import os
import pathlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Annotated

import typer

from f3l.base.errors import InputError
from f3l.base.words import show, suggest
from f3l.cli import terminal
from f3l.cli.status import WrongCall
from f3l.tables.file import File

Path = Annotated[str, typer.Argument(metavar="PATH", help="A .f3 file, or a folder of them.")]
PathOrRegistry = Annotated[
    str | None,
    typer.Argument(metavar="[PATH]", help="A .f3 file, or a folder of them. Or give --registry or --model."),
]
Registry = Annotated[
    str | None, typer.Option("--registry", metavar="URL", help="Use this registry's live features.")
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="Use a registered model's features, with its order and pins."
    ),
]
Store = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", envvar="F3L_STORE", help="A Redis store. Default: $F3L_STORE."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Events = Annotated[
    list[str] | None,
    typer.Option("--events", metavar="NAME=FILE", help="A source's events. Give it once for each source."),
]
Request = Annotated[
    list[str] | None,
    typer.Option("--request", metavar="FIELD=VALUE", help="A request field. Give it once for each."),
]
At = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="The request time, in UTC unless it has a zone. Default: now."),
]
Candidates = Annotated[
    str | None, typer.Option("--candidates", metavar="FILE", help="The items to rank, one a row.")
]
Features = Annotated[
    list[str] | None,
    typer.Option("--features", metavar="NAME,...", help="Only these features, in this order."),
]
Functions = Annotated[
    str | None,
    typer.Option(
        "--functions",
        metavar="MODULE:NAME",
        help='The externs: a dict of "name@version" to function, in a Python module or a .py file.',
    ),
]
Dates = Annotated[
    str | None,
    typer.Option("--dates", metavar="dmy|mdy|ymd", help="The order of a date such as 03/04/2026."),
]
Decimal = Annotated[
    str | None, typer.Option("--decimal", metavar=".|,", help="The decimal mark of a number such as 1,234.")
]
Separator = Annotated[
    str | None,
    typer.Option("--separator", metavar="CHAR", help='What divides a CSV line, such as ";" or tab.'),
]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The encoding of text files, such as cp1251.")
]


@dataclass(frozen=True)
class Files:
    """The file options of one call, which hold for each file that it reads."""

    dates: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        try:
            self._file("")
        except InputError as error:
            raise WrongCall(f"--{error}") from None

    def open(self, path: str, option: str) -> File:
        """The file that an option such as `--spine` names."""
        return self._file(existing(path, option))

    def events(self, given: Iterable[str] | None, sources: Collection[str] | None = None) -> dict[str, File]:
        """Source name to file. One that is not among the `sources` read is warned of and left out."""
        paths = pairs(given, "--events", "NAME=FILE")
        files = {name: self.open(path, f"--events {name}") for name, path in paths.items()}
        for name in paths:
            if sources is not None and name not in sources:
                hint = suggest(name, sorted(sources), "they read")
                terminal.warn(f"--events: no feature reads {show(name)}: {hint}")
                del files[name]
        return files

    def _file(self, path: str) -> File:
        return File(
            path, dates=self.dates, decimal=self.decimal, separator=self.separator, encoding=self.encoding
        )


def existing(path: str, option: str = "PATH") -> str:
    """The path, with `~` expanded, which a shell does not do after `NAME=`."""
    if not os.path.exists(path):
        if path.startswith("~") and os.path.exists(os.path.expanduser(path)):
            return os.path.expanduser(path)
        hint = ": only local paths are read" if "://" in path else ""
        raise WrongCall(f'{option}: there is no file or folder "{path}"{hint}')
    return path


def output(path: str) -> pathlib.Path:
    """Where `--output` leads. It is checked before any work is done."""
    target = pathlib.Path(os.path.realpath(path))
    if path.endswith(os.sep) or (os.path.exists(path) and not os.path.isfile(path)):
        raise WrongCall(f'--output must name a file, and "{path}" is none')
    if "://" in path or not target.parent.is_dir():
        raise WrongCall(f'--output: there is no local folder "{os.path.dirname(path)}"')
    return target


def pairs(given: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    """The values of a repeated `NAME=VALUE` option, by name."""
    values: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise WrongCall(f"{option} takes {form}, not {show(pair)}")
        if name in values:
            raise WrongCall(f"{option} gives {show(name)} twice")
        values[name] = value
    return values


def names(given: Iterable[str] | None) -> list[str] | None:
    """The names of an option that may be repeated or hold commas. None where it was not given."""
    if not given:
        return None
    return [name.strip() for group in given for name in group.split(",") if name.strip()]
