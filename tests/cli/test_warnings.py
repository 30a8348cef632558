"""`f3l check` shows warnings, and passes."""

TEXT = "request { n: int }\nfor k in [1, 2] { feature f_{k} = request.n == null }\n"


def test_a_warning_is_shown_once_and_does_not_fail(run, write):
    ran = run("check", write("a.f3", TEXT))
    assert (ran.status, ran.out) == (0, "2 features compiled, 0 errors, 1 warning.\n")
    assert ran.err.startswith("a.f3:2:45: warning: ")
    assert ran.err.count("is_null") == 1


def test_json_has_the_warnings(run, write):
    ran = run("check", write("a.f3", TEXT), "--json")
    (warning,) = ran.json["warnings"]
    assert (ran.status, ran.err, ran.json["errors"]) == (0, "", [])
    assert "is_null" in warning.pop("message")
    assert warning == {"feature": None, "file": "a.f3", "line": 2, "column": 45}
