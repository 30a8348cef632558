"""Unicode's lower case, as the constant lists that a kernel takes."""

from __future__ import annotations

from functools import cache

_LAST_CASED = 0x1FFFF


@cache
def capitals() -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The UTF-8 of each capital beyond ASCII, as an ascending number; and its lower case."""
    letters = [letter for letter in map(chr, range(0x80, _LAST_CASED)) if letter.lower() != letter]
    return tuple(int.from_bytes(letter.encode()) for letter in letters), tuple(map(str.lower, letters))
