"""Calling the host program's functions, between two segments of the walk."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.words import first_line, printable
from f3l.graph import types
from f3l.plan.inputs import Extern
from f3l.tables.intake import as_table
from f3l.tables.mismatch import Mismatch
from f3l.tables.reader import Reader

Functions = Mapping[str, Callable[..., Any]]


def checked(functions: Functions | None) -> Functions:
    if not isinstance(functions, Mapping | None):
        raise InputError(
            f'functions must be a dict of "name@version" to callable, not {type(functions).__name__}'
        )
    for key, function in (functions or {}).items():
        if not isinstance(key, str) or not re.fullmatch(r".+@[0-9]+", key, re.DOTALL):
            raise InputError(f'a key of functions must be "name@version", such as "embed@1", not {key!r}')
        if not callable(function):
            raise InputError(f"functions[{key!r}] must be callable, not {type(function).__name__}")
    return dict(functions or {})


def call(run: core.Run, extern: Extern, function: Callable[..., Any]) -> None:
    """Supplies the extern's value. Raises `Mismatch` with the cause where it has none."""
    rows = run.rows if extern.result.per_row else 1
    arguments = [_argument(run, operand, rows) for operand in extern.operands]
    present = ~np.logical_or.reduce([nulls for nulls, _ in arguments])
    count = int(np.count_nonzero(present))
    if not count:
        run.supply_nulls(extern.result)
        return
    label = f"extern {printable(extern.key)}"
    try:
        returned = function(*(values if count == rows else values[present] for _, values in arguments))
    except Exception as error:
        raise Mismatch(f"{label} raised {type(error).__name__}: {first_line(error)}") from error
    try:
        reader = Reader({"result": returned}, label)
    except InputError:
        raise Mismatch(f"{label} must return an array, not {type(returned).__name__}") from None
    if reader.rows != count:
        raise Mismatch(f"{label} returned {reader.rows:,} values for {count:,} rows")
    type_, memory = extern.result.type, run.memory
    if count == rows:
        column = reader.read("result", type_.name, memory, memory)
    else:
        values = as_table({"result": returned}, label).column("result", type_.name)
        spread = values.take(pa.array(np.cumsum(present) - 1, mask=~present))
        column = core.read_array(spread, type_, memory, memory)
    run.supply(extern.result, column)


def _argument(run: core.Run, place: core.Place, rows: int) -> tuple[npt.NDArray[np.bool_], npt.NDArray[Any]]:
    """Which rows are null, and the values."""
    if place.type.name == types.STR:
        texts = np.array(run.value(place) if place.per_row else [run.value(place)], object)
        return np.array([text is None for text in texts], bool), texts
    nulls, values = run.export(place, rows)
    return nulls, values.view("datetime64[ns]") if place.type.name == types.TIME else values
