"""The release benchmarks run, and the simulation gives what can be worked out by hand."""

import pytest

from bench import release_cost, release_simulation
from bench.release_simulation import MINUTE, Change, in_batches, on_their_own

pytestmark = pytest.mark.slow


def test_the_simulation_on_three_changes():
    changes = [
        Change("tested", 0.0, 0, ()),
        Change("faulty", 2 * MINUTE, None, (100 * MINUTE,)),
        Change("sound", 3 * MINUTE, None, ()),
    ]

    def minutes(waits):
        return [wait / MINUTE for wait in waits]

    assert minutes(on_their_own(changes, 10 * MINUTE)) == [11, 102, 1]
    # The second batch starts at 11 and fails at 12. The fault is mended at 112.
    assert minutes(in_batches(changes, 10 * MINUTE, eject=False)) == [11, 111, 110]
    assert minutes(in_batches(changes, 10 * MINUTE, eject=True)) == [11, 111, 10]


def test_the_simulation_prints_its_table(capsys):
    release_simulation.main(["--changes", "3", "--seeds", "1"])
    assert len(capsys.readouterr().out.splitlines()) == 2 + 12


def test_the_cost_benchmark_runs(capsys):
    release_cost.main(["--size", "20", "--rounds", "1"])
    assert "a watching engine of 20 serving it" in capsys.readouterr().out
