"""Units: what a trial is shared out among, such as users. Their hash is frozen: see docs/trials.md."""

from __future__ import annotations

import contextlib
import logging
import math
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa

from f3l.base.errors import InputError
from f3l.base.limits import INT_MAX
from f3l.base.throttle import Throttled
from f3l.base.words import show
from f3l.tables.convert.scalars import is_null
from f3l.tables.values import Text

_LARGEST = 10**100

_unusable = Throttled("f3l.request", logging.WARNING)


def check_field(field: object) -> None:
    """A path, as the language writes it, is no key of a request: it would put nobody in a trial."""
    if not (isinstance(field, str) and field) or field.startswith(("request.", "candidate.")):
        raise InputError(f'unit is the name of a request field, such as "user_id", not {show(field)}')


def text_of(unit: object, field: str) -> bytes | None:
    """What is hashed. None for a null, and for a value that has no such text, which is logged.

    A number goes by its digits, so that a unit is the same whether a caller has parsed it or not.
    """
    if isinstance(unit, pa.Scalar):
        with contextlib.suppress(OverflowError, ValueError):  # such as a time that Python can't hold
            unit = unit.as_py()
    if isinstance(unit, str):
        return str.encode(unit, errors="surrogatepass")
    if is_null(unit):
        return None
    if (whole := _whole(unit)) is not None:
        return b"%d" % whole
    if isinstance(unit, bytes | bytearray):
        return bytes(unit)
    if isinstance(unit, UUID):
        return str(unit).encode()
    if isinstance(unit, Text):
        return text_of(unit.text or None, field)
    message = (
        "a request is in no trial: its unit %s is a %s, and must be a whole number, text, bytes or a UUID"
    )
    _unusable.log(field, message, show(field), type(unit).__name__)
    return None


def _whole(unit: object) -> int | None:
    if isinstance(unit, np.integer | np.floating) and not isinstance(unit, np.timedelta64):
        unit = unit.item()
    if isinstance(unit, int | float | Decimal) and not isinstance(unit, bool) and -_LARGEST < unit < _LARGEST:
        return int(unit) if int(unit) == unit else None
    return None


def greatest_hash(share: float) -> int:
    """That of the units within the share: -1 where there are none."""
    return min(math.ceil(min(share, 1) * 2**63) - 1, INT_MAX) if share > 0 else -1
