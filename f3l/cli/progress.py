"""How far a command that runs for long has come."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from f3l.cli import terminal

Progress = Callable[[str, int, int], None]  # a title, and how many of how many are done

_FIRST_LINE_SECONDS = 2.0
_LINE_SECONDS = 10.0


def shown_progress() -> AbstractContextManager[Progress]:
    """A bar on a terminal, and in a log a line now and then."""
    return _bar() if sys.stderr.isatty() else _lines()


@contextmanager
def _lines() -> Iterator[Progress]:
    line, ended = "", threading.Event()

    def update(title: str, done: int, total: int) -> None:
        nonlocal line
        line = f"{title}: {done:,} of {total:,}" if total else title

    def tell() -> None:
        pause = _FIRST_LINE_SECONDS
        while not ended.wait(pause):
            if line:
                terminal.note(line)
            pause = _LINE_SECONDS

    thread = threading.Thread(target=tell, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        ended.set()
        thread.join()


@contextmanager
def _bar() -> Iterator[Progress]:
    import rich.progress
    from rich.console import Console

    title = rich.progress.TextColumn("{task.description}", markup=False)
    columns = (
        title,
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    with rich.progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda title, done, total: bar.update(
            task, description=title, completed=done, total=total or None
        )
