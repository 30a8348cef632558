"""Turns the tests on one vector into classes: sets of values that no test tells apart.

A value's *place* among the ascending constants is 0 for null, 1 below the first, 2 at it, 3 before the
next, and so on. A set of places is the bits of an int.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

import msgspec

from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.assembler import Assembler
from f3l.plan.values import FLOAT, INT, TEXT, Value

_MOST_CLASSES = 256  # a class is a byte
_DEEPEST_TEST = 8
_TYPES = {FLOAT: types.FLOAT, INT: types.INT, TEXT: types.STR}


class Test(msgspec.Struct, frozen=True, gc=False):
    """`op` is `in`, `less`, `less_equal` or `is_null` on constants, or `not`, `and` or `or` on tests."""

    op: str
    operands: Sequence[Any] = ()


IS_TRUE = Test("in", (1.0,))


class Classifier(msgspec.Struct, eq=False, gc=False):
    vector: Value
    constants: list[Any]
    is_ordered: bool
    places: list[int]  # of each class
    register: int = -1

    def emit(self, assembler: Assembler, register: int) -> None:
        self.register = register
        class_at = {place: number for number, places in enumerate(self.places) for place in _bits(places)}
        type_ = types.list_of(_TYPES[self.vector.kind])
        if self.is_ordered:
            op, constants = "classify_ordered", assembler.constant(type_, self.constants)
            order = list(range(2 * len(self.constants) + 2))
        else:
            op, constants = "classify_equal", assembler.lookup(type_, self.constants)
            order = [*range(0, 2 * len(self.constants) + 1, 2), 1]
        classes = [class_at[place] for place in order]
        assembler.emit(op, source=self.vector.index, constants=constants, classes=classes, target=register)


class Membership(msgspec.Struct, frozen=True, gc=False):
    """A test, as the classes that pass it."""

    classifier: Classifier
    classes: tuple[int, ...]

    @property
    def share(self) -> float:
        """Of events that pass, were the classes equally common."""
        return len(self.classes) / len(self.classifier.places)


def test_of(condition: Node, lower: Callable[[Node], Value]) -> tuple[Value, Test]:
    """A vector and a test of it that together say where the condition is true."""
    subjects: dict[str, Node] = {}
    test = _parse(condition, subjects, set(), _DEEPEST_TEST)
    if test is not None and len(subjects) == 1:
        vector = lower(*subjects.values())
        if vector.kind in _TYPES and all(_holds(vector.kind, constant) for constant in _constants(test)):
            return vector, test
    return lower(condition), IS_TRUE


def classify(vector: Value, tests: list[Test]) -> list[Membership]:
    """One membership for each test. They share a classifier for as long as its classes are sure to fit."""
    memberships: list[Membership] = []
    batch: list[Test] = []
    constants: set[Any] = set()
    is_ordered = False
    for test in tests:
        own = {*_constants(test)}
        places = (len(constants) + len(own - constants)) * (1 + (is_ordered or _asks_order(test))) + 2
        if min(places, 2 ** min(len(batch) + 1, 9)) > _MOST_CLASSES:
            memberships += _classify_together(vector, batch, constants, is_ordered)
            batch, constants, is_ordered = [], set(), False
        batch.append(test)
        constants |= own
        is_ordered |= _asks_order(test)
    return memberships + _classify_together(vector, batch, constants, is_ordered)


def _classify_together(
    vector: Value, tests: list[Test], given: set[Any], is_ordered: bool
) -> list[Membership]:
    constants = sorted(map({FLOAT: float, INT: int, TEXT: str}[vector.kind], given))
    place_of = {constant: 2 * at + 2 for at, constant in enumerate(constants)}
    everywhere = (1 << 2 * len(constants) + 2) - 1
    passing = [_evaluate(test, place_of, everywhere)[0] for test in tests]
    classes = [everywhere]
    for places in dict.fromkeys(passing):
        _split(classes, places)
    classifier = Classifier(vector, constants, is_ordered, classes)
    alone = {own: (at,) for at, own in enumerate(classes)}  # as for most equalities, which need no search
    return [
        Membership(
            classifier, alone.get(places) or tuple([at for at, own in enumerate(classes) if own & places])
        )
        for places in passing
    ]


def _split(classes: list[int], places: int) -> None:
    """Parts each class into its places that are among the given ones, and then its others.

    The last class has what no test passes yet, so from that end a new constant is found in one step.
    """
    at = len(classes)
    while places:
        at -= 1
        if inside := classes[at] & places:
            classes[at : at + 1] = filter(None, (inside, classes[at] ^ inside))
            places ^= inside


def _parse(node: Node, subjects: dict[str, Node], opened: set[str], depth: int) -> Test | None:
    """The node as comparisons of expressions with literals. Those expressions go into `subjects`.

    A test is a tree, which shared parts would make exponentially large. So no connective is opened twice.
    """
    if node.op in ("not", "and", "or") and depth and node.id not in opened:
        opened.add(node.id)
        parts = [_parse(operand, subjects, opened, depth - 1) for operand in node.inputs]
        return None if None in parts else Test(node.op, parts)
    if node.op not in ("equal", "not_equal", "less", "less_equal", "in", "is_null"):
        return None
    is_reversed = node.inputs[0].op == "literal" and node.op != "in"
    subject, *others = node.inputs[:: -1 if is_reversed else 1]
    if subject.source_id is None or any(other.op != "literal" or other.params[1] is None for other in others):
        return None
    subjects[subject.id] = subject
    constants = [other.params[1] for other in others]
    if node.op == "in":
        return None if None in constants[0] else Test("in", constants[0])
    if node.op in ("equal", "not_equal"):
        return Test("in", constants) if node.op == "equal" else Test("not", [Test("in", constants)])
    if is_reversed:
        return Test("not", [Test("less_equal" if node.op == "less" else "less", constants)])
    return Test(node.op, constants)


def _holds(kind: int, constant: Any) -> bool:
    if kind == FLOAT:
        return bool(float(constant) == constant)
    return kind == TEXT or type(constant) is int


def _constants(test: Test) -> Iterator[Any]:
    for operand in test.operands:
        yield from _constants(operand) if isinstance(operand, Test) else [operand]


def _asks_order(test: Test) -> bool:
    return test.op.startswith("less") or any(
        _asks_order(part) for part in test.operands if isinstance(part, Test)
    )


def _evaluate(test: Test, place_of: dict[Any, int], everywhere: int) -> tuple[int, int]:
    """The places where the test is true, and those where it is false. Elsewhere it is null."""
    if test.op in ("not", "and", "or"):
        true, false = zip(*(_evaluate(part, place_of, everywhere) for part in test.operands), strict=True)
        if test.op == "not":
            return false[0], true[0]
        return (
            (reduce(and_, true), reduce(or_, false))
            if test.op == "and"
            else (reduce(or_, true), reduce(and_, false))
        )
    if test.op == "is_null":
        return 1, everywhere - 1
    if test.op == "in":
        passing = reduce(or_, (1 << place_of[constant] for constant in test.operands), 0)
    else:
        passing = (1 << place_of[test.operands[0]] + (test.op == "less_equal")) - 2
    return passing, everywhere - 1 - passing


def _bits(number: int) -> Iterator[int]:
    return (found.start() for found in re.finditer("1", f"{number:b}"[::-1]))
