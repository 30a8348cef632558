"""What a plan and a request hold, and whether serving leaks."""

import sys

import pytest

from bench.cases import AT, RANK_20K, USER_20K, Case, Served
from bench.harness import machine

TOPIC = "Memory"
CASES = {"user-20k": USER_20K, "rank-20k": RANK_20K}


@pytest.mark.parametrize("name", CASES)
def test_bytes(race, served, name):
    case = served(CASES[name])
    engine, candidates = case.engine, case.requests[0].candidates
    result = race.once(lambda: engine.extract({"user_id": 0}, at=AT, candidates=candidates, strict=True))
    race.report(name, "the plan", amount=engine._plan.program.nbytes, unit="bytes")
    race.report(name, "a request's buffer", amount=result._run.memory.nbytes, unit="bytes")


def growth(case, requests):
    """The bytes and the Python objects gained over `requests`, of which half bring their own events."""
    served = Served(case)
    servers = {"from the store": served.from_store(), "from Arrow": served.from_arrow()}

    def in_use_after(count):
        for number in range(count // len(servers)):
            for serve in servers.values():
                serve(number)
        return machine.resident_bytes(), sys.getallocatedblocks()

    served.check(servers)
    before = in_use_after(requests // 100)
    after = in_use_after(requests)
    served.check(servers)
    return after[0] - before[0], after[1] - before[1]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_million_requests(race, small):
    case = Case(2000, per_candidate=100)
    case, requests = (case.shrunk(), 1000) if small else (case, 1_000_000)
    with machine.new_process() as process:
        resident, objects = race.once(lambda: process.submit(growth, case, requests).result())
    name = f"{requests:,} requests"
    race.report(name, "growth of resident memory", amount=resident, unit="bytes")
    race.report(name, "growth of Python's heap", amount=objects, unit="blocks")
    # The least that can leak is 16 bytes a request, and pages come and go by the thousand bytes.
    race.report(name, "resident growth a request", amount=resident / requests, unit="B", most=1)
