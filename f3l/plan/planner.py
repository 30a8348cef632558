"""`make_plan`: merge, lower, order, and load the program."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from f3l._engine import core
from f3l._engine.core import type_of
from f3l.graph import types
from f3l.graph.node import Node, in_dependency_order
from f3l.plan.assembler import Assembler, Emitted
from f3l.plan.inputs import Extern, Field, Read
from f3l.plan.lowering import Lowering
from f3l.plan.scan.emit import emit_scan
from f3l.plan.scan.fusion import Fusion
from f3l.plan.schedule import emit_values
from f3l.plan.values import AFTER_SCANS, ALWAYS_READY, ROWS, SLOTS, Value

Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Tuning:
    """None of this changes a value. Tests and benchmarks set it to show that."""

    kernels: str = "best"
    fusion: Fusion = "auto"


@dataclass(frozen=True, eq=False)
class Plan:
    program: core.Program
    outputs: list[core.Place]
    now: core.Place
    fields: list[Field]
    reads: list[Read]
    externs: list[Extern]
    nodes: list[Node]  # node number n is nodes[n - 1]
    ops: list[Emitted]
    words: int
    _digest: str

    @property
    def nbytes(self) -> int:
        return self.program.nbytes

    def fingerprint(self) -> str:
        """Equal for plans that run the same ops on the same constants."""
        return self._digest


def make_plan(outputs: Sequence[Node], tuning: Tuning, by_row: bool = False) -> Plan:
    """Any value node may be an output. With `by_row`, each row is a request of its own."""
    assembler = Assembler()
    lowering = Lowering(assembler, by_row)
    builder, numbers = lowering.builder, lowering.numbers
    nodes = in_dependency_order(outputs)
    edges: list[int] = []
    for number, node in enumerate(nodes, ALWAYS_READY + 1):
        inputs = [numbers[operand.id] for operand in node.inputs]
        lowering.add(node, number, inputs)
        edges += inputs

    values = [lowering.values[node.id] for node in outputs]
    if by_row:
        values = [builder.spread(value, ROWS) for value in values]
    floats = {
        at: builder.as_float(values[at]) for at, node in enumerate(outputs) if node.type in types.NUMERIC
    }
    externs = _emit(lowering, tuning.fusion, [*values, *floats.values()])

    places = [_place(value, numbers[node.id], node.type) for value, node in zip(values, outputs, strict=True)]
    once: list[core.Place] = []
    each: list[core.Place] = []
    for at, value in floats.items():
        place = places[at] if value is values[at] else _place(value, places[at].node, types.FLOAT)
        (once if value.frame is SLOTS else each).append(place)
    program = core.Program(
        code=assembler.code,
        registers=assembler.sizes(len(nodes) + 1, len(lowering.reads)),
        constants=assembler.constants,
        lookups=assembler.lookups,
        now=assembler.reserve("Slot", 0).start if by_row else lowering.now.index,
        graph=_dependents(nodes, edges),
        outputs=places,
        once=once,
        each=each,
        portable=tuning.kernels == "portable",
    )
    fields = [_field(node, value) for node, value in lowering.fields]
    now = _place(lowering.now, ALWAYS_READY, types.TIME)
    reads = list(lowering.reads.values())
    return Plan(
        program,
        places,
        now,
        fields,
        reads,
        externs,
        nodes,
        assembler.ops,
        len(assembler.code),
        _digest(assembler),
    )


def _emit(lowering: Lowering, fusion: Fusion, outputs: list[Value]) -> list[Extern]:
    """What the scans read, then the scans, and then all that reads them."""
    assembler, pending = lowering.builder.assembler, lowering.builder.pending
    externs = []

    def add_extern(value: Value) -> int:
        name, version, takes, gives = lowering.externs[value].params
        operands = [
            _place(operand, ALWAYS_READY, type_) for operand, type_ in zip(value.operands, takes, strict=True)
        ]
        externs.append(Extern(f"{name}@{version}", operands, _place(value, value.node, gives)))
        return len(externs) - 1

    emit_values(assembler, [value for value in pending if value.depth < AFTER_SCANS], add_extern)
    for scan in lowering.scans.values():
        emit_scan(scan, fusion)
    emit_values(assembler, [value for value in pending if value.depth >= AFTER_SCANS], add_extern, outputs)
    return externs


def _field(node: Node, value: Value) -> Field:
    scope, name, declared = node.params
    return Field(scope, name, declared, _place(value, value.node, declared))


def _place(value: Value, node: int, type_: str) -> core.Place:
    return core.Place(value.frame.number, value.index, value.kind, node, type_of(type_))


def _dependents(nodes: list[Node], edges: list[int]) -> tuple[Numbers, Numbers, Numbers]:
    """Every node's inputs in turn, as the reversed graph that include/f3l/readiness.h reads."""
    counts = np.array([len(node.inputs) for node in nodes], np.int64)
    readers = np.repeat(np.arange(1, len(nodes) + 1), counts)
    read = np.array(edges, np.int64)
    alternatives = read.copy()
    ends = np.cumsum(counts)[[at for at, node in enumerate(nodes) if node.op == "fallback"]]
    alternatives[ends - 2], alternatives[ends - 1] = read[ends - 1], read[ends - 2]
    order = np.argsort(read, kind="stable")
    return np.searchsorted(read[order], np.arange(len(nodes) + 2)), readers[order], alternatives[order]


def _digest(assembler: Assembler) -> str:
    typed = [*(constant[1:] for constant in assembler.constants), *assembler.lookups]
    constants = [(type_.name, value) for type_, value in typed]
    return hashlib.sha256(assembler.code.tobytes() + repr(constants).encode()).hexdigest()
