"""What a name means where it is written.

Values and functions have separate names, so a source `log` or a feature `hour` hides no builtin.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from f3l.base.cached import cached_property
from f3l.graph import types
from f3l.graph.node import CANDIDATES, Node
from f3l.graph.ops import Op
from f3l.language.definitions import Definition, Definitions
from f3l.language.diagnostics import Problem, Speller, quoted
from f3l.language.lexer import Passage, Position
from f3l.language.operations.values import FUNCTIONS, METHODS, Lookup, Value
from f3l.language.schema import Schema, label_of
from f3l.language.syntax import Call, Extern, Source

NOT_FOR_EACH_EVENT = (
    "an inner aggregate can't read the outer event; look a column up, as in items.by(item = item).price, "
    "or index a group_by, as in events.group_by(item).count()[item]"
)
_FOREIGN_WORDS = {
    "True": "true",
    "False": "false",
    "None": "null",
    "NULL": "null",
    "TRUE": "true",
    "FALSE": "false",
}


class OutsideRows(Problem):
    """Of a body that might be sound if it were used in a step of `each` or after an `explode`."""


@dataclass(slots=True)
class Scope:
    """Where a definition's body is being lowered."""

    definition: Definition
    passage: Passage
    arguments: dict[str, Value]
    # The origin whose columns can be read, last: first that of the step in which a let or a def is
    # used, or None, and then that of each step that the body has entered.
    sources: list[Node | None]

    def position(self, at: int) -> Position:
        return Position(self.passage, at)

    def outside_rows(self, message: str, at: int) -> Problem:
        """Inside the body's own steps, it makes no difference where the body is used."""
        return (OutsideRows if len(self.sources) == 1 else Problem)(message, self.position(at))


def reads_event(value: Value) -> bool:
    """Whether it has a value for each event of a step or an aggregate."""
    if isinstance(value, Node):
        return value.source_id is not None and value.type not in types.SELECTIONS
    return isinstance(value, Lookup)


class Names:
    def __init__(self, definitions: Definitions, schema: Schema, speller: Speller) -> None:
        self._helpers = definitions.helpers
        self._features = definitions.features
        self._shared = definitions.shared
        self._schema = schema
        self._speller = speller

    def value(self, name: str, scope: Scope, at: int) -> Source | Definition | Literal["column", "builtin"]:
        """The declaration, unless it is a column or a builtin.

        Other files' features come last, so that adding one never changes what a name means.
        """
        user = scope.definition
        own = self._own("let", name, user)
        source = scope.sources[-1]
        if source is not None and name in self._schema.columns_in(source):
            if own is not None and len(scope.sources) > 1:
                message = f"{quoted(name)} is both a column of {label_of(source)} and the let at "
                raise Problem(f"{message}{own.formula.position}; rename the let", scope.position(at))
            if own is None or own is user:
                return "column"
        elif source is not None and (message := self._outer_column(name, scope.sources[1:-1])):
            # Else a let or a feature of that name would stand in for the column without a word.
            raise Problem(message, scope.position(at))
        if own is not None and own is not user:
            return own
        if found := self._schema.sources.get(name):
            return found
        feature = self._features.get(name)
        if feature is not None and feature is not user and feature.file is user.file:
            return feature
        if other := self._from_other_file("let", name, scope, at):
            return other
        if name == "now":
            return "builtin"
        if feature is not None and feature is not user:
            return feature
        if name == "candidates":  # it came after `now`, and so hides no feature
            return "builtin"
        if own or feature:
            return user  # a cycle
        message = self._unknown_value(name, scope)
        raise scope.outside_rows(message, at) if self.is_item(name) else Problem(message, scope.position(at))

    def function(self, name: str, scope: Scope, at: int) -> Definition | Extern | Op:
        user = scope.definition
        own = self._own("def", name, user)
        found = (
            (None if own is user else own)
            or self._schema.externs.get(name)
            or self._from_other_file("def", name, scope, at)
            or FUNCTIONS.get(name)
            or own
        )
        if found is not None:
            return found
        if name in METHODS:
            message = f"{quoted(name)} follows events, as in events.{name}(...)"
        elif (
            name == "now" or name in scope.arguments or name in self._shared["let"] or name in self._features
        ):
            message = f"{quoted(name)} is a value, not a function: leave out the brackets"
        else:
            local = [helper for keyword, helper in user.round.helpers if keyword == "def"]
            hint = self._speller.hint(name, local, self._shared["def"], self._schema.externs, FUNCTIONS)
            message = f"unknown function {quoted(name)}{hint}"
        raise Problem(message, scope.position(at))

    def is_column(self, name: str) -> bool:
        """Whether any source has such a column."""
        return any(name in columns for columns in self._schema.columns.values())

    def is_item(self, name: str) -> bool:
        """Whether any `each` or `explode` gives its items this name."""
        return name in self._items

    @cached_property
    def _items(self) -> set[str]:
        items: set[str] = set()
        calls: dict[Position, list[Call]] = {}  # a family's members share their terms
        for definition in (*self._features.values(), *self._helpers):
            formula = definition.formula
            if formula.position not in calls:
                terms = [term for terms in (formula.body, *formula.defaults.values()) for term in terms]
                calls[formula.position] = [
                    term for term in terms if isinstance(term, Call) and term.name in ("each", "explode")
                ]
            items.update(
                definition.round.fill(name) for it in calls[formula.position] for name in it.keywords
            )
        return items

    def is_def(self, name: str) -> bool:
        return name in self._shared["def"]

    def _outer_column(self, name: str, outer: list[Node | None]) -> str:
        """What is wrong with reading the name in an inner chain, if it is a column of one of these."""
        for origin in filter(None, outer):
            if name in self._schema.columns_in(origin):
                return f"{quoted(name)} is a column of the outer {label_of(origin)}, and {NOT_FOR_EACH_EVENT}"
        return ""

    def _own(self, keyword: str, name: str, user: Definition) -> Definition | None:
        if user.round.helpers and (local := user.round.helpers.get((keyword, name))):
            return local
        by_file = self._shared[keyword].get(name)
        return by_file.get(user.file) if by_file else None

    def _from_other_file(self, keyword: str, name: str, scope: Scope, at: int) -> Definition | None:
        by_file = self._shared[keyword].get(name, {})
        others = [found for file, found in by_file.items() if file is not scope.definition.file]
        if len(others) > 1:
            first, second = (other.formula.position for other in others[:2])
            message = f"{quoted(name)} could be the {keyword} at {first} or the one at {second}"
            raise Problem(message, scope.position(at))
        return others[0] if others else None

    def _unknown_value(self, name: str, scope: Scope) -> str:
        schema = self._schema
        source = scope.sources[-1]
        round_ = scope.definition.round
        unknown = f"unknown name {quoted(name)}"
        if name in _FOREIGN_WORDS:
            return f"{unknown}; did you mean '{_FOREIGN_WORDS[name]}'?"
        for owner, fields in schema.fields.items():
            if name == owner:
                return f"'{owner}' needs a field after it, as in {owner}.name"
            if name in fields:
                return f"{unknown}; did you mean {quoted(f'{owner}.{name}')}?"
        if message := self._outer_column(name, scope.sources[:-1]):
            return message
        if source is not None and source.id == CANDIDATES:
            if self.is_column(name):
                return (
                    f"{unknown}; candidates have no columns, so write a value for each, as in source.{name}"
                )
            source = None
        if source is None and (self.is_column(name) or self.is_item(name)):
            return f"{unknown}; a column can be read only inside a step or an aggregate"
        is_function = name in FUNCTIONS and (source is None or FUNCTIONS[name].needs_order)
        if name in self._shared["def"] or name in schema.externs or is_function:
            return f"{quoted(name)} is a function: call it, as in {name}(...)"
        near = [*scope.arguments, *round_.variables, *(helper for _, helper in round_.helpers), "now"]
        near += ["candidates"]
        if source is not None:
            unknown = f"{quoted(name)} is not a column of {label_of(source)} or any other known name"
            near += schema.columns_in(source)
        declared = (schema.sources, self._shared["let"], self._features)
        return unknown + self._speller.hint(name, near, *declared, but=scope.definition.name)
