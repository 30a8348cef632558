import f3l

GOOD = "request { n: int }\nfeature twice = n2\nlet n2 = request.n * 2\n"


def test_sound_features_pass(run, write):
    write("features/a.f3", GOOD)
    ran = run("check", "features", write("b.f3", "feature more = twice + 1"))
    assert (ran.status, ran.out, ran.err) == (0, "2 features compiled, 0 errors.\n", "")


def test_an_error_is_shown_with_its_line(run, write):
    ran = run("check", write("a.f3", GOOD + "feature bad = twise\n"))
    assert (ran.status, ran.out) == (1, "1 feature compiled, 1 error.\n")
    assert ran.err.startswith("a.f3:4:15: error: ")
    assert "feature bad = twise" in ran.err


def test_one_mistake_in_a_family_is_told_once(run, write):
    ran = run("check", write("a.f3", "for n in [1, 2, 3, 4, 5, 6] {\n  feature f_{n} = nothing\n}"))
    assert ran.err.count("error:") == 1
    assert "The same goes for f_2, f_3, f_4 and 2 more." in ran.err


def test_json_has_the_features_and_the_errors(run, write):
    ran = run("check", write("a.f3", GOOD + "feature bad = twise\n"), "--json")
    build = f3l.compile("a.f3")
    assert (ran.status, ran.err) == (1, "")
    assert ran.json == {
        "features": {"twice": {"id": build.configs["twice"].id, "type": "int"}},
        "errors": [
            {"feature": "bad", "file": "a.f3", "line": 4, "column": 15, "message": build.errors[0].message}
        ],
        "warnings": [],
    }


def test_a_folder_without_features_is_a_wrong_call(run):
    assert run("check", ".").status == 2
