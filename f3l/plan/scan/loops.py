"""Finds the values of a scan that are the same in every lane, and so can come before its loop."""

from __future__ import annotations

from f3l.base.turns import in_turns
from f3l.plan.scan.scan import Scan
from f3l.plan.values import EVENTS, INT, Value


def before_and_within(scan: Scan) -> tuple[list[Value], list[Value]]:
    """The scan's pending values, in two parts. It must bind the same events for every lane."""
    varying = set(scan.loaded.values())
    before: list[Value] = []
    within: list[Value] = []
    packs: dict[Value, Value] = {}
    for value in in_turns(scan.builder.pending):
        if varying.isdisjoint(value.operands):
            before.append(value)
            continue
        if value.op == "dot" and value.frame is EVENTS:
            fixed, other = sorted(value.operands, key=varying.__contains__)
            if fixed not in varying and other.op == "broadcast":  # see include/f3l/kernels/dots.h
                pack = Value(INT, EVENTS, fixed.node, depth=fixed.depth + 1, op="pack", operands=(fixed,))
                value.op, value.operands = "dots", (packs.setdefault(fixed, pack), fixed, other)
        varying.add(value)
        within.append(value)
    return [*before, *packs.values()], within
