"""Nodes, much as the language writes them. It is for people: nothing parses it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from f3l.base.durations import SECOND, duration
from f3l.graph.analysis import source_of
from f3l.graph.node import Node, has_computed_key, is_open
from f3l.graph.ops import OPS
from f3l.graph.params import REQUIRED

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "modulo": "%",
    "power": "**", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "and": "and", "or": "or", "in": "in",
}  # fmt: skip
ELIDED = "…"

_WRITTEN = {  # which of an op's inputs are, unless all
    **dict.fromkeys(("column", "lookup", "position", "previous"), slice(1, None)),
    ".aligned_window": slice(1),
    "map": slice(0),
}


def ambiguous_sources(nodes: Iterable[Node]) -> set[str]:
    """The IDs of those that a name alone would not tell apart, since other fields key the same source."""
    sources = [it for it in nodes if it.op == "source" and not is_open(it) and not has_computed_key(it)]
    keyings = Counter(source_of(it).name for it in sources)
    return {it.id for it in sources if keyings[source_of(it).name] > 1}


def expression(node: Node, texts: dict[str, str], ambiguous: Container[str]) -> str:
    """`texts` has its operands' texts by ID. An operator comes in brackets."""
    operands = [texts[operand.id] for operand in node.inputs]
    if node.op in INFIX:
        return "(" + f" {INFIX[node.op]} ".join(operands) + ")"
    match node.op:
        case "literal":
            return literal(node.params[1])
        case "now" | "candidates":
            return node.op
        case "key" | "of_candidate":
            return operands[-1] if operands else ELIDED
        case "field":
            return f"{node.params[0]}.{node.params[1]}"
        case "source":
            shows_keys = has_computed_key(node) or node.id in ambiguous
            return _keyed(node, node.inputs, operands) if shows_keys else source_of(node).name
        case "lookup":
            events, column = node.inputs[0].inputs
            return f"{_keyed(events, node.inputs[1:], operands[1:])}.{column.params[0]}"
        case "each":
            return f"each({_named(node.params[0], node.inputs, operands)})"
        case ".explode":
            return f"{operands[0]}.explode({_named(node.params[0], node.inputs[1:], operands[1:])})"
        case ".newest" if node.inputs[1].op == "column":
            return f"{operands[0]}.{operands[1]}"
        case ".aligned_window":
            unit, *zone = _params(node.inputs[1])
            return f"{operands[0]}.window({', '.join([*_params(node), f'align={unit}', *zone])})"
        case "column":
            return str(node.params[0])
        case ".last_k_with_nulls":
            value = bare(node.inputs[1], operands[1])
            return f"{operands[0]}.last_k({value}, {node.params[0]}, keep_nulls=true)"
        case "map":
            entries = zip(*[it.params[1] for it in node.inputs], strict=True)
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in entries) + "}"
        case "time":
            return f'time("{_instant(node.params[0])}")'
        case "extern":
            return f"{node.params[0]}@{node.params[1]}({', '.join(operands)})"
        case "index":
            return f"{operands[0]}[{operands[1]}]"
        case "if":
            return f"({operands[1]} if {operands[0]} else {operands[2]})"
    receiver = operands[0] if node.op.startswith(".") else ""
    first = bool(receiver) or OPS[node.op].needs_order  # such a function's chain goes without saying
    arguments = [*map(bare, node.inputs[first:], operands[first:]), *_params(node)]
    return f"{receiver}{node.op}({', '.join(arguments)})"


def unwrapped(node: Node) -> Node:
    """The value that was written, where the node only marks it as a key or as each candidate's."""
    return node.inputs[-1] if node.op in ("key", "of_candidate") and node.inputs else node


def written_operands(node: Node) -> list[Node]:
    """Its inputs, but for those that nobody writes: a column's origin, or the open source of a lookup."""
    return [unwrapped(it) for it in node.inputs[_WRITTEN.get(node.op, slice(None))]]


def bare(node: Node, text: str) -> str:
    """The node's text without the brackets that `expression` put around it."""
    op = unwrapped(node).op
    return text[1:-1] if (op in INFIX or op == "if") and text.startswith("(") else text


def source(node: Node, texts: dict[str, str]) -> str:
    name, keys, at, arrived = source_of(node)
    matched = _named(dict(keys), node.inputs, [texts[key.id] for key in node.inputs])
    time = f"at {at[0]}" if at else "static"
    return f"source {name}({matched}) {time}" + (f" arrived {arrived[0]}" if arrived else "")


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _instant(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, SECOND)
    text = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()
    return f"{text}.{rest:09}".rstrip("0") if rest else text.removesuffix("T00:00:00")


def _keyed(events: Node, keys: Sequence[Node], texts: Sequence[str]) -> str:
    declared = source_of(events)
    return f"{declared.name}.by({_named(dict(declared.keys), keys, texts)})"


def _named(names: Iterable[str], values: Sequence[Node], texts: Sequence[str]) -> str:
    return ", ".join(f"{name} = {text}" for name, text in zip(names, map(bare, values, texts), strict=True))


def _params(node: Node) -> list[str]:
    """Those that are not at their defaults."""
    written = []
    for param, value in zip(OPS[node.op].params, node.params, strict=True):
        if value != param.default:
            text = duration(value) if param.kind == "duration" else literal(value)
            written.append(text if param.default is REQUIRED else f"{param.name}={text}")
    return written
