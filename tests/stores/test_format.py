"""Redis format 1: it stays as it is, and no damage to it gets further than a cause."""

import random
import tracemalloc

import pytest

import f3l
from tests.scale import seeds
from tests.stores.stored import (
    ANSWERS,
    CONFIGS,
    REQUEST,
    check_any,
    fill,
    golden,
    golden_parts,
    in_format_1,
    load_golden,
    written,
)


def test_what_is_written_is_the_golden_file(space):
    fill(in_format_1(space, CONFIGS))
    assert written(space) == golden()


def test_the_golden_file_is_served(space):
    load_golden(space)
    assert f3l.Engine(CONFIGS, store=space.store()).extract(REQUEST).to_dict() == ANSWERS


def test_a_later_format_is_named():
    _, shapes, members = golden_parts()
    cause = check_any(b'{"format": 3, "at": []}', shapes, members).errors["spent"]
    assert "stored in format 3, and this release reads 1 and 2" in cause


@pytest.mark.parametrize(
    "tail",
    [
        b"",
        b"\xdd\xff\xff\xff\xff",
        b"\xdf\x7f\xff\xff\xff",
        b"\xdb\xff\xff\xff\xff",
        b"\x91" * 200_000,
        b"\xc1",
    ],
    ids=["cut short", "huge array", "huge map", "huge text", "deep", "no value"],
)
def test_what_bytes_claim_is_not_allocated(tail):
    text, shapes, members = golden_parts()
    assert check_any(text, shapes, members)["spent"] == 2.5
    tracemalloc.start()
    try:
        result = check_any(text, shapes, [members[0][:30] + tail])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.errors["spent"].endswith("a stored event is damaged")
    assert peak < 2 << 20


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
def test_changed_bytes(seed):
    rng = random.Random(seed)
    text, shapes, members = golden_parts()

    def changed(data):
        at = rng.randrange(len(data))
        return (
            data[:at] + rng.randbytes(rng.choice([0, 1, 1, 4])) + data[at + 1 :]
            if rng.random() < 0.2
            else data
        )

    outcomes = {
        len(
            check_any(
                changed(text), {id_: changed(it) for id_, it in shapes.items()}, [*map(changed, members)]
            ).errors
        )
        for _ in range(300)
    }
    for at in range(len(first := members[0])):  # which gives some values another type
        outcomes.add(len(check_any(text, shapes, [first[:at] + b"\x01" + first[at + 1 :]]).errors))
    assert len(outcomes) > 2


def test_a_changed_name_in_a_shape_is_not_read_as_a_lacking_column():
    text, shapes, members = golden_parts()
    first = min(shapes)
    result = check_any(text, shapes | {first: shapes[first].replace(b"value", b"velue")}, members)
    assert result.errors["spent"].endswith("a stored event is damaged")
