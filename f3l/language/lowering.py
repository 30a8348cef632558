"""Lowering one body, term by term, to a value.

Where a body uses a let, a def or a feature, it yields a `Use` and is sent the value. `Evaluator` keeps
those waiting bodies on a list, so definitions may be chained to any depth.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

from msgspec.structs import replace

from f3l.base.errors import GraphError
from f3l.graph import types
from f3l.graph.checks import ONLY_A_COLUMN
from f3l.graph.node import CANDIDATES, Node
from f3l.graph.ops import Op
from f3l.graph.params import NAMES
from f3l.graph.signatures import fits
from f3l.language.definitions import Definition
from f3l.language.diagnostics import Problem, Speller, quoted, suggestion
from f3l.language.lexer import Position
from f3l.language.operations import (
    FUNCTIONS,
    METHODS,
    Lookup,
    Operations,
    Value,
    argument_count,
    events_hint,
    type_of,
)
from f3l.language.schema import Schema
from f3l.language.scopes import NOT_FOR_EACH_EVENT, Names, Scope
from f3l.language.syntax import (
    Attribute,
    Call,
    Comparison,
    Constant,
    Enter,
    Expression,
    Extern,
    Field,
    Name,
    Operator,
    Source,
)

_WITHOUT_COLUMNS = ("window", "latest", "session")
_FOREIGN_METHODS = {
    "filter": "where",
    "avg": "mean",
    "average": "mean",
    "n_unique": "count_distinct",
    "nunique": "count_distinct",
    "len": "count",
    "size": "count",
    "limit": "latest",
    "tail": "latest",
    "percentile": "quantile",
}


class Use(NamedTuple):
    """A request for another definition's value. `source` is that of the step around the use, if any."""

    definition: Definition
    position: Position
    source: Node | None
    arguments: dict[str, Value]


class Lowering:
    def __init__(self, schema: Schema, names: Names, speller: Speller) -> None:
        self.operations = Operations()
        self._schema = schema
        self._names = names
        self._speller = speller
        self._inputs: dict[object, Node] = {}

    def lower(self, expression: Expression, scope: Scope) -> Generator[Use, Value, list[Value]]:
        """The values that the terms leave: one for a body, and one for each of a list of arguments."""
        operations = self.operations
        passage = scope.passage
        round_ = scope.definition.round
        stack: list[Value] = []
        for term in expression:
            found: Value | Use
            if type(term) is Name:
                found = self._name(term, scope)
            elif type(term) is Constant:
                found = operations.constant(term, passage, term.at)
            elif type(term) is Enter:
                self._enter(round_.fill(term.name), stack[-1], scope, term.at)
                continue
            elif type(term) is Call:
                found = self._call(term, _pop(stack, len(term.starts) + term.is_method), scope)
            elif type(term) is Operator:
                found = operations.operator(term.symbol, _pop(stack, term.count), passage, term.at)
            elif type(term) is Comparison:
                found = self._comparison(term, _pop(stack, len(term.links) + 1), scope)
            elif type(term) is Field:
                found = self._field(term.scope, round_.fill(term.name), scope, term.at)
            else:
                assert type(term) is Attribute
                found = self._newest(stack.pop(), round_.fill(term.name), scope, term.at)
            stack.append((yield found) if isinstance(found, Use) else found)
        return stack

    def source(self, source: Source) -> Node:
        """The node of a source that has no problem."""
        node = self._inputs.get(source.name)
        if node is None:
            fields = [(field.scope, self._schema.fields[field.scope][field.name]) for _, field in source.keys]
            inputs = [
                self.operations.node("field", (), (scope, each.name, each.type)) for scope, each in fields
            ]
            columns = self._schema.columns[source.name]
            params: list[object] = [source.name, tuple([column.name for column, _ in source.keys])]
            for time in (source.at, source.arrived):
                params += (time.name, columns[time.name].type) if time else (None, None)
            node = self._inputs[source.name] = self.operations.node("source", tuple(inputs), tuple(params))
        return node

    def _name(self, term: Name, scope: Scope) -> Value | Use:
        name = term.name
        round_ = scope.definition.round
        if name in scope.arguments:
            if len(scope.sources) > 1 and _reads_event(scope.arguments[name]):
                message = f"the argument {quoted(name)} reads a column where it was written, and "
                raise Problem(message + NOT_FOR_EACH_EVENT, scope.position(term.at))
            return scope.arguments[name]
        if name in round_.variables:
            return self.operations.constant(round_.variables[name], scope.passage, term.at)
        name = round_.fill(name)
        found = self._names.value(name, scope, term.at)
        source = scope.sources[-1]
        if isinstance(found, str):
            if source is not None and found == "column":
                return self._column(source, name, scope, term.at)
            return self.operations.node(name)
        if isinstance(found, Source):
            if found.problem:
                raise found.problem.passed_on(f"source {quoted(name)}", scope.position(term.at))
            return self.source(found)
        return Use(found, scope.position(term.at), source if found.formula.keyword == "let" else None, {})

    def _field(self, owner: str, name: str, scope: Scope, at: int) -> Node:
        node = self._inputs.get((owner, name))
        if node is None:
            type_ = self._schema.field(owner, name, scope.position(at)).type
            node = self._inputs[owner, name] = self.operations.node("field", (), (owner, name, type_))
        return node

    def _column(self, source: Node, name: str, scope: Scope, at: int) -> Node:
        node = self._inputs.get((source, name))
        if node is None:
            type_ = self._schema.type_in(source, name, scope.position(at))
            node = self._inputs[source, name] = self.operations.node("column", (source,), (name, type_))
        return node

    def _source_of(self, events: Value, name: str, scope: Scope, at: int) -> Node:
        if isinstance(events, Lookup):
            raise Problem(ONLY_A_COLUMN, scope.position(at))
        if type_of(events) not in types.SELECTIONS:
            hint = f"; did you mean {name}(...)?" if name in FUNCTIONS else ""
            raise Problem(
                f"{quoted('.' + name)} must follow events, not {type_of(events)}{hint}", scope.position(at)
            )
        assert isinstance(events, Node) and events.source_id is not None
        return self.operations.nodes[events.source_id]

    def _newest(self, events: Value, name: str, scope: Scope, at: int) -> Node:
        if isinstance(events, Lookup):
            return self._node(
                scope, at, "lookup", (self._newest(events.source, name, scope, at), *events.keys)
            )
        source = self._source_of(events, name, scope, at)
        if name in METHODS and name not in self._schema.columns_in(source):
            raise Problem(f"{quoted(name)} needs brackets, as in .{name}()", scope.position(at))
        return self._node(scope, at, ".newest", (events, self._column(source, name, scope, at)))

    def _comparison(self, term: Comparison, operands: tuple[Value, ...], scope: Scope) -> Value:
        passage = scope.passage
        operator = self.operations.operator
        if len(operands) == 2:
            return operator(term.links[0][1], operands, passage, term.at)
        links = [
            operator(symbol, operands[i : i + 2], passage, at) for i, (at, symbol) in enumerate(term.links)
        ]
        return operator("and", tuple(links), passage, term.at)

    def _enter(self, name: str, events: Value, scope: Scope, at: int) -> None:
        source = self._source_of(events, name, scope, at)
        if name not in METHODS and name != "by":
            ours = _FOREIGN_METHODS.get(name)
            hint = f"; did you mean '{ours}'?" if ours else self._speller.hint(name, METHODS, ["by"])
            raise Problem(f"unknown step or aggregate {quoted(name)}{hint}", scope.position(at))
        if name != "by":  # whose keys may read the event of the step around it
            scope.sources.append(None if name in _WITHOUT_COLUMNS or source.id == CANDIDATES else source)

    def _call(self, call: Call, arguments: tuple[Value, ...], scope: Scope) -> Value | Use:
        round_ = scope.definition.round
        name = round_.fill(call.name)
        if call.keywords and round_.variables:
            call = replace(call, keywords=tuple(map(round_.fill, call.keywords)))
        callee: Definition | Extern | Op
        if call.is_method:
            if name == "by":
                return self._by(call, arguments, scope)
            scope.sources.pop()
            callee = METHODS[name]
        else:
            callee = self._names.function(name, scope, call.at)
        if isinstance(callee, Op):
            return self._builtin(callee, call, arguments, scope)
        if callee.problem:
            keyword = "extern" if isinstance(callee, Extern) else "def"
            raise callee.problem.passed_on(f"{keyword} {quoted(name)}", scope.position(call.at))
        if isinstance(callee, Definition):
            return Use(
                callee,
                scope.position(call.at),
                scope.sources[-1],
                _by_parameter(callee, call, arguments, scope),
            )
        if call.keywords:
            raise Problem("an extern's arguments have no names", scope.position(call.starts[-1]))
        return self._node(
            scope, call.at, "extern", arguments, (name, callee.version, callee.takes, callee.gives)
        )

    def _by(self, call: Call, arguments: tuple[Value, ...], scope: Scope) -> Node | Lookup:
        events, *given = arguments
        assert isinstance(events, Node)
        if events.op != "source" or events is not self._inputs[events.params[0]]:
            raise Problem("'by' must be a source's first step", scope.position(call.at))
        if len(call.keywords) < len(given):
            message = "'by' takes columns and their values, as in .by(ad_id = candidate.ad_id)"
            raise Problem(message, scope.position(call.starts[0]))
        name, _, *times = events.params
        is_lookup = any(map(_reads_event, given))
        keys, values = [], {}
        for column, value, at in zip(call.keywords, given, call.starts, strict=True):
            if isinstance(value, Node) and value.op == "field":
                self._schema.check_key(name, column, value.params[2], scope.position(at))
            declared = self._schema.column(name, column, scope.position(at)).type
            wanted, have = types.value_type(declared), type_of(value)
            if wanted not in types.SCALARS:
                raise Problem(
                    f"a key must be a scalar, and {quoted(column)} is {declared}", scope.position(at)
                )
            if not fits(have, wanted):
                message = f"the key column {quoted(column)} is {declared}, but its value is {have}"
                raise Problem(message + events_hint((value,)), scope.position(at + 2))
            values[column] = node = self.operations.as_node(value)
            if is_lookup or node.op != "field":
                node = self._node(scope, at, "key", () if is_lookup else (node,), (declared,))
            keys.append(node)
        source = self._node(scope, call.at, "source", tuple(keys), (name, call.keywords, *times))
        return Lookup(source, tuple([values[column] for column in source.params[1]])) if is_lookup else source

    def _builtin(self, op: Op, call: Call, arguments: tuple[Value, ...], scope: Scope) -> Value:
        if op.params == (NAMES,):
            if len(call.keywords) < len(call.starts):
                name = op.name.lstrip(".")
                message = f"{name} takes lists, each under a name, as in {op.name}(x = xs)"
                raise Problem(message, scope.position(call.starts[0]))
            return self._node(scope, call.at, op.name, arguments, (call.keywords,))
        if op.kind == "function" and op.needs_order:
            if (origin := scope.sources[-1]) is None:
                message = (
                    f"{op.name} can be used only inside a step or an aggregate, of events or of each(...)"
                )
                raise Problem(message, scope.position(call.at))
            return self.operations.call(
                op, replace(call, is_method=True), (origin, *arguments), scope.passage
            )
        if (
            call.is_method
            and (events := self._source_of(arguments[0], op.name, scope, call.at)).id == CANDIDATES
        ):
            operands = [
                self._node(scope, call.at, "of_candidate", (events, it))
                if isinstance(it, Node) and it.per_candidate and not it.source_id
                else it
                for it in arguments[1:]
            ]
            arguments = (arguments[0], *operands)
        return self.operations.call(op, call, arguments, scope.passage)

    def _node(
        self, scope: Scope, at: int, op: str, inputs: tuple[Value, ...], params: tuple[object, ...] = ()
    ) -> Node:
        try:
            return self.operations.node(op, inputs, params)
        except GraphError as error:
            raise Problem(str(error), scope.position(at)) from None


def _reads_event(value: Value) -> bool:
    if isinstance(value, Node):
        return value.source_id is not None and value.type not in types.SELECTIONS
    return isinstance(value, Lookup)


def _pop(stack: list[Value], count: int) -> tuple[Value, ...]:
    first = len(stack) - count
    values = tuple(stack[first:])
    del stack[first:]
    return values


def _by_parameter(
    callee: Definition, call: Call, arguments: tuple[Value, ...], scope: Scope
) -> dict[str, Value]:
    parameters = callee.formula.parameters
    if len(arguments) != len(parameters):
        message = f"{callee} takes {argument_count(len(parameters))}, not {len(arguments)}"
        raise Problem(message, scope.position(call.at))
    unnamed = len(arguments) - len(call.keywords)
    bound = dict(zip(parameters[:unnamed], arguments, strict=False))
    for keyword, value, at in zip(call.keywords, arguments[unnamed:], call.starts[unnamed:], strict=True):
        if keyword in bound:
            raise Problem(f"{quoted(keyword)} is given twice", scope.position(at))
        if keyword not in parameters:
            message = f"{callee} has no parameter {quoted(keyword)}{suggestion(keyword, parameters)}"
            raise Problem(message, scope.position(at))
        bound[keyword] = value
    return bound
