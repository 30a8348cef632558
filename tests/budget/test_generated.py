"""Under a budget, generated programs give what the plain interpreter gives for each feature alone."""

import re

import pytest

import f3l
from f3l.graph.config import output_of
from f3l.graph.node import in_dependency_order
from f3l.plan.budget.rates import is_sized
from tests.generate.inputs import inputs_for
from tests.generate.trials import Trial, text_of, trials
from tests.plain.bridge import TUNINGS, as_arrow, as_returned, compiled, extract, store_of, values_of
from tests.plain.budget import Budgeted, interpret_under, judge
from tests.plain.interpreter import NOT_READY, length
from tests.plain.legs import conditions_of, is_free, reads_candidate
from tests.properties.test_failures import failures
from tests.stores.places import DEEP
from tests.stores.test_agreement import Exact, fill
from tests.summaries.conftest import LOW, counts, eager

SIZE = 70  # features of a trial, as the plain interpreter counts each anew
INEXACT = re.compile(r"decayed_|log1p|\.var\(|\.std\(")  # its tolerance would be lost in an expression


def matching(rng):
    """An aggregate that matches fields of both scopes, which a summary finds by registers of its own."""
    source = rng.choice(["log", "late", "shown", "pair", "log.by(category = candidate.category)"])
    names = rng.sample(["category", "item", "action"], rng.randint(1, 3))
    scopes = ["candidate", *rng.choices(["request", "request", "candidate"], k=2)]
    condition = " and ".join(f"{name} == {scope}.{name}" for name, scope in zip(names, scopes, strict=False))
    aggregate = rng.choice(
        ["count()", "max(action)", "last_k(item, 3)", "group_by(bool_a).count()", "mode(item)"]
    )
    return f"{source}{rng.choice(['', '.window(7d)'])}.where({condition}).{aggregate}"


def has_twin(config):
    """Not if a candidate's match comes before a lookup of texts or lists. test_stages.py has those."""
    nodes = in_dependency_order([output_of(config)])
    return not any(it.op == "lookup" and is_sized(it.type) for it in nodes) or not any(
        reads_candidate(it) and is_free(it, reads_candidate)
        for step in nodes
        if step.op == ".where"
        for it in conditions_of(step)
    )


def some_of(trial, rng):
    return rng.sample(list(filter(has_twin, trial.configs)), SIZE)


def mixed(trial, rng):
    """Some of its features, others that hold those under fallbacks, sums and lists, and some that match."""
    chosen = some_of(trial, rng)
    expressions = {it.name: trial.expressions[it.name] for it in chosen}
    by_type = {}
    for config in [it for it in chosen if not INEXACT.search(expressions[it.name])]:
        by_type.setdefault(output_of(config).type, []).append(f"({expressions[config.name]})")
    by_type.pop("null", None)
    for number in range(SIZE // 2):
        type_ = rng.choices(list(by_type), [len(it) ** 0.5 for it in by_type.values()])[0]
        forms = ["fallback({}, {})", "fallback(fallback({}, {}), {})", "coalesce(fallback({}, {}), {})"]
        forms += [
            "fallback(coalesce({}, {}), {})",
            "fallback({}, fallback({}, {}))",
            "fallback(fallback({}, {}), null)",
        ]
        if type_.startswith("list"):
            forms += [
                "len(hash(fallback({}, {}), candidate.row)) + fallback(len(hash({}, candidate.row)), 0)"
            ] * 3
        expressions[f"g{number:03}"] = rng.choice(forms).format(*rng.choices(by_type[type_], k=3))
    expressions |= {f"m{number:03}": matching(rng) for number in range(SIZE // 4)}
    configs = compiled("candidate { row: int }\n" + text_of(expressions))
    expressions = {name: it for name, it in expressions.items() if has_twin(configs[name])}
    configs = [configs[name] for name in expressions]
    events = max(map(length, trial.inputs.events.values()))
    return Trial(expressions, configs, inputs_for(rng, configs, events, length(trial.inputs.candidates)))


def budgets(trial, rng):
    """Each at one feature's count, or just below."""
    plain = Budgeted(trial.inputs)
    found = [count for it in trial.configs for count in judge(it, plain, f3l.Budget())[1]]
    events, sizes = (sorted({count[part] for count in found}) for part in (0, 1))

    def near(counts):
        return max(rng.choice(counts[len(counts) // 5 : len(counts) * 4 // 5 + 1]) - rng.randrange(2), 0)

    return [
        f3l.Budget(events=near(events), bytes=near(sizes)),
        f3l.Budget(bytes=near(sizes)),
        f3l.Budget(events=near(events)),
    ]


def expected_under(budget, trial, inputs=None):
    return as_returned(interpret_under(budget, trial.configs, Budgeted(inputs or trial.inputs)))


def served(trial, budget, store):
    engine = f3l.Engine(trial.configs, store=store, functions=trial.inputs.functions, budget=budget)
    return values_of(extract(engine, trial.inputs, stored=True), trial.names)


@pytest.mark.slow
@trials(varied=1, catalog=1, nested=1, across=1)
def test_among_neighbours_and_alone(trial, rng):
    trial, refused = mixed(trial, rng), 0
    inputs, functions = trial.inputs, trial.inputs.functions
    store = store_of(inputs, as_arrow)
    for budget in budgets(trial, rng):
        expected = expected_under(budget, trial)
        refused += sum(value is NOT_READY for value in expected.values())
        for tuning in rng.sample(TUNINGS, 2):
            engine = f3l.Engine._tuned(trial.configs, functions=functions, budget=budget, **tuning)
            together = extract(engine, inputs, form=as_arrow)
            trial.check(values_of(together, trial.names), expected, f"under {budget} and {tuning}")
            assert (
                together.to_arrow().num_columns == len(trial.names) and together.dense() and together.sparse()
            )
        for config in rng.sample(trial.configs, 25):
            engine = f3l.Engine([config], store=store, functions=functions, budget=budget)
            alone = values_of(extract(engine, inputs, stored=True), [config.name])
            trial.check(alone, {config.name: expected[config.name]}, f"alone under {budget}")
    assert 0 < refused < 3 * len(trial.names)


@trials(varied=2, catalog=1, nested=3, across=1)
def test_a_cause_gives_the_count(trial, rng):
    configs = [it for it in some_of(trial, rng) if "fallback" not in trial.expressions[it.name]]
    inputs, plain, seen = trial.inputs, Budgeted(trial.inputs), 0
    for part, budget in (0, f3l.Budget(events=0)), *[(1, f3l.Budget(bytes=it)) for it in (0, 8, 50, 5000)]:
        errors = extract(f3l.Engine(configs, functions=inputs.functions, budget=budget), inputs).errors
        got = {
            name: int(re.search(r"\d[\d,]*", cause)[0].replace(",", ""))
            for name, cause in errors.items()
            if cause.startswith("over budget")
        }
        verdicts = {it.name: judge(it, plain, budget) for it in configs}
        expected = {name: counts[-1][part] for name, (refused, counts, _) in verdicts.items() if refused}
        trial.check({name: got.pop(name, None) for name in expected}, expected, f"counted under {budget}")
        assert not got
        seen += len(expected)
    assert seen


@pytest.mark.slow
@trials(varied=2, catalog=0)
def test_where_an_input_fails(trial, rng):
    trial = mixed(trial, rng)
    budget = budgets(trial, rng)[0]
    engine = f3l.Engine(trial.configs, functions=trial.inputs.functions, budget=budget)
    for culprit, inputs in failures(trial, rng):
        got = values_of(extract(engine, inputs, form=as_arrow), trial.names)
        trial.check(got, expected_under(budget, trial, inputs), f"without {culprit}, under {budget}", inputs)


@pytest.mark.slow
@trials(varied=2, catalog=1)
def test_whatever_the_cache_holds_and_without_harm_to_it(trial, rng):
    trial = mixed(trial, rng)
    inputs, store, low = trial.inputs, store_of(trial.inputs, as_arrow), rng.choice(LOW)
    for budget in [*budgets(trial, rng), f3l.Budget()]:
        expected = expected_under(budget, trial)
        engine = eager(trial.configs, store, low, functions=inputs.functions, budget=budget)
        for cache in ("cold", "warm"):
            got = values_of(extract(engine, inputs, stored=True), trial.names)
            trial.check(got, expected, f"under {budget}, from a {cache} cache")
    assert counts(store)["rebuilds"]


@pytest.mark.slow
@trials(varied=2, catalog=0)
def test_from_a_users_store(trial, rng):
    trial = mixed(trial, rng)
    for budget in budgets(trial, rng):
        store, expected = Exact(trial.inputs.events), expected_under(budget, trial)
        trial.check(served(trial, budget, store), expected, f"under {budget}")
        for config in [it for it in trial.configs if "offset" in trial.expressions[it.name]][:15]:
            engine = f3l.Engine([config], store=store, functions=trial.inputs.functions, budget=budget)
            alone = values_of(extract(engine, trial.inputs, stored=True), [config.name])
            trial.check(alone, {config.name: expected[config.name]}, f"alone under {budget}")


@pytest.mark.slow
@trials(varied=1, catalog=0)
def test_from_a_shared_store(trial, rng, place):
    trial = mixed(trial, rng)
    fill(place.open(sizes=DEEP), trial, rng)
    store = place.open()
    for budget in budgets(trial, rng):
        trial.check(served(trial, budget, store), expected_under(budget, trial), f"under {budget}")
