"""`f3l migrate --store`, and what the other commands do with an unfinished migration."""

import pytest

from f3l.stores.shared.store import definition_of
from tests.stores.conftest import configs, event
from tests.stores.migrating import (
    TEXT,
    Twins,
    below,
    cut_short,
    migrate,
    small_blocks_and_no_lease,  # noqa: F401
)
from tests.stores.stored import in_format_1

pytestmark = pytest.mark.slow


def test_a_load_that_switches_a_sealed_source_warns_of_nothing(space, run, write):
    write("f.f3", TEXT)
    twins = Twins(space, 0)
    cut_short(twins.place, "_switch")
    ran = run("ingest", "f.f3", "--store", twins.place.url)
    assert (ran.status, ran.err) == (0, "")
    assert definition_of(twins.place.store(), "ads").format == 2


def test_the_command(space, run, write):
    write("f.f3", TEXT)
    twins = Twins(space, 0)
    command = ("migrate", "--store", twins.place.url)
    assert run("migrate", "--store", below(space, "none").url).out == "The store has no source.\n"
    assert 'no source "adz"' in run(*command, "--source", "adz").err
    assert run(*command, "--abandon", "f.f3").status == 2
    cut_short(twins.place, "_seal")
    assert run(*command, "--abandon", "--json").json["sources"] == {"ads": "abandoned", "rows": "untouched"}
    first = run(*command, "--source", "rows")
    assert first.out == '"rows": migrated to format 2\n'
    assert "f3l ingest PATH" in first.err
    second = run(*command, "f.f3", "--json")
    assert second.json == {"sources": {"ads": "migrated", "rows": "current"}, "errors": {}}
    assert "f3l ingest PATH" not in second.err
    assert definition_of(twins.store, "ads").summaries
    assert run(*command).out == '"ads": already in format 2\n"rows": already in format 2\n'
    twins.check()


@pytest.mark.parametrize("step", ["_survey", "_seal", "_switch", "_clear_up"])
def test_f3l_store_shows_one_that_is_unfinished(space, run, step):
    def shown():
        ran = run("store", "--store", space.url, "--json")
        assert ran.status == 0, ran.out
        facts = ran.json["sources"]["ads"]
        assert facts["bytes"] >= 0.9 * sum(map(space.client.memory_usage, space.names()))
        return facts["events"], facts["migrating"]

    in_format_1(space, configs()).append("ads", [event(user=user) for user in range(50)])
    assert shown() == (50, False)
    cut_short(space, step)
    assert shown() == (50, True)
    assert "(its migration is unfinished)" in run("store", "--store", space.url).out
    migrate(space)
    assert shown() == (50, False)
