"""The calendar's kernels against zoneinfo, around changes of the clocks."""

import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import f3l
from f3l.base.zones import zone_offsets
from tests.plain.bridge import compiled
from tests.plain.scalars import SCALARS
from tests.plain.values import SECOND, Time

UNITS = ("minute", "hour", "day", "week", "month")
ZONES = {
    "America/Havana": "skips midnight, and repeats the hour after it",
    "America/Sao_Paulo": "repeats the hour before midnight",
    "America/St_Johns": "went back from 00:01 into the day before",
    "Australia/Lord_Howe": "changes by half an hour",
    "Pacific/Apia": "has skipped a day, and repeated one",
}


def served(features, times):
    text = "\n".join(f"feature {name} = {body}" for name, body in features.items())
    engine = f3l.Engine(compiled("candidate { t: time }\n" + text).values())
    table = engine.extract({}, candidates={"t": np.array(times, "datetime64[ns]")}, strict=True).to_arrow()
    return {
        name: (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


@pytest.mark.parametrize("zone", ZONES)
def test_truncate_around_each_change(zone):
    rng = random.Random(zone)
    changes = [change for change in zone_offsets(zone)[0] if change < 1_800_000_000]
    times = [
        change * SECOND + step
        for change in changes
        for step in (-1, 0, *[rng.randrange(span * SECOND) for span in (3600, 7200, 3 * 86400)])
    ]
    assert min(times) < 0
    got = served({unit: f'truncate(candidate.t, "{unit}", tz="{zone}")' for unit in UNITS}, times)
    for unit in UNITS:
        assert got[unit] == [SCALARS["truncate"](Time(time), unit=unit, tz=zone) for time in times], unit
        assert all(start <= time for start, time in zip(got[unit], times, strict=True))
        assert [SCALARS["truncate"](Time(it), unit=unit, tz=zone) for it in got[unit]] == got[unit], unit


def test_every_years_ends_and_the_nearest_epoch():
    rng = random.Random(0)
    firsts = [datetime(year, month, 1, tzinfo=UTC) for year in range(1678, 2263) for month in (1, 3)]
    times = [int(first.timestamp()) * SECOND - back for first in firsts for back in (0, 1)]
    times += [rng.randrange(-(2**bits), 2**bits) for bits in range(1, 63) for _ in range(20)]
    got = served({"year": "year(candidate.t)", "epoch": "epoch(candidate.t)"}, times)
    assert got["year"] == [Time(time).datetime().year for time in times]
    assert got["epoch"] == [time / SECOND for time in times]
