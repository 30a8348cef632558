"""`explain`, `profile` and the commands tell of the version that a request got."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import f3l
from tests.release.support import EVENTS, NOW, count, damage
from tests.trials.conftest import device_with, engine_of, release

CALL = [
    "--registry",
    "registry.db",
    "--events",
    "ads=ads.parquet",
    "--at",
    f"{NOW}Z",
    "--request",
    "user_id=1",
]


@pytest.fixture
def path_in_memory(tmp_path):
    """The commands look for the registry in the working folder."""
    return tmp_path


@pytest.fixture
def engine(registry, tmp_path):
    release(registry, views=count(2), kept=count(30))
    release(registry, 0.5, views=f"{count(4)} * 10")
    pq.write_table(pa.table(EVENTS["ads"]), tmp_path / "ads.parquet")
    return engine_of(registry)


def request_for(engine, version):
    return {"user_id": 1, "device": device_with(engine, views=version)}


def test_explain(engine):
    inside, outside = (f3l.explain(engine, "views", request_for(engine, it), at=NOW) for it in (2, 1))
    assert (inside.name, inside.version, inside.nodes[-1].value) == ("views", 2, 20)
    assert str(inside).startswith("views: int, one value a request\nVersion 2: the request is in its trial.")
    assert inside.nodes[0].shared_with == ("kept", "views")
    assert (outside.version, outside.nodes[-1].value) == (1, 1)
    assert "Version 1, the live one. views@2 is on trial." in str(outside)
    assert f3l.explain(engine, "views").version == 1
    assert f3l.explain(engine, "kept", request_for(engine, 2), at=NOW).nodes[-1].value == 3


def test_explain_of_a_damaged_trial(engine, registry):
    damage(registry, "views", 2)
    engine = engine_of(registry)
    with pytest.raises(f3l.NotReady, match="version 2 in the registry can't be loaded"):
        f3l.explain(engine, "views", request_for(engine, 2))


def test_profile(engine):
    inside, outside = (f3l.profile(engine, request_for(engine, it), at=NOW, repeat=1) for it in (2, 1))
    assert (inside.trials, outside.trials) == ({"views": 2}, {})
    assert {name for op in inside.ops for name in op.features} == {"kept", "views", "views@1"}
    assert [op.features for op in inside.ops if "multiply" in op.op] == [("views",)]
    assert not [op for op in outside.ops if "multiply" in op.op]
    assert "It gets views@2 on trial" in str(inside)


def test_the_commands(engine, run):
    for version, value in (1, 1), (2, 20):
        call = [*CALL, "--unit", "device", "--request", f"device={device_with(engine, views=version)}"]
        ran = run("extract", *call, "--json")
        versions = {"kept": 1, "views": version}
        assert ran.json == {"values": {"kept": 3, "views": value}, "errors": {}, "versions": versions}
        assert (ran.status, ran.err) == (0, "")
        assert ("On trial for this request: views@2." in run("extract", *call).err) == (version == 2)
        explained = run("explain", "views", *call, "--json").json
        assert (explained["version"], explained["nodes"][-1]["value"]) == (version, value)
        profiled = run("profile", *call, "--repeat", 1, "--json").json
        assert profiled["trials"] == ({"views": 2} if version == 2 else {})


def test_the_commands_take_a_version_by_name(engine, run):
    assert run("extract", *CALL, "--features", "views@2,views", "--json").json["values"] == {
        "views@2": 20,
        "views": 1,
    }
    assert run("explain", "views@2", *CALL, "--json").json["nodes"][-1]["value"] == 20
    ran = run("explain", "views@3", *CALL)
    assert ran.status == 2 and "no such version that passed the gates, only 1, 2" in ran.err


def test_a_unit_in_vain(engine, run, write):
    assert (
        'the request has no "device", and so is in no trial' in run("extract", *CALL, "--unit", "device").err
    )
    for command in ["extract"], ["profile"], ["explain", "a"]:
        ran = run(command[0], write("a.f3", "feature a = 1"), *command[1:], "--unit", "device")
        assert ran.status == 2 and "--unit chooses among a registry's trials" in ran.err


def test_ingest_defines_what_trials_read(engine, registry, run, tmp_path):
    release(registry, 0.5, kept="ads.by(action = request.city).count()")
    given = ["--registry", "registry.db", "--store", "events", "--events", "ads=ads.parquet", "--prune"]
    assert run("ingest", *given).status == 0
    engine = engine_of(registry, store=f3l.LocalStore(tmp_path / "events"))
    assert engine.extract({"city": "view", "device": device_with(engine, kept=2)}, at=NOW)["kept"] == 3
