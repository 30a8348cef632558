"""The units of a duration. Inside f3l, a duration is a whole number of nanoseconds."""

SECOND = 10**9
DAY = 86_400 * SECOND
UNITS = {"w": 7 * DAY, "d": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": SECOND // 1000}
# What a time can be truncated to, and the longest of each in a zone whose clocks never change.
CALENDAR_UNITS = {"minute": UNITS["m"], "hour": UNITS["h"], "day": DAY, "week": 7 * DAY, "month": 31 * DAY}


def duration(nanoseconds: int) -> str:
    """As the language would write it: in the largest unit that divides it, and in days at most."""
    for unit, size in UNITS.items():
        if unit != "w" and nanoseconds % size == 0:
            return f"{nanoseconds // size}{unit}"
    return f"{nanoseconds}ns"
