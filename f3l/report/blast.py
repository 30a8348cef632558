"""`blast_radius`: what each input takes down when it fails alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_

from f3l.base.words import counted, listed, printable
from f3l.graph.analysis import Input, inherited_failures, inputs_of
from f3l.graph.config import FeatureConfig, output_of
from f3l.graph.node import Node, in_dependency_order
from f3l.report.released import Consumer, consumers_of
from f3l.report.wording import table
from f3l.runtime.engine import Engine, catalog_of

_KINDS = ("source", "column", "field", "extern")
_SCOPES = ("request", "candidate")


@dataclass(frozen=True, repr=False)
class Radius:
    """What one input's failure takes down. `kind` is source, column, field or extern.

    `shielded` are the features that read the input, and that a `fallback` keeps ready.
    """

    kind: str
    features: tuple[str, ...]
    models: tuple[str, ...]
    shielded: tuple[str, ...]

    def __repr__(self) -> str:
        down = f"{counted(len(self.features), 'feature')} and {counted(len(self.models), 'model')}"
        return f"<Radius of a failed {self.kind}: {down} down, {len(self.shielded):,} shielded>"


class BlastRadius(Mapping[str, Radius]):
    """By input, the widest first: `ads`, `ads.value`, `request.user_id` or `embed@1`."""

    def __init__(self, radii: Mapping[str, Radius]) -> None:
        self._radii = dict(radii)

    def __getitem__(self, name: str) -> Radius:
        return self._radii[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._radii)

    def __len__(self) -> int:
        return len(self._radii)

    def __repr__(self) -> str:
        return f"<BlastRadius of {counted(len(self), 'input')}; print it to see them>"

    def __str__(self) -> str:
        rows = [["Input", "Kind", "Down", "Shielded", "Models", "Features"]]
        for name, radius in self.items():
            counts = (f"{len(radius.features):,}", f"{len(radius.shielded):,}")
            rows.append(
                [printable(name), radius.kind, *counts, listed(radius.models), listed(radius.features, 2)]
            )
        if not any(radius.models for radius in self.values()):
            rows = [row[:4] + row[5:] for row in rows]
        return "\n".join(table(rows, right=(2, 3)))


def blast_radius(engine: Engine) -> BlastRadius:
    """For each source, column, field and extern, the features that its failure would take down.

    An engine from a registry also gets the models, each judged on the versions that it is served.
    """
    return radii_of(catalog_of(engine).configs, consumers_of(engine))


def radii_of(configs: Mapping[str, FeatureConfig], consumers: Mapping[str, Consumer]) -> BlastRadius:
    everything = [*configs.values(), *(config for model in consumers.values() for config in model.configs)]
    inputs, fatal, read = _spread(in_dependency_order([output_of(config) for config in everything]))
    features: list[list[str]] = [[] for _ in inputs]
    shielded: list[list[str]] = [[] for _ in inputs]
    models: list[list[str]] = [[] for _ in inputs]
    members = cache(_members)  # a catalog has few distinct sets of inputs
    for name, config in configs.items():
        for number in members(fatal[config.id]):
            features[number].append(name)
        for number in members(read[config.id] & ~fatal[config.id]):
            shielded[number].append(name)
    for name, model in consumers.items():
        for number in members(reduce(or_, [fatal[config.id] for config in model.configs], 0)):
            models[number].append(name)
    radii = {
        name: Radius(kind, tuple(features[number]), tuple(models[number]), tuple(shielded[number]))
        for number, (kind, name) in enumerate(inputs)
    }
    order = sorted(radii, key=lambda name: (-len(radii[name].features), _KINDS.index(radii[name].kind), name))
    return BlastRadius({name: radii[name] for name in order})


def _spread(nodes: Sequence[Node]) -> tuple[list[tuple[str, str]], dict[str, int], dict[str, int]]:
    """The inputs; and by node ID, as an int's bits, those that the node can't do without and all it reads."""
    numbers: dict[tuple[str, str], int] = {}
    fatal: dict[str, int] = {}
    read: dict[str, int] = {}
    for node in nodes:
        own = 0
        for found in inputs_of(node):
            own |= 1 << numbers.setdefault((found.kind, _name_of(found)), len(numbers))
        fatal[node.id] = own | inherited_failures(node, [fatal[operand.id] for operand in node.inputs])
        read[node.id] = reduce(or_, [read[operand.id] for operand in node.inputs], own)
    return list(numbers), fatal, read


def _name_of(read: Input) -> str:
    """Its path, with backticks so that the source `a.b` is not the column b of a."""
    is_plain = read.kind == "field" or (read.owner.isidentifier() and read.owner not in _SCOPES)
    return read.path if is_plain else read._replace(owner=f"`{read.owner}`").path


def _members(bits: int) -> list[int]:
    return [at for at, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]
