"""What the parser makes: declarations, whose expressions are trees laid out in postfix order.

`a + f(b)` is `Name a, Name b, Call f, Operator +`. A flat list is walked with a loop and a stack, so
no length of expression can exhaust Python's. Every `at` is a token's index in the declaration's passage.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec import Struct

from f3l.language.diagnostics import Problem
from f3l.language.lexer import Position


class Duration(Struct, frozen=True, gc=False):
    nanoseconds: int


Scalar = bool | int | float | str | Duration | None


class Constant(Struct, gc=False):
    at: int
    text: str  # as it is written
    value: Scalar | tuple[Scalar, ...]


class Name(Struct, gc=False):
    at: int
    name: str


class Field(Struct, gc=False):
    """`request.name` or `candidate.name`."""

    at: int
    scope: str
    name: str


class Attribute(Struct, gc=False):
    """`.name`, after events."""

    at: int
    name: str


class Operator(Struct, gc=False):
    """Takes `count` operands. Besides the usual symbols there are `if`, `list` and `index`."""

    at: int
    symbol: str
    count: int


class Comparison(Struct, gc=False):
    """A chain such as `a < b <= c`, which takes one operand more than it has links."""

    at: int
    links: tuple[tuple[int, str], ...]  # each symbol, after its `at`


class Enter(Struct, gc=False):
    """Stands between a method's events and its arguments, which may read those events' columns."""

    at: int
    name: str


class Call(Struct, gc=False):
    """The last arguments are named by `keywords`. A method has its events, and an `Enter`, before them."""

    at: int
    name: str
    starts: tuple[int, ...]  # each argument's `at`
    keywords: tuple[str, ...]
    is_method: bool


Term = Constant | Name | Field | Attribute | Operator | Comparison | Enter | Call
Expression = list[Term]


@dataclass(slots=True)
class Annotation:
    position: Position
    call: Call
    arguments: Expression


@dataclass(slots=True)
class Declaration:
    """`position` is its name's. With a `problem`, it holds only what came before that."""

    keyword: str
    start: Position
    position: Position
    name: str = ""
    problem: Problem | None = None


@dataclass(slots=True)
class Formula(Declaration):
    """A `feature`, a `let` or a `def`."""

    is_quoted: bool = False
    parameters: tuple[str, ...] = ()
    body: Expression = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    description: str = ""


@dataclass(slots=True)
class Input:
    """A field or a column."""

    position: Position
    name: str
    type: str = ""
    tags: frozenset[str] = frozenset()
    problem: Problem | None = None


@dataclass(slots=True)
class Block(Declaration):
    """`request { }` or `candidate { }`."""

    inputs: list[Input] = field(default_factory=list)


@dataclass(slots=True)
class Source(Block):
    keys: list[tuple[Name, Field]] = field(default_factory=list)
    at: Name | None = None
    arrived: Name | None = None


@dataclass(slots=True)
class Extern(Declaration):
    takes: tuple[str, ...] = ()
    gives: str = ""
    version: int = 0


@dataclass(slots=True)
class Family(Declaration):
    loops: dict[str, list[Constant]] = field(default_factory=dict)  # empty where the header is broken
    members: list[Declaration] = field(default_factory=list)
    # What it expands to, with the families inside it.
    features: int = 0
    helpers: int = 0
    depth: int = 1
