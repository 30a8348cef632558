import os
import threading

import pyarrow.parquet as pq
import pytest

import f3l
from f3l.release.gates import command
from tests.release.support import SCHEMA, SPINE, build, count, found, ids, live_ids, python, sample, states

pytestmark = pytest.mark.slow


def keeping(folder):
    return [
        "sh",
        "-c",
        'cp "$F3L_BEFORE" "$F3L_AFTER" "$0"; echo "$F3L_MODEL $F3L_FEATURE" >> "$0/runs"',
        str(folder),
    ]


@pytest.fixture
def registry(registry):
    registry.release(build(a=count(7), b="ads.max(value)", unread=count(1)))
    return registry


def test_the_command_gets_the_models_inputs_before_and_after(registry, tmp_path):
    registry.add_model("ranker", ["b", "a"], test=keeping(tmp_path))
    outcomes = registry.release(build(a=count(2), unread=count(2)), sample=sample())
    assert states(outcomes) == {"a": "live", "unread": "live"}
    assert (outcomes["a"].models, outcomes["unread"].models) == (("ranker",), ())
    assert found(outcomes["a"], "model test").result == "passed"
    assert (tmp_path / "runs").read_text() == "ranker a\n"
    before, after = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("before", "after"))
    assert before.column_names == after.column_names == ["b", "a"]
    assert before.to_pydict() == {"b": [4.0, None, None, 4.0], "a": [3, 1, 0, 3]}
    assert after.to_pydict() == {"b": [4.0, None, None, 4.0], "a": [1, 1, 0, 1]}


def test_a_model_that_reads_a_rank_is_tested_on_the_samples_groups(registry, tmp_path):
    registry.release(build(place="candidates.rank(candidate.ad_id)"))
    copying = 'cp "$F3L_BEFORE" "$F3L_AFTER" "$F3L_SPINE" "$0"'
    registry.add_model("ranker", ["place", "a"], test=["sh", "-c", copying, str(tmp_path)])
    assert "the sample has no group" in registry.release(build(a=count(2)), sample=sample())["a"].reason

    grouped = sample(spine=SPINE | {"page": ["x", "y", "z", "x"]}, group="page")
    registry.release(build(place="candidates.rank(-candidate.ad_id)"), sample=grouped, wait=False)
    registry.work()
    before, after, spine = (pq.read_table(tmp_path / f"{it}.parquet") for it in ("before", "after", "spine"))
    assert (before["place"].to_pylist(), after["place"].to_pylist()) == ([1, 1, 1, 2], [2, 1, 1, 1])
    assert spine["page"].to_pylist() == ["x", "y", "z", "x"]


def test_a_sample_whose_group_is_not_one_request_is_refused_and_no_feature_rejected(registry):
    grouped = sample(spine=SPINE | {"page": ["x", "y", "z", "y"]}, group="page")
    with pytest.raises(f3l.InputError, match=r'row 2 and row 4 .* "y" in column "page", .* field "user_id"'):
        registry.release(build(place="candidates.rank(candidate.ad_id + ads.count())"), sample=grouped)
    assert "place" not in {entry.feature for entry in registry.history()}


def test_without_a_sample_the_command_gets_no_rows_and_has_not_passed(registry, tmp_path):
    registry.add_model("ranker", ["b", "a"], test=keeping(tmp_path))
    outcome = registry.release(build(a=count(2)))["a"]
    assert (outcome.state, found(outcome, "model test").result) == ("live", "not checked")
    assert pq.read_table(tmp_path / "after.parquet").to_pydict() == {"b": [], "a": []}


def test_a_failing_test_rejects_only_what_its_model_reads_and_its_output_is_kept(registry):
    registry.add_model("fine", ["a", "b"], test=["true"])
    registry.add_model("strict", ["a"], test=["sh", "-c", "echo looking; echo drift 0.4 >&2; exit 3"])
    outcomes = registry.release(build(a=count(2), b="ads.min(value)", unread=count(2)))
    assert states(outcomes) == {"a": "rejected", "b": "live", "unread": "live"}
    assert outcomes["a"].reason == 'model test: failed: the test of "strict" exited 3: drift 0.4'
    assert registry.history("a")[-1].checks[-1].output == "looking\ndrift 0.4\n"
    assert live_ids(registry)["a"] == ids(a=count(7))["a"]


def test_a_model_without_a_test_needs_approval_which_skips_no_other_models_test(registry):
    registry.add_model("untested", ["a", "b"])
    registry.add_model("strict", ["b"], test=["false"])
    outcomes = registry.release(build(a=count(2), b="ads.min(value)"))
    assert states(outcomes) == {"a": "waiting", "b": "rejected"}
    assert registry.approve("a").models == ("untested",)
    assert live_ids(registry)["a"] == ids(a=count(2))["a"]


def test_a_pinned_model_and_a_change_of_annotations_hold_nothing_up(registry):
    registry.add_model("pinned", ["a"], test=["false"], pin=True)
    registry.add_model("strict", ["b"], test=["false"])
    outcomes = registry.release(build(a=count(2), b='@owner("ads") | ads.max(value)'))
    assert states(outcomes) == {"a": "live", "b": "live"}
    assert registry.models()["pinned"].pins == (1,)


def test_a_test_does_not_run_on_inputs_that_the_sample_lacks(registry):
    registry.release(build(SCHEMA + "request { age: int }", age="request.age"))
    registry.add_model("ranker", ["a", "age"], test=["true"])
    outcome = registry.release(build(a=count(2)), sample=sample())["a"]
    assert outcome.state == "rejected" and 'its feature "age" is not ready on the sample' in outcome.reason


def test_the_time_limit_ends_the_whole_process_group(registry, tmp_path):
    os.mkfifo(tmp_path / "held")
    pipe = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    script = '(echo here; sleep 600) > "$0" & wait'
    registry.add_model("slow", ["a"], test=["sh", "-c", script, str(tmp_path / "held")], timeout=0.5)
    assert registry.release(build(a=count(2)))["a"].reason.endswith('"slow" ran out of time after 0.5 s')
    os.set_blocking(pipe, True)
    with open(pipe) as reader:
        assert reader.read() == "here\n"  # which returns once no process has the pipe open


def run(arguments, limit=30):
    return command.run(arguments, os.environ, limit, threading.Event())


def test_no_shell_reads_the_arguments():
    assert run(["echo", "$HOME; exit 1"]) == (None, "$HOME; exit 1\n")


def test_a_command_that_is_absent_or_killed_fails():
    assert run(["no-such-command"]) == ('can\'t start "no-such-command": No such file or directory', "")
    assert run(["sh", "-c", "kill -9 $$"]) == ("was killed by signal 9", "")


def test_only_the_end_of_long_output_is_kept():
    failure, output = run(python("import sys; sys.stdout.buffer.write(b'x' * 5_000_000 + b'\\xff end')"))
    assert failure is None
    assert output == "…" + "x" * (command.MOST_OUTPUT - 5) + "\ufffd end"
    assert run(["yes"], limit=0.1)[0] == "ran out of time after 0.1 s"


def test_neither_a_child_that_keeps_the_pipe_nor_a_closed_pipe_confuses_it():
    assert run(["sh", "-c", "sleep 600 & echo done"]) == (None, "done\n")
    assert run(["sh", "-c", "exec >&- 2>&-; sleep 0.1; exit 4"]) == ("exited 4", "")
