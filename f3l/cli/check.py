"""`f3l check`."""

from __future__ import annotations

from typing import Annotated

import typer

import f3l
from f3l.base.words import counted
from f3l.cli import options, terminal
from f3l.cli.status import FAILED, blaming_the_call

_FIELDS = ("feature", "file", "line", "column", "message")


def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=".f3 files, or folders of them.")],
    as_json: options.Json = False,
) -> None:
    """Compile features and report every error.

    The paths are compiled together. No data is read.

    \b
    Examples:
      f3l check features/
      f3l check schema.f3 clicks.f3 --json
    """
    with blaming_the_call():
        build = f3l.compile(*map(options.existing, paths))
    if as_json:
        features = {name: {"id": config.id, "type": config.type} for name, config in build.configs.items()}
        errors = [{field: getattr(error, field) for field in _FIELDS} for error in build.errors]
        terminal.out_json({"features": features, "errors": errors})
    else:
        terminal.report_errors(build.errors)
        compiled = counted(len(build.configs), "feature")
        terminal.out(f"{compiled} compiled, {counted(len(build.errors), 'error')}.")
    if build.errors:
        raise typer.Exit(FAILED)
