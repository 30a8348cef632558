"""*Sifting* a column: reading the values that fit a type, and saying of each other one why it doesn't."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from f3l.base.turns import give_way
from f3l.tables.convert.arrays import from_arrow
from f3l.tables.convert.canonical import Convert, join
from f3l.tables.convert.objects import from_objects
from f3l.tables.mismatch import Unfit

_RUN = 256  # values that are tried at once


class Sifted(NamedTuple):
    """A canonical array, with a null for each value that doesn't fit; and the reasons, by their rows."""

    array: pa.Array
    flaws: dict[int, str]

    def unfit(self) -> npt.NDArray[np.bool_]:
        flags = np.zeros(len(self.array), bool)
        flags[list(self.flaws)] = True
        return flags


def sift_objects(
    values: Sequence[Any], declared: str, most: int | None, convert: Convert = from_objects
) -> Sifted:
    """Raises `Unfit` where more than `most` don't fit."""
    return _sifted(values, declared, most, convert, convert)


def sift_arrow(array: pa.Array, declared: str, most: int | None) -> Sifted:
    """Raises `Unfit` where more than `most` don't fit."""
    is_opaque = isinstance(array, pa.ExtensionArray)  # as a Python value, a period would pass for an int
    return _sifted(array, declared, most, from_arrow, _from_extensions if is_opaque else from_objects)


def end_to_end(parts: Iterable[Sifted], declared: str) -> Sifted:
    arrays, flaws, first = [], dict[int, str](), 0
    for array, own in parts:
        arrays.append(array)
        flaws.update((first + row, reason) for row, reason in own.items())
        first += len(array)
    return Sifted(join(arrays, declared), flaws)


def _sifted(values: Any, declared: str, most: int | None, by_run: Convert, by_value: Convert) -> Sifted:
    arrays, flaws = [], dict[int, str]()
    for start in range(0, len(values), _RUN):
        give_way()
        run = values[start : start + _RUN]
        try:
            arrays.append(by_run(run, declared))
        except Unfit:
            items = list(run)
            for at, item in enumerate(items):
                try:
                    by_value([item], declared)
                except Unfit as unfit:
                    items[at], flaws[start + at] = None, unfit.explained()
                    if most is not None and len(flaws) > most:
                        raise
            arrays.append(by_value(items, declared))
    return Sifted(join(arrays, declared), flaws)


def _from_extensions(items: Sequence[Any], declared: str) -> pa.Array:
    parts = [
        from_objects([None], declared)
        if it is None or not it.is_valid
        else from_arrow(it.type.wrap_array(pa.repeat(it.value, 1)), declared)
        for it in items
    ]
    return join(parts, declared)
