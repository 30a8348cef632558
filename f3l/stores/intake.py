"""Whether a shared store takes a table, and the types in which it keeps each column.

A column is kept in every declared type that it fits, so that no feature's type decides what another reads.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from msgspec.structs import replace

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.graph.analysis import Declared
from f3l.stores.definition import Index, Kind, SourceDefinition, by_name, with_floats
from f3l.stores.notices import Remarks
from f3l.stores.views import ticks_of
from f3l.tables.convert import canonical
from f3l.tables.convert.objects import from_objects
from f3l.tables.intake import Table, as_table
from f3l.tables.mismatch import Mismatch, Unfit
from f3l.tables.text.cells import from_cells
from f3l.tables.text.spelling import Spelling

Shape = tuple[Declared, ...]  # each column's name and type
Forms = dict[str, pa.Array]  # of one column, by their types

# Values that have no type in f3l are kept as this, which fits no feature's. Left out, they would be null.
UNTYPED = types.map_of(types.BOOL, types.BOOL)
UNTYPED_CAUSE = "it came in no type that f3l has, and was not kept"

_SAMPLE = 50  # cells
_SPELLINGS = Spelling("dmy", "."), Spelling("mdy", ",")


class Intake:
    """A table's columns under a definition. Raises `Mismatch` where it breaks one of the rules.

    `plain` has each column as it was checked, or else in its own type. A batch's digest is of that, so
    features that come later don't change it. Format 1 can keep a column only `in_one_form`.
    """

    def __init__(self, table: Table, definition: SourceDefinition, in_one_form: bool = False) -> None:
        self._table, self._definition = table, definition
        self._checked = by_name(definition.in_force.checked)
        self.forms: dict[str, Forms] = {}
        self.plain: dict[Declared, pa.Array] = {}
        self.remarks = Remarks([], {})
        self.times = np.zeros(table.num_rows, np.int64)
        if (at := definition.at) is not None:
            self.times = times_in(table, definition, at)
        check_keys(table, needed_in(definition))
        read = by_name(definition.declared)
        for name, declared in by_name([*definition.in_force.checked, *definition.declared]).items():
            if table.find(name) is None:
                self.remarks.lacked.extend([name] if name in read else [])
            elif name != at:
                self._add(name, declared, read.get(name, []))
        taken = {table.find(name) for name in (*self._checked, *filter(None, [at]))}
        for name in table.names:
            if name not in taken:
                self._add_own(name)
        if in_one_form:
            self._keep_one_form()

    @property
    def columns(self) -> dict[Declared, pa.Array]:
        return {(name, it): self.forms[name][it] for name in sorted(self.forms) for it in self.forms[name]}

    def key(self, name: str) -> pa.Array:
        """It follows from what is kept, so that an erasure finds it again. Raises `Mismatch`."""
        declared, forms = self._definition.columns[name], self.forms.get(name)
        if name == self._definition.at:
            return pa.array(self.times).view(canonical.TIME)
        if not forms:
            return pa.nulls(len(self.times), canonical.arrow_type(declared))
        if types.value_type(declared) in forms:
            return forms[types.value_type(declared)]
        if cause := self.remarks.unfit.get((name, declared)):
            raise Mismatch(cause)
        return as_table({name: next(iter(forms.values()))}, self._table.label).read(name, declared)

    def _keep_one_form(self) -> None:
        """A text file's cells keep the latest checked type that they fit, or else the first declared one.
        Other values keep their plain type."""
        plain = dict(list(self.plain))
        for name, forms in self.forms.items():
            latest = map(types.value_type, reversed(self._checked.get(name, [])))
            preferred = latest if self._table.is_text(name) else [plain.get(name, "")]
            type_ = next(it for it in (*preferred, *forms) if it in forms)
            self.forms[name] = {type_: forms[type_]}

    def _add(self, name: str, declared: list[str], read: list[str]) -> None:
        fits, causes, checked = dict[str, pa.Array](), dict[str, str](), self._checked.get(name, [])
        for type_ in declared:
            try:
                fits[type_] = self._table.column(name, type_)
            except Mismatch as mismatch:
                causes[type_] = str(mismatch)
        self.remarks.unfit.update({(name, it): cause for it, cause in causes.items() if it in read})
        if first := next((it for it in checked if it in fits), None):
            self.plain[name, types.value_type(first)] = fits[first]
        elif checked:
            raise Mismatch(causes[checked[0]])
        # Numbers that features count in different units stay numbers, and each reads them by its own.
        is_settled = declared == [first] or name in self._definition.keys
        if not is_settled and any(it != types.value_type(it) for it in fits):
            own = own_form(self._table, name)
            if own and (types.INT in own[0] or types.FLOAT in own[0]):
                fits = {it: array for it, array in fits.items() if it == types.value_type(it)} | dict([own])
        forms = self.forms[name] = {}
        for type_, array in fits.items():
            forms.setdefault(types.value_type(type_), array)
        if not checked and self._table.find(name) != name:
            self._add_own(name)

    def _add_own(self, name: str) -> None:
        forms = self.forms.setdefault(name, {})
        if own := own_form(self._table, name, forms):
            forms.setdefault(*own)
            if name in self._table.names:
                self.plain[name, own[0]] = own[1]
        elif not forms:
            forms[UNTYPED] = from_objects([{False: None}], UNTYPED).take(np.zeros(len(self.times), int))


def admitting(
    definition: Kind, table: Table, had: Collection[str], in_one_form: bool = False
) -> tuple[Kind, dict[Index, str]]:
    """The definition as the table's events leave it, and why it has lost each index whose key they don't fit.

    `had` are the columns of the events so far. A column's first values overrule its checked type, but a
    source's first batch must fit its keys. Raises `Mismatch` for a table that is still refused.
    """
    rules = definition.in_force
    checked = dict.fromkeys(rules.checked)
    for name, declared in by_name(rules.checked).items():
        is_fixed = name == definition.at or name in (had or definition.keys)
        if is_fixed or table.find(name) is None or not table.num_rows:
            continue
        if all(is_of_another_type(table, name, it) for it in declared):
            checked = {it: None for it in checked if it[0] != name}
        elif name not in definition.keys and (floats := floats_for_ints(table, name, declared[0])):
            checked[name, floats] = None
    definition = definition.with_rules(replace(rules, checked=tuple(checked)))
    intake, causes = Intake(table, definition, in_one_form), {}
    for name in sorted(definition.keys):
        try:
            intake.key(name)
        except Mismatch as mismatch:
            causes[name] = str(mismatch)
    lost = {index: causes[name] for index in definition.written for name in index if name in causes}
    if not (left := [it for it in needed_in(definition) if it not in lost]):
        raise Mismatch(lost[needed_in(definition)[0]])
    check_keys(table, left)
    return definition.without(list(lost)), lost


def times_in(table: Table, definition: SourceDefinition, at: str) -> npt.NDArray[np.int64]:
    """By the first of the time column's types that it fits. Raises `Mismatch`."""
    *earlier, last = [it for name, it in definition.in_force.checked if name == at] or [
        definition.columns[at]
    ]
    for type_ in earlier:
        with contextlib.suppress(Mismatch):
            return ticks_of(table.column(at, type_), at, table.place_of)
    return ticks_of(table.column(at, last), at, table.place_of)


def needed_in(definition: SourceDefinition) -> list[Index]:
    return [it for it in definition.in_force.needed if it in definition.indexes] or [*definition.indexes]


def check_keys(table: Table, indexes: Iterable[Index]) -> None:
    """Raises `Mismatch` where the table lacks a key of each, since no feature would find its events."""
    lacked = [[name for name in index if table.find(name) is None] for index in indexes]
    if lacked and all(lacked):
        table.raw(lacked[0][0])


def is_of_another_type(table: Table, name: str, declared: str) -> bool:
    """Whether a column doesn't fit because the type is wrong, and not because some of its values are."""
    with contextlib.suppress(Mismatch):
        table.read(name, declared)
        return False
    if (own := own_form(table, name)) is None:
        return False
    if own[0] != types.STR or not (table.is_text(name) or declared.startswith(types.TIME)):
        return True
    cells = own[1].drop_null()[:_SAMPLE]
    return 2 * sum(_reads_as(cells[at : at + 1], declared) for at in range(len(cells))) < len(cells)


def own_form(table: Table, name: str, known: Mapping[str, pa.Array] = {}) -> tuple[str, pa.Array] | None:
    """The column in the type that it came in, if f3l has such a one."""
    with contextlib.suppress(Mismatch, KeyError):
        type_ = _own_type(table.raw(name).type)
        return type_, known[type_] if type_ in known else table.column(name, type_)
    return None


def floats_for_ints(table: Table, name: str, declared: str) -> str | None:
    """Where whole floats happen to fit it, the type that they have."""
    floats = with_floats(declared)
    return floats if floats != declared and (own_form(table, name) or [None])[0] == floats else None


def _reads_as(cell: pa.Array, declared: str) -> bool:
    for spelling in _SPELLINGS:
        with contextlib.suppress(Unfit):
            from_cells(cell, declared, spelling)
            return True
    return False


def checked_batch(name: object) -> str | None:
    if not isinstance(name, str | None):
        raise InputError(f"batch must be text, not {type(name).__name__}")
    return name


def other_events(batch: str) -> str:
    return f"the batch {show(batch)} was appended before, and its events were not these"


def _own_type(type_: pa.DataType, is_item: bool = False) -> str:
    """Raises `KeyError` where f3l has none."""
    is_ = pa.types
    if is_.is_dictionary(type_):
        return _own_type(type_.value_type, is_item)
    if not is_item and is_.is_map(type_):
        return types.map_of(_own_type(type_.key_type, True), _own_type(type_.item_type, True))
    if not is_item and (is_.is_list(type_) or is_.is_large_list(type_) or is_.is_fixed_size_list(type_)):
        return types.list_of(_own_type(type_.value_type, True))
    tests = {
        types.BOOL: (is_.is_boolean,),
        types.INT: (is_.is_integer,),
        types.FLOAT: (is_.is_floating, is_.is_decimal),
        types.STR: (is_.is_string, is_.is_large_string, is_.is_string_view, is_.is_null),
        types.TIME: (is_.is_timestamp, is_.is_date),
    }
    for scalar, own in tests.items():
        if any(test(type_) for test in own):
            return scalar
    raise KeyError(type_)
