"""The ads catalog uses the whole language, and gives what the plain interpreter gives."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import f3l
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from tests.plain.interpreter import Inputs, interpret
from tests.plain.values import Time

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "examples" / "ads"


@pytest.fixture(scope="module")
def configs():
    build = f3l.compile(FOLDER / "features")
    assert build.errors == []
    return list(build.configs.values())


def plain(value):
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.datetime64):
        return Time.parse(str(value))
    return value.item() if isinstance(value, np.generic) else value


def nearly(value):
    if isinstance(value, dict):
        return {key: nearly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [nearly(item) for item in value]
    return pytest.approx(value, rel=1e-12) if isinstance(value, float) else value


def test_it_uses_every_op(configs):
    used = {node.op for node in in_dependency_order(config._output for config in configs)}
    assert OPS.keys() - used == set()


def test_every_feature_has_the_interpreters_value(configs, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    script = runpy.run_path(str(FOLDER / "run.py"))
    world, now, functions = script["World"](users=20), script["NOW"], script["FUNCTIONS"]
    tables, request, candidates = world.tables(), world.request(1), world.candidates(12)

    engine = f3l.Engine(configs, store=f3l.MemoryStore(tables), functions=functions)
    got = engine.extract(request, at=now, candidates=candidates, strict=True).to_dict()
    expected = interpret(configs, Inputs(*map(plain, (now, request, candidates, tables)), functions))
    for name, value in expected.items():
        assert value not in (None, [], {}, [None] * 12), f"{name} shows nothing"
        assert got[name] == nearly(value), name


def test_the_script():
    done = subprocess.run([sys.executable, FOLDER / "run.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    liking = done.stdout.partition("who likes ")[2].partition(":")[0]
    assert done.stdout.count(f"({liking})") == 3
    assert done.stdout.partition("all is ready but:\n")[2].split(":")[0].strip() == "taste_cosine"
