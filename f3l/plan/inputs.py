"""What a plan needs from outside: fields, reads of sources, and externs; and what it may refuse."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from f3l._engine import core
from f3l.graph.analysis import Declared
from f3l.graph.node import Node


class Field(NamedTuple):
    """A request's or a candidate's field, and where it is supplied."""

    scope: str
    name: str
    type: str  # as declared
    place: core.Place


class Extern(NamedTuple):
    """A call of a function of the host program's."""

    key: str  # name@version
    operands: list[core.Place]
    result: core.Place


class Outline(NamedTuple):
    """Of one scan's summaries. The `ages` of its windows' edges are from its `clock`, if they are aligned."""

    number: int
    clock: Node | None
    ages: list[int]


@dataclass(eq=False)
class Read:
    """A source's events under one key and one time column."""

    source: str
    keys: tuple[Declared, ...]
    at: Declared | None
    stage: int
    number: int = -1  # among the plan's reads
    nodes: list[int] = field(default_factory=list)  # these fail where the read does
    key_places: list[tuple[core.Place, ...]] = field(default_factory=list)  # as `core.Keys` takes them
    key_users: list[list[int]] = field(default_factory=list)  # for each of those, the nodes that need it
    has_computed_keys: bool = False
    columns: dict[Declared, int] = field(default_factory=dict)
    column_nodes: list[set[int]] = field(default_factory=list)  # these fail where a column does
    outlines: list[Outline] = field(default_factory=list)

    def column(self, name: str, declared: str, node: int) -> int:
        number = self.columns.setdefault((name, declared), len(self.columns))
        if number == len(self.column_nodes):
            self.column_nodes.append(set())
        self.column_nodes[number].add(node)
        return number


class TooManyRows(str):
    """The cause of an `explode` that would pass its limit."""


class Refusal(NamedTuple):
    """A node that has met a limit, and fails."""

    node: int
    cause: TooManyRows


class Stage(NamedTuple):
    """Reads that are fetched together. Their keys need only the aggregates of earlier stages."""

    reads: list[Read]
