"""What a feed reads, in the form that appends and requests look it up by."""

from __future__ import annotations

from typing import NamedTuple

from f3l.graph.analysis import Declared
from f3l.stores.views import Wanted


class Read(NamedTuple):
    """A `Wanted`, and what is worked out from it once rather than for each append."""

    wanted: Wanted
    declared: frozenset[Declared]  # its keys, its time and its columns
    names: frozenset[str]  # of those
    name: str  # the same for reads that can share a part; unlike a tuple, a text keeps its hash


def read_of(wanted: Wanted) -> Read:
    keys, at = wanted.layout
    declared = frozenset([*keys, *([at] if at else []), *wanted.columns])
    return Read(wanted, declared, frozenset(dict(list(declared))), repr((wanted.layout, wanted.columns)))
