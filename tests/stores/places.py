"""Where a shared store's bytes lie, and an audit of all of them."""

import re
from collections import Counter

import f3l
from f3l.stores.local import medium as lmdb_medium
from f3l.stores.redis.shard import shards_of
from f3l.stores.shared import summaries, tree
from f3l.stores.shared.columns import Columns, read_block, read_tail
from f3l.stores.shared.layout import schema_of
from f3l.stores.shared.medium import HEAD, TAIL
from f3l.stores.shared.store import access_of, opened
from f3l.stores.shared.tree import Sizes

DEEP = Sizes(leaf=4, fan=2, tail=64)  # a few events make a deep tree


class Place:
    """It closes the stores that it has opened. `items` gives those of the source `ads`, by their names."""

    def __init__(self, location):
        self.location, self._stores = location, []

    def open(self, sizes=DEEP, piece_keys=None, **more):
        self._stores.append(store := self._open(**more))
        store._sizes = sizes
        if piece_keys:
            medium_of(store).piece_keys = piece_keys
        return store

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for store in self._stores:
            store.close()


class Folder(Place):
    def _open(self, **more):
        return f3l.LocalStore(self.location, **more)

    def everything(self):
        with self.open() as store, medium_of(store)._folder.transaction(False) as transaction:
            return dict(transaction.cursor())

    def items(self):
        start = lmdb_medium._keys_of("ads").item
        return {key[len(start) :]: value for key, value in self.everything().items() if key.startswith(start)}

    def is_empty(self):
        return not self.location.exists()

    def delete(self):
        for file in self.location.iterdir():
            file.unlink()


class InRedis(Place):
    def __init__(self, prefix):
        super().__init__(prefix.url)
        self.prefix, self.delete = prefix, prefix.clear
        self.shards = shards_of(prefix.prefix, "ads", len(prefix.clients) > 1, b"definition")

    def is_empty(self):
        return not self.prefix.names()

    def _open(self, timeout=20, **more):
        return f3l.RedisStore(self.location, timeout=timeout, **more)

    def everything(self):
        """Only strings have their values. The others hold keys' names, but for the outbox."""
        found = {}
        for client in self.prefix.clients:
            keys = list(client.scan_iter(f"{self.prefix.prefix}:*", count=10_000))
            with client.pipeline(transaction=False) as pipeline:
                for key in keys:
                    pipeline.mget(key)
                found |= {key: value or b"" for key, (value,) in zip(keys, pipeline.execute(), strict=True)}
        assert not any(key.endswith(b".outbox") for key in found)
        return found

    def items(self):
        start = re.compile(b"|".join(re.escape(shard.items) for shard in self.shards))
        return {
            key[it.end() :]: value for key, value in self.everything().items() if (it := start.match(key))
        }


def medium_of(store):
    return access_of(store).medium


def audit(place, column="n"):
    """Checks that all indexes of `ads` have the same events, each once, that every node has the tile that its
    events give, and that nothing else is stored. Gives the events' values of an int column, sorted."""
    with place.open() as store:
        source = opened(store, "ads")
        definition, items = source.definition, place.items()
        assert not (definition.building or definition.dropping or definition.summarising)
        schema, columns = schema_of(definition.stored), Columns("ads", definition)

        def leaves_under(name, branch, summariser):
            data = items.pop(tree.branch_item(name, branch))
            if not branch.level:
                return [read_block(data, schema)]
            leaves = [
                it for child in tree.load_node(data, branch) for it in leaves_under(name, child, summariser)
            ]
            assert sum(map(len, leaves)) == branch.events
            if summariser:
                assert tree.load_tile(items.pop(tree.tile_item(name, branch))) == summariser.of_leaves(
                    leaves, definition
                )
            return leaves

        found = []
        for index in definition.indexes:
            summariser = summaries.summariser(source.summaries(), "ads", index, DEEP.variants)
            found.append(events := Counter())
            for name in {name for page in source.names(definition.number_of(index)) for name in page}:
                tail = items.pop(TAIL + name)
                head, block = tree.load_head(items.pop(HEAD + name, b""), tail)
                parts = [read_tail(tail, schema), *([read_block(block, schema)] if block else [])]
                parts += [it for branch in head.branches for it in leaves_under(name, branch, summariser)]
                for part in filter(len, parts):
                    values = columns.array(part, column, "int").to_pylist()
                    events.update(zip(part.serials().tolist(), values, strict=True))
    others = (b"definition", b"erasures", summaries.ITEM)
    assert [it for it in items if it not in others and it[:1] not in b"bw"] == []  # but for receipts
    assert all(events == found[0] for events in found)
    assert len({serial for serial, _ in found[0]}) == found[0].total()
    return sorted(value for _, value in found[0])
