"""What the verdicts on one release's changes mean for each other."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from f3l.base.words import listed, show
from f3l.release.records import FAILED, NEEDS_APPROVAL, WAITING, Check

GATE = "together"

_MOST_NAMED = 5


def bind(verdicts: Mapping[str, tuple[Check, ...]]) -> dict[str, tuple[Check, ...]]:
    """The verdicts on changes that go together: all are rejected, all wait, or all pass."""
    own = {name: tuple([it for it in checks if it.gate != GATE]) for name, checks in verdicts.items()}
    for result in (FAILED, NEEDS_APPROVAL):
        if causes := {name for name, checks in own.items() if any(it.result == result for it in checks)}:
            if result == FAILED:
                shared = stopped_by(causes, "rejected")
            else:
                shared = Check(GATE, WAITING, f"it ships with the approval of {named(causes)}")
            return {name: checks if name in causes else (*checks, shared) for name, checks in own.items()}
    return own


def stopped_by(names: Collection[str], state: str) -> Check:
    return Check(GATE, FAILED, f"{named(names)} {'is' if len(names) == 1 else 'are'} {state}, so none ships")


def named(names: Collection[str]) -> str:
    return listed([show(name) for name in sorted(names)], _MOST_NAMED)
