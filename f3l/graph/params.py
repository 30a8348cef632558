"""An op's parameters: the constants that are part of a node rather than inputs to it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from f3l.base.durations import CALENDAR_UNITS
from f3l.base.limits import INT_MAX, INT_MIN, MAX_K
from f3l.graph import types

REQUIRED: Any = object()


@dataclass(frozen=True)
class Param:
    """`kind` is how the language writes it; a duration or a time is held in nanoseconds."""

    name: str
    kind: str
    wanted: str
    accepts: Callable[[Any], bool]
    default: Any = REQUIRED


def whole(name: str, low: int, high: int = INT_MAX, default: Any = REQUIRED) -> Param:
    wanted = f"a whole number from {low:,}" + (f" to {high:,}" if high < INT_MAX else "")
    return Param(name, "int", wanted, lambda x: type(x) is int and low <= x <= high, default)


def duration(name: str, low: int, default: Any = REQUIRED) -> Param:
    wanted = f"a duration {'above 0 and ' if low > 0 else ''}under 292 years, such as 7d"
    return Param(name, "duration", wanted, lambda x: type(x) is int and low <= x <= INT_MAX, default)


def text(name: str) -> Param:
    return Param(name, "str", "a name", is_name)


def optional(param: Param) -> Param:
    return Param(param.name, param.kind, param.wanted, lambda x: x is None or param.accepts(x), None)


def declared(name: str) -> Param:
    return Param(name, "str", "a type", _is_declarable)


def time_type(name: str) -> Param:
    return Param(
        name, "str", "a time type", lambda x: _is_declarable(x) and types.value_type(x) == types.TIME
    )


def is_name(value: Any) -> bool:
    return type(value) is str and value != ""


def is_literal(value: Any, type_: str) -> bool:
    """Whether `value` is a literal of the type: a Python scalar, or a tuple for a list."""
    if types.TIME in type_:
        return False
    if type_ in (types.NULL, types.list_of(types.NULL)) or types.is_declarable(type_):
        if not types.is_list(type_):
            return type_ == types.NULL if value is None else _is_scalar(value, type_)
        item = types.item_type(type_)
        return type(value) is tuple and all(x is None or _is_scalar(x, item) for x in value)
    return False


def _is_scalar(value: Any, type_: str) -> bool:
    if type_ == types.INT:
        return type(value) is int and INT_MIN <= value <= INT_MAX
    if type_ == types.FLOAT:
        return type(value) is float and math.isfinite(value)
    return (type_, type(value)) in ((types.BOOL, bool), (types.STR, str))


def _is_declarable(value: Any) -> bool:
    return type(value) is str and types.is_declarable(value)


def _is_zone(value: Any) -> bool:
    from f3l.base.zones import is_zone

    return type(value) is str and is_zone(value)


def _is_names(value: Any) -> bool:
    return type(value) is tuple and all(map(is_name, value))


def flag(name: str) -> Param:
    return Param(name, "bool", "true or false", lambda x: type(x) is bool, False)


def calendar_unit(name: str) -> Param:
    wanted = '"minute", "hour", "day", "week" or "month"'
    return Param(name, "str", wanted, lambda x: type(x) is str and x in CALENDAR_UNITS)


def _is_borders(value: Any) -> bool:
    return (
        type(value) is tuple
        and all(_is_scalar(x, types.INT) or _is_scalar(x, types.FLOAT) for x in value)
        and all(low < high for low, high in itertools.pairwise(value))
    )


K = whole("k", 1, MAX_K)
DDOF = whole("ddof", 0, default=1)
HALF_LIFE = duration("half_life", 1)
Q = Param("q", "float", "a number from 0 to 1", lambda x: type(x) is float and 0 <= x <= 1)
DISTINCT = flag("distinct")
LENGTH = duration("length", 1)
OFFSET = duration("offset", 0, default=0)
AT = Param(
    "at",
    "time",
    'ISO 8601 text, such as "2026-01-01" or "2026-01-01T09:30:00+01:00"',
    lambda x: type(x) is int and abs(x) <= INT_MAX,
)
ZONE = Param("tz", "str", 'a time zone, such as "Europe/Paris"', _is_zone, "UTC")
BORDERS = Param("borders", "list", "a list of numbers in ascending order", _is_borders)
SCOPE = Param("scope", "str", "request or candidate", lambda x: x in ("request", "candidate"))
KEYS = Param("keys", "list", "a list of columns", _is_names)
NAMES = Param("names", "list", "a list of names", _is_names)
TYPES = Param(
    "takes", "list", "a list of types", lambda x: type(x) is tuple and all(t in types.SCALARS for t in x)
)
GIVES = Param("gives", "str", "a scalar type", lambda x: x in types.SCALARS)
VALUE = Param("value", "any", "a literal", lambda x: True)  # checked against the literal's type
