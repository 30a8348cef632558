"""The one Arrow layout of each declared type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from f3l.base.words import show
from f3l.graph import types
from f3l.tables.mismatch import Unfit

BOOL = pa.bool_()
INT = pa.int64()
FLOAT = pa.float64()
STR = pa.large_string()
TIME = pa.timestamp("ns", "UTC")

_SCALARS = {types.BOOL: BOOL, types.INT: INT, types.FLOAT: FLOAT, types.STR: STR, types.TIME: TIME}

Convert = Callable[[Any, str], pa.Array]  # (values, declared type) to the canonical array


@functools.cache
def arrow_type(declared: str) -> pa.DataType:
    if types.is_list(declared):
        return pa.large_list(arrow_type(types.item_type(declared)))
    if types.is_map(declared):
        return pa.map_(arrow_type(types.key_type(declared)), arrow_type(types.item_type(declared)))
    return _SCALARS[types.value_type(declared)]


def join(arrays: Sequence[pa.Array], declared: str) -> pa.Array:
    """Canonical arrays, end to end."""
    if not arrays:
        return pa.array([], arrow_type(declared))
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


class Nesting:
    """How flat items divide into rows of lists or maps. A length of -1 is a null row."""

    def __init__(self, lengths: npt.ArrayLike) -> None:
        counts = np.asarray(lengths, np.int64)
        nulls = counts < 0
        self._nulls = pa.array(nulls) if nulls.any() else None
        self._offsets = np.concatenate([[0], np.cumsum(np.maximum(counts, 0))])

    def convert(self, convert: Convert, flat: Any, declared: str, role: str) -> pa.Array:
        """Convert the flat items, blaming a bad one on its row."""
        try:
            return convert(flat, declared)
        except Unfit as unfit:
            reason = f"the {role} {unfit.reason}"
            raise Unfit(reason, self._row_of(unfit.index), unfit.is_unreadable) from None

    def lists(self, items: pa.Array) -> pa.Array:
        return pa.LargeListArray.from_arrays(pa.array(self._offsets), items, mask=self._nulls)

    def maps(self, keys: pa.Array, items: pa.Array) -> pa.Array:
        self._check_keys(keys)
        # An offset that is null makes its row null; the last belongs to no row.
        nulls = None if self._nulls is None else np.append(np.asarray(self._nulls), False)
        return pa.MapArray.from_arrays(pa.array(self._offsets, pa.int32(), mask=nulls), keys, items)

    def _check_keys(self, keys: pa.Array) -> None:
        if keys.null_count:
            raise Unfit("a map's key can't be null", self._row_of(keys.is_null().index(True).as_py()))
        # Adding zero turns -0.0 into 0.0, which is the same key.
        encoded = (pa.array(keys.to_numpy() + 0.0) if keys.type == FLOAT else keys).dictionary_encode()
        rows = np.repeat(np.arange(len(self._offsets) - 1), np.diff(self._offsets))
        pairs = rows * len(encoded.dictionary) + encoded.indices.to_numpy()
        order = np.argsort(pairs, kind="stable")
        repeats = order[1:][np.diff(pairs[order]) == 0]
        if len(repeats):
            first = int(repeats.min())
            key = keys[first].value if keys.type == TIME else keys[first].as_py()
            shown = show(np.datetime64(key, "ns") if keys.type == TIME else key)
            raise Unfit(f"the map has the key {shown} twice", int(rows[first]))

    def _row_of(self, item: int) -> int:
        return int(np.searchsorted(self._offsets, item, side="right")) - 1
