"""A catalog of windowed aggregates: an irregular sample, as one that many teams grew would be."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from bench.workloads.schema import HOUR, PLAIN, Label, Schema, nanoseconds

T = TypeVar("T")
Condition = tuple[str, str, Any]  # column, operator, constant
Filter = tuple[Condition, ...]

FORMS = {
    "plain": "{0}",
    "log": "log1p({0})",
    "ratio": "{0} / {1}",
    "smoothed": "({0} + 1.0) / ({1} + 20.0)",
    "bid": "candidate.bid * (({0} + 1.0) / ({1} + 20.0))",
}
_KINDS = {"plain": 60, "log": 10, "rate": 20, "trend": 10}
_CANDIDATE_OPS = {"count": 30, "sum": 18, "mean": 16, "max": 8, "min": 4, "std": 6, "since_last": 10}
_REQUEST_OPS = _CANDIDATE_OPS | {"count_distinct": 8}


@dataclass(frozen=True)
class Aggregate:
    """`op` of `column` over the events in `window` that pass `where`.

    With `match`, an event counts only where it has the candidate's value in that column.
    """

    source: str
    window: str
    where: Filter
    op: str
    column: str | None = None
    match: str | None = None


@dataclass(frozen=True)
class Feature:
    """One of `FORMS`, applied to `parts`."""

    name: str
    form: str
    parts: tuple[Aggregate, ...]


def draw(size: int, per_candidate: int = 0, schema: Schema = PLAIN) -> list[Feature]:
    """`size` different features, of which the last `per_candidate` vary by candidate."""
    rng = random.Random(schema.seed)
    drawn: dict[tuple[str, tuple[Aggregate, ...]], None] = {}
    while len(drawn) < size:
        drawn[_draw_feature(rng, schema, len(drawn) >= size - per_candidate)] = None
    return [Feature(f"f{number:05d}", form, parts) for number, (form, parts) in enumerate(drawn)]


def retuned(features: Sequence[Feature], count: int, longest: str, schema: Schema = PLAIN) -> list[Feature]:
    """New versions of `count` of the features, drawn at random.

    Every other one gets another window, which no feature had: half as long again, or `longest` in place of
    the longest. The rest get another constant in their filter's last test: another label, or a new bound.
    """
    rng = random.Random(schema.seed)
    windows = {it: f"{-(-3 * nanoseconds(it) // (2 * HOUR))}h" for it in schema.windows}
    windows[schema.windows[-1]] = longest

    def with_window(parts: tuple[Aggregate, ...]) -> list[Aggregate]:
        return [replace(it, window=windows[it.window]) for it in parts]

    def with_constant(parts: tuple[Aggregate, ...]) -> list[Aggregate]:
        column, operator, old = test = parts[0].where[-1]
        labels = [it for it in schema.labels.get(column, ()) if it != old]
        other = column, operator, rng.choice(labels) if labels else old * 2
        return [replace(it, where=tuple([other if own == test else own for own in it.where])) for it in parts]

    return [
        replace(feature, parts=tuple((with_constant if number % 2 else with_window)(feature.parts)))
        for number, feature in enumerate(rng.sample(features, count))
    ]


def weighted(rng: random.Random, weights: Mapping[T, int]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def draw_source(rng: random.Random, schema: Schema) -> str:
    return weighted(rng, dict(zip(schema.history, (5, 3, 2, 2), strict=False)))


def draw_context(rng: random.Random, schema: Schema) -> Filter:
    """The conditions of a filter, apart from its test of the action."""
    return tuple(
        _draw_label_test(rng, schema, column)
        if column in schema.labels
        else (column, ">", schema.measure_type(rng.choice([1, 5, 30])))
        for column in weighted(rng, schema.contexts)
    )


def _draw_label_test(
    rng: random.Random, schema: Schema, column: str, label: Label | None = None
) -> Condition:
    values = schema.labels[column]
    label = rng.choice(values) if label is None else label
    if schema.loose_share and not schema.irregular:
        rng = random.Random(f"{column} {label}")  # every feature then tests this label in the same way
    if not schema.loose_share or rng.random() >= schema.loose_share:
        return column, "==", label
    if rng.random() < 0.5:
        return column, "!=", label
    return column, "in", tuple(sorted({label, *rng.sample(values, rng.randint(2, 3))}))


def _draw_feature(
    rng: random.Random, schema: Schema, per_candidate: bool
) -> tuple[str, tuple[Aggregate, ...]]:
    source = draw_source(rng, schema)
    window = rng.choice(schema.windows)
    action = _draw_label_test(rng, schema, schema.action)
    match = rng.choice([schema.group, schema.item]) if per_candidate else None
    context = [test for test in draw_context(rng, schema) if not (match and test[0] == schema.group)]

    def of(op: str, column: str | None = None, test: Condition = action, window: str = window) -> Aggregate:
        return Aggregate(source, window, (test, *context), op, column, match)

    kind = weighted(rng, _KINDS)
    if kind == "plain":
        op = weighted(rng, _CANDIDATE_OPS if match else _REQUEST_OPS)
        if op in ("count", "since_last"):
            return "plain", (of(op),)
        return "plain", (of(op, schema.item if op == "count_distinct" else rng.choice(schema.measures)),)
    if kind == "log":
        return "log", (rng.choice([of("count"), of("sum", schema.measures[0])]),)
    if kind == "rate":
        form = rng.choice(["ratio", "smoothed", "bid"] if match else ["ratio", "smoothed"])
        shown, *responses = schema.labels[schema.action]
        tests = [_draw_label_test(rng, schema, schema.action, x) for x in (rng.choice(responses), shown)]
        return form, tuple(of("count", test=test) for test in tests)
    shorter, longer = sorted(rng.sample(schema.windows, 2), key=nanoseconds)
    return "ratio", (of("count", window=shorter), of("count", window=longer))


def render(features: Iterable[Feature], schema: Schema = PLAIN) -> str:
    """The catalog in the feature language."""
    lines = [
        f"feature {feature.name} = {FORMS[feature.form].format(*map(_render_aggregate, feature.parts))}\n"
        for feature in features
    ]
    return render_inputs(schema) + "".join(lines)


def render_inputs(schema: Schema) -> str:
    """The declarations of the request, the candidates and the sources."""
    types = {
        schema.time: "time",
        **{column: type(values[0]).__name__ for column, values in schema.labels.items()},
        schema.item: "int",
        **dict.fromkeys(schema.measures, schema.measure_type.__name__),
    }
    columns = ", ".join(f"{column}: {type_}" for column, type_ in types.items())
    lines = [
        f"request {{ {schema.key}: int }}",
        f"candidate {{ {schema.item}: int, {schema.group}: int, bid: float }}",
        *(
            f"source {source}({schema.key} = request.{schema.key}) at {schema.time} {{ {columns} }}"
            for source in schema.history
        ),
    ]
    return "\n".join(lines) + "\n"


def render_filter(where: Filter) -> str:
    return " and ".join(f"{column} {operator} {json.dumps(constant)}" for column, operator, constant in where)


def _render_aggregate(aggregate: Aggregate) -> str:
    condition = render_filter(aggregate.where)
    if aggregate.match:
        condition += f" and {aggregate.match} == candidate.{aggregate.match}"
    events = f"{aggregate.source}.window({aggregate.window}).where({condition})"
    return f"{events}.{aggregate.op}({aggregate.column or ''})"
