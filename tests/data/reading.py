"""Short ways to read a column in a test."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

import f3l
from f3l.tables.convert.canonical import TIME, arrow_type
from f3l.tables.intake import Mismatch, as_table


def ns(*parts, extra=0):
    """Nanoseconds since 1970 of a UTC time."""
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**9 + extra


def values(source, declared, name="x"):
    """The column as Python values, with times as nanoseconds."""
    array = as_table(source, "source s").column(name, declared)
    array.validate(full=True)
    assert array.type == arrow_type(declared)
    return (array.view(pa.int64()) if array.type == TIME else array).to_pylist()


def refusal(source, declared="int", name="x", error=Mismatch):
    with pytest.raises(error) as raised:
        values(source, declared, name)
    return str(raised.value)


def malformed(source):
    return refusal(source, error=f3l.InputError)
