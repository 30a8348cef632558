"""Whether a feature's cost is constant or grows with its windows, as far as its graph can tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from f3l.base.words import printable
from f3l.graph.analysis import source_of
from f3l.graph.node import Node, is_open, root_of
from f3l.graph.ops import OPS
from f3l.plan.scan.growth import MOST_JOINT_VARIANTS, MOST_VARIANTS, Growth, Selected

Namer = Callable[[Node], str]


class Scaling(NamedTuple):
    """A feature's cost where the store keeps summaries.

    `obstacles` say why it grows. `remarks` say on what terms the other aggregates are constant, and
    `summarised` has those of them that need summaries for it.
    """

    obstacles: tuple[str, ...]
    remarks: tuple[str, ...]
    summarised: tuple[Node, ...]

    def __str__(self) -> str:
        if self.obstacles:
            return "its cost grows with the window"
        return "its cost is constant" + (" in a store that keeps summaries" if self.summarised else "")

    @property
    def sentence(self) -> str:
        return str(self).replace("its", "Its", 1)


def scaling_of(nodes: Sequence[Node], name: Namer | None = None) -> Scaling:
    """`nodes` are in dependency order. `name` writes an aggregate or an expression over events."""
    growth, name = Growth(nodes), name or plain_name
    obstacles, remarks, summarised = [], [], []
    for aggregate in aggregates_in(nodes):
        if is_open(root := root_of(aggregate)):
            remarks.append(f"{printable(source_of(root).name)} takes a look-up for each event")
        elif root.op != "source":
            remarks.append(f"{name(aggregate)} visits each {'item' if root.op == 'each' else 'candidate'}")
        elif (source := source_of(aggregate)).at is None:
            remarks.append(f"{printable(source.name)} is static, and takes one look-up")
        elif obstacle := growth.obstacle(aggregate):
            obstacles.append(f"{name(aggregate)}: {obstacle}")
        else:
            summarised.append(aggregate)
            if split := split_of(growth.selected[aggregate.inputs[0].id]):
                most = variants(most_variants(split), split, name)
                remarks.append(f"{name(aggregate)} is constant only while a key has at most {most}")
    return Scaling(tuple(dict.fromkeys(obstacles)), tuple(dict.fromkeys(remarks)), tuple(summarised))


def aggregates_in(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if OPS[node.op].kind == "aggregate"]


def split_of(selected: Selected) -> tuple[Node, ...]:
    """The expressions by whose values a summary keeps its events apart."""
    matched = sorted([equality.of_event for equality in selected.equalities], key=lambda node: node.id)
    return (*matched, selected.group) if selected.group else tuple(matched)


def most_variants(split: Sequence[Node]) -> int:
    return MOST_VARIANTS if len(split) == 1 else MOST_JOINT_VARIANTS


def variants(count: int, split: Sequence[Node], name: Namer) -> str:
    """Such as "256 values of action"."""
    return f"{count:,} {'values' if len(split) == 1 else 'tuples'} of {' and '.join(map(name, split))}"


def plain_name(node: Node) -> str:
    if node.op == "column":
        return printable(node.params[0])
    return node.op if OPS[node.op].kind == "aggregate" else "an expression"
