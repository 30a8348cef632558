"""Where a CSV file's table starts, and what divides its cells.

A wrong guess here is never silent: the columns that features ask for are then not found.
"""

from __future__ import annotations

import functools
import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from f3l.tables.file import is_separator

_SEPARATORS = "\t;|,"  # of two that fit equally well, the first is less likely to be part of a value
_SAMPLE = 100  # records
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;]*(?:\r\n?|\n)', re.IGNORECASE)  # which Excel obeys
_VALUE = re.compile(r"[-+.]?\d[-+\d.,:/ TZ]*")


class Record(NamedTuple):
    cells: list[str | None]  # None for one with nothing in it, not even quotes
    start: int
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell and not cell.isspace()]

    @property
    def is_words(self) -> bool:
        """Whether it has no number and no date."""
        return not any(_VALUE.fullmatch(cell) for cell in self.filled)


@dataclass(frozen=True)
class Header:
    separator: str
    above: list[Record]  # titles and notes
    record: Record
    rows: list[Record]  # the first few

    @property
    def names(self) -> list[str]:
        return [(cell or "").strip() for cell in self.record.cells]

    @property
    def is_padded(self) -> bool:
        """Whether the writer put spaces beside each separator."""
        cells = [cell or "" for cell in self.record.cells]
        after, before = (cell[:1] for cell in cells[1:] if cell), (cell[-1:] for cell in cells[:-1])
        return set(after) == {" "} or set(before) == {" "}


def find_header(data: bytes, separator: str | None) -> Header | None:
    """None where the file has nothing in it."""
    start = 0
    if (told := _SEP_LINE.match(data)) and is_separator(told[1].decode()):
        separator, start = separator or told[1].decode(), told.end()
    headers = [header for each in separator or _SEPARATORS if (header := _header(data, each, start))]
    if wide := [header for header in headers if len(header.names) > 1 and _agreement(header)]:
        return max(wide, key=lambda header: (_agreement(header), len(header.names)))
    sample = _sample(data, separator or ",", start)
    return _lone_column(sample, separator or ",") if sample else None


def records(data: bytes, separator: str, position: int = 0) -> Iterator[Record]:
    """A plain, slow reader, for a file's first lines and its odd ones."""
    cell = _cell_pattern(separator)
    while position < len(data):
        start, cells = position, list[str | None]()
        for match in cell.finditer(data, position):
            quoted, bare, ending = match.groups()
            cells.append(bare.decode() or None if quoted is None else quoted.decode().replace('""', '"'))
            if ending != separator.encode():
                position = match.end()
                break
        yield Record(cells, start, position)


@functools.cache
def _cell_pattern(separator: str) -> re.Pattern[bytes]:
    mark, gap = f"\\x{ord(separator):02x}", "" if separator == " " else " *+"
    return re.compile(rf'(?:{gap}"((?:[^"]++|"")*+)"{gap}|([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)'.encode())


def _sample(data: bytes, separator: str, start: int) -> list[Record]:
    return list(itertools.islice((row for row in records(data, separator, start) if row.filled), _SAMPLE))


def _header(data: bytes, separator: str, start: int) -> Header | None:
    rows = _sample(data, separator, start)
    if not rows:
        return None
    usual = statistics.median_high(len(row.filled) for row in rows)
    at = next(index for index, row in enumerate(rows) if _named(row) >= min(usual // 2 + 1, 2))
    for index in range(at + 1, len(rows) - 1):
        is_comment = rows[at].filled[0].startswith("# ") and index == at + 1
        if len(rows[index].filled) + is_comment > _named(rows[at]):
            if not _displaces(rows[index], rows[at], rows[index + 1 :]):
                break
            at = index
    # Under the name of a lone column, 0,4 and 1,5 are values, not a table with a title.
    return Header(separator, rows[:at], rows[at], rows[at + 1 :]) if at == 0 or rows[at].is_words else None


def _displaces(fuller: Record, title: Record, below: list[Record]) -> bool:
    """Whether a fuller row is the real header, and neither a ragged row nor a second file's header."""
    is_repeat = len(set(fuller.filled) & set(title.filled)) > 1
    is_ragged = len(fuller.filled) > statistics.median_high(len(row.cells) for row in below)
    return fuller.is_words and not is_repeat and not is_ragged


def _named(row: Record) -> int:
    """The columns that the row would name. pandas leaves the first without one."""
    return len(row.filled) + (len(row.filled) == len(row.cells) - 1 and not row.cells[0])


def _agreement(header: Header) -> float:
    """The share of the first rows that the header explains, or 0 where it may be just a value."""
    width = len(header.names)
    fitting = sum(len(row.filled) <= width <= len(row.cells) + (not header.names[-1]) for row in header.rows)
    share = (1 + fitting) / (len(header.above) + 1 + len(header.rows))
    return 0 if header.above and fitting * 2 < len(header.rows) + (len(header.above) > 1) else share


def _lone_column(rows: list[Record], separator: str) -> Header:
    at = 0
    for row, below in itertools.pairwise(rows):
        is_title = " " in row.filled[0] and below.start > row.end and below.is_words
        if not (is_title or row.filled[0].startswith(("# ", "```"))):
            break
        at += 1
    return Header(separator, rows[:at], rows[at], rows[at + 1 :])
