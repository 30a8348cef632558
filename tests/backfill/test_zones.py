"""Zones come from the tzdata package alone, and a backfill records its version."""

import unicodedata
import zoneinfo
from importlib import metadata, resources

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import f3l
from f3l.base.zones import zone_offsets
from f3l.graph.config import output_of
from f3l.runtime.backfill.versions import versions_read

NOON = 1_767_268_800  # of 1 January 2026


@pytest.fixture
def odd_host(tmp_path):
    """Its own tables put Vancouver in Japan, and have a zone more."""
    tokyo = resources.files("tzdata.zoneinfo").joinpath("Asia/Tokyo").read_bytes()
    (tmp_path / "America").mkdir()
    for name in ("Vancouver", "Atlantis"):
        (tmp_path / "America" / name).write_bytes(tokyo)
    usual = zoneinfo.TZPATH
    zoneinfo.reset_tzpath([tmp_path])
    zoneinfo.ZoneInfo.clear_cache()
    zone_offsets.cache_clear()
    yield
    zoneinfo.reset_tzpath(usual)
    zoneinfo.ZoneInfo.clear_cache()


def hour_in(zone):
    build = f3l.compile_text(f'feature h = hour(now, tz="{zone}")')
    return f3l.Engine(build.configs.values()).extract({}, at="2026-01-01T12:00Z")["h"]


def test_the_hosts_tables_move_no_value(odd_host):
    assert hour_in("America/Vancouver") == 4


def test_the_host_decides_no_name(odd_host):
    assert hour_in("America/VANCOUVER") == 4
    for name in "America/Atlantis", "utc", "asia/tokyo":
        [error] = f3l.compile_text(f'feature h = hour(now, tz="{name}")').errors
        assert "must be a time zone" in str(error)


def test_arrow_is_never_made_to_look_a_zone_up(run, write):
    """No table has this zone, so any look-up would raise."""
    times = pa.array([NOON * 10**9 - 1, NOON * 10**9], pa.timestamp("ns", "Mars/Base"))
    table = pa.table({"ts": times, "seen": pa.ListArray.from_arrays([0, 1, 2], times)})
    pq.write_table(table, "log.parquet")
    write(
        "log.f3",
        """
        candidate { seen: list[time] }
        source log() at ts { ts: time }
        feature before = hour(log.max(ts))
        feature own = hour(candidate.seen[0])
        """,
    )
    engine = f3l.Engine.from_source("log.f3", store=f3l.MemoryStore({"log": table}))
    served = engine.extract({}, at="2026-01-01T12:00Z", candidates=table)
    assert served.to_dict() == {"before": 11, "own": [11, 12]}
    files = ("--events", "log=log.parquet", "--spine", "log.parquet", "-o", "out.parquet")
    assert run("backfill", "log.f3", *files, "--at", "ts", "--time-unit", "us").status == 0
    written = pq.read_table("out.parquet", columns=["before", "own"])
    assert written.to_pydict() == {"before": [None, 11], "own": [11, 12]}


def test_the_versions_are_recorded(run, write):
    write("h.f3", 'feature h = hour(now, tz="Asia/Tokyo")')
    write("spine.csv", "ts\n2026-01-01\n")
    assert run("backfill", "h.f3", "--spine", "spine.csv", "--at", "ts", "-o", "out.parquet").status == 0
    rows = f3l.Engine.from_source("h.f3").backfill("spine.csv", at="ts")
    for schema in (pq.read_schema("out.parquet"), rows.to_arrow().schema):
        assert schema.metadata[b"f3l.tzdata"].decode() == metadata.version("tzdata")
        assert schema.metadata[b"f3l.unicode"].decode() == unicodedata.unidata_version


def test_which_features_read_which_tables():
    build = f3l.compile_text("""
        request { word: str }
        feature neither = day(now)
        feature zones = day(now, tz="Asia/Tokyo") + neither
        feature both = hash(lower(request.word), zones)
    """)
    read = versions_read([output_of(build.configs[name]) for name in ("neither", "zones", "both")])
    assert list(map(sorted, read)) == [[], ["f3l.tzdata"], ["f3l.tzdata", "f3l.unicode"]]
