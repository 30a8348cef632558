"""What each op holds and reads through, given the sizes of its values."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import msgspec

from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.signatures import resolve
from f3l.plan.budget.formulas import ZERO, Formula, constant, product, total

WORD = 8
_AN_EVENT_KEPT = 2 * WORD
KEEPS_K = {".last_k", ".last_k_with_nulls", ".first_k", ".largest_k"}
_KEEPS_EVENTS = KEEPS_K | {".count_distinct", ".median", ".quantile", ".mode", ".top_k", ".rank"}
_COMPARES_EVENTS = {".min", ".max", ".count_distinct", ".approx_count_distinct", ".mode", ".top_k"}
_COMPARES_EVENTS |= {".largest_k", ".rank"}
_COMPARES = {"equal", "not_equal", "less", "less_equal", "min", "max"}
_MAKES_A_SET = {"in", "overlap", "jaccard"}
_READS_THROUGH = _MAKES_A_SET | _COMPARES | {"index", "dot", "cosine", "hash", "extern"}
_READS_THROUGH |= {"contains", "starts_with", "lower", "len", "int", "float", "split", "index_of"}


class Size(msgspec.Struct, frozen=True, gc=False):
    """The most items in a value, and the most bytes in one of its texts."""

    items: Formula = ZERO
    text: Formula = ZERO


SCALAR = Size()
SizeOf = Callable[[Node], Size]


def as_typed(type_: str, size: Size) -> Size:
    return Size(ZERO if type_ == types.STR else size.items, size.text if types.STR in type_ else ZERO)


def kept_for_each_event(aggregate: Node, size_of: SizeOf) -> Formula:
    """What the aggregate itself holds or reads through."""
    events, *operands = aggregate.inputs
    groups = events.inputs[1:] if events.type == types.GROUPS else ()
    is_distinct = aggregate.op == ".last_k" and aggregate.param("distinct")
    compared = [*(operands if aggregate.op in _COMPARES_EVENTS or is_distinct else ()), *groups]
    kept = constant(_AN_EVENT_KEPT if groups or aggregate.op in _KEEPS_EVENTS else 0)
    texts = [size_of(it).text for it in compared if it.type == types.STR]
    return total(kept, lists_added(aggregate, size_of), *texts)


def lists_added(aggregate: Node, size_of: SizeOf) -> Formula:
    """The bytes of one event's list, where they are added item by item."""
    is_by_item = aggregate.op in (".sum", ".mean") and types.is_list(aggregate.type)
    return bytes_of(aggregate.type, size_of(aggregate.inputs[1])) if is_by_item else ZERO


def is_a_word(node: Node) -> bool:
    """Whether a function counts only a number, a bool or a time."""
    reads_through = node.op in _READS_THROUGH and any(is_sized(it.type) for it in node.inputs)
    return not reads_through and not is_sized(node.type)


@cache
def is_sized(type_: str) -> bool:
    return type_ == types.STR or types.is_list(type_) or types.is_map(type_)


def bytes_of(type_: str, size: Size) -> Formula:
    if not types.is_list(type_) and not types.is_map(type_):
        return total(constant(WORD), size.text)
    item = total(constant(WORD if types.is_list(type_) else 2 * WORD), size.text)
    return total(constant(WORD), product(size.items, item))


def of_function(node: Node, times: Formula, sets: Callable[[Node], Formula], size_of: SizeOf) -> Formula:
    """Its values, and what it reads through. `sets` says how often an operand is made into a set."""
    own = size_of(node)
    # The pieces of a `split` share one text's bytes.
    value = total(bytes_of(node.type, Size(own.items)), own.text) if node.op == "split" else None
    parts = [product(times, value or bytes_of(node.type, own))]
    operands = node.inputs if node.op in _READS_THROUGH else ()
    is_set = node.op in _MAKES_A_SET
    if node.op in _COMPARES:  # a comparison reads no more of a literal than of the other side
        operands = tuple([it for it in operands if it.op != "literal"])
    if node.op == "index":
        operands = operands[1:]
    if node.op == "in":
        wanted, listed = resolve("in", tuple([it.type for it in operands])).operands
        if operands[0].type == types.STR:
            parts.append(product(times, bytes_of(types.STR, size_of(operands[0]))))
        operands, is_set = operands[1:], wanted == types.item_type(listed)
    for operand in operands:
        if operand.type == types.STR or (is_sized(operand.type) and node.op != "len"):
            size = bytes_of(operand.type, size_of(operand))
            parts.append(product(sets(operand) if is_set else times, size))
    return total(*parts)
