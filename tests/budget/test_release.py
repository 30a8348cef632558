"""The gates take computed keys, inner values, lookups and rows."""

import numpy as np
import pytest

import f3l
from f3l.release.measures import diff
from tests.budget.shop import build, candidates, tables
from tests.budget.support import NOW

EXAMPLES = """ev.where(kind == "view" and ts > clicks.max(ts)).count()
ev.where(price == ev.max(price)).last(item)
ev.where(basket == ev.last(basket)).sum(price)
ev.where(cat == items.cat).count()
ev.by(cat = items.cat).window(7d).count()
items.by(item = ev.last(item)).vec
ev.latest(50).max(dot(items.by(item = item).vec, candidate.vec))
ev.latest(50).sum(offers.by(item = item).list_price)
each(v = values(ev.group_by(basket).sum(price))).max(v)
each(n = values(ev.by(item = candidate.item).group_by(user).count())).mean(n > 1)
ev.explode(p = prices).mean(p)
ev.explode(k = keys(tags), v = values(tags)).group_by(k).sum(v)
candidate.score / candidates.max(candidate.score)
candidates.rank(ev.by(item = candidate.item).count(), descending=true)
ev.mean(ts - previous(ts))
ev.where(position() < 2).last_k(item, 5)
ev.session(30m).count()
ev.window(7d, align="day").group_by(cat).count()
ev.by(kind = "click", cat = twice(candidate.item), ts = ev.max(ts)).count()
each(x = candidate.vec).group_by(x).count()""".splitlines()


def sample_of(events):
    spine = candidates() | {"user": [1] * 3, "at": np.full(3, NOW), "request": [7] * 3}
    return f3l.Sample(spine, at="at", events=events, group="request", functions={"twice@1": lambda x: 2 * x})


@pytest.fixture
def registry(tmp_path):
    with f3l.Registry(tmp_path / "registry.db") as opened:
        opened.set_policy(candidates=10)
        yield opened


def costs(registry, features, events=None):
    outcomes = registry.release(build(features), sample=sample_of(events or tables()), dry_run=True)
    return {name: next(it for it in outcomes[name].checks if it.gate == "cost") for name in features}


def test_each_kind_passes_every_gate(registry):
    built = build({f"f{at}": it for at, it in enumerate(EXAMPLES)})
    outcomes = registry.release(built, sample=sample_of(tables()), store=f3l.MemoryStore(tables()))
    for name, config in built.configs.items():
        results = {it.gate: it.result for it in outcomes[name].checks}
        assert (outcomes[name].state, outcomes[name].reason) == ("live", ""), name
        assert results["replay"] == results["cost"] == "passed", outcomes[name].checks
        assert diff.between(None, config)[-1].startswith(f"+ feature {name} = ")


def test_the_store_gate_checks_a_lookups_source(registry):
    store = f3l.MemoryStore({"ev": tables()["ev"]})
    outcome = registry.release(build({"f": EXAMPLES[7]}), store=store)["f"]
    assert outcome.reason.startswith("store: failed") and "offers" in outcome.reason


def test_the_cost_gate_counts_every_stage(registry):
    found = costs(registry, {"similar": EXAMPLES[6], "baskets": EXAMPLES[8], "best": EXAMPLES[12]})
    assert "visits 1,100 events and holds 52,080 bytes" in found["similar"].detail
    assert "visits 11 events" in found["baskets"].detail
    assert "visits 10 events" in found["best"].detail


def test_a_computed_key_is_taken_to_be_the_busiest(registry):
    """No candidate's category is 5."""
    events = tables()
    events["ev"]["cat"] = [5] * 90 + [1] * 10
    found = costs(registry, {"f": "ev.by(cat = items.by(item = request.user).cat).median(price)"}, events)
    assert "visits 90 events and holds 1,456 bytes" in found["f"].detail


def test_it_says_at_least_of_a_feature_that_it_had_to_stop(registry):
    rows = f"ev.explode(a = {list(range(200))}).explode(b = {list(range(200))})"
    found = costs(registry, {"f": f"{rows}.sum(items.by(item = a + b).cat)", "small": EXAMPLES[7]})
    assert found["f"].result == "warning" and "visits at least 8,020,100 events" in found["f"].detail
    assert found["small"].result == "passed" and "visits 150 events" in found["small"].detail


def test_a_later_stage_takes_a_pass_of_its_own(registry):
    assert " 2 passes over" in costs(registry, {"f": EXAMPLES[1]})["f"].detail
