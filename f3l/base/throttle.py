"""Logging at a bounded rate."""

from __future__ import annotations

import logging
import time
from collections.abc import Hashable

_QUIET_SECONDS = 60.0


class Throttled:
    """Logs at most one line a minute on each subject."""

    def __init__(self, name: str, level: int) -> None:
        self.logger = logging.getLogger(name)
        self.level = level
        self._subjects: dict[Hashable, tuple[float, int]] = {}  # when it may speak again; lines held back

    def log(self, subject: Hashable, message: str, *arguments: object) -> None:
        now = time.monotonic()
        until, held = self._subjects.get(subject, (now, 0))
        if now < until:
            self._subjects[subject] = until, held + 1
            return
        self._subjects[subject] = now + _QUIET_SECONDS, 0
        more = f" (and {held:,} more times since the last such line)" if held else ""
        self.logger.log(self.level, message + more, *arguments)
