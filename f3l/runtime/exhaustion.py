"""What a caller is told when memory runs out."""

from __future__ import annotations

from f3l.base.errors import Error
from f3l.base.words import first_line


class OutOfMemory(Error, MemoryError):
    """A call needed more memory than there is. The engine is as it was."""


def out_of_memory(call: str, error: MemoryError) -> OutOfMemory:
    """Drops the error's traceback, whose frames would hold on to what the call had allocated."""
    error = error.with_traceback(None)
    if isinstance(error, OutOfMemory):
        return error
    return OutOfMemory(f"the {call} ran out of memory" + (f": {first_line(error)}" if error.args else ""))
