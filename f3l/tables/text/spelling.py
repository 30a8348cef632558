"""What is known of how a file writes its values, and the Arrow steps that every type's reader shares."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from f3l.tables.convert.canonical import STR
from f3l.tables.mismatch import Unfit

# In any case. "-" is not among them: accountants write it for zero.
NULL_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "\\n")


@dataclass(frozen=True)
class Spelling:
    dates: str | None = None  # the user's options
    decimal: str | None = None
    separator: str | None = None
    marks_nearby: Callable[[], Collection[str]] = tuple  # the decimal marks that the file's columns show


def tidy(text: pa.Array) -> pa.Array:
    """The cells without the spaces around them, and null for each word that means it."""
    text = pc.utf8_trim_whitespace(text)
    return without(text, pc.is_in(pc.ascii_lower(text), pa.array(NULL_WORDS, STR)))


def without(text: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted, pa.scalar(None, STR), text) if pc.any(unwanted).as_py() else text


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """For each cell, whether all of it has the pattern. Null for a null."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def first(flags: pa.Array, wanted: bool = True) -> int | None:
    index: int = flags.index(wanted).as_py()
    return None if index < 0 else index


def each_distinct(text: pa.Array, rule: Callable[[str], Any], type_: pa.DataType) -> pa.Array:
    """A Python rule's result for each cell, at one call for each different text. Raises `Unfit`."""
    encoded = text.dictionary_encode()  # in order of appearance, so the first bad cell is the one blamed
    results: list[Any] = []
    try:
        for cell in encoded.dictionary.to_pylist():
            results.append(rule(cell))
    except Unfit as unfit:
        raise unfit.at(encoded.indices.index(len(results)).as_py()) from None
    return pa.array(results, type_).take(encoded.indices)
