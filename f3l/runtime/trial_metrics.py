"""The metrics of an engine's trials. Their labels are a feature and a version, and never a unit."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from f3l.base.turns import in_turns
from f3l.base.words import printable
from f3l.runtime.trials import Arm, Trial
from f3l.runtime.usage import Flags

if TYPE_CHECKING:
    import prometheus_client as client

Labels = tuple[str, str, str]


class TrialMeter:
    """A request notes its arm, and `flush` adds the notes up. No note holds on to a plan."""

    def __init__(
        self, name: str, shares: client.Gauge, requests: client.Counter, not_ready: client.Counter
    ) -> None:
        self._name = name
        self._shares, self._requests, self._not_ready = shares, requests, not_ready
        self._notes: deque[tuple[Sequence[Trial], Flags, tuple[str, ...]]] = deque()
        self._shown: Sequence[Trial] = []

    def note(self, arm: Arm, not_ready: tuple[str, ...]) -> None:
        self._notes.append((arm.all, arm.is_got, not_ready))

    def flush(self, present: Sequence[Trial]) -> None:
        """`present` are the engine's trials now."""
        notes = [self._notes.popleft() for _ in range(len(self._notes))]
        for trials in {id(it): it for it, _, _ in notes}.values():
            requests, failures = np.zeros(len(trials), np.int64), Counter[tuple[str, ...]]()
            for own, is_got, not_ready in in_turns(notes):
                if own is trials:
                    requests += is_got
                    failures[not_ready] += 1
            failed = Counter[str]()
            for names, count in in_turns(failures.items()):
                failed.update(dict.fromkeys(names, count))
            for at in in_turns(np.flatnonzero(requests).tolist()):
                labels = self._labels(trials[at])
                self._requests.labels(*labels).inc(int(requests[at]))
                self._not_ready.labels(*labels).inc(failed[trials[at].name])
        if present is not self._shown:
            self._show(present)

    def _show(self, present: Sequence[Trial]) -> None:
        shares = {self._labels(trial): trial.share for trial in in_turns(present)}
        for labels, share in in_turns(shares.items()):
            self._shares.labels(*labels).set(share)
        for trial in in_turns(self._shown):
            if (labels := self._labels(trial)) not in shares:
                self._shares.labels(*labels).set(0)
                if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:  # there a series can't be removed
                    self._shares.remove(*labels)
        self._shown = present

    def _labels(self, trial: Trial) -> Labels:
        return self._name, printable(trial.name), str(trial.version)
