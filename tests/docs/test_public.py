"""The public surface is frozen, and the manual has all of it.

Never change or remove a line of the golden file: somebody's program depends on it. After adding a name or a
flag, write it again with `python -m tests.docs.test_public > tests/golden/public.txt`.
"""

import inspect
import re

import pytest
import typer

import f3l
import f3l.spark
from f3l.cli.main import app
from f3l.release import records
from f3l.report import blast, explanation, request_profile
from f3l.runtime import catalog, result
from tests.docs.pages import ROOT

GOLDEN = ROOT / "tests" / "golden" / "public.txt"
CONSTRUCTED = ["Budget", "Engine", "File", "LocalStore", "MemoryStore", "RedisStore", "Registry", "Sample"]
# Calls give these. Their attributes are public, and their names and constructors are not.
GIVEN = {
    "engine.stats": catalog.Stats,
    "result.sparse()": result.Sparse,
    "an outcome": records.Outcome,
    "a check": records.Check,
    "a history entry": records.Entry,
    "a model": records.Model,
    "a policy": records.Policy,
    "an explanation": explanation.Explanation,
    "an explained node": explanation.ExplainedNode,
    "a profile": request_profile.Profile,
    "a profiled op": request_profile.OpTime,
    "a blast radius": blast.Radius,
}
PROTOCOLS = {"__contains__", "__enter__", "__fspath__", "__getitem__"}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def members(label, kind):
    owner = kind([]) if kind in (f3l.CompileError, f3l.NotReady) else kind  # whose attributes are its own
    inherited = (
        dir(Exception) if issubclass(kind, Exception) else dir(tuple) if issubclass(kind, tuple) else []
    )
    for name in sorted({*dir(owner), *inspect.get_annotations(kind)} - set(inherited)):
        if not name.startswith("_") or name in PROTOCOLS:
            member = getattr(kind, name, None)
            yield f"{label} .{name}{signature(member) if inspect.isroutine(member) else ''}"


def python_surface():
    yield "f3l.__version__"
    for module in (f3l, f3l.spark):
        for name in sorted(module.__all__):
            label, value = f"{module.__name__}.{name}", getattr(module, name)
            if not inspect.isclass(value):
                yield label + signature(value)
                continue
            if issubclass(value, Exception):
                yield f"{label} is {', '.join(base.__name__ for base in value.__bases__)}"
            else:
                yield label + (signature(value) if name in CONSTRUCTED else "")
            yield from members(label, value)
    for label, kind in GIVEN.items():
        yield from members(label, kind)


def commands(command=None, path="f3l"):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")


def command_line_surface():
    for path, command in commands():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield " ".join([path, *(each.metavar for each in arguments)])
        for option in command.params:
            if option not in arguments:
                marks = {"VALUE": not option.is_flag, "...": option.multiple, "(required)": option.required}
                yield " ".join([path, *option.opts, *(mark for mark, holds in marks.items() if holds)])


def surface():
    return [*python_surface(), *command_line_surface()]


def words_of(*pages):
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    return set(re.findall(r"--[\w-]+|\w+", " ".join(re.findall("```.*?```|`.*?`", text, re.S))))


def test_the_surface_is_the_golden_one():
    assert surface() == GOLDEN.read_text(encoding="utf-8").splitlines()


def test_the_manual_has_every_member_and_argument():
    names = re.findall(r"(?:[ ]\.|\(|, )\**([a-z]\w*)", "\n".join(python_surface()))
    assert set(names) - words_of(*ROOT.glob("docs/*.md")) == set()


def test_the_api_page_has_every_name():
    assert set(f3l.__all__) - words_of(ROOT / "docs" / "api.md") == set()


def test_the_command_line_page_has_every_command_and_flag():
    names = re.findall(r" (--[\w-]+|[a-z]+)", "\n".join(command_line_surface()))
    assert set(names) - words_of(ROOT / "docs" / "cli.md") == set()


@pytest.mark.parametrize(("path", "command"), list(commands()), ids=[path for path, _ in commands()])
def test_a_commands_help_has_an_example(path, command):
    assert re.search(rf"Examples?:\n +{path}\b", command.help)


if __name__ == "__main__":
    print(*surface(), sep="\n")
