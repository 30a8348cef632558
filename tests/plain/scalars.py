"""A twin for each operator and function. It takes the operands, then the parameters by name."""

import math
import operator
import re
import struct
from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

import xxhash

from tests.plain.values import SECOND, Near, Time, tidy


def strict(function):
    """Null where any operand is."""
    return lambda *operands, **params: None if None in operands else function(*operands, **params)


def moved(time, seconds):
    return Time(time + round(seconds * 1e9)) if math.isfinite(seconds * 1e9) else None


def add(a, b):
    if isinstance(a, Time):
        return moved(a, b)
    return moved(b, a) if isinstance(b, Time) else a + b


def subtract(a, b):
    if isinstance(b, Time):
        return float(a - b) / 1e9
    return moved(a, -b) if isinstance(a, Time) else a - b


def power(a, b):
    if (a == 0 and b < 0) or (a < 0 and math.isfinite(b) and not b.is_integer()):
        return None
    try:
        return math.pow(a, b)
    except OverflowError:
        return -math.inf if a < 0 and b % 2 == 1 else math.inf


def exp(x):
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf


def to_whole(function):
    return lambda x: type(x)(function(x)) if math.isfinite(x) else x


def round_(x, digits):
    scale = 10.0**digits
    return x if type(x) is int or abs(x * scale) >= 2**52 else round(x * scale) / scale


def int_(x):
    if isinstance(x, str):
        return int(x) if re.fullmatch(r"[+-]?[0-9]+", x) else None
    return int(x) if math.isfinite(x) else None


def float_(x):
    number = r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)"
    return None if isinstance(x, str) and not re.fullmatch(number, x) else float(x)


def index(container, key):
    if isinstance(container, dict):
        return container.get(key)
    return container[key] if -len(container) <= key < len(container) else None


def total(terms):
    """Left to right, where the built-in `sum` compensates from Python 3.12 on."""
    result = 0.0
    for term in terms:
        result += term
    return result


def dot(a, b):
    if isinstance(a, dict):
        common = sorted(a.keys() & b.keys())
        a, b = [a[key] for key in common], [b[key] for key in common]
    if len(a) != len(b) or None in a or None in b:
        return None
    return tidy(total(map(operator.mul, a, b)))


def cosine(a, b):
    ab, aa, bb = dot(a, b), dot(a, a), dot(b, b)
    return None if None in (ab, aa, bb) else divide(ab, math.sqrt(aa) * math.sqrt(bb))


def divide(a, b):
    return a / b if b else None


def overlap(a, b):
    return len((set(a) & set(b)) - {None})


def tagged_bytes(value):
    if isinstance(value, str):
        return b"s" + value.encode()
    tag, layout = {bool: (b"b", "?"), int: (b"i", "<q"), float: (b"f", "<d"), Time: (b"t", "<q")}[type(value)]
    return tag + struct.pack(layout, value)


@strict
def hash_(*operands, buckets, seed):
    for at, operand in enumerate(operands):
        if isinstance(operand, list):
            before, after = operands[:at], operands[at + 1 :]
            return [hash_(*before, item, *after, buckets=buckets, seed=seed) for item in operand]
    for operand in operands:
        seed = xxhash.xxh64_intdigest(tagged_bytes(operand), seed)
    return seed % (buckets or 2**63)


@cache
def _zone(name):
    with resources.files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file)


def local(time, tz):
    return time.datetime().astimezone(_zone(tz))


def _clock(second, tz):
    return datetime.fromtimestamp(second, _zone(tz))


def _first_second(low, high, holds):
    return low + bisect_left(range(low, high), True, key=holds)


def truncate(time, unit, tz):
    second = time // SECOND
    clock = _clock(second, tz)
    if unit in ("minute", "hour"):
        start = second - clock.second - 60 * clock.minute * (unit == "hour")
        start = _first_second(start, second, lambda it: _clock(it, tz).utcoffset() == clock.utcoffset())
        return Time(start * SECOND)
    day = clock.date() - timedelta({"day": 0, "week": clock.weekday(), "month": clock.day - 1}[unit])
    midnight = datetime(day.year, day.month, day.day, tzinfo=_zone(tz))
    # The two differ where the clocks skip midnight, or show it twice.
    early, late = sorted(int(midnight.replace(fold=fold).timestamp()) for fold in (0, 1))
    start = _first_second(early, min(late, second), lambda it: _clock(it, tz).date() >= day)
    begins_again = late <= second and _clock(late - 1, tz).date() < day
    return Time((late if begins_again else start) * SECOND)


def of_angle(function):
    return lambda x: function(x) if math.isfinite(x) else None


def distance_km(lat1, lon1, lat2, lon2):
    if max(abs(lat1), abs(lat2)) > 90 or not math.isfinite(lon2 - lon1):
        return None
    north, east = math.sin(math.radians(lat2 - lat1) / 2), math.sin(math.radians(lon2 - lon1) / 2)
    haversine = north * north + math.cos(math.radians(lat1)) * math.cos(math.radians(lat2)) * (east * east)
    return 2 * 6371.0088 * math.asin(math.sqrt(min(haversine, 1)))


_STRICT = {
    "add": add,
    "subtract": subtract,
    "shift": lambda time, by: Time(time + by),
    "multiply": operator.mul,
    "divide": divide,
    "floor_divide": lambda a, b: a // b if b else None,
    "modulo": lambda a, b: a % b if b else None,
    "power": power,
    "negate": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "not": operator.not_,
    "in": lambda x, items: True if x in items else None if None in items else False,
    "map": lambda keys, items: dict(zip(keys, items, strict=True)),
    "index": index,
    "abs": abs,
    "log": lambda x: math.log(x) if x > 0 else None,
    "log1p": lambda x: Near(math.log1p(x)) if x > -1 else None,
    "exp": exp,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else None,
    "sin": of_angle(math.sin),
    "cos": of_angle(math.cos),
    "distance_km": distance_km,
    "floor": to_whole(math.floor),
    "ceil": to_whole(math.ceil),
    "round": round_,
    "min": min,
    "max": max,
    "clip": lambda x, low, high: min(max(x, low), high),
    "int": int_,
    "float": float_,
    "str": lambda x: str(x).lower() if isinstance(x, bool) else str(x),
    "bucketize": lambda x, borders: sum(border < x for border in borders),
    "hour": lambda time, tz: local(time, tz).hour,
    "weekday": lambda time, tz: local(time, tz).weekday(),
    "day": lambda time, tz: local(time, tz).day,
    "month": lambda time, tz: local(time, tz).month,
    "year": lambda time, tz: local(time, tz).year,
    "epoch": lambda time: time / SECOND,
    "time": lambda at: Time(at),
    "truncate": truncate,
    "lower": lambda text: "".join(map(str.lower, text)),
    "starts_with": str.startswith,
    "contains": operator.contains,
    "split": lambda text, separator: text.split(separator) if separator else list(text),
    "len": len,
    "take": lambda items, n: items[:n] if n >= 0 else None,
    "index_of": lambda items, x: items.index(x) if x in items else None,
    "overlap": overlap,
    "jaccard": lambda a, b: divide(overlap(a, b), len({*a, *b} - {None})),
    "dot": dot,
    "cosine": cosine,
    "keys": list,
    "values": lambda map_: list(map_.values()),
}

SCALARS = {
    **{op: strict(twin) for op, twin in _STRICT.items()},
    "and": lambda *all_: False if False in all_ else None if None in all_ else True,
    "or": lambda *all_: True if True in all_ else None if None in all_ else False,
    "if": lambda condition, a, b: a if condition else b,
    "list": lambda *items: list(items),
    "is_null": lambda x: x is None,
    "coalesce": lambda *all_: next((x for x in all_ if x is not None), None),
    "hash": hash_,
}
