"""The cases whose instructions `python -m bench.compare` counts. They use the public interface alone."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

import f3l
from bench.cases import RANK_20K, USER_20K, Case, Served, ServedMixed
from bench.harness import compiled, machine
from bench.served_market import ServedMarket
from bench.workloads import catalog, market, traffic, training

Guarded = Callable[[int], object]


def cases(users: int, only: Sequence[str] = (), small: bool = False) -> dict[str, Guarded]:
    """The cases named in `only`, or all. No other is set up, since set-up is slow under valgrind."""
    sizes = (Case(1), Case(200), USER_20K, RANK_20K)
    one, few, user, rank = (Served(case.shrunk() if small else replace(case, users=users)) for case in sizes)
    makers: dict[str, Callable[[], Guarded]] = {
        "one-feature": one.from_store,
        "user-200": few.from_store,
        "user-20k": user.from_store,
        "rank-20k": rank.from_store,
        "rank-20k-arrow": rank.from_arrow,
        "mixed-2k": lambda: (ServedMixed.shrunk() if small else ServedMixed(users=users)).from_store(),
        "market-50k": lambda: _busy(2000 if small else 50_000, 2 * users),
        "backfill-200": _backfilling,
        "compile-20": _compiling,
        "plan-200": _planning,
    }
    if unknown := set(only) - set(makers):
        sys.exit(f"there is no case {', '.join(sorted(unknown))}; there are {', '.join(makers)}")
    return {name: makers[name]() for name in only or makers}


def _busy(events: int, calls: int) -> Guarded:
    """An append and a request, with a warm cache. Each of so many calls has its own events and time."""
    served = ServedMarket(events, features=200)
    steps = [market.step(number, events) for number in range(calls)]
    tables = [market.to_arrow(step.events) for step in steps]
    for step in steps:
        served.answer(step._replace(now=market.END))

    def serve(number: int) -> object:
        served.store.append("ads", tables[number])
        return served.answer(steps[number])

    return serve


def _backfilling() -> Guarded:
    engine = f3l.Engine(compiled.configs(catalog.render(training.features(200))))
    log = traffic.to_arrow(training.log(1))
    spine = log.select(["user_id", "ts"])

    def backfill(_: int) -> object:
        with machine.one_core():  # threads would make the count vary
            return engine.backfill(spine, at="ts", events={"ads": log}).to_numpy()

    return backfill


def _compiling() -> Guarded:
    text = catalog.render(catalog.draw(20))
    return lambda _: f3l.compile_text(text)


def _planning() -> Guarded:
    configs = compiled.configs(catalog.render(catalog.draw(200)))
    return lambda _: f3l.Engine(configs)
