"""Compile errors and the causes of failed features, each told once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from f3l.base.words import listed
from f3l.cli import terminal

if TYPE_CHECKING:
    from f3l.base.errors import Diagnostic


def report_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """One mistake in a family is one error, however many members it costs."""
    groups: dict[tuple[str, int, int, str], list[Diagnostic]] = {}
    for each in diagnostics:
        groups.setdefault((each.file, each.line, each.column, each.message), []).append(each)
    for first, *rest in groups.values():
        terminal.note(str(first))
        if names := [each.feature for each in rest if each.feature]:
            terminal.note(f"The same goes for {listed(names)}.")
        terminal.note()


def report_not_ready(errors: Mapping[str, str]) -> None:
    for cause, names in by_cause(errors).items():
        terminal.error(f"{cause}\n  not ready: {listed(names)}")


def by_cause(errors: Mapping[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, cause in errors.items():
        names.setdefault(cause, []).append(name)
    return names
