"""Finds the idle work of a plan: the ops and registers that only some dropped values need.

include/f3l/budget/sparing.h leaves it out. That takes a pass over the plan, so the last answers are kept.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from f3l._engine import core
from f3l.graph import types
from f3l.plan.assembler import Assembler, Emitted, fields_of
from f3l.plan.budget.ledger import Flags, Ledger
from f3l.plan.lowering import PlanLowering
from f3l.plan.scan.scan import Scan
from f3l.plan.values import ALWAYS_READY, INT, SLOTS, Value, signed

Numbers = npt.NDArray[np.uint32]

_MOST_KEPT = 64
_OF_A_SCAN = ("ClassesId", "BitmapId", "IdsId", "MeasureId")
_SERVE_AGGREGATES = ("select", "series", "matched", "advance", "read_cells")
_OPEN_A_PASS = ("open_pass", "add_route", "add_bank")
_SPREAD = ("broadcast", "expand")


class Reaching(NamedTuple):
    """An aggregate of a scan, and the greatest age of its events."""

    node: int
    far: int
    is_summarised: bool


@dataclass
class ScanOps:
    """A scan's `words` of the program, and its ops among those that were emitted."""

    aggregates: list[Reaching]
    reaches: tuple[int | None, int | None]  # the slots of how far back it goes, and past its summaries
    values: tuple[Sequence[Value], ...]
    words: slice
    ops: slice

    @classmethod
    def starting(cls, scan: Scan, aggregates: list[Reaching], assembler: Assembler) -> ScanOps:
        values = list(scan.aggregations.values()), list(scan.results.values())
        words, ops = len(assembler.code), len(assembler.ops)
        return cls(aggregates, (scan.reach, scan.reach_of_others), values, slice(words, 0), slice(ops, 0))

    def end(self, assembler: Assembler) -> None:
        self.words = slice(self.words.start, len(assembler.code))
        self.ops = slice(self.ops.start, len(assembler.ops))


class _Registers(NamedTuple):
    """Pairs of arrays: the slots and the vectors that ops compute, and their nodes; the vectors that kernels
    read, and for which nodes. `spread` has those that only repeat a value for such kernels."""

    slots: tuple[Numbers, Numbers]
    vectors: tuple[Numbers, Numbers]
    read: tuple[Numbers, Numbers]
    spread: Flags


class _Spared(NamedTuple):
    idle: core.Idle
    reaches: list[tuple[core.Place, int]]
    externs: list[int]


class IdleWork:
    """It is made before the plan's ops are emitted, and looks at them only once a run needs it."""

    def __init__(self, ledger: Ledger, lowering: PlanLowering) -> None:
        self.scans: list[ScanOps] = []
        self._ledger = ledger
        self._assembler = lowering.builder.assembler
        self._computed_as = lowering.computed_as
        self._externs = list(lowering.externs)
        self._kept: dict[frozenset[int], _Spared] = {}

    def spare(self, run: core.Run, program: core.Program, dropped: frozenset[int]) -> None:
        """The dropped nodes must have failed."""
        if (spared := self._kept.get(dropped)) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept = {}
            spared = self._kept[dropped] = self._find(program, dropped)
        run.spare(spared.idle)
        for place, reach in spared.reaches:
            run.supply_value(place, reach)
        for node in spared.externs:  # so that it is not called
            run.fail(node)

    def _find(self, program: core.Program, dropped: frozenset[int]) -> _Spared:
        wanted = self._ledger.needed(dropped)
        needed = wanted | self._summarised_constants
        needed[[first for node, first in self._computed_as.items() if needed[node]]] = True
        needed[ALWAYS_READY] = True

        sizes, registers = self._assembler.sizes(), self._registers
        ops = np.zeros(len(self._assembler.code), bool)
        slots, vectors = np.zeros(sizes["Slot"], bool), registers.spread.copy()
        vectors[registers.read[0][needed[registers.read[1]]]] = False
        for flags, (indices, nodes) in ((slots, registers.slots), (vectors, registers.vectors)):
            flags[indices[~needed[nodes]]] = True

        results, reaches = [], []
        for scan, nodes in zip(self.scans, self._aggregates, strict=True):
            if (is_wanted := wanted[nodes]).all():
                continue
            left = [scan.aggregates[at] for at in np.flatnonzero(is_wanted).tolist()]
            for value in (it for values in scan.values for it in values if not needed[it.node]):
                (slots if value.frame is SLOTS else vectors)[value.index] = True
                results.append(value.place(value.node, types.INT))
            if not left:
                ops[scan.words] = True
                continue
            others = [it for it in left if not it.is_summarised]
            ops[list(self._idle_ops(scan, needed, recalls=len(others) < len(left)))] = True
            for slot, some in zip(scan.reaches, (left, others), strict=True):
                place = Value(INT, SLOTS, ALWAYS_READY, index=slot or 0).place(ALWAYS_READY, types.INT)
                reaches.append((place, signed(max([it.far for it in some], default=0))))
        idle = core.Idle(program, dropped, ops, slots, vectors, results)
        return _Spared(idle, reaches, [it.node for it in self._externs if not needed[it.node]])

    def _idle_ops(self, scan: ScanOps, needed: Flags, recalls: bool) -> Iterator[int]:
        """From the last op back: one that fills a register of the scan is idle if none after it reads that."""
        read: set[tuple[str, int]] = set()
        is_pass_needed = False
        for op in reversed(self._assembler.ops[scan.ops]):
            fields = [it for it in self._fields(op) if it[0] in _OF_A_SCAN]
            if op.op in _SERVE_AGGREGATES:
                is_needed = any(needed[node] for node in op.nodes)
                is_pass_needed = is_needed if op.op == "advance" else is_pass_needed
            elif op.op in _OPEN_A_PASS or op.op == "recall":
                is_needed = recalls if op.op == "recall" else is_pass_needed
            else:
                is_needed = all((role, items[0]) in read for role, name, items in fields if name == "target")
            if is_needed:
                read.update([(role, item) for role, _, items in fields for item in items])
            else:
                yield op.offset

    def _fields(self, op: Emitted) -> Iterator[tuple[str, str, Sequence[int]]]:
        return fields_of(self._assembler.code, op)

    @cached_property
    def _aggregates(self) -> list[Numbers]:
        return [np.array([it.node for it in scan.aggregates], np.uint32) for scan in self.scans]

    @cached_property
    def _summarised_constants(self) -> Flags:
        """A key's summaries are made together, those of idle aggregates too, and other requests read them."""
        ledger = self._ledger
        summarised = [it.node for scan in self.scans for it in scan.aggregates if it.is_summarised]
        flags = np.zeros(len(ledger.inputs), bool)
        for number in sorted(ledger.beneath(summarised)):
            is_input = ledger.nodes[number - 1].op in ("field", "now", "source")
            flags[number] = not is_input and all(flags[it] for it in ledger.inputs[number])
        return flags

    @cached_property
    def _registers(self) -> _Registers:
        slots, vectors, read = ((array("I"), array("I")) for _ in range(3))
        spread = np.zeros(self._assembler.sizes()["VectorId"], bool)
        pinned = [it.index for extern in self._externs for it in extern.operands if it.frame is not SLOTS]
        for op in self._assembler.ops:
            fields = {name: (role, items) for role, name, items in self._fields(op)}
            if op.op in ("map_slots", "map_vectors", "look_up", *_SPREAD):
                indices, nodes = slots if op.op == "map_slots" else vectors
                indices.extend(targets := fields.pop("targets")[1])
                nodes.extend(op.nodes)
                if op.op in _SPREAD:
                    spread[list(targets)] = True
            if op.op == "map_vectors":
                read[0].extend(operands := fields["operands"][1])
                read[1].extend([node for node in op.nodes for _ in range(len(operands) // len(op.nodes))])
            else:
                pinned += [item for role, items in fields.values() if role == "VectorId" for item in items]
        spread[pinned] = False
        return _Registers(_as_arrays(*slots), _as_arrays(*vectors), _as_arrays(*read), spread)


def _as_arrays(indices: Sequence[int], nodes: Sequence[int]) -> tuple[Numbers, Numbers]:
    return np.array(indices, np.uint32), np.array(nodes, np.uint32)
