"""Whole diagnostics, as users see them.

A case in diagnostics/*.txt is `=== title`, a file that is compiled beside `SCHEMA`, `---`, and what comes
of it. `F3L_UPDATE_SNAPSHOTS=1 pytest` rewrites the last part: read the difference before you commit it.
"""

import os
import re
from pathlib import Path

import pytest

import f3l
from tests.language.support import SCHEMA

CASES = [
    pytest.param(path, match, id=f"{path.stem}: {match['title']}")
    for path in sorted((Path(__file__).parent / "diagnostics").glob("*.txt"))
    for match in re.finditer(
        r"^=== (?P<title>.*?)\n(?P<source>.*?)^---\n(?P<expected>.*?)(?=^===|\Z)",
        path.read_text(encoding="utf-8"),
        re.MULTILINE | re.DOTALL,
    )
]


@pytest.mark.parametrize(("path", "case"), CASES)
def test_snapshot(path, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.f3").write_text(SCHEMA)
    Path("test.f3").write_text(case["source"], encoding="utf-8")
    build = f3l.compile("schema.f3", "test.f3")
    assert build.errors or build.warnings
    shown = "".join(f"{error}\n" for error in (*build.errors, *build.warnings))
    shown += f"compiled: {', '.join(build.configs)}\n\n" if build.configs else "\n"
    if os.environ.get("F3L_UPDATE_SNAPSHOTS"):
        head = case[0].removesuffix(case["expected"])
        path.write_text(path.read_text(encoding="utf-8").replace(case[0], head + shown), encoding="utf-8")
    else:
        assert shown == case["expected"]


def test_fields_name_the_feature_and_count_from_one():
    (error,) = f3l.compile_text("\nfeature a = é + 1").errors
    assert error == f3l.Diagnostic("a", "<text>", 2, 13, "unknown name 'é'")


def test_a_warning_is_a_diagnostic_that_costs_nothing():
    build = f3l.compile_text("let unused = 1 != null\nfeature a = 1")
    (warning,) = build.warnings
    assert isinstance(warning, f3l.Diagnostic)
    assert (warning.feature, warning.line, warning.column) == (None, 1, 16)
    assert build == f3l.Build(build.configs, [])
    assert f3l.Build({}, []).warnings == []
    assert repr(build) == "<Build: 1 feature compiled, 0 errors, 1 warning>"


@pytest.mark.parametrize("char", ["\x1b", "\x07", "\0", "\x9b", "\u202e", "\u2028", "\udc80"])
@pytest.mark.parametrize(
    "text",
    ["feature `a{}` = `b{}`", 'feature a = "{}" + 1  # {}', "feature a{} = {}", "@`{}`()\nfeature a = 1"],
)
def test_control_characters_are_escaped(char, text):
    errors = f3l.compile_text(text.replace("{}", char)).errors
    assert errors
    for error in errors:
        assert error.message.isprintable()
        assert str(error).replace("\n", "").isprintable()


def test_a_long_line_is_cut_around_the_caret():
    (error,) = f3l.compile_text(f"feature a = {'1 + ' * 500}oops{' + 1' * 500}").errors
    _, line, carets = str(error).splitlines()
    assert error.column == 2013
    assert len(line) < 220
    assert line[carets.index("^") :].startswith("oops")


def test_the_caret_allows_for_tabs_and_wide_characters():
    (error,) = f3l.compile_text('\tfeature a = "日本" + oops').errors
    assert error.column == 21
    assert str(error).splitlines()[1:] == ['    1 |     feature a = "日本" + oops', f"      | {' ' * 25}^^^^"]
