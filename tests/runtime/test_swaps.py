"""A swap works in turns, and frees the old plan piece by piece. bench/ has how long requests wait."""

import gc
import sys
import weakref

import pytest

import f3l
from f3l.base.turns import free_in_turns, in_turns
from tests.generate.trials import trial_of
from tests.stores.conftest import configs, event, served


class Box:
    def __init__(self, *items):
        self.items = list(items)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 64, 1000])
def test_turns_lose_no_item(count):
    assert list(in_turns(iter(range(count)))) == list(range(count))


def test_freeing_in_turns_leaves_whole_what_others_hold():
    kept, lost = Box(Box(1), {"a": [2]}), Box()
    held, was_lost = [Box(kept, [lost, kept])], weakref.ref(lost)
    del lost
    free_in_turns(held)
    assert (held, was_lost()) == ([], None)
    assert (kept.items[0].items, kept.items[1]) == ([1], {"a": [2]})


def test_a_result_keeps_its_plan_through_a_swap():
    engine = f3l.Engine(configs(), store=f3l.MemoryStore({"ads": [event()]}))
    before = served(engine)
    engine._serve(configs("feature other = 1"))
    assert before.to_dict() == {"mine": [7], "shown": [1, 0]}


@pytest.mark.parametrize("kind", ["varied", "catalog"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_swaps_leak_nothing(kind, is_shared, tmp_path):
    """The collector can't see the planner's records, so a cycle through one would stay for ever."""
    features = trial_of(kind, 0).configs
    engine = f3l.Engine([], store=f3l.LocalStore(tmp_path) if is_shared else f3l.MemoryStore())

    def blocks_after(swaps):
        for _ in range(swaps):
            engine._serve(features)
        gc.collect()
        return sys.getallocatedblocks()

    early = blocks_after(3)
    assert blocks_after(10) - early < 1000  # the interpreter's caches take hundreds, and one plan thousands


def test_a_plan_gives_the_collector_no_more_to_walk_for_more_features():
    def tracked_with(count):
        text = "\n".join(
            f"feature f{n} = ads.window({n + 1}h).where(ad > {n}).sum(value)" for n in range(count)
        )
        features = configs(text)
        _engine = f3l.Engine(features, store=f3l.MemoryStore({"ads": [event() | {"value": 1}]}))
        gc.collect()
        return len(gc.get_objects())

    tracked_with(10)
    few = tracked_with(10)
    assert tracked_with(1000) - few < 200
