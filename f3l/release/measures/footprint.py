"""What a feature asks of a plan: nodes, passes over events, and inputs."""

from __future__ import annotations

import msgspec

from f3l.graph.analysis import inputs_of
from f3l.graph.node import Node
from f3l.graph.ops import OPS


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
            passes.add(_pass_over(node.inputs[0]))
    return Footprint(tuple([node.id for node in nodes]), tuple(sorted(passes)), tuple(sorted(inputs)))


def _pass_over(selection: Node) -> str:
    """Windows that end at one instant share a pass, whatever their lengths and filters.

    A selection with `latest`, `group_by` or a condition on the candidate takes a pass of its own.
    """
    offset, step = 0, selection
    while step.op != "source":
        if step.op == ".window":
            offset = max(offset, step.param("offset"))
        elif step.op != ".where" or _reads_candidate(step.inputs[1]):
            return selection.id
        step = step.inputs[0]
    return f"{step.id}+{offset}"


def _reads_candidate(condition: Node) -> bool:
    """Whether it names a candidate field. A column of a source keyed by one does not count."""
    pending, seen = [condition], set()
    while pending:
        node = pending.pop()
        if node.per_candidate and node.op != "column" and node.id not in seen:
            if node.op == "field":
                return True
            seen.add(node.id)
            pending += node.inputs
    return False
