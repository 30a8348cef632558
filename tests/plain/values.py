"""Values as the interpreter holds them: None, bool, int, float, str, `Time`, list and dict."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np

from f3l.graph import types

SECOND = 10**9
INT_MIN = -(2**63)
INT_MAX = 2**63 - 1


class Time(int):
    """Nanoseconds since 1970."""

    @classmethod
    def parse(cls, text):
        return cls(np.datetime64(text.removesuffix("Z"), "ns").astype(np.int64))

    def datetime(self):
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=self // 1000)

    def __repr__(self):
        return f"Time({int(self)})"


class Near(float):
    """A float that the engine reaches by an algorithm of its own, and may miss by `slack`."""

    def __new__(cls, value, magnitude=None, share=1e-12):
        near = super().__new__(cls, value)
        near.slack = share * (abs(value) if magnitude is None else magnitude) + 1e-320
        return near


class Failed(Exception):
    """An input is absent or of the wrong type."""


def tidy(value):
    """NaN and overflow are null, and -0.0 is 0.0."""
    if isinstance(value, float):
        return None if math.isnan(value) else value + 0.0 if type(value) is float else value
    if isinstance(value, int) and not INT_MIN <= value <= INT_MAX:
        return None
    return value


def convert(value, type_):
    """The implicit conversions: of a bool to a number, and of an int to a float."""
    if value is None:
        return None
    if isinstance(value, list):
        return [convert(item, types.item_type(type_)) for item in value]
    if isinstance(value, dict):
        return {key: convert(item, types.item_type(type_)) for key, item in value.items()}
    return {"int": int, "float": float}[type_](value) if type_ in ("int", "float") else value


def bind(value, declared):
    """What a caller's value is under a declared type. Raises `Failed` where it doesn't fit."""
    given = type(value)
    if value is None or (given is float and math.isnan(value) and declared in ("int", "float")):
        return None
    if given is list and types.is_list(declared):
        return [bind(item, types.item_type(declared)) for item in value]
    if given is dict and types.is_map(declared):
        keys, items = types.key_type(declared), types.item_type(declared)
        return dict(sorted((bind(key, keys), bind(item, items)) for key, item in value.items()))
    if given is Time and types.value_type(declared) == "time":
        return value
    if given is int and (unit := types.epoch_unit(declared)):
        return Time(value * types.NANOSECONDS[unit])
    if given is int and declared == "float" and float(value) == value:
        return float(value)
    if given is float and declared == "int" and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    if given.__name__ == declared:
        return tidy(value)
    raise Failed
