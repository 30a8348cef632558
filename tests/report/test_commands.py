"""`f3l explain`, `profile`, `blast` and `report`."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import f3l
from tests.runtime import ads

pytestmark = pytest.mark.slow

REQUEST = ["--events", "ads=ads.csv", "--request", "user=1", "--at", "2026-01-10T12:00:00Z"]


@pytest.fixture(autouse=True)
def files(write, registry):
    write("f.f3", ads.TEXT)
    write("broken.f3", ads.TEXT + "feature bad = ads.sum(valeu)")
    write("ads.csv", "user,ts,ad,action,value\n1,2026-01-10T11:00:00Z,7,view,1.5\n")
    write("items.csv", "ad,bid\n7,1\n8,\n")
    registry.release(f3l.compile("f.f3"))
    registry.add_model("ranker", ["spent", "adult"])


def test_explain_reads_a_path_a_registry_or_a_model(run):
    ran = run("explain", "f.f3", "spent")
    assert (ran.status, ran.err) == (0, "") and "action, recent and 2 more" in ran.out
    assert run("explain", "spent", "--registry", "registry.db") == ran
    assert "To a plan of 1 other feature " in run("explain", "spent", "--model", "ranker").out


def test_explain_answers_a_request(run):
    ran = run("explain", "f.f3", "seen", *REQUEST, "--candidates", "items.csv", "--json")
    assert (ran.status, ran.json["why"]) == (0, "seen is [1, 0].")
    assert list(ran.json) == [
        "name",
        "nodes",
        "inputs",
        "added_nodes",
        "added_passes",
        "cost_grows",
        "cost_reasons",
        "why",
        "version",
    ]
    assert list(ran.json["nodes"][0]) == ["id", "label", "type", "inputs", "shared_with", "value", "cause"]
    ran = run("explain", "f.f3", "adult", *REQUEST)
    assert ran.status == 1 and ran.out.endswith('adult is not ready: the request has no field "age".\n')


def test_only_its_own_error_stops_an_explanation(run):
    ran = run("explain", "broken.f3", "spent")
    assert ran.status == 0 and "1 error" in ran.err
    ran = run("explain", "broken.f3", "bad")
    assert (ran.status, ran.out) == (1, "") and "ads.sum(valeu)" in ran.err


def test_profile(run):
    ran = run("profile", "f.f3", *REQUEST, "--features", "spent", "--repeat", "2", "--json")
    assert (ran.status, ran.json["errors"]) == (0, {})
    assert {(op["source"], *op["features"]) for op in ran.json["ops"]} == {("ads", "spent")}
    ran = run("profile", "--model", "ranker", *REQUEST)
    assert ran.status == 1 and ran.out.startswith("A request takes") and 'no field "age"' in ran.err


def test_blast(run):
    assert run("blast", "f.f3").out == f"{f3l.blast_radius(ads.engine())}\n"
    one = ("blast", "--registry", "registry.db", "--input", "ads.value")
    assert run(*one).out == (
        "A failure of the column ads.value takes down 1 feature.\n\nModels\n  ranker\n\nFeatures\n  spent\n"
    )
    assert run(*one, "--json").json == {
        "ads.value": {"kind": "column", "features": ["spent"], "models": ["ranker"], "shielded": []}
    }


def test_a_report_has_what_compiles(run):
    ran = run("report", "broken.f3", "-o", "page")
    assert (ran.status, ran.out) == (1, "Wrote 7 features to page.\n") and "valeu" in ran.err
    assert run("report", "f.f3", "-o", "page").status == 0
    assert "valeu" not in Path("page").read_text("utf-8")
    assert not list(Path().glob(".*"))


def test_a_damaged_version_costs_only_itself(run):
    with closing(sqlite3.connect("registry.db")) as database, database:
        database.execute("UPDATE f3l_versions SET config = '{' WHERE feature = 'spent'")
    ran = run("explain", "spent", "--model", "ranker")
    assert ran.status == 1 and "spent is not ready: version 1 in the registry can't be loaded" in ran.err
    assert run("blast", "--model", "ranker", "--json").json["request.age"]["models"] == ["ranker"]
    ran = run("report", "--registry", "registry.db", "-o", "r.html")
    assert (ran.status, ran.out) == (1, "Wrote 6 features to r.html.\n")


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("explain f.f3", "give PATH and NAME"),
        ("explain f.f3 spent --registry registry.db", "give PATH and NAME"),
        ("explain f.f3 spnt", 'did you mean "spent"'),
        ("explain f.f3 spent --at soon", "--at"),
        ("profile f.f3 --repeat 0", "--repeat"),
        ("blast f.f3 --input ads.valu", 'did you mean "ads.value"'),
        ("report -o r.html", "give either PATH"),
        ("report f.f3 -o f.f3", "would overwrite"),
        ("report f.f3 -o registry.db", "would overwrite"),
        ("report f.f3 -o .", "must name a file"),
        ("report f.f3 -o absent/r.html", "no local folder"),
    ],
)
def test_a_wrong_call(run, call, told):
    before = sorted(os.listdir())
    ran = run(*call.split())
    assert (ran.status, ran.out) == (2, "") and told in ran.err
    assert sorted(os.listdir()) == before and Path("f.f3").read_text() == ads.TEXT
