"""Facts that kernels take as constant lists: a zone's offsets, and Unicode's lower case."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import cache

from f3l.base.zones import load_zone

_FIRST_CHANGE = -4_102_444_800  # 1840: no zone left its local mean time before
_LAST_SECOND = 2**63 // 10**9
_STEP = 2 * 86_400  # no offset has held for less
_LAST_CASED = 0x1FFFF


@cache
def zone_offsets(name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The epoch seconds at which the offset changes; and the offset before any, and after each."""
    if name == "UTC":
        return (), (0,)
    zone = load_zone(name)

    def offset_at(second: int) -> timedelta:
        return datetime.fromtimestamp(second, zone).utcoffset() or timedelta()

    changes, offsets = [], [offset_at(_FIRST_CHANGE)]
    for after in range(_FIRST_CHANGE, _LAST_SECOND + _STEP, _STEP):
        before = after - _STEP
        if offset_at(after) != offsets[-1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset_at(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset_at(after))
    return tuple(changes), tuple(offset // timedelta(seconds=1) for offset in offsets)


@cache
def capitals() -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The UTF-8 of each capital beyond ASCII, as an ascending number; and its lower case."""
    letters = [letter for letter in map(chr, range(0x80, _LAST_CASED)) if letter.lower() != letter]
    return tuple(int.from_bytes(letter.encode()) for letter in letters), tuple(map(str.lower, letters))
