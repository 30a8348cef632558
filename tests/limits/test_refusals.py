"""Far past each limit in docs/limits.md, the refusal is clear, and comes within 256 MiB and 5 s of CPU.

Two inputs are themselves about that large, and get more.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import f3l
from tests.limits.capped import capped, needs_caps, tell, told_by

HEADER = """
request { n: int }
candidate { n: int }
source log(n = request.n) at ts { ts: time, n: int }
"""
ENDLESS = np.broadcast_to(np.int64(1), 2**32 - 1)


def compiling(text):
    return lambda: "\n".join(error.message for error in f3l.compile_text(HEADER + text).errors)


def feature(expression):
    return compiling(f"feature a = {expression}")


def exploding():
    text = "request { ids: list[int] }\nfeature a = each(x = request.ids).explode(y = request.ids).sum(x * y)"
    return f3l.Engine(f3l.compile_text(text).configs.values()).extract({"ids": np.arange(10**6)}).errors


def config():
    return f3l.compile_text(HEADER + "feature a = log.last_k(n, 7)").configs["a"]


def loading(change):
    return lambda: f3l.FeatureConfig.from_json(change(config().to_json()))


def with_many_nodes(text):
    stored = json.loads(text)
    return json.dumps(stored | {"nodes": stored["nodes"][:1] * 50_000})


def huge_source():
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "huge.f3"), "wb") as file:
        file.truncate(8 << 30)
        return f3l.compile(folder).errors[0].message


def long_row():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.csv").write_bytes(b"n,ts\n1,2\n1,".ljust(130 << 20, b"x"))
        f3l.MemoryStore({"log": Path(folder, "log.csv")})


def huge_sample():
    noise = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 34_000_000)
    times = np.zeros(len(noise), "datetime64[ns]")
    sample = f3l.Sample({"n": noise, "ts": times}, at="ts")
    with tempfile.TemporaryDirectory() as folder, f3l.Registry(Path(folder, "registry.db")) as registry:
        return registry.release(f3l.compile_text(HEADER + "feature a = request.n"), sample=sample)


def extracting(request=None, **arguments):
    return lambda: f3l.Engine([config()]).extract(request or {"n": 1}, strict=True, **arguments)


def doubling(body):
    defs = "".join(f"def f{n + 1}(x) = {body.format(n)}\n" for n in range(200))
    return compiling(f"def f0(x) = x + 1\n{defs}feature a = f200(request.n)")


LOOPS = ", ".join(f"{name} in {list(range(1000))}" for name in "abcd")
ROWS = "at most 4,294,967,294 rows"
# By some words of docs/limits.md: a call, and a part of its refusal.
CASES = {
    "nodes in a feature": (feature("request.n" + " + 1" * 20_000), "at most 10,000 nodes"),
    "nodes, `k` and size": (loading(with_many_nodes), "at most 10,000 nodes"),
    "steps to expand": (doubling("f{0}(f{0}(x))"), "at most 100,000 steps"),
    "nesting of brackets": (feature("(" * 200_000), "at most 100 deep"),
    "Families nest": (
        compiling("for x in [1] {\n" * 5000 + "feature a = 1" + "\n}" * 5000),
        "at most 100 deep",
    ),
    "members of a family": (compiling(f"for {LOOPS} {{ feature f{{a}} = 1 }}"), "at most 100,000 members"),
    "`k` of": (feature("log.top_k(n, 1000000000000)"), "from 1 to 10,000"),
    "Loading a config": (loading(lambda text: text.replace("7,", "10000000000,")), "from 1 to 10,000"),
    "a source file": (huge_source, "at most 64 MiB"),
    "a config": (loading(lambda text: text + " " * (64 << 20)), "at most 8 MiB"),
    "`int`": (feature("9" * 1_000_000), "too many digits"),
    "`float`": (feature("1e999999999"), "float"),
    "`time`": (extracting(at="9999-01-01T00:00:00Z"), "outside the range of a time"),
    "a window": (feature(f"log.window({'9' * 15}w).count()"), "292 years"),
    "`digits`": (feature("round(1.5, digits=1000000000)"), "from 0 to 15"),
    "lists and maps": (feature("[[1]]"), "list"),
    "externs' arguments": (compiling("extern f(list[int]) -> int version 1"), "not a list"),
    "rows of a table": (extracting(candidates={"n": ENDLESS}), ROWS),
    "events of a request": (extracting(events={"log": {"n": ENDLESS, "ts": ENDLESS}}), ROWS),
    "stages of a feature": (feature("log.by(n = " * 40 + "1" + ").count()" * 40), "at most 16 deep"),
    "rows that one `explode`": (exploding, "over 10,000,000 rows"),
    "a retention": (lambda: f3l.MemoryStore(retention={"log": "99999999w"}), "under 292 years"),
    "a row of a CSV": (long_row, "64 MiB"),
    "the sample": (huge_sample, "at most 256 MiB"),
}


def main():
    extracting(events={"log": []})()  # so that the libraries are loaded before the cap
    for name, (call, _) in CASES.items():
        with capped(2048, 20) if call in (long_row, huge_sample) else capped(256, 5):
            try:
                tell(name, str(call()))
            except f3l.Error as error:
                tell(name, str(error))


@pytest.fixture(scope="module")
def told():
    return told_by(__name__)


@pytest.mark.slow
@needs_caps
@pytest.mark.parametrize("name", CASES)
def test_refused(told, name):
    refusals, ending = told
    assert name in refusals, ending
    assert CASES[name][1] in refusals[name]
    assert len(refusals[name]) < 500


def test_each_is_listed():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    assert [name for name in CASES if name not in page] == []


if __name__ == "__main__":
    main()
