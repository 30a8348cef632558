"""Types, held as the text that the language and a config spell them with.

A *declared* type may give a time's epoch unit, as in `time(ms)`. A node's type never does.
"""

from __future__ import annotations

import re

BOOL = "bool"
INT = "int"
FLOAT = "float"
STR = "str"
TIME = "time"
NULL = "null"  # of the literal, until an op gives it another
EVENTS = "events"
GROUPS = "groups"

SCALARS = (BOOL, INT, FLOAT, STR, TIME)
SELECTIONS = (EVENTS, GROUPS)  # of a source or a step
NUMERIC = (BOOL, INT, FLOAT, NULL)
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_UNIT = r"\((s|ms|us|ns)\)"
_SCALAR = rf"(?:bool|int|float|str|time(?:{_UNIT})?)"
_DECLARED = re.compile(rf"{_SCALAR}|list\[{_SCALAR}\]|map\[{_SCALAR}, {_SCALAR}\]")


def list_of(item: str) -> str:
    return f"list[{item}]"


def map_of(key: str, item: str) -> str:
    return f"map[{key}, {item}]"


def is_list(type_: str) -> bool:
    return type_.startswith("list[")


def is_map(type_: str) -> bool:
    return type_.startswith("map[")


def item_type(type_: str) -> str:
    """The type of a list's items or of a map's values."""
    return type_[type_.index("[") + 1 : -1].rpartition(", ")[2]


def key_type(type_: str) -> str:
    """The type of a map's keys."""
    return type_[len("map[") : type_.index(", ")]


def is_declarable(type_: str) -> bool:
    """Whether a field or a column may have this type."""
    return _DECLARED.fullmatch(type_) is not None


def value_type(declared: str) -> str:
    """The type of the values that an input of the declared type gives."""
    return re.sub(_UNIT, "", declared) if "(" in declared else declared


def epoch_unit(declared: str) -> str | None:
    """The unit of a scalar `time(unit)`, or None for any other scalar type."""
    return declared[len("time(") : -1] if declared.startswith("time(") else None
