"""Each row of a backfill is what `extract` gives for it, bit for bit."""

import f3l
from tests.generate.inputs import event_time, reads, rows_of, table
from tests.generate.schema import NOW
from tests.generate.trials import trials
from tests.plain.bridge import TUNINGS, as_arrow, extract, store_of, values_of
from tests.plain.interpreter import Inputs

_ROWS = 14


@trials(varied=3, catalog=5, nested=2)
def test_backfill_equals_extract(trial, rng):
    wanted, events, functions = reads(trial.configs), trial.inputs.events, trial.inputs.functions
    requests, candidates = (table(rng, wanted[scope], _ROWS) for scope in ("request", "candidate"))
    # A row at an event's own time is the one that could leak.
    own_times = [time for columns in events.values() for time in columns.get("ts", [])]
    times = [rng.choice([NOW, event_time(rng), rng.choice(own_times or [NOW])]) for _ in range(_ROWS)]
    spine = {"when": times} | requests
    spine |= {
        f"candidate.{name}" if name in requests else name: candidates[name] for name in wanted["candidate"]
    }
    order = rng.choices(range(_ROWS), k=2 * _ROWS)

    store = store_of(trial.inputs, as_arrow)
    serving = f3l.Engine(trial.configs, store=store, functions=functions)
    rows = []
    for row in range(_ROWS):
        request = {name: values[row] for name, values in requests.items()}
        inputs = Inputs(times[row], request, rows_of(candidates, [row]), events)
        values = values_of(extract(serving, inputs, stored=True), trial.names)
        each = {
            config.name: values[config.name][0] for config in trial.configs if config._output.per_candidate
        }
        rows.append((inputs, values | each))

    for tuning in TUNINGS[1:4]:
        given = rng.choice([None, {name: as_arrow(columns) for name, columns in events.items()}])
        engine = f3l.Engine._tuned(
            trial.configs, store=None if given else store, functions=functions, **tuning
        )
        result = engine.backfill(as_arrow(rows_of(spine, order)), at="when", events=given)
        columns = values_of(result, trial.names)
        assert {len(column) for column in columns.values()} == {len(order)}
        for at, row in enumerate(order):
            inputs, expected = rows[row]
            got = {name: column[at] for name, column in columns.items()}
            trial.check(got, expected, f"{tuning}, spine row {at}", inputs)


@trials(varied=0, catalog=0, across=2)
def test_a_group_of_rows_is_one_request(trial, rng):
    wanted, events = reads(trial.configs), trial.inputs.events
    engine = f3l.Engine(
        trial.configs, store=store_of(trial.inputs, as_arrow), functions=trial.inputs.functions
    )
    each = {config.name for config in trial.configs if config._output.per_candidate}
    rows = []
    for number, size in enumerate([1, 6, 3, 2]):
        request = {name: values[0] for name, values in table(rng, wanted["request"], 1).items()}
        candidates = table(rng, wanted["candidate"], size)
        inputs = Inputs(rng.choice([NOW, event_time(rng)]), request, candidates, events)
        served = values_of(extract(engine, inputs, stored=True), trial.names)
        for row in range(size):
            cells = {"when": inputs.now, "search": number}
            cells |= {f"request.{name}": value for name, value in request.items()}
            cells |= {f"candidate.{name}": values[row] for name, values in candidates.items()}
            rows.append((cells, inputs, served | {name: served[name][row] for name in each}))
    rng.shuffle(rows)
    spine = {name: [cells[name] for cells, _, _ in rows] for name in rows[0][0]}
    columns = values_of(engine.backfill(as_arrow(spine), at="when", group="search"), trial.names)
    for at, (_, inputs, expected) in enumerate(rows):
        trial.check({name: column[at] for name, column in columns.items()}, expected, f"row {at}", inputs)
