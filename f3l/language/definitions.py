"""The features, lets and defs of a build, with every family expanded."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from f3l.base.limits import MAX_FAMILY, MAX_NESTING
from f3l.language.diagnostics import Problem, Speller, quoted, suggestion
from f3l.language.files import SourceFile
from f3l.language.lexer import PLACEHOLDER, Position
from f3l.language.parser import literals_of
from f3l.language.syntax import Constant, Declaration, Family, Formula, Name

_Lets = dict[str, list[Formula]]  # all that are declared under each name


@dataclass(slots=True, eq=False)
class Round:
    """One turn of a family's loops, or, with no variables, the top level of the files."""

    variables: dict[str, Constant]
    helpers: dict[tuple[str, str], Definition]  # the family's own lets and defs, by keyword and name
    problem: Problem | None = None

    def fill(self, name: str) -> str:
        """The name with each `{x}` of a loop variable replaced."""
        if "{" not in name:
            return name
        return PLACEHOLDER.sub(self._spelling, name)

    def _spelling(self, placeholder: re.Match[str]) -> str:
        constant = self.variables.get(placeholder[1])
        if constant is None:
            return placeholder[0]
        return constant.text[1:-1] if type(constant.value) is str else constant.text


@dataclass(slots=True, eq=False)
class Definition:
    """A feature, a let or a def under its final name."""

    name: str
    formula: Formula
    round: Round
    problem: Problem | None

    @property
    def file(self) -> SourceFile:
        return self.formula.position.passage.file

    def __str__(self) -> str:
        return f"{self.formula.keyword} {quoted(self.name)}"


class Definitions:
    """Of two definitions that clash, the first stays, and fails."""

    def __init__(self, declarations: list[Declaration], speller: Speller) -> None:
        self.features: dict[str, Definition] = {}
        self.shared: dict[str, dict[str, dict[SourceFile, Definition]]] = {"let": {}, "def": {}}
        self.helpers: list[Definition] = []  # every let and def, a family's own too
        self.inputs: list[Declaration] = []  # left for the schema
        self.problems: list[Problem] = []
        self.looped = _Headers(declarations, speller).looped
        top = Round({}, {})
        walks: list[Iterator[tuple[Declaration, Round]]] = [zip(declarations, itertools.repeat(top))]
        while walks:
            for declaration, round_ in walks[-1]:
                if declaration.problem:
                    self.problems.append(declaration.problem)
                if isinstance(declaration, Family):
                    walks.append(self._expand(declaration, round_))
                    break
                if isinstance(declaration, Formula):
                    self._define(declaration, round_, in_family=round_ is not top)
                elif declaration.keyword:
                    self._set_aside(declaration, in_family=round_ is not top)
            else:
                walks.pop()

    def _expand(self, family: Family, outer: Round) -> Iterator[tuple[Declaration, Round]]:
        problem = outer.problem or family.problem
        loops = family.loops
        if max(family.features, family.helpers) > MAX_FAMILY:
            problem = problem or Problem(f"a family may have at most {MAX_FAMILY:,} members", family.start)
            loops = {}
        elif family.depth > MAX_NESTING:
            problem = problem or Problem(f"families may be nested at most {MAX_NESTING} deep", family.start)
        if problem:
            self.problems.append(problem)
        if problem and not loops:
            # Its members' names can't be known, so each fails once, under its name as written.
            rounds: Iterator[Round] = iter([Round({}, {}, problem)])
        elif not all(loops.values()):
            self.problems += [member.problem for member in family.members if member.problem]
            return
        else:
            rounds = (
                Round(outer.variables | dict(zip(loops, values, strict=True)), {}, problem)
                for values in itertools.product(*loops.values())
            )
        inner = [member for member in family.members if isinstance(member, Family)]
        for round_ in rounds:
            yield from ((member, round_) for member in family.members if not isinstance(member, Family))
            round_.helpers = outer.helpers | round_.helpers
            yield from ((member, round_) for member in inner)

    def _define(self, formula: Formula, round_: Round, *, in_family: bool) -> None:
        name = round_.fill(formula.name)
        problem = round_.problem or formula.problem or _name_problem(formula, round_, name)
        definition = Definition(name or formula.name, formula, round_, problem)
        if not definition.name:
            return
        keyword = formula.keyword
        if keyword == "feature":
            first = self.features.setdefault(definition.name, definition)
        elif in_family and not PLACEHOLDER.search(formula.name):
            first = round_.helpers.setdefault((keyword, name), definition)
        else:
            first = (
                self.shared[keyword].setdefault(definition.name, {}).setdefault(definition.file, definition)
            )
        if first is not definition:
            first.problem = first.problem or _declared_twice(first, definition)
        elif keyword != "feature":
            self.helpers.append(definition)

    def _set_aside(self, declaration: Declaration, *, in_family: bool) -> None:
        if in_family:
            if declaration.problem and declaration.problem.position == declaration.start:
                return  # an earlier round has met it
            declaration.problem = Problem("a family holds only features, lets and defs", declaration.start)
            self.problems.append(declaration.problem)
        self.inputs.append(declaration)


class _Headers:
    """Gives each family its loops' values and its size, so that one too large is never expanded."""

    def __init__(self, declarations: list[Declaration], speller: Speller) -> None:
        self.looped: set[Position] = set()  # of the lets that a family loops over
        self._speller = speller
        self._shared = _lets_among(declarations)
        self._values: dict[Position, list[Constant] | None] = {}
        # Each with the lets and the variables of the families around it. The list grows as it is walked.
        families: list[tuple[Family, _Lets, set[str]]] = [
            (it, {}, set()) for it in declarations if isinstance(it, Family)
        ]
        for family, lets, variables in families:
            try:
                family.loops = self._loops(family, lets, variables)
            except Problem as problem:
                family.problem = family.problem or problem.with_traceback(None)
            if inner := [member for member in family.members if isinstance(member, Family)]:
                around = lets | _lets_among(family.members), variables | family.header.keys()
                families += [(member, *around) for member in inner]
        for family, _, _ in reversed(families):
            _measure(family)

    def _loops(self, family: Family, lets: _Lets, variables: set[str]) -> dict[str, list[Constant]]:
        loops: dict[str, list[Constant]] = {}
        for variable, values in family.header.items():
            if isinstance(values, Name):
                position = Position(family.start.passage, values.at)
                loops[variable] = self._named(values.name, position, lets, variables | loops.keys())
            else:
                loops[variable] = values
        return loops

    def _named(self, name: str, position: Position, lets: _Lets, variables: set[str]) -> list[Constant]:
        if name in variables or PLACEHOLDER.search(name):
            message = f"{quoted(name)} depends on a loop variable, and a loop's list must be fixed"
            raise Problem(f"{message}: write the list here, or in a let", position)
        let = self._let(name, position, lets)
        self.looped.add(let.position)
        if let.problem:
            raise let.problem.passed_on(f"let {quoted(let.name)}", position)
        if let.position not in self._values:
            self._values[let.position] = literals_of(let.body)
        if (values := self._values[let.position]) is None:
            message = (
                f"a family loops over a list of literals, such as [1h, 7d], and the let at {let.position}"
            )
            raise Problem(f"{message} is not written as one", position)
        return values

    def _let(self, name: str, position: Position, lets: _Lets) -> Formula:
        shared = self._shared.get(name, [])
        own = [let for let in shared if let.position.passage.file is position.passage.file]
        found = lets.get(name) or own or shared
        if not found:
            hint = self._speller.hint(name, lets, self._shared)
            hint = hint or "; a family loops over a list of literals, or a let that is one"
            raise Problem(f"there is no let {quoted(name)} here{hint}", position)
        if len(found) > 1:
            message = (
                f"{quoted(name)} could be the let at {found[0].position} or the one at {found[1].position}"
            )
            raise Problem(message, position)
        return found[0]


def _lets_among(declarations: list[Declaration]) -> _Lets:
    lets: _Lets = {}
    for it in declarations:
        if isinstance(it, Formula) and it.keyword == "let":
            lets.setdefault(it.name, []).append(it)
    return lets


def _measure(family: Family) -> None:
    inner = [member for member in family.members if isinstance(member, Family)]
    features = sum(member.keyword == "feature" for member in family.members)
    helpers = len(family.members) - features
    rounds = math.prod(map(len, family.loops.values()))
    family.features = rounds * (features + sum(other.features for other in inner))
    family.helpers = rounds * max(1, helpers - len(inner) + sum(max(1, other.helpers) for other in inner))
    family.depth = 1 + max((other.depth for other in inner), default=0)


def _name_problem(formula: Formula, round_: Round, name: str) -> Problem | None:
    for variable in PLACEHOLDER.findall(formula.name) if "{" in formula.name else ():
        constant = round_.variables.get(variable)
        if constant is None and not formula.is_quoted:
            hint = suggestion(variable, round_.variables)
            return Problem(f"there is no loop variable {quoted(variable)} here{hint}", formula.position)
        if constant is not None and isinstance(constant.value, tuple):
            return Problem(f"{quoted(variable)} is a list, which can't be part of a name", formula.position)
    return None if name else Problem("a name can't be empty", formula.position)


def _declared_twice(first: Definition, again: Definition) -> Problem:
    if first.formula is again.formula:
        message = "the family gives this name twice: a name needs each loop variable, and no value may repeat"
    else:
        message = f"{first} is declared twice, first at {first.formula.position}"
    return Problem(message, again.formula.position)
