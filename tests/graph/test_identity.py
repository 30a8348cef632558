"""Which definitions share an ID, and that released IDs never move."""

import hashlib
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import f3l
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from tests.language.support import SCHEMA, compile_files, id_of

GOLDEN = Path(__file__).parents[1] / "golden"

NAMES = """
let a = request.score
let b = candidate.bid
let c = ads.sum(value)
let p = request.age > 1
let q = request.country == "fr"
let r = candidate.bid < 2
let clicked = action == "click"
let large = value > 5
"""

SAME = [
    *((f"a {op} b", f"b {op} a") for op in ("+", "*", "==", "!=")),
    ("min(a, b)", "min(b, a)"),
    ("max(a, b, c)", "max(c, a, b)"),
    ("a > b", "b < a"),
    ("a >= b", "b <= a"),
    ("ads.std(value)", "ads.std(value, ddof=1)"),
    ("ads.window(1d).count()", "ads.window(1d, offset=0s).count()"),
    ("ads.last_k(ad_id, 2)", "ads.last_k(ad_id, 2, distinct=false)"),
    ("hash(a, buckets=9)", "hash(a, seed=0, buckets=9)"),
    ("hour(now)", 'hour(now, tz="UTC")'),
    ("(p and q) and r", "q and (r and p)"),
    ("(p or q) or r", "r or q or p"),
    ("a in [1, null, 2]", "a in [2, 1, null]"),
    ("a in [b, c, 1]", "a in [1, c, b]"),
    ('request.country not in ["x", "y"]', 'request.country not in ["y", "x"]'),
    ("ads.where(clicked).where(large).count()", "ads.where(large and clicked).count()"),
    ("ads.window(1d).where(large).count()", "ads.where(large).window(1d).count()"),
    ("ads.where(large).window(1d).where(clicked).count()", "ads.window(1d).where(clicked and large).count()"),
    ("ads.window(7d).count()", "ads.window(168h).count()"),
    ("ads.by(user_id = request.user_id).count()", "ads.count()"),
    (
        "ads.by(ad_id = candidate.ad_id, category = candidate.category).count()",
        "ads.by(category = candidate.category, ad_id = candidate.ad_id).count()",
    ),
    ("0.0", "-0.0"),
    ("each(x = [a], y = [c]).sum(x * y)", "each(y = [c], x = [a]).sum(x * y)"),
    ("ads.explode(x = [value]).window(1d).sum(x)", "ads.window(1d).explode(x = [value]).sum(x)"),
    ('ads.where(large).window(1d, align="day").count()', 'ads.window(1d, align="day").where(large).count()'),
    ("candidates.where(p).where(r).rank(b)", "candidates.where(r).where(p).rank(b, descending=false)"),
    (
        "candidates.where(candidate.ad_id > 0).where(p).where(candidate.category > 0).count()",
        "candidates.where(candidate.ad_id > 0 and candidate.category > 0 and p).count()",
    ),
    ('{"x": 1, "y": 2}', '{"y": 2, "x": 1}'),
]

DIFFERENT = [
    ("ads.window(7d).count()", "ads.window(6d).count()"),
    ("ads.window(7d).count()", "ads.window(7d, offset=1d).count()"),
    ("ads.group_by(ad_id).count()", "ads.group_by(category).count()"),
    ("ads.top_k(ad_id, 2)", "ads.top_k(ad_id, 3)"),
    ("ads.var(value)", "ads.var(value, ddof=0)"),
    ("ads.decayed_count(1h)", "ads.decayed_count(2h)"),
    ("hash(a)", "hash(a, seed=1)"),
    ("hash(a, b)", "hash(b, a)"),
    ("a - b", "b - a"),
    ("(a + b) + c", "a + (b + c)"),
    ("1", "1.0", '"1"', "true", "[1]", "[1.0]", "[true]"),
    ("bucketize(a, [1])", "bucketize(a, [1.0])"),
    ("1 + 1", "2"),
    ('["ab", "c"]', '["a", "bc"]', '["c", "ab"]'),
    ("(p and q) or r", "p and (q or r)"),
    ("ads.latest(5).where(large).count()", "ads.where(large).latest(5).count()"),
    ("ads.count()", "users.count()", "ads.by(ad_id = candidate.ad_id).count()"),
    ("ads.last(value)", "ads.value"),
    ("ads.window(1d).count()", 'ads.window(1d, align="day").count()', 'ads.window(1d, align="hour").count()'),
    (
        "ads.where(large).where(position() < 2).count()",
        "ads.where(position() < 2).where(large).count()",
        "ads.where(large and position() < 2).count()",
    ),
    ("ads.where(position() < 2).window(1d).count()", "ads.window(1d).where(position() < 2).count()"),
    ("ads.session(1h).window(1d).count()", "ads.window(1d).session(1h).count()"),
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_the_same_id(one, other):
    assert id_of(one, NAMES) == id_of(other, NAMES)


@pytest.mark.parametrize("expressions", DIFFERENT)
def test_different_ids(expressions):
    alone = [id_of(expression, NAMES) for expression in expressions]
    assert len(set(alone)) == len(expressions)
    # Together they meet the compiler's memory of earlier nodes, where 1 == 1.0 == True in Python.
    lines = "".join(f"feature f{i} = {expression}\n" for i, expression in enumerate(expressions))
    assert [config.id for config in f3l.compile_text(SCHEMA + NAMES + lines).configs.values()] == alone


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("value: float", "value: float, unread: str", True),
        ("age: int", "age: int, unread: str", True),
        ("action: str", "action: int", True),
        ("value: float", 'value: float @tag("money")', True),
        ("at ts {", "at ts { ts: time,", True),
        ("value: float", "value: int", False),
        ("at ts", "at logged", False),
        ("at ts", "at ts arrived seen", False),
        ("at ts {", "at ts { ts: time(ms),", False),
        ("ads(user_id", "ads(viewer", False),
        ("ads(user_id = request.user_id", "ads(user_id = request.age", False),
        ("version 2", "version 3", False),
    ],
)
def test_a_change_of_schema(old, new, is_same):
    expression = "boost(ads.sum(value), 1)"
    assert old in SCHEMA
    assert (id_of(expression) == id_of(expression, schema=SCHEMA.replace(old, new))) == is_same


def test_names_files_order_comments_and_annotations_leave_no_trace(tmp_path):
    build = compile_files(
        tmp_path,
        a='# Words.\n@owner("x") @range(0, 9)\nfeature other = half(total)',
        b="feature total = week.sum(value)\nlet week = ads.window(7d)\ndef half(x) = x / 2",
        c=SCHEMA,
    )
    assert build.configs["other"].id == id_of("ads.window(7d).sum(value) / 2")


def test_golden_ids_hold_and_reach_every_op():
    configs = f3l.compile(GOLDEN / "ids.f3").configs
    assert {name: config.id for name, config in configs.items()} == json.loads(
        (GOLDEN / "ids.json").read_text()
    )
    assert {node.op for node in in_dependency_order(config._output for config in configs.values())} == set(
        OPS
    )


def encoded(value):
    """The encoding as docs/configs.md gives it."""
    match value:
        case None:
            return b"n"
        case bool():
            return b"t" if value else b"f"
        case int():
            return f"i{value};".encode()
        case float():
            return b"d" + struct.pack(">d", value)
        case str():
            return f"s{len(value.encode())}:{value}".encode()
    return f"l{len(value)}:".encode() + b"".join(map(encoded, value))


def test_ids_follow_from_the_json_alone():
    for config in f3l.compile(GOLDEN / "ids.f3").configs.values():
        for node in json.loads(config.to_json())["nodes"]:
            data = encoded([node["op"], list(node.get("params", {}).values()), node.get("inputs", [])])
            assert hashlib.blake2b(data, digest_size=16, person=b"f3l node 1").hexdigest() == node["id"]


@pytest.mark.slow
@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_another_process_writes_the_same_bytes(hash_seed):
    script = "import f3l, sys\nfor c in f3l.compile(sys.argv[1]).configs.values(): print(c.to_json())"
    printed = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script, GOLDEN / "ids.f3"],
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        check=True,
        encoding="utf-8",
    ).stdout
    assert printed == "".join(
        f"{config.to_json()}\n" for config in f3l.compile(GOLDEN / "ids.f3").configs.values()
    )
