"""Keys, steps and tables in combinations that the generated programs lack, against the plain interpreter."""

import itertools
import random

import polars as pl
import pytest

import f3l
from tests.plain import bridge
from tests.plain.interpreter import Inputs, Interpreter
from tests.plain.values import Time

HEADER = """
request { user: int, word: str, words: list[str], by_word: map[str, int] }
candidate { ad: int, word: str, words: list[str] }
source mine(user = request.user) at ts { ts: time, ad: int, word: str, x: float, words: list[str] }
source theirs(word = candidate.word) at ts arrived seen { ts: time, seen: time, ad: int, x: float }
source twice(user = candidate.ad, ad = candidate.ad) at ts { ts: time, word: str, x: float }
source facts(word = candidate.word, user = request.user) static { ad: int, x: float }
"""
STEPS = [
    "",
    ".latest(3).where(x > 0).latest(2)",
    ".window(20s, offset=5s).latest(4).window(15s)",
    ".window(15000w, offset=15000w)",
    ".where(ad == candidate.ad).latest(2)",
    '.latest(6).where(lower(word) == lower(candidate.word) and word != "b")',
    ".where(word in candidate.words)",
]
AGGREGATES = [".count()", ".sum(ad)", ".max(word)", ".top_k(word, 2)", ".group_by(word).first(x)"]
EXPRESSIONS = [
    *map("".join, itertools.product(["mine", "theirs", "twice"], STEPS, AGGREGATES)),
    "facts.x",
    "facts.latest(1).where(x > 0).last_k(ad, 2)",
    "mine.last(words)",
    "mine.where(overlap(words, request.words) > 0).since_last()",
    "mine.group_by(ad % 2).count()[twice.count()]",
    "mine.group_by(word).sum(x)[twice.last(word)]",
    "request.by_word[lower(candidate.word)]",
    "candidate.word in mine.last_k(word, 2)",
    'request.word in take(["a", "B", ""], 2)',
    "jaccard(candidate.words, keys(request.by_word))",
]
WORDS = ["a", "b", "B", "", "longer than a word", None]
TIMES = [*range(10**18, 10**18 + 40 * 10**9, 2 * 10**9), -(2**63) + 1, 2**63 - 1]


def table_of(rng, rows):
    makers = {
        "user": lambda: rng.choice([0, 1, None]),
        "ad": lambda: rng.choice([0, 1, 2, None]),
        "word": lambda: rng.choice(WORDS),
        "words": lambda: rng.choice([None, rng.sample(WORDS, rng.randrange(3))]),
        "x": lambda: rng.choice([-1.0, 0.5, 2.0, None]),
        "ts": lambda: Time(rng.choice(TIMES)),
        "seen": lambda: Time(rng.choice(TIMES)),
    }
    return {name: [make() for _ in range(rows)] for name, make in makers.items()}


def sliced(table):
    rows = len(table["ts"])
    return bridge.as_arrow({name: values[::-1] + values * 2 for name, values in table.items()}).slice(
        rows, rows
    )


FORMS = {"lists": bridge.as_given, "sliced": sliced, "polars": lambda table: pl.from_arrow(sliced(table))}


@pytest.fixture(scope="module")
def configs():
    lines = (f"feature f{n} = {text}" for n, text in enumerate(EXPRESSIONS))
    return bridge.compiled(HEADER + "\n".join(lines))


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_a_store_of_many_chunks_a_requests_events_and_a_backfill_agree(configs, seed, form):
    rng, form = random.Random(seed), FORMS[form]
    pieces = [table_of(rng, rows) for rows in (60, 25, 10, 4, 1)]  # too unequal to be merged
    log = {name: [value for piece in pieces for value in piece[name]] for name in pieces[0]}
    events = dict.fromkeys(("mine", "theirs", "twice", "facts"), log)
    store = f3l.MemoryStore()
    engine = f3l.Engine(configs.values(), store=store)
    for source, piece in itertools.product(events, pieces):
        store.append(source, form(piece))
    for rows, user, now in [(0, 0, TIMES[9]), (9, 1, TIMES[15]), (3, 0, TIMES[-1]), (2, None, TIMES[-2])]:
        request = {"user": user, "word": "B", "words": ["a", None], "by_word": rng.choice([{}, {"b": 1}])}
        inputs = Inputs(Time(now), request, table_of(rng, rows), events)
        interpreter = Interpreter(inputs)
        spine = {f"request.{name}": [value] * rows for name, value in request.items()}
        spine |= {f"candidate.{name}": values for name, values in inputs.candidates.items()}
        filled = engine.backfill(bridge.as_given(spine | {"at": [inputs.now] * rows}), at="at")
        results = [bridge.extract(engine, inputs, stored=stored, form=form) for stored in (True, False)]
        for n, text in enumerate(EXPRESSIONS):
            name, config = f"f{n}", configs[f"f{n}"]
            expected = bridge.as_returned(interpreter.feature(config))
            assert all(bridge.same(result[name], expected) for result in results), text
            assert bridge.same(
                filled[name], expected if config._output.per_candidate else [expected] * rows
            ), text
