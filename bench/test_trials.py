"""What it costs a request to compute two versions of some features, in one plan and in two deployments."""

import numpy as np
import pytest

import f3l
from bench.cases import AT, USER_20K, Served
from bench.harness import compiled
from bench.harness.race import Timing
from bench.workloads import catalog

TOPIC = "Trials"
PLANS = 5
ALONE, TRIED, TWICE = "without", "with 200 trials", "a second deployment"


@pytest.mark.parametrize(("name", "longest"), [("trials", "24d"), ("trials-further", "42d")])
def test_trials(race, served, small, tmp_path, name, longest):
    """Every request is in the trials. Each side has several plans, which differ in speed by where they lie.

    The live features read 28 days, so with `longest` at 42 the trials also add events to the request.
    """
    case = served(USER_20K)
    some = len(case.features) // (10 if small else 100)
    changed = {it.name: it for it in catalog.retuned(case.features, some, longest)}
    after = Served(case.case)
    after.features = [changed.get(it.name, it) for it in case.features]
    live = {it.name: it for it in compiled.configs(case.text)}
    tried = {it.name: it for it in compiled.configs(catalog.render(changed.values()))}

    def both(first, second):
        return lambda number: (first(number), second(number))[1]

    servers, count = {}, 1 if small else PLANS
    with f3l.Registry(tmp_path / "registry.db") as registry:
        registry.release(live)
        assert {it.state for it in registry.release(tried, share=0.999999).values()} == {"trial"}
        for number in range(count):
            engine = f3l.Engine.from_registry(registry, store=case.store, unit=case.case.schema.key)
            for user in range(case.case.users):
                versions = engine.extract({case.case.schema.key: user}, at=AT).versions
                assert {it for it, version in versions.items() if version == 2} == changed.keys()
            alone = case.from_store(f3l.Engine.from_registry(registry, store=case.store))
            second = case.from_store(f3l.Engine((live | tried).values(), store=case.store))
            own = {ALONE: alone, TRIED: case.from_store(engine), TWICE: both(alone, second)}
            servers |= {f"{side} {number}": serve for side, serve in own.items()}
    case.check({it: serve for it, serve in servers.items() if it.startswith(ALONE)})
    after.check({it: serve for it, serve in servers.items() if not it.startswith(ALONE)})

    each = race.quick(servers, turns=30)
    timings = {
        side: Timing(float(np.median([each[f"{side} {number}"].p50 for number in range(count)])), None)
        for side in (ALONE, TRIED, TWICE)
    }
    race.report_against(ALONE, f"user-20k-{name}", timings, {TRIED: {"most": 1.05}})
