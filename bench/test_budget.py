"""What a budget costs a request that is within it."""

import numpy as np
import pytest

import f3l
from bench.cases import USER_20K, ServedMixed
from bench.harness import compiled
from bench.harness.race import Timing

TOPIC = "Budgets"
BUDGET = f3l.Budget(events=10_000_000, bytes=64 << 20)
PLANS = 5


@pytest.mark.parametrize("name", ["user-20k", "mixed-2k"])
def test_budget(race, served, small, name):
    """Nothing is over the budget. Each side has several plans, which differ in speed by where they lie."""
    mixed = ServedMixed.shrunk if small else ServedMixed
    case = served(USER_20K) if name == "user-20k" else mixed()
    configs, count = compiled.configs(case.text), 1 if small else PLANS
    servers = {
        f"{side} {number}": case.from_store(f3l.Engine(configs, store=case.store, budget=budget))
        for number in range(count)
        for side, budget in {"with a budget": BUDGET, "without": None}.items()
    }
    case.check(servers)
    each = race.quick(servers, turns=30)
    timings = {
        side: Timing(float(np.median([each[f"{side} {number}"].p50 for number in range(count)])), None)
        for side in ("with a budget", "without")
    }
    targets = {"with a budget": {"most": 1.03}} if name == "user-20k" else {}
    race.report_against("without", f"{name}-budget", timings, targets)
