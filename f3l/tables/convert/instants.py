"""One time, in any form, as nanoseconds since 1970 in UTC."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np

from f3l.base.durations import DAY, SECOND, UNITS
from f3l.base.limits import INT_MAX
from f3l.base.words import show
from f3l.graph.types import NANOSECONDS
from f3l.tables.mismatch import Unfit

OUT_OF_RANGE = "is outside the range of a time, 1677-09-22 to 2262-04-11"

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_DAY = EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_NUMPY_TICKS = {"W": UNITS["w"], "D": DAY, "h": UNITS["h"], "m": UNITS["m"], **NANOSECONDS}
_NUMPY_PARTS = {"ps": 10**3, "fs": 10**6, "as": 10**9}  # ticks in a nanosecond

OFFSET = r"(?P<sign>[+-])(?P<zone_hours>\d\d?)(?::?(?P<zone_minutes>\d\d))?"
_ISO = re.compile(
    r"(?P<year>\d{4})(?P<dash>-|(?=\d{4}T))(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
    r"(?:[T ](?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    rf" ?(?:Z|UTC|{OFFSET})?)?",
    re.ASCII | re.IGNORECASE,
)


def in_range(nanoseconds: int, value: object) -> int:
    if abs(nanoseconds) > INT_MAX:
        raise Unfit(f"{show(value)} {OUT_OF_RANGE}")
    return nanoseconds


def from_date(value: date) -> int:
    """A date is its midnight, and a datetime without a zone is in UTC."""
    if not isinstance(value, datetime):
        return in_range((value.toordinal() - EPOCH_DAY) * DAY, value)
    if hasattr(value, "to_datetime64"):  # pandas, which has nanoseconds
        return from_numpy(value.to_datetime64())
    aware = value.replace(tzinfo=UTC) if value.utcoffset() is None else value
    return in_range((aware - EPOCH) // _MICROSECOND * 1000, value)


def from_numpy(value: np.datetime64) -> int:
    # NumPy's own change of unit wraps around silently, so the arithmetic is Python's.
    unit, step = np.datetime_data(value.dtype)
    ticks = int(value.astype(np.int64)) * step
    if unit in ("Y", "M"):
        in_range(ticks * 28 * DAY, value)
        return from_numpy(value.astype("datetime64[D]"))
    if unit in _NUMPY_PARTS:
        if ticks % _NUMPY_PARTS[unit]:
            raise Unfit(f"{show(value)} is finer than a nanosecond")
        return in_range(ticks // _NUMPY_PARTS[unit], value)
    return in_range(ticks * _NUMPY_TICKS[unit], value)


def from_epoch(number: int | Decimal, unit: str | None) -> int:
    if unit is None:
        raise Unfit(
            f"{show(number)} is a number, not a time: if it counts from 1970, "
            "declare the unit, as time(s), time(ms), time(us) or time(ns)"
        )
    if isinstance(number, Decimal) and number.adjusted() < -20:
        return 0  # and 1e-999999999 never becomes a fraction
    if -INT_MAX <= number <= INT_MAX:
        exact = number if isinstance(number, int) else Fraction(number)
        nanoseconds = round(exact * NANOSECONDS[unit])
        if abs(nanoseconds) <= INT_MAX:
            return nanoseconds
    raise Unfit(f"{show(number)} is outside the range of a time({unit}), 1677 to 2262: is the unit right?")


def from_iso(text: str) -> int | None:
    """None where the text is not in ISO 8601 form."""
    match = _ISO.fullmatch(text)
    if match is None:
        return None
    year, month, day, hour = (int(match[part] or 0) for part in ("year", "month", "day", "hour"))
    minute, second = int(match["minute"] or 0), int(match["second"] or 0)
    fraction = (match["fraction"] or "").rstrip("0")
    zone_hours, zone_minutes = int(match["zone_hours"] or 0), int(match["zone_minutes"] or 0)
    try:
        days = date(year, month, day).toordinal() - EPOCH_DAY
    except ValueError:
        raise Unfit(f"{show(text)} is no day of the calendar") from None
    is_day_end = hour == 24 and not (minute or second or fraction)
    if (hour > 23 and not is_day_end) or minute > 59 or second > 59 or zone_hours > 23 or zone_minutes > 59:
        raise Unfit(f"{show(text)} is no time of day")
    if len(fraction) > 9:
        raise Unfit(f"{show(text)} is finer than a nanosecond")
    offset = (zone_hours * 60 + zone_minutes) * (-1 if match["sign"] == "-" else 1)
    seconds = (hour * 60 + minute - offset) * 60 + second
    return in_range(days * DAY + seconds * SECOND + int(fraction.ljust(9, "0")), text)
