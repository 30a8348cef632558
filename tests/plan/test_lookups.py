"""Families of features that share lookups, join catalogs or follow a session give what each gives alone."""

import random

import pytest

import f3l
from f3l.plan import stages
from tests.generate.inputs import rows_of
from tests.plain.bridge import as_arrow, as_returned, compiled, extract, same, store_of, values_of
from tests.plain.interpreter import Inputs, interpret
from tests.plain.values import Time
from tests.scale import seeds

NOW, HOUR = 1_768_046_400 * 10**9, 3600 * 10**9

HEADER = """
request { user: int, cat: int }
candidate { item: int, cat: int }
source ev(user = request.user) at ts { item: int, cat: int, kind: str, x: int, items: list[int] }
source shop(item = candidate.item) static { cat: int, next: int, brand: str, price: float, sale: bool }
source pairs(item = candidate.item, cat = candidate.cat) static { price: float }
source offers(item = candidate.item) at ts arrived seen { cat: int, price: float }
"""

FLOORS = [
    *["ev", "ev", "ev.latest(12)", "ev.window(30h, offset=2h).latest(20)", "ev.session(3h)"],
    *["ev.where(x > 2).session(5h)", "ev.where(cat == candidate.cat).session(12h)"],
    *['ev.window(1d, align="day")', 'ev.window(2d, align="hour").session(4h)', "ev.explode(item = items)"],
    *["ev.by(cat = candidate.cat)", "ev.where(position() % 3 > 0)", "ev.where(x >= ev.mode(x)).latest(15)"],
]
STEPS = [
    *[""] * 4,
    *[".window(5h)", ".window(1d)", ".window(1d, offset=3h)", ".window(1h, offset=30h)"],
    *['.where(kind == "a")', ".where(x > 3)", ".where(cat == request.cat)", ".where(x >= request.cat)"],
    *[".where(cat == candidate.cat)", ".where(x > candidate.cat)", ".where(x <= ev.last(x))"],
]
ENDS = [
    *[".sum({}.price)", ".sum({}.price)", ".last_k({}.cat, 4)", ".max({}.price * candidate.cat)"],
    *[".where({}.cat == shop.cat).count()", ".where({}.cat == candidate.cat).latest(2).sum(x)"],
    *[".where({}.price > 2 and x < 6).sum(x * position())", ".where({}.price > 1).session(6h).count()"],
    *[".where({0}.cat != 1).group_by({0}.cat).sum(x)", ".where({0}.cat == 2).first({0}.price)", ".sum(x)"],
]
LOOKUPS = [
    *["shop.by(item = item)", "offers.by(item = item)", "shop.by(item = shop.by(item = item).next)"],
    "shop.by(item = item + candidate.cat)",
]
JOINS = [
    *["shop.cat", "shop.brand", "shop.price", "shop.sale", "pairs.price", "shop.by(item = shop.next).brand"],
    *["shop.by(item = shop.next).price * 2 + 1", "not shop.by(item = shop.next).sale"],
    *["pairs.by(item = ev.last(item), cat = shop.cat).price", "shop.by(item = candidate.cat).next"],
    *["ev.where(kind == shop.brand).count()", 'ev.where(shop.by(item = item).brand in ["a", "z"]).count()'],
    *["ev.group_by(shop.by(item = item).brand).count()", "ev.mode(shop.by(item = item).brand)"],
    *["ev.count_distinct(shop.by(item = item).cat)", "candidates.group_by(shop.brand).rank(shop.price)"],
    *[
        "ev.group_by(kind).count()[shop.brand]",
        "shop.cat in ev.last_k(cat, 3)",
        "candidates.mode(shop.brand)",
    ],
]


def table(rng, rows, nulls, **domains):
    def one(name, domain):
        return None if name not in ("ts", "seen") and rng.random() < nulls else rng.choice(domain)

    return {name: [one(name, domain) for _ in range(rows)] for name, domain in domains.items()}


def inputs_for(rng, nulls, stocked):
    item, cat, price = range(12), range(4), [0.5, 1.0, 2.0, 4.0, 8.0]
    times = [Time(NOW - hours * HOUR) for hours in range(-1, 50)]
    lists = [[], [1], [2, 3, 2], [None, 11]]
    own = {"item": item, "cat": cat, "kind": "abc", "x": range(8), "items": lists}
    shop = {"cat": cat, "next": item, "brand": "abz", "price": price, "sale": [True, False]}
    events = {
        "ev": table(rng, 50, nulls, user=[1, 1, 1, 2], ts=times, **own),
        "shop": table(rng, stocked, nulls, item=item, **shop),
        "pairs": table(rng, 30, nulls, item=item, cat=cat, price=price),
        "offers": table(rng, 30, nulls, item=item, ts=times, seen=times[:9], cat=cat, price=price),
    }
    return Inputs(Time(NOW), {"user": 1, "cat": 2}, table(rng, 5, nulls, item=item, cat=cat), events)


def configs_of(texts):
    return compiled(HEADER + "\n".join(f"feature f{at} = {text}" for at, text in enumerate(texts)))


def check(configs, texts, got, inputs):
    expected = as_returned(interpret(list(configs.values()), inputs))
    for at, text in enumerate(texts):
        assert same(got[f"f{at}"], expected[f"f{at}"]), (text, got[f"f{at}"], expected[f"f{at}"])


@pytest.mark.parametrize("seed", seeds(4))
def test_a_family_that_looks_up_the_same_keys(seed):
    rng = random.Random(seed)
    texts = [
        floor + rng.choice(STEPS) + rng.choice(STEPS) + rng.choice(ENDS).format(lookup)
        for floor, lookup in zip(rng.sample(FLOORS, 4), rng.choices(LOOKUPS, k=4), strict=True)
        for _ in range(12)
    ]
    configs, inputs = configs_of(texts), inputs_for(rng, 0.1, 20)
    engine = f3l.Engine(configs.values(), store=store_of(inputs, as_arrow))
    served = values_of(extract(engine, inputs, stored=True), configs)
    check(configs, texts, served, inputs)

    spine = {f"candidate.{name}": values for name, values in inputs.candidates.items()}
    spine |= {"when": [inputs.now] * 5, "user": [1] * 5, "request.cat": [2] * 5}
    filled = engine.backfill(as_arrow(spine), at="when")
    for (name, config), text in zip(configs.items(), texts, strict=True):
        assert same(filled[name], served[name] if config._output.per_candidate else [served[name]] * 5), text


def test_a_loop_over_candidates_goes_over_only_its_own_events(monkeypatch):
    scans, emit_scan = [], stages.emit_scan
    monkeypatch.setattr(stages, "emit_scan", lambda scan, *rest: (scans.append(scan), emit_scan(scan, *rest)))
    price = "shop.by(item = item).price"
    texts = [f"ev.sum({price})", f'ev.window(5h).where(kind == "a").max({price} * candidate.cat)']
    f3l.Engine(configs_of(texts).values())
    assert sum(bool(scan.key_lists) for scan in scans) == 1
    (looped,) = [scan.parent.passed_on for scan in scans if scan.results]
    assert (looped.far, len(looped.terms)) == (5 * HOUR, 1)


@pytest.mark.parametrize("nulls", [0, 0.2])
@pytest.mark.parametrize("stocked", [0, 6, 300])
def test_a_catalog_in_a_request_in_one_part_and_in_several(nulls, stocked):
    configs, inputs = configs_of(JOINS), inputs_for(random.Random(stocked), nulls, stocked)
    store = store_of(inputs, as_arrow)
    engine = f3l.Engine(configs.values(), store=store)
    for stored in (False, True):
        check(
            configs, JOINS, values_of(extract(engine, inputs, stored=stored, form=as_arrow), configs), inputs
        )

    changed = rows_of(inputs_for(random.Random(1), 0.3, 5).events["shop"], range(5))
    store.append("shop", changed)
    inputs.events["shop"] = {name: old + changed[name] for name, old in inputs.events["shop"].items()}
    check(configs, JOINS, values_of(extract(engine, inputs, stored=True), configs), inputs)
