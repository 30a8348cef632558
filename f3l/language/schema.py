"""The inputs that a build declares: fields, sources with their columns, externs, and tags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from f3l.graph import types
from f3l.graph.analysis import inputs_of
from f3l.graph.node import Node, list_behind, lists_of, root_of
from f3l.language.diagnostics import Problem, Speller, quoted
from f3l.language.lexer import Position
from f3l.language.syntax import Block, Declaration, Extern, Input, Source


class Schema:
    """Whatever failed stays in here with its problem, so that its users can say what went wrong."""

    def __init__(self, declarations: list[Declaration], speller: Speller) -> None:
        self.fields: dict[str, dict[str, Input]] = {"request": {}, "candidate": {}}
        self.sources: dict[str, Source] = {}
        self.columns: dict[str, dict[str, Input]] = {}  # by source, with its key and time columns
        self.externs: dict[str, Extern] = {}
        self.problems: list[Problem] = []
        self._speller = speller
        self._row_columns: dict[str, dict[str, object]] = {}  # the columns of other origins, by node ID
        self._tagged: dict[str, dict[str, frozenset[str]]] = {}  # by node ID: features share most nodes
        for declaration in declarations:
            if isinstance(declaration, Source):
                self._add_source(declaration)
            elif isinstance(declaration, Block):
                self._add_inputs(self.fields[declaration.keyword], declaration)
            elif isinstance(declaration, Extern):
                self._add_extern(declaration)
        for source in self.sources.values():
            if source.problem is None:
                try:
                    self._add_keys_and_times(source)
                except Problem as problem:
                    self._fail(source, problem)
        tables = (*self.fields.items(), *self.columns.items())
        self.tags = [(f"{of}.{name}", tag) for of, own in tables for name in own for tag in own[name].tags]

    def field(self, scope: str, name: str, position: Position) -> Input:
        found = self.fields[scope].get(name)
        if found is None:
            other = "candidate" if scope == "request" else "request"
            hint = f"; did you mean {quoted(f'{other}.{name}')}?" if name in self.fields[other] else ""
            hint = hint or self._speller.hint(name, self.fields[scope])
            raise Problem(f"{scope} has no field {quoted(name)}{hint}", position)
        if found.problem:
            raise found.problem.passed_on(f"field {quoted(f'{scope}.{name}')}", position)
        return found

    def column(self, source: str, name: str, position: Position) -> Input:
        found = self.columns[source].get(name)
        if found is None:
            hint = self._speller.hint(name, self.columns[source])
            raise Problem(f"source {quoted(source)} has no column {quoted(name)}{hint}", position)
        if found.problem:
            raise found.problem.passed_on(f"column {quoted(f'{source}.{name}')}", position)
        return found

    def columns_in(self, origin: Node) -> Mapping[str, object]:
        """The columns that a step over the origin can read."""
        if origin.op == "source":
            return self.columns[origin.params[0]]
        if origin.id not in self._row_columns:
            found: dict[str, object] = {}
            at = origin
            while at.op[0] == "." and at.id not in self._row_columns:
                found, at = lists_of(at) | found, at.inputs[0]
            first = self.columns[at.params[0]] if at.op == "source" else lists_of(at)
            self._row_columns[origin.id] = {**self._row_columns.get(at.id, first), **found}
        return self._row_columns[origin.id]

    def type_in(self, origin: Node, name: str, position: Position) -> str:
        """The declared type of one of those columns."""
        if items := list_behind(origin, name):
            return types.item_type(items.type)
        if (root := root_of(origin)).op == "source":
            return self.column(root.params[0], name, position).type
        hint = self._speller.hint(name, list(self.columns_in(origin)))
        if root.op == "candidates":
            field = f"candidate.{name}"
            hint = f"; write {field} for each one's own, or an aggregate such as candidates.max({field})"
        raise Problem(f"{label_of(origin)} has no column {quoted(name)}{hint}", position)

    def check_key(self, source: str, column: str, type_: str, position: Position) -> None:
        """Raises unless a field of this declared type can key the source by this column."""
        if types.value_type(type_) not in types.SCALARS:
            raise Problem(f"a key must be a scalar, and this field is {type_}", position)
        declared = self.column(source, column, position).type
        if declared != type_:
            message = f"the key column {quoted(column)} is {declared}, but its field is {type_}"
            raise Problem(message, position)

    def tagged_inputs(self, nodes: Iterable[Node]) -> dict[str, frozenset[str]]:
        """The tags of the inputs that these nodes read, by names such as `ads.postcode`."""
        tagged: dict[str, frozenset[str]] = {}
        for node in nodes if self.tags else ():
            if node.id not in self._tagged:
                self._tagged[node.id] = self._tagged_at(node)
            tagged |= self._tagged[node.id]
        return tagged

    def _tagged_at(self, node: Node) -> dict[str, frozenset[str]]:
        tables = {"field": self.fields, "column": self.columns}
        reads = [read for read in inputs_of(node) if read.kind in tables]
        return {read.path: tags for read in reads if (tags := tables[read.kind][read.owner][read.name].tags)}

    def _add_inputs(self, table: dict[str, Input], block: Block) -> None:
        """A mention that is not well formed has no type, and yields to one that has."""
        for new in block.inputs:
            if problem := block.problem or new.problem:
                self.problems.append(problem)
                new = replace(new, type="", problem=problem)
            old = table.get(new.name, new)
            merged = table[new.name] = replace(old if old.type else new, tags=old.tags | new.tags)
            if old.type and new.type and old.type != new.type:
                message = f"{quoted(new.name)} is {new.type} here, but {old.type} at {old.position}"
                merged.problem = Problem(message, new.position)
                self.problems.append(merged.problem)

    def _add_source(self, source: Source) -> None:
        columns: dict[str, Input] = {}
        self._add_inputs(columns, source)
        first = self.sources.setdefault(source.name, source)
        known = self.columns.setdefault(source.name, columns)
        if first is not source:
            self._redeclare(first, source, (_head(first), _types(known)) == (_head(source), _types(columns)))
            for name in known.keys() & columns.keys():
                known[name].tags |= columns[name].tags

    def _add_extern(self, extern: Extern) -> None:
        first = self.externs.setdefault(extern.name, extern)
        if first is not extern:
            old, new = ((each.takes, each.gives, each.version) for each in (first, extern))
            self._redeclare(first, extern, old == new)

    def _redeclare(self, first: Declaration, again: Declaration, is_equal: bool) -> None:
        if first.problem is None and (again.problem or not is_equal):
            message = f"{first.keyword} {quoted(first.name)} is declared differently at {first.position}"
            self._fail(first, again.problem or Problem(message, again.position))

    def _add_keys_and_times(self, source: Source) -> None:
        columns = self.columns[source.name]
        passage = source.position.passage
        keyed = set()
        for column, field in source.keys:
            position = Position(passage, column.at)
            if column.name in keyed:
                raise Problem(f"{quoted(column.name)} is a key twice", position)
            keyed.add(column.name)
            type_ = self.field(field.scope, field.name, Position(passage, field.at)).type
            columns.setdefault(column.name, Input(position, column.name, type_))
            self.check_key(source.name, column.name, type_, position)
        for time in filter(None, (source.at, source.arrived)):
            position = Position(passage, time.at)
            columns.setdefault(time.name, Input(position, time.name, types.TIME))
            type_ = self.column(source.name, time.name, position).type
            if types.value_type(type_) != types.TIME:
                hint = (
                    "; for epoch numbers declare the unit, as in time(ms)" if type_ in types.NUMERIC else ""
                )
                message = f"the time column {quoted(time.name)} must be a time, not {type_}{hint}"
                raise Problem(message, position)

    def _fail(self, declaration: Declaration, problem: Problem) -> None:
        declaration.problem = problem
        self.problems.append(problem)


def label_of(origin: Node) -> str:
    root = root_of(origin)
    return quoted(root.params[0] if root.op == "source" else root.op)


def _head(source: Source) -> tuple[object, ...]:
    keys = sorted((column.name, field.scope, field.name) for column, field in source.keys)
    return keys, source.at and source.at.name, source.arrived and source.arrived.name


def _types(columns: dict[str, Input]) -> dict[str, str | None]:
    return {name: None if column.problem else column.type for name, column in columns.items()}
