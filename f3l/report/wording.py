"""How nodes, values and names are written: on one line, short, and safe for a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from f3l.base.words import printable
from f3l.graph import notation
from f3l.graph.analysis import source_of
from f3l.graph.node import Node, has_computed_key
from f3l.graph.notation import ELIDED
from f3l.graph.ops import OPS

SHORT_ID = 8

_LONGEST_OPERAND = 44
_LONGEST_LABEL = 100
_MOST_ITEMS = 5
_WIDEST_COLUMN = 120
_WRAPPERS = ("key", "of_candidate")


def labels_of(nodes: Sequence[Node]) -> dict[str, str]:
    """By ID, each node much as the language writes it. `nodes` are in dependency order.

    Short operands are written out, and long ones elided but for an aggregate at their end. A step or an
    aggregate leaves out its events. A source that the nodes read by several sets of fields shows them.
    """
    ambiguous = notation.ambiguous_sources(nodes)
    labels: dict[str, str] = {}
    as_operand: dict[str, str] = {}
    for node in nodes:
        operands = {operand.id: as_operand[operand.id] for operand in node.inputs}
        events = operands[node.inputs[0].id] if node.op.startswith(".") else ""
        text = notation.expression(node, operands, ambiguous)
        is_declared = node.op == "source" and not has_computed_key(node)
        is_whole = events != ELIDED and len(text) <= _LONGEST_OPERAND
        own = notation.bare(node, text[len(events) :])
        label = notation.source(node, operands) if is_declared else own
        as_operand[node.id] = text if is_whole or node.op in _WRAPPERS else _elided(node, label)
        labels[node.id] = printable(_cut(label))
    return labels


def _elided(node: Node, label: str) -> str:
    if node.op == "lookup":
        events, column = node.inputs[0].inputs
        short = f"{source_of(events).name}.by({ELIDED}).{column.params[0]}"
    else:
        short = ELIDED + label if OPS[node.op].kind == "aggregate" else ELIDED
    return short if len(short) <= _LONGEST_OPERAND else ELIDED


def written(value: Any, digits: int = 17) -> str:
    """A value as the language writes it, with at most a few items of a list or a map."""
    if isinstance(value, list):
        return f"[{_some((written(item, digits) for item in value), len(value))}]"
    if isinstance(value, dict):
        entries = (f"{written(key)}: {written(item, digits)}" for key, item in value.items())
        return f"{{{_some(entries, len(value))}}}"
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float):
        value = float(f"{value:.{digits}g}")
    return printable(_cut(notation.literal(value)))


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Lines whose columns line up, those numbered in `right` at their ends."""
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def _some(items: Iterable[str], count: int) -> str:
    more = f", … {count - _MOST_ITEMS:,} more" if count > _MOST_ITEMS else ""
    return ", ".join(itertools.islice(items, _MOST_ITEMS)) + more


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[:_LONGEST_LABEL] + ELIDED
