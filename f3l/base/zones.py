"""Time zones, from the tzdata package alone.

`ZoneInfo(name)` prefers the host's own tables, with which one feature would differ between hosts.
"""

from __future__ import annotations

import re
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

import tzdata

VERSION: str = tzdata.__version__

_NAME = re.compile(r"[A-Z][A-Za-z0-9_+-]*(?:/[A-Z][A-Za-z0-9_+-]*)*")


def is_zone(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.lower() in _names()


def load_zone(name: str) -> ZoneInfo:
    own = _names()[name.lower()]
    with resources.files(tzdata).joinpath(f"zoneinfo/{own}").open("rb") as file:
        return ZoneInfo.from_file(file, own)


@cache
def _names() -> dict[str, str]:
    """By their lower case: a file system that ignores case once let such names into stored configs."""
    names = resources.files(tzdata).joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in names}
