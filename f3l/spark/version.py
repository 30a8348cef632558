"""The oldest Spark that f3l runs on. It imports no PySpark, so that it can speak of any."""

from __future__ import annotations

from f3l.base.errors import Error

_OLDEST = 4  # the first with `applyInArrow`


def refuse_old(what: str, version: str) -> None:
    major = version.partition(".")[0]
    if major.isdecimal() and int(major) < _OLDEST:
        raise Error(f"f3l.spark needs Spark {_OLDEST} or later, and {what} is {version}")
