"""Which nodes each op and register of a plan serves. It is read from the emitted ops, into flat arrays."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

from f3l.base.turns import give_way, in_turns
from f3l.plan.assembler import Assembler, Emitted, fields_of
from f3l.plan.budget.ledger import Flags, Numbers
from f3l.plan.values import SLOTS, Value, signed

Register = tuple[str, int]  # its role, and its number

_OF_A_SCAN = ("ClassesId", "BitmapId", "IdsId", "MeasureId")
_SPREAD = ("broadcast", "expand")


class Use(msgspec.Struct, frozen=True, gc=False):
    """An op of a scan, the nodes that it serves, the scan's registers that it names, and those it fills."""

    op: str
    offset: int
    nodes: Numbers
    named: tuple[Register, ...]
    filled: tuple[Register, ...]


class Results(NamedTuple):
    """The values that a scan writes, and the node of each."""

    values: Sequence[Value]
    nodes: Numbers


class ScanOps(NamedTuple):
    """A scan's aggregates: their `nodes`, the greatest age of each one's events, and which are summarised."""

    nodes: Numbers
    fars: npt.NDArray[np.uint64]
    summarised: Flags
    reaches: Sequence[int]  # the slots of how far back it goes, and how far for what has no summary
    words: slice  # of the program
    uses: Sequence[Use]
    results: Results


class Served(NamedTuple):
    """Registers, each with a node that it serves."""

    registers: Numbers
    nodes: Numbers


class Registers(NamedTuple):
    """The slots and the vectors that ops compute, and the vectors that kernels `read`.

    `spread` has a flag for each vector, set where it only repeats a value for such kernels.
    """

    slots: Served
    vectors: Served
    read: Served
    spread: Flags


def farthest(fars: npt.NDArray[np.uint64]) -> int:
    """As a slot holds it."""
    return signed(int(fars.max(initial=0)))


def results_of(values: Sequence[Value]) -> Results:
    return Results(values, np.array([it.node for it in in_turns(values)], np.intp))


def uses_of(
    assembler: Assembler, ops: Iterable[Emitted], aggregates: Numbers, listed: Mapping[int, list[int]]
) -> list[Use]:
    """Of a scan for the `aggregates`. `listed` has those that need each list of keys, by its first slot."""
    uses = []
    readers: dict[int, list[int]] = {}  # the lookups that read each vector of found rows
    for op in in_turns(reversed(list(ops))):
        every = list(fields_of(assembler.code, op))
        first = {name: items[0] for _, name, items in every if items}
        nodes: Sequence[int] | Numbers = op.nodes
        if op.op == "read_newest":
            readers.setdefault(first["found"], []).extend(op.nodes)
        elif op.op == "find_newest":
            nodes = readers[first["target"]]
        elif op.op == "list_keys":
            nodes = listed.get(first["lists"], aggregates)
        elif op.op == "select" and listed:
            nodes = aggregates
        fields = [it for it in every if it[0] in _OF_A_SCAN]
        named = tuple({(role, item) for role, _, items in fields for item in items})
        filled = tuple([(role, items[0]) for role, name, items in fields if name == "target"])
        uses.append(Use(op.op, op.offset, np.array(nodes, np.intp), named, filled))
    return uses[::-1]


def registers_of(assembler: Assembler, operands: Iterable[Value]) -> Registers:
    """`operands` are those of the externs."""
    slots, vectors, read = ((array("I"), array("I")) for _ in range(3))
    spread = np.zeros(assembler.sizes()["VectorId"], bool)
    pinned = array("I", [it.index for it in operands if it.frame is not SLOTS])
    for op in assembler.outlined:
        pinned.extend(_vectors_in(fields_of(assembler.code, op)))
        give_way()
    for op in assembler.ops:
        fields = {name: (role, items) for role, name, items in fields_of(assembler.code, op)}
        if op.op in ("map_slots", "map_vectors", "look_up", *_SPREAD):
            registers, nodes = slots if op.op == "map_slots" else vectors
            registers.extend(targets := fields.pop("targets")[1])
            nodes.extend(op.nodes)
            if op.op in _SPREAD:
                spread[list(targets)] = True
        if op.op == "read_newest":
            vectors[0].extend(fields.pop("target")[1])
            vectors[1].extend(op.nodes)
        if op.op == "map_vectors":
            read[0].extend(taken := fields["operands"][1])
            read[1].extend([node for node in op.nodes for _ in range(len(taken) // len(op.nodes))])
        else:
            pinned.extend(_vectors_in([(role, name, items) for name, (role, items) in fields.items()]))
        give_way()
    spread[pinned] = False
    return Registers(_served(*slots), _served(*vectors), _served(*read), spread)


def _vectors_in(fields: Iterable[tuple[str, str, Sequence[int]]]) -> list[int]:
    return [item for role, _, items in fields if role == "VectorId" for item in items]


def _served(registers: Sequence[int], nodes: Sequence[int]) -> Served:
    return Served(np.array(registers, np.intp), np.array(nodes, np.intp))
