"""A feature's bits depend on its definition and its inputs, and on nothing else."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import f3l
from tests.generate.inputs import rows_of
from tests.generate.trials import text_of, trial_of, trials
from tests.plain.bridge import TUNINGS, as_arrow, extract, store_of, values_of
from tests.plain.interpreter import length


def bits(configs, inputs, store, **tuning):
    """Each feature's value, and the bytes that `dense` has for it."""
    engine = f3l.Engine._tuned(configs, store=store, functions=inputs.functions, **tuning)
    result = extract(engine, inputs, stored=True, form=as_arrow)
    vector, matrix = result.dense(np.float64)
    per_candidate = {config.name for config in configs if config._output.per_candidate}
    once = [name for name in engine.numeric_features if name not in per_candidate]
    each = [name for name in engine.numeric_features if name in per_candidate]
    dense = dict(zip(once, vector, strict=True)) | dict(zip(each, matrix.T, strict=True))
    values = values_of(result, engine.features)
    return {name: [value, dense[name].tobytes() if name in dense else None] for name, value in values.items()}


@trials(varied=4, catalog=5, nested=1, across=1)
def test_kernels_and_fusion_change_no_bit(trial):
    store = store_of(trial.inputs, as_arrow)
    plainest = bits(trial.configs, trial.inputs, store, kernels="portable", fusion="never")
    for tuning in TUNINGS:
        trial.check(bits(trial.configs, trial.inputs, store, **tuning), plainest, str(tuning))


@trials(varied=2, catalog=4, nested=1, across=1)
def test_a_feature_is_the_same_alone_and_in_any_plan(trial, rng):
    store = store_of(trial.inputs, as_arrow)
    together = bits(trial.configs, trial.inputs, store)
    for size in [1] * 24 + [2, 5, 20, 60, 120]:
        some, tuning = rng.sample(trial.configs, min(size, len(trial.configs) - 1)), rng.choice(TUNINGS)
        claim = f"with {tuning} among {[config.name for config in some]}"
        trial.check(together, bits(some, trial.inputs, store, **tuning), claim)


@trials(varied=3, catalog=3)
def test_a_candidate_is_the_same_alone_and_among_others(trial, rng):
    inputs = trial.inputs
    names = [config.name for config in trial.configs if config._output.per_candidate]
    rows = range(length(inputs.candidates))
    store = store_of(inputs, as_arrow)
    for tuning in TUNINGS[:3]:
        engine = f3l.Engine._tuned(trial.configs, store=store, functions=inputs.functions, **tuning)
        whole = values_of(extract(engine, inputs, stored=True), trial.names)
        for chosen in [*([row] for row in rows), rng.choices(rows, k=70 if rows else 0)]:
            others = replace(inputs, candidates=rows_of(inputs.candidates, chosen))
            expected = whole | {name: [whole[name][row] for row in chosen] for name in names}
            got = values_of(extract(engine, others, stored=True), trial.names)
            trial.check(got, expected, f"{tuning}, candidates {chosen}")


@trials(varied=0, catalog=0, across=2)
def test_no_feature_depends_on_the_order_of_the_candidates(trial, rng):
    inputs, rows = trial.inputs, length(trial.inputs.candidates)
    names = [config.name for config in trial.configs if config._output.per_candidate]
    engine = f3l.Engine(trial.configs, store=store_of(inputs, as_arrow), functions=inputs.functions)
    whole = values_of(extract(engine, inputs, stored=True), trial.names)
    for order in (range(rows)[::-1], rng.sample(range(rows), rows)):
        shuffled = replace(inputs, candidates=rows_of(inputs.candidates, order))
        expected = whole | {name: [whole[name][row] for row in order] for name in names}
        got = values_of(extract(engine, shuffled, stored=True), trial.names)
        trial.check(got, expected, f"candidates in the order {order}")


_COMPILE = "import sys, f3l; print(*(c.to_json() for c in f3l.compile(sys.argv[1]).configs.values()))"


@pytest.mark.slow
def test_configs_compiled_in_separate_processes_give_the_same_program(tmp_path, rng):
    # Neighbours in a sorted catalog share a source, a window and a filter.
    texts = sorted(trial_of("catalog", 0).expressions.values())[200:206]
    texts += rng.sample(list(trial_of("varied", 0).expressions.values())[-20:], 3)
    expressions = {f"f{number}": text for number, text in enumerate(texts)}
    apart = []
    for name, text in expressions.items():
        path = tmp_path / f"{name}.f3"
        path.write_text(text_of({name: text}), encoding="utf-8")
        command = [sys.executable, "-X", "utf8", "-c", _COMPILE, path]
        stored = subprocess.check_output(command, cwd=Path(f3l.__file__).parents[1])
        apart.append(f3l.FeatureConfig.from_json(stored))
    together = f3l.compile_text(text_of(expressions)).configs.values()
    assert fingerprint(apart[::-1]) == fingerprint(together) != fingerprint(apart[1:])


@trials(varied=1, catalog=2, across=1)
def test_the_order_of_configs_leaves_the_program_alone(trial, rng):
    loaded = [f3l.FeatureConfig.from_json(config.to_json()) for config in trial.configs]
    rng.shuffle(loaded)
    assert fingerprint(loaded) == fingerprint(trial.configs)


def fingerprint(configs):
    return f3l.Engine(configs)._plan.fingerprint
