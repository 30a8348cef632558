"""Nodes, much as the language writes them. It is for people: nothing parses it."""

from __future__ import annotations

import json
from typing import Any

from f3l.base.durations import duration
from f3l.graph.analysis import source_of
from f3l.graph.node import Node
from f3l.graph.ops import OPS
from f3l.graph.params import REQUIRED

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "modulo": "%",
    "power": "**", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "and": "and", "or": "or", "in": "in",
}  # fmt: skip


def expression(node: Node, texts: dict[str, str]) -> str:
    """`texts` has its operands' texts by ID. An operator comes in brackets."""
    operands = [texts[operand.id] for operand in node.inputs]
    if node.op in INFIX:
        return "(" + f" {INFIX[node.op]} ".join(operands) + ")"
    match node.op:
        case "literal":
            return literal(node.params[1])
        case "now":
            return "now"
        case "field":
            return f"{node.params[0]}.{node.params[1]}"
        case "source":
            return source_of(node).name
        case "column":
            return str(node.params[0])
        case "extern":
            return f"{node.params[0]}@{node.params[1]}({', '.join(operands)})"
        case "index":
            return f"{operands[0]}[{operands[1]}]"
        case "if":
            return f"({operands[1]} if {operands[0]} else {operands[2]})"
    receiver = operands.pop(0) if node.op.startswith(".") else ""
    arguments = list(map(bare, node.inputs[bool(receiver) :], operands))
    for param, value in zip(OPS[node.op].params, node.params, strict=True):
        if value != param.default:
            text = duration(value) if param.kind == "duration" else literal(value)
            arguments.append(text if param.default is REQUIRED else f"{param.name}={text}")
    return f"{receiver}{node.op}({', '.join(arguments)})"


def bare(node: Node, text: str) -> str:
    """The node's text without the brackets that `expression` put around it."""
    return text[1:-1] if (node.op in INFIX or node.op == "if") and text.startswith("(") else text


def source(node: Node, texts: dict[str, str]) -> str:
    name, keys, at, arrived = source_of(node)
    matched = [f"{key[0]} = {texts[field.id]}" for key, field in zip(keys, node.inputs, strict=True)]
    time = f"at {at[0]}" if at else "static"
    return f"source {name}({', '.join(matched)}) {time}" + (f" arrived {arrived[0]}" if arrived else "")


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
