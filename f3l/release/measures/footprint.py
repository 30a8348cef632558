"""What a feature asks of a plan: nodes, passes over events, and inputs."""

from __future__ import annotations

import msgspec

from f3l.graph.analysis import inputs_of
from f3l.graph.node import Node
from f3l.graph.ops import OPS
from f3l.plan.scan.growth import needs_cut


class StoredInput(msgspec.Struct, frozen=True, array_like=True, order=True, gc=False):
    """A source's column, or a field of the scope `request` or `candidate`, with its declared type.

    The registry stores it as a JSON array of these members.
    """

    is_field: bool
    owner: str
    name: str
    type: str

    @property
    def path(self) -> str:
        """The name that its tags are kept under."""
        return f"{self.owner}.{self.name}"


class Footprint(msgspec.Struct, frozen=True, gc=False):
    nodes: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    inputs: tuple[StoredInput, ...] = ()


def measure(nodes: list[Node]) -> Footprint:
    passes: set[str] = set()
    inputs: set[StoredInput] = set()
    for node in nodes:
        for read in inputs_of(node):
            if read.kind in ("field", "column"):
                inputs.add(StoredInput(read.kind == "field", read.owner, read.name, read.type))
        if OPS[node.op].kind == "aggregate":
            passes.add(_pass_of(node))
    return Footprint(tuple([node.id for node in nodes]), tuple(sorted(passes)), tuple(sorted(inputs)))


def _pass_of(aggregate: Node) -> str:
    """Windows that end at one instant share a pass within a stage, whatever their lengths and filters.

    Any other step takes a pass of its own, and so do a condition on the candidate, lookups and order.
    """
    selection = step = aggregate.inputs[0]
    offset, stage = 0, f"@{aggregate.stage}" if aggregate.stage > 1 else ""
    while step.op != "source":
        if step.op == ".window":
            offset = max(offset, step.param("offset"))
        elif step.op != ".where" or needs_cut(step.inputs[-1:]) or _reads_candidate(step.inputs[1]):
            return selection.id + stage
        step = step.inputs[0]
    return (selection.id if needs_cut(aggregate.inputs[-1:]) else f"{step.id}+{offset}") + stage


def _reads_candidate(condition: Node) -> bool:
    """Whether it reads a candidate's value. A column of a source keyed by one does not count."""
    pending, seen = [condition], set()
    while pending:
        node = pending.pop()
        if node.per_candidate and node.op != "column" and node.id not in seen:
            if node.source_id is None:
                return True
            seen.add(node.id)
            pending += node.inputs
    return False
