"""`Deadline`: when a store stops waiting."""

from __future__ import annotations

import time
from typing import Self


class Deadline(float):
    """The moment, by `time.monotonic`, that is so many `seconds` after it was made, or the `left` of them.

    A message names those seconds, and not what was left of them, so that one outage has one cause.
    """

    __slots__ = ("seconds",)
    seconds: float

    def __new__(cls, seconds: float, left: float | None = None) -> Self:
        deadline = float.__new__(cls, time.monotonic() + (seconds if left is None else left))
        deadline.seconds = seconds
        return deadline
