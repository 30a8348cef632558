"""The ad market's features by brute force."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from bench.workloads.market import HALF_LIFE, LABELS, SECOND, SIZES, WINDOWS, Aggregate, Feature, Step
from bench.workloads.traffic import Columns


def expected(
    features: Mapping[str, Feature], events: Columns, step: Step, row: int
) -> dict[str, float | None]:
    """For the step's candidate in that row. The events may be in any order."""
    keys = {"user": step.fields["user"]} | {key: step.candidates[key][row] for key in SIZES}
    histories = {"all": events}
    for key, value in keys.items():
        rows = np.flatnonzero(events[key] == value)
        histories[key] = {column: values[rows] for column, values in events.items()}

    values: dict[str, float | None] = {}
    for name, feature in features.items():
        first, *views = (_value(aggregate, histories[aggregate.key], step) for aggregate in feature)
        values[name] = ((first or 0) + 1) / ((views[0] or 0) + 20) if views else first
    return values


def _value(aggregate: Aggregate, history: Columns, step: Step) -> float | None:
    ages = step.now - history["ts"]
    kept = (ages > 0) & (ages <= WINDOWS[aggregate.window] * SECOND)
    for column, label in aggregate.where:
        kept &= history[column] == list(LABELS[column]).index(label or step.fields[column])
    values = history[aggregate.column][kept] if aggregate.column else ages[kept] / SECOND
    match aggregate.op:
        case "count":
            return len(values)
        case "sum":
            return math.fsum(values)
        case "decayed_count":
            return math.fsum(0.5 ** (values / HALF_LIFE))
        case "std":
            return float(values.std(ddof=1)) if len(values) > 1 else None
        case "mean":
            return float(values.mean()) if len(values) else None
        case "max":
            return max(values.tolist(), default=None)
        case _:
            return min(values.tolist(), default=None)
