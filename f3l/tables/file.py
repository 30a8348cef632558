"""`File`: a path, with the answers to what its text can leave open."""

from __future__ import annotations

import codecs
import os
from dataclasses import KW_ONLY, dataclass

from f3l.base.errors import InputError
from f3l.base.words import show

_DATE_ORDERS = ("dmy", "mdy", "ymd")
_DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True)
class File:
    """A file or a folder of files, accepted wherever a path is. An option that is None is worked out.

    `dates` is the order of a date such as 03/04/2026: "dmy", "mdy" or "ymd". `decimal` is "." or ",".
    `separator` is the one character that divides a CSV line. `encoding` is a name that Python knows.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    dates: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"path must be text or a Path, not {type(self.path).__name__}")
        if self.dates not in (None, *_DATE_ORDERS):
            raise InputError(f'dates must be "dmy", "mdy" or "ymd", not {show(self.dates)}')
        if self.decimal not in (None, *_DECIMAL_MARKS):
            raise InputError(f'decimal must be "." or ",", not {show(self.decimal)}')
        if self.separator in ("tab", "\\t"):  # a tab is hard to type in a shell
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not is_separator(self.separator):
            raise InputError(f'separator must be one character, such as ";", not {show(self.separator)}')
        if self.encoding is not None and not _is_encoding(self.encoding):
            raise InputError(f'encoding must name one, such as "cp1252", not {show(self.encoding)}')

    def __fspath__(self) -> str:
        return os.fsdecode(self.path)


def option(name: str, value: str) -> str:
    """How a message tells the user to set an option, in Python and on the command line."""
    typed = value if value.isalnum() else f"'{value}'"
    return f'f3l.File(path, {name}="{value}") or --{name} {typed}'


def is_separator(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in '\0\r\n"'


def _is_encoding(name: str) -> bool:
    try:
        "".encode(name)  # which refuses codecs that are not for text, such as zlib
        codecs.getincrementaldecoder(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
