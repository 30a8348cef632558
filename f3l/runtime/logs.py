"""What goes wrong in requests, named without users' data, and logged at a bounded rate."""

from __future__ import annotations

import logging
import time
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from f3l.base.words import printable
from f3l.graph.node import Node
from f3l.plan.planner import Plan

STAND_IN = "\0"  # starts the name of a field that stands in for an unavailable feature

_QUIET_SECONDS = 60.0


class Culprit(NamedTuple):
    """An input that failed. Its name comes from the definitions, so there are only so many."""

    kind: str
    name: str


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


stores = Throttled("f3l.store", logging.WARNING)
_requests = Throttled("f3l.request", logging.INFO)


def log_failures(plan: Plan, causes: Mapping[int, str]) -> None:
    if _requests.logger.isEnabledFor(_requests.level):
        for culprit, cause in {culprit_of(plan.nodes[node - 1]): it for node, it in causes.items()}.items():
            _requests.log(culprit, "%s %s failed: %s", culprit.kind, printable(culprit.name), cause)


def culprit_of(node: Node) -> Culprit:
    """For a node that failed by itself."""
    if node.op == "field":
        scope, name, _ = node.params
        return (
            Culprit("config", name[1:]) if name.startswith(STAND_IN) else Culprit("field", f"{scope}.{name}")
        )
    if node.op == "extern":
        return Culprit("extern", f"{node.params[0]}@{node.params[1]}")
    source = node
    while source.op != "source":
        source = source.inputs[0]
    if node.op == "column":
        return Culprit("column", f"{source.params[0]}.{node.params[0]}")
    return Culprit("source" if node is source else "retention", source.params[0])
