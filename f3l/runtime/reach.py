"""Which ages of events each aggregate reads. It follows from its own logical graph alone."""

from __future__ import annotations

from typing import NamedTuple

from f3l.graph.analysis import ENDLESS
from f3l.graph.ops import OPS
from f3l.plan.planner import Plan


class Ages(NamedTuple):
    """Events whose age is above `near` and at most `far`, in nanoseconds."""

    read: int
    near: int = 0
    far: int = ENDLESS
    is_counted: bool = False  # by a `latest`, for which the newer events matter whatever window follows


def ages_of_aggregates(plan: Plan) -> dict[int, Ages]:
    """By node number."""
    reads = {number: read.number for read in plan.reads for number in read.nodes}
    steps: dict[str, Ages] = {}
    aggregates: dict[int, Ages] = {}
    for number, node in enumerate(plan.nodes, 1):
        if node.op == "source":
            steps[node.id] = Ages(reads[number])
        elif OPS[node.op].kind == "aggregate":
            aggregates[number] = steps[node.inputs[0].id]
        elif OPS[node.op].kind == "step":
            read, near, far, is_counted = steps[node.inputs[0].id]
            if node.op == ".window":
                length, offset = node.params
                near, far = near if is_counted else max(near, offset), min(far, offset + length)
            steps[node.id] = Ages(read, near, far, is_counted or node.op == ".latest")
    return aggregates
