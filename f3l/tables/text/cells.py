"""Text and JSON values to the canonical array of a declared type."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import warnings
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.words import show
from f3l.graph import types
from f3l.tables.convert import scalars
from f3l.tables.convert.arrays import PLAIN_ISO, all_match, from_arrow, from_plain_iso
from f3l.tables.convert.canonical import STR, arrow_type
from f3l.tables.convert.objects import each, from_nested, from_objects
from f3l.tables.convert.sifting import Sifted, sift_objects
from f3l.tables.mismatch import Unfit
from f3l.tables.text import numbers
from f3l.tables.text.spelling import Spelling, first, tidy, without
from f3l.tables.text.times import times

# The last of each are what spreadsheets save in German, French, Spanish, Italian and Portuguese.
_TRUE = ("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "verdadeiro")
_FALSE = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso")

# Forms that lose nothing as numbers: not 007, and not the digits of an id that a float would round.
_SURE_TYPES = {
    types.INT: r"^(0|-?[1-9]\d*)$",
    types.FLOAT: r"^-?(0|[1-9]\d{0,14})([.,]\d{1,20}([eE][-+]?\d\d?)?|[eE][-+]\d\d?)?$",
    types.BOOL: r"^(?i:true|false)$",
}
_PLAIN_CELLS = _SURE_TYPES | {types.FLOAT: f"{_SURE_TYPES[types.FLOAT]}|{_SURE_TYPES[types.INT]}"}
_MOST_WORDS = 16  # different cells that a sifting takes out one by one, reading the column again for each


def from_cells(text: pa.Array, declared: str, spelling: Spelling) -> pa.Array:
    """Raises `Unfit`."""
    if declared == types.STR:
        return text
    if text.null_count == len(text):
        return pa.nulls(len(text), arrow_type(declared))
    if declared == types.INT:
        return numbers.ints(text, spelling)
    if declared == types.FLOAT:
        return numbers.floats(text, spelling)
    if declared == types.BOOL:
        return _bools(tidy(text))
    if types.is_list(declared) or types.is_map(declared):
        values = each(tidy(text).to_pylist(), functools.partial(_nested, declared=declared))
        return from_json(values, declared, spelling)
    return times(text, declared, spelling)


def from_json(values: Sequence[Any], declared: str, spelling: Spelling) -> pa.Array:
    """Decoded JSON. Its text is read as a cell is: it has no times, and its keys are all text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return from_cells(from_objects(values, types.STR), declared, spelling)
    if types.is_list(declared) or types.is_map(declared):
        return from_nested(values, declared, functools.partial(from_json, spelling=spelling))
    if kinds == {float}:
        return from_arrow(from_objects(values, types.FLOAT), declared)
    if str not in kinds:
        return from_objects(values, declared)
    text = [value if isinstance(value, str) else None for value in values]
    others = [None if isinstance(value, str) else value for value in values]
    return pc.coalesce(from_objects(others, declared), from_json(text, declared, spelling))


def inferred(text: pa.Array, spelling: Spelling) -> pa.Array:
    """A column for which nothing declares a type. It stays text unless every cell plainly has another."""
    if text.null_count == len(text):
        return text
    for declared, pattern in _SURE_TYPES.items():
        if all_match(text[:100], pattern) and all_match(text, pattern):
            with contextlib.suppress(Unfit):
                return from_cells(text, declared, spelling)
    times_ = from_plain_iso(text)
    return text if times_ is None else times_


def plain_numbers(text: pa.Array) -> tuple[str, npt.NDArray[np.bool_]] | None:
    """Where half of the first cells or more plainly are numbers: their type, and flags of the others."""
    pattern = _PLAIN_CELLS[types.FLOAT]
    if (pc.mean(pc.match_substring_regex(text[:100], pattern)).as_py() or 0) < 0.5:
        return None
    others = _unlike(text, pattern)
    return types.INT if all_match(text.filter(~others), _SURE_TYPES[types.INT]) else types.FLOAT, others


def sift_cells(text: pa.Array, declared: str, spelling: Spelling, most: int | None) -> Sifted:
    """How a cell reads depends on the others, so all that are left are read together. Where many different
    ones don't fit, only those are left that plainly do. Raises `Unfit` where more than `most` don't fit."""
    flaws: dict[int, str] = {}
    tries = 0
    while True:
        try:
            return Sifted(from_cells(text, declared, spelling), flaws)
        except Unfit as unfit:
            if tries == _MOST_WORDS:
                pattern = PLAIN_ISO if declared.startswith(types.TIME) else _PLAIN_CELLS.get(declared, "$.")
                if types.epoch_unit(declared):
                    pattern += f"|{_PLAIN_CELLS[types.FLOAT]}"
                out, reason = _unlike(text, pattern), f"the cell is not plainly {scalars.named(declared)}"
            elif tries < 2 * _MOST_WORDS and text[unfit.index].is_valid:
                out, reason = (
                    np.asarray(pc.equal(text, text[unfit.index]).fill_null(False)),
                    unfit.explained(),
                )
            else:
                out, reason = (
                    np.asarray(text.is_valid()),
                    f"the cell can't be read as {scalars.named(declared)}",
                )
            if most is not None and len(flaws) + out.sum() > most:
                raise
            flaws |= dict.fromkeys(np.flatnonzero(out).tolist(), reason)
            text = without(text, pa.array(out))
        tries += 1


def sift_json(values: Sequence[Any], declared: str, spelling: Spelling, most: int | None) -> Sifted:
    """Raises `Unfit`."""
    text = from_objects([it if isinstance(it, str) else None for it in values], types.STR)
    others = [None if isinstance(it, str) else it for it in values]
    cells = sift_cells(text, declared, spelling, most)
    rest = sift_objects(others, declared, most, functools.partial(from_json, spelling=spelling))
    rows = np.arange(len(text)) + len(text) * np.asarray(text.is_null())
    return Sifted(pa.concat_arrays([cells.array, rest.array]).take(rows), cells.flaws | rest.flaws)


def _unlike(text: pa.Array, pattern: str) -> npt.NDArray[np.bool_]:
    return ~np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))


def _bools(text: pa.Array) -> pa.Array:
    places = pc.index_in(pc.ascii_lower(text), pa.array(_TRUE + _FALSE, STR))
    if (index := first(pc.and_(places.is_null(), text.is_valid()))) is not None:
        raise Unfit(f"{show(text[index].as_py())} is not a bool: write true or false, or 1 or 0", index)
    return pc.less(places, len(_TRUE))


def _nested(cell: str, declared: str) -> Any:
    is_map = types.is_map(declared)
    try:
        # As pairs, so that a key that is there twice is noticed.
        return json.loads(cell, object_pairs_hook=list) if is_map else msgspec.json.decode(cell)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)  # which takes NaN and Infinity
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return _python_literal(cell)
    example = '{"a": 1}' if is_map else "[1, 2]"
    raise Unfit(f"{show(cell)} is not {scalars.named(declared)}: write it as JSON, such as {example}")


def _python_literal(cell: str) -> Any:
    """What pandas writes for a list or a dict: ['a', 'b']."""
    with warnings.catch_warnings(action="ignore"):
        value = ast.literal_eval(cell)
    # NumPy writes ['a' 'b'], which Python would join, so the cell must be just what Python writes.
    if not isinstance(value, list | dict) or repr(value).replace(" ", "") != cell.replace(" ", ""):
        raise ValueError(cell)
    return value
