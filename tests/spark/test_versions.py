"""What must match between f3l, PySpark and the executors. These tests need no Spark."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import pyarrow as pa
import pytest

import f3l
import f3l.spark
from f3l.graph.config import output_of
from f3l.runtime.backfill.versions import TZDATA, VERSIONS
from f3l.spark.tasks import Subgraph


def test_an_older_pyspark_is_refused_before_any_of_it_is_used(monkeypatch):
    old = module_from_spec(ModuleSpec("pyspark", None))
    old.__version__ = "3.5.1"
    monkeypatch.setitem(sys.modules, "pyspark", old)
    with pytest.raises(f3l.Error, match=r"needs Spark 4 or later, and PySpark is 3\.5\.1"):
        f3l.spark.backfill(f3l.Engine([]), None, at="ts")


def test_an_executor_with_other_zones_refuses_only_what_reads_them(monkeypatch):
    build = f3l.compile_text('feature utc = hour(now)\nfeature local = hour(now, tz="Asia/Tokyo") + 1')
    sent = {name: Subgraph([output_of(it)], ("c0", "time"), {}, {}) for name, it in build.configs.items()}
    spine = pa.table({"c0": ["2026-01-01T03:00Z"]})
    monkeypatch.setitem(VERSIONS, TZDATA, "1999.1")
    assert sent["utc"].run(sent["utc"].start({}), spine, {})[0][0].to_pylist() == [3]
    with pytest.raises(f3l.Error, match=r"the driver has tzdata 20\S+ and an executor has 1999\.1"):
        sent["local"].start({})
