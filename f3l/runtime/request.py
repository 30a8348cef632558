"""One request: its time, fields, candidates and events become a finished run."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import numpy.typing as npt

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.limits import INT_MAX
from f3l.base.words import show
from f3l.plan.inputs import Field
from f3l.runtime.catalog import Catalog
from f3l.runtime.logs import log_failures
from f3l.runtime.result import Result
from f3l.runtime.walk import walk
from f3l.tables.convert.instants import EPOCH
from f3l.tables.convert.values import field_column, request_time
from f3l.tables.mismatch import Mismatch
from f3l.tables.reader import Reader

_ABSENT = object()
_NANOSECONDS = np.dtype("datetime64[ns]")
_MICROSECOND = timedelta(microseconds=1)


def answer(
    catalog: Catalog,
    request: Mapping[str, Any],
    at: object,
    events: Mapping[str, Any] | None,
    candidates: Any,
    timings: npt.NDArray[np.int64] | None = None,
) -> Result:
    if type(request) is not dict and not isinstance(request, Mapping):
        raise InputError(f"a request must be a dict of field name to value, not {type(request).__name__}")
    loaded = catalog.online
    reader = None if candidates is None else Reader(candidates, "candidates")
    now = _nanoseconds(at)
    run = loaded.plan.program.start(now, 0 if reader is None else reader.rows)
    causes = loaded.causes.copy()
    for field in loaded.fields:
        try:
            if field.scope == "candidate":
                _supply_column(run, field, reader)
            elif not run.supply_value(field.place, value := request.get(field.name, _ABSENT)):
                _supply_converted(run, field, value)
        except Mismatch as mismatch:
            causes[field.place.node] = str(mismatch)
            run.supply_nulls(field.place)
    for field in loaded.stand_ins:
        run.supply_nulls(field.place)
    if loaded.fetching is not None:
        views, failures = loaded.fetching.for_request(run, now, events)
    elif events is None:
        views, failures = loaded.sources.stored()
    else:
        views, failures = loaded.sources.with_tables(events, run.memory)
    run.attach(views)
    causes |= failures
    walk(run, loaded.plan, catalog.host.functions, causes, timings)
    if causes:
        log_failures(loaded.plan, causes)
    return Result(catalog, run, causes, 1 if reader is None else reader.rows)


def _nanoseconds(at: object) -> int:
    nanoseconds: Any = None
    if at is None:
        return time.time_ns()
    if type(at) is np.datetime64 and at.dtype == _NANOSECONDS:
        nanoseconds = at.item()
    elif type(at) is datetime and at.utcoffset() is not None:
        nanoseconds = (at - EPOCH) // _MICROSECOND * 1000
    return request_time(at) if nanoseconds is None or abs(nanoseconds) > INT_MAX else nanoseconds


def _supply_converted(run: core.Run, field: Field, value: object) -> None:
    if value is _ABSENT:
        raise Mismatch(f"the request has no field {show(field.name)}")
    array = field_column(value, field.type, f"request field {show(field.name)}")
    run.supply(field.place, core.read_array(array, field.place.type, run.memory, run.memory))


def _supply_column(run: core.Run, field: Field, candidates: Reader | None) -> None:
    if candidates is None:
        raise Mismatch(f"the request has no candidates, and so no candidate field {show(field.name)}")
    memory = run.memory
    run.supply(field.place, candidates.read(field.name, field.type, memory, memory))
