"""The summaries that a source's writers keep up, and the making of tiles from them.

They are stored as configs of recipes. A writer plans those as an engine would, and runs only the outlines.
"""

from __future__ import annotations

import functools
import hashlib
import struct
import zlib
from collections.abc import Iterable, Sequence

import msgspec

from f3l._engine import core
from f3l.base.errors import ConfigError
from f3l.base.limits import INT_MIN
from f3l.graph.analysis import source_of
from f3l.graph.config import Annotations, FeatureConfig, make_config, output_of
from f3l.graph.node import Node, in_dependency_order
from f3l.graph.ops import OPS
from f3l.plan.planner import Tuning, make_plan
from f3l.plan.scan.growth import Growth
from f3l.plan.scan.recipes import Recipes
from f3l.plan.scan.summaries import Thresholds
from f3l.stores.definition import Index
from f3l.stores.protocol import Damaged
from f3l.stores.shared.columns import Projection
from f3l.stores.shared.layout import SharedDefinition
from f3l.stores.shared.tree import Branch, Flaw, Tile

ITEM = b"summaries"

Aggregates = dict[tuple[object, ...], Node]  # one for each summary, under what tells it from the others

_HEADER, _LISTED = struct.Struct("<qI"), struct.Struct("<QI")


def aggregates_in(outputs: Iterable[Node], source: str) -> Aggregates:
    nodes = in_dependency_order(outputs)
    growth, recipes = Growth(nodes), Recipes()
    found: Aggregates = {}
    for node in nodes:
        if OPS[node.op].kind != "aggregate" or growth.obstacle(node):
            continue
        if (own := source_of(node)).name == source and own.at:
            selected = growth.selected[node.inputs[0].id]
            recipe, sieve = recipes.of_aggregate(node, selected), recipes.of_selected(selected)
            conditions = frozenset([it.id for it in sieve.conditions])
            split = *sorted([it.of_event.id for it in sieve.equalities]), sieve.group and sieve.group.id
            operands = [it.id for it in recipe.inputs[1:]]
            found[recipe.inputs[0].source_id, node.op, node.params, *operands, conditions, split] = recipe
    return found


def index_of(aggregate: Node) -> Index:
    return tuple(name for name, _ in source_of(aggregate).keys)


def dump(aggregates: Aggregates) -> tuple[str, bytes]:
    """Its digest, and the item."""
    nodes = sorted(aggregates.values(), key=lambda node: node.id)
    configs = [make_config("summary", in_dependency_order([node]), Annotations()) for node in nodes]
    data = zlib.compress(msgspec.json.encode([msgspec.Raw(it.to_json()) for it in configs])) if nodes else b""
    return digest_of(data), data


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16] if data else ""


def load(data: bytes, source: str) -> Aggregates:
    try:
        texts = msgspec.json.decode(zlib.decompress(data), type=list[msgspec.Raw]) if data else []
        return aggregates_in([output_of(FeatureConfig.from_json(bytes(text))) for text in texts], source)
    except (zlib.error, msgspec.DecodeError, ConfigError):
        raise Damaged("the source's list of summaries") from None


@functools.lru_cache(64)
def summariser(data: bytes, source: str, index: Index, variants: int) -> Summariser:
    return Summariser(
        [it for it in load(data, source).values() if index_of(it) == index], source, index, variants
    )


class Summariser:
    """Makes the tiles of one index."""

    def __init__(self, aggregates: list[Node], source: str, index: Index, variants: int) -> None:
        self._source = source
        self._plan = make_plan(aggregates, Tuning(thresholds=Thresholds(variants=variants, is_shared=True)))
        self._reads = [
            read
            for read in self._plan.reads
            if read.outlines and (read.source, tuple(name for name, _ in read.keys)) == (source, index)
        ]

    def __bool__(self) -> bool:
        return bool(self._reads)

    def of_leaves(self, leaves: Sequence[core.Events], definition: SharedDefinition) -> Tile:
        histories: list[core.History] = []
        flaws: list[Flaw] = []
        for read in self._reads:
            projection = Projection(self._source, definition, list(read.columns))
            histories.append(core.History(tuple(map(projection.shown, leaves)), len(read.columns)))
            flaws += histories[-1].flaws
        return self._tile(histories, flaws)

    def of_tiles(self, children: Sequence[Branch], tiles: Sequence[Tile]) -> Tile:
        holes = [(it.newest, it.oldest, tile.tables) for it, tile in zip(children, tiles, strict=True)]
        return self._tile(
            [core.History(tuple(holes), 0)] * len(self._reads), [it for tile in tiles for it in tile.flaws]
        )

    def _tile(self, histories: Sequence[core.History], flaws: Sequence[Flaw]) -> Tile:
        run, arrived_by = self._finished_run(), INT_MIN
        tables: dict[int, bytes] = {}  # by their summaries' IDs
        for read, history in zip(self._reads, histories, strict=True):
            for outline in read.outlines:
                if (made := core.summarise(run, outline.number, history)) is None:
                    raise Damaged("a stored summary")
                arrived_by = max(arrived_by, made[0])
                tables |= made[1]
        listed, start = [_HEADER.pack(arrived_by, len(tables))], 0
        for id_, table in (ascending := sorted(tables.items())):
            listed.append(_LISTED.pack(id_, start))
            start += len(table)
        return Tile(_joined(flaws), b"".join([*listed, *[table for _, table in ascending]]))

    def _finished_run(self) -> core.Run:
        """An outline's ops may read constants that earlier ops work out."""
        plan = self._plan
        run = plan.program.start(0, 0)
        for field in plan.fields:
            run.supply_nulls(field.place)
        run.attach([None] * len(plan.reads))
        run.walk(None)
        return run


def _joined(flaws: Sequence[Flaw]) -> tuple[Flaw, ...]:
    """One for each column."""
    joined: dict[tuple[str, str], Flaw] = {}
    for flaw in flaws:
        name, declared, newest, oldest, cause = joined.setdefault(flaw[:2], flaw)
        joined[name, declared] = name, declared, max(newest, flaw[2]), min(oldest, flaw[3]), cause
    return tuple(joined.values())
