"""Takes a run whose fields are supplied to its end."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from f3l._engine import core
from f3l.base.words import printable
from f3l.plan.inputs import Extern
from f3l.plan.planner import Plan
from f3l.runtime import externs
from f3l.runtime.externs import Functions
from f3l.tables.mismatch import Mismatch

Causes = dict[int, str]  # of the nodes that failed by themselves


def missing_externs(plan: Plan, functions: Functions) -> Causes:
    return {
        extern.result.node: f"extern {printable(extern.key)} is not among the engine's functions"
        for extern in plan.externs
        if extern.key not in functions
    }


def walk(
    run: core.Run,
    plan: Plan,
    functions: Functions,
    causes: Causes,
    timings: npt.NDArray[np.int64] | None = None,
) -> None:
    """Fails the nodes in `causes` first, and adds the externs that fail on the way."""
    for node in causes:
        run.fail(node)
    while (number := run.walk(timings)) >= 0:
        extern = plan.pauses[number]
        assert isinstance(extern, Extern)
        if run.is_ready(extern.result):
            try:
                externs.call(run, extern, functions[extern.key])
                continue
            except Mismatch as mismatch:
                causes[extern.result.node] = str(mismatch)
                run.fail(extern.result.node)
        run.supply_nulls(extern.result)
