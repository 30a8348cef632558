"""Routes: the tables that take an event from its classes to the cells whose filters it meets."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from f3l._engine import core
from f3l.base.turns import in_turns
from f3l.plan.scan.classes import Classifier
from f3l.plan.scan.registers import Registers
from f3l.plan.scan.scan import Term

MOST_JOINT_CLASSES = 1 << 14  # they are 16 bits, and each costs a word of the table
_MOST_MERGED = 2048  # a larger table would crowd the cells out of the cache

Cell = dict[Classifier, tuple[int, ...]]  # the classes that pass, of each classifier that it tests


def cell_of(terms: Sequence[Term]) -> Cell | None:
    """None where no route can take the filter."""
    cell: Cell = {}
    for term in terms:
        if term.membership is None:
            return None
        classifier, classes = term.membership.classifier, term.membership.classes
        cell[classifier] = tuple({*cell[classifier]} & {*classes}) if classifier in cell else classes
    return cell if _size(cell) <= MOST_JOINT_CLASSES else None


def share_of(cell: Cell) -> float:
    """Of events that pass, were the classes equally common."""
    return math.prod(len(classes) / len(classifier.places) for classifier, classes in cell.items())


class Route:
    def __init__(self) -> None:
        self.classifiers: dict[Classifier, None] = {}
        self.cells: dict[int, Cell] = {}

    def tabulate(self) -> tuple[list[int], list[int], int]:
        """Where each joint class's cells start; those cells, shifted; and the most that one class has."""
        joints = []
        for cell in in_turns(self.cells.values()):
            joint = np.zeros(1, np.int64)
            for classifier in self.classifiers:
                radix = len(classifier.places)
                digits = (
                    np.array(sorted(cell[classifier]), np.int64) if classifier in cell else np.arange(radix)
                )
                joint = (joint[:, None] * radix + digits).ravel()
            joints.append(joint)
        cells = np.repeat(list(self.cells), [len(joint) for joint in joints]) << core.CELL_SHIFT
        joined = np.concatenate(joints)
        counts = np.bincount(joined, minlength=_size(self.classifiers))
        return (
            [0, *np.cumsum(counts).tolist()],
            cells[np.argsort(joined, kind="stable")].tolist(),
            int(counts.max()),
        )


def find_routes(cells: Sequence[Cell]) -> list[Route]:
    """Few routes, since each costs every event a lookup. The widest filters are placed first."""
    routes: list[Route] = []
    chosen: dict[frozenset[Classifier], Route] = {}
    for number, cell in sorted(enumerate(cells), key=lambda pair: -_size(pair[1])):
        shape = frozenset(cell)
        if shape not in chosen:
            for route in routes:
                if _size(route.classifiers | cell) <= max(_MOST_MERGED, _size(route.classifiers)):
                    break
            else:
                routes.append(route := Route())
            route.classifiers |= dict.fromkeys(cell)
            chosen[shape] = route
        chosen[shape].cells[number] = cell
    return routes


def emit_routes(registers: Registers, routes: list[Route], **pass_fields: int) -> None:
    """Opens a pass, and adds the routes to it."""
    tables = [route.tabulate() for route in routes]
    most_hits = sum(most for _, _, most in tables)
    registers.assembler.emit("open_pass", routes=len(routes), most_hits=most_hits, **pass_fields)
    for route, (starts, cells, _) in zip(routes, tables, strict=True):
        sources = [registers.classes(classifier) for classifier in route.classifiers]
        radices = [len(classifier.places) for classifier in route.classifiers]
        registers.assembler.emit("add_route", sources=sources, radices=radices, starts=starts, cells=cells)


def _size(classifiers: Cell | dict[Classifier, None] | dict[Classifier, tuple[int, ...] | None]) -> int:
    return math.prod(len(classifier.places) for classifier in classifiers)
