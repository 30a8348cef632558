"""Which columns a source of a `MemoryStore` has had."""

from __future__ import annotations

from f3l.base.words import fold
from f3l.stores.memory.reads import Read
from f3l.stores.views import Bound, Layout
from f3l.tables.table import Table, absence


class Names:
    """Of the columns that a source's tables have had. A source that has had none has every column."""

    def __init__(self) -> None:
        self._exact: dict[str, None] = {}
        self._folded: set[str] = set()
        self._common: set[str] | None = None  # folded, of those that every table has had
        self._last: tuple[str, ...] | None = None
        self._label = self._hint = ""

    def add(self, table: Table) -> None:
        if not self._exact:
            self._label, self._hint = table.label, table.absent_hint
        if table.loose_names:
            self._folded = self._folded.union(map(fold, table.names))
        if table.num_rows and table.names != self._last:
            own, self._last = set(map(fold, table.names)), table.names
            self._common = own if self._common is None else self._common & own
        if not all(map(self._exact.__contains__, table.names)):
            self._exact = self._exact | dict.fromkeys(table.names)  # anew, since requests read it meanwhile

    def has(self, name: str) -> bool:
        return name in self._exact or not self._exact or fold(name) in self._folded

    def has_always(self, name: str) -> bool:
        return self.has(name) and (self._common is None or fold(name) in self._common)

    def absence(self, name: str) -> str:
        return absence(self._label, name, self._exact, self._hint)

    def has_always_all(self, layout: Layout) -> bool:
        return all(map(self.has_always, layout.names))

    def applied(self, read: Read, bound: Bound) -> Bound:
        """Chunks give nulls for any column that they lack. One that the source has never had fails."""
        layout = read.wanted.layout
        if bound.is_untimed and not self.has_always_all(layout):  # then the feature may be at fault
            bound = bound._replace(is_untimed=False)
        if not self._exact or self._exact.keys() >= read.names:
            return bound
        for name in layout.names:
            if not self.has(name):
                return Bound(None, self.absence(name))
        columns = enumerate(read.wanted.columns)
        failures = {at: self.absence(name) for at, (name, _) in columns if not self.has(name)}
        return bound._replace(column_failures=bound.column_failures | failures)
