"""How long a store keeps a source's events, by the wall clock."""

from __future__ import annotations

import re
import time
from collections.abc import Container, Mapping, Sequence
from datetime import timedelta

from f3l.base.durations import SECOND, UNITS, duration
from f3l.base.errors import InputError
from f3l.base.limits import INT_MAX
from f3l.base.words import show
from f3l.graph.analysis import ENDLESS

# A request may lie this far in the past and still have the whole retention. Events are dropped only
# after twice as long, so that hosts' clocks may differ by as much again.
GRACE = 300 * SECOND

_MICROSECOND = timedelta(microseconds=1)
_FOR_A_LOOKUP = ": a lookup needs a source that is static, or kept for ever"

Retention = Mapping[str, timedelta | str | None]


def checked(retention: Retention | None) -> dict[str, timedelta | None]:
    """None keeps a source for ever. Raises `InputError`."""
    if not isinstance(retention, Mapping | None) or not all(isinstance(key, str) for key in retention or ()):
        raise InputError('retention must be a dict of source name to duration, such as {"ads": "30d"}')
    return {source: _span(source, given) for source, given in (retention or {}).items()}


def of_store(retention: object) -> dict[str, timedelta | None]:
    """From the attribute of a user's store, which may have any `timedelta`. Raises `InputError`."""
    if retention is None:
        return {}
    if not hasattr(retention, "items"):
        advice = 'None, or a dict of source name to duration, such as {"ads": "30d"}'
        raise InputError(f"a store's retention must be {advice}, not {show(retention)}")
    return {name: it if isinstance(it, timedelta) else _span(name, it) for name, it in retention.items()}


def nanoseconds(span: timedelta) -> int:
    return span // _MICROSECOND * 1000


class PastRetention(str):
    """The cause of an aggregate that reaches further back than the store keeps."""


def refusals(
    source: str, span: timedelta, reaches: Mapping[int, Sequence[int]], now: int, lookups: Container[int]
) -> dict[int, str]:
    """The cause for each aggregate that would miss events, and so differ from its training data.

    `reaches` has the source's aggregates by the age that they read back to, the farthest first.
    Those that are `lookups` can take no window.
    """
    kept = nanoseconds(span)
    left = min(kept, kept + GRACE - (time.time_ns() - now))
    causes: dict[int, str] = {}
    for far, nodes in reaches.items():
        if far <= left:
            break
        reach = "all of its history" if far == ENDLESS else f"back {written(far)}"
        why = ": give it a shorter window" if far > kept else " from a request time that is too long ago"
        cause = f"the store keeps {written(kept)} of source {show(source)}, and this reads {reach}"
        causes |= dict.fromkeys(nodes, PastRetention(cause + why))
        causes |= {it: PastRetention(cause + _FOR_A_LOOKUP) for it in nodes if it in lookups}
    return causes


def written(span: int) -> str:
    """Nanoseconds as the language would write them, in days at most. A span that is no whole number of
    seconds, as a retention that is still growing, is rounded down to a unit of which it has ten or more."""
    if span % SECOND == 0:
        return duration(span)
    unit = next((UNITS[it] for it in "dhms" if span >= 10 * UNITS[it]), None)
    return duration(span - span % unit) if unit else f"{span / SECOND:g}s"


def _span(source: str, given: object) -> timedelta | None:
    span = given
    if isinstance(given, str) and (match := re.fullmatch(r"([0-9]{1,8})([wdhms])", given)):
        span = timedelta(seconds=int(match[1]) * UNITS[match[2]] // SECOND)
    if span is None or (isinstance(span, timedelta) and 0 < nanoseconds(span) <= INT_MAX):
        return span
    raise InputError(
        f"the retention of {show(source)} must be a duration above 0 and under 292 years, "
        f"such as 30d, not {show(given)}"
    )
