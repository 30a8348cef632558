"""Which nodes a request needs of a plan that has two versions of some features."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from f3l.base.turns import free_in_turns, give_way, in_turns
from f3l.graph.node import Node

Flags = npt.NDArray[np.bool_]


class Usage:
    """Of a plan's outputs, every request gets all but the `optional` ones, which are given by position.

    Nodes go by their numbers. Only those that no other output has are listed for each optional one.
    """

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], optional: Sequence[int]) -> None:
        numbers = {node.id: number for number, node in enumerate(in_turns(nodes), 1)}
        common, chosen = bytearray(len(nodes) + 1), set(optional)
        for at, output in enumerate(in_turns(outputs)):
            if at not in chosen:
                common[numbers[output.id]] = True
        for number in in_turns(range(len(nodes), 0, -1)):
            for operand in nodes[number - 1].inputs if common[number] else ():
                common[numbers[operand.id]] = True

        members, owners = array("q"), array("q")
        for owner, at in enumerate(optional):
            own, pending = set[int](), [outputs[at]]
            while pending:
                node = pending.pop()
                if not common[number := numbers[node.id]] and number not in own:
                    own.add(number)
                    pending += node.inputs
            members.extend(own)
            owners.extend([owner] * len(own))
            give_way()
        self.common: Flags = np.frombuffer(common, bool)
        self._members, self._owners = np.array(members, np.intp), np.array(owners, np.intp)
        fallbacks = [
            (number, numbers[node.inputs[0].id])
            for number, node in enumerate(in_turns(nodes), 1)
            if node.op == "fallback" and not common[number]
        ]
        self._fallbacks = np.array(fallbacks, np.intp).reshape(-1, 2)
        held: list[object] = [numbers]
        del numbers
        free_in_turns(held)

    def needed(self, is_served: Flags) -> Flags:
        """For each node, whether a request needs it. `is_served` says which optional outputs it gets."""
        needed = self.common.copy()
        needed[self._members[is_served[self._owners]]] = True
        return needed

    def tested_in_vain(self, needed: Flags) -> list[int]:
        """The first operand of each `fallback` that is not needed."""
        operands: list[int] = self._fallbacks[~needed[self._fallbacks[:, 0]], 1].tolist()
        return operands
