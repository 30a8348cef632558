"""A run's figures: one row for each, and their text."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

MEASURED = ("p50", "p99", "Amount", "Ratio")
JUDGED = ("Target", "Verdict")


@dataclass(frozen=True)
class Figure:
    """Times are seconds. `least` and `most` are the target for `ratio`, or else for `amount`."""

    topic: str
    case: str
    subject: str
    p50: float | None = None
    p99: float | None = None
    amount: float | None = None
    unit: str = ""
    ratio: float | None = None
    to: str = ""
    least: float | None = None
    most: float | None = None

    @property
    def missed(self) -> bool:
        value = self.amount if self.ratio is None else self.ratio
        if value is None:
            return False
        return (self.least is not None and value < self.least) or (
            self.most is not None and value > self.most
        )

    @property
    def target(self) -> str:
        if self.least is not None:
            return f"≥ {self.least:g}"
        return "" if self.most is None else f"≤ {self.most:g}"

    def cells(self) -> dict[str, str]:
        return {
            "Case": self.case,
            "What": self.subject,
            "p50": duration(self.p50),
            "p99": duration(self.p99),
            "Amount": _amount(self.amount, self.unit),
            "Ratio": "" if self.ratio is None else f"{number(self.ratio)} x {self.to}",
            "Target": self.target and f"{self.target} {f'x {self.to}' if self.to else self.unit}",
            "Verdict": self.target and ("missed" if self.missed else "met"),
        }


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or not value else f"{value:#.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{number(seconds / size)} {unit}"


def _amount(amount: float | None, unit: str) -> str:
    if amount is None:
        return ""
    if unit != "bytes":
        return f"{amount:,.0f} {unit}" if amount == round(amount) else f"{number(amount)} {unit}"
    unit, size = ("MiB", 1 << 20) if abs(amount) >= 1 << 20 else ("KiB", 1 << 10)
    return f"{number(amount / size)} {unit}"


def table(figures: Sequence[Figure], without: Collection[str] = ()) -> list[str]:
    """The lines of a Markdown table, padded to read well in a terminal too. Empty columns are left out."""
    rows = [figure.cells() for figure in figures]
    for row, before in zip(rows[1:], figures, strict=False):
        if row["Case"] == before.case:
            row["Case"] = ""
    titles = [title for title in rows[0] if title not in without and any(row[title] for row in rows)]
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in titles}
    right = ("p50", "p99", "Amount")
    rule = {title: (":" if title in right else "").rjust(width, "-") for title, width in widths.items()}

    def line(row: dict[str, str]) -> str:
        cells = (row[t].rjust(width) if t in right else row[t].ljust(width) for t, width in widths.items())
        return f"| {' | '.join(cells)} |"

    return [line(row) for row in ({title: title for title in titles}, rule, *rows)]


def by_topic(figures: Sequence[Figure]) -> dict[str, list[Figure]]:
    topics: dict[str, list[Figure]] = {}
    for figure in figures:
        topics.setdefault(figure.topic, []).append(figure)
    return topics
