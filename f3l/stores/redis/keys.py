"""The names under which Redis holds a source."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from f3l.stores.definition import Index

_json = json.JSONEncoder(separators=(",", ":")).encode


class RedisKeys:
    """The Redis keys of one source. JSON keeps users' names and values apart, whatever they hold."""

    def __init__(self, prefix: str, source: str) -> None:
        self._start = start = f"{prefix}:{_json(source)}"
        self.definition = f"{start}:definition"
        self.shapes = f"{start}:shapes"
        self.directory = f"{start}:keys"
        self.counter = f"{start}:batches"

    def batch(self, name: str) -> str:
        return f"{self._start}:batch:{_json(name)}"

    def index(self, index: Index) -> str:
        return f"{self._start}:events:{_json(index)}:"

    def events(self, index: Index, keys: Iterable[Sequence[Any]]) -> list[str]:
        start = self.index(index)
        return [start + _json([part + 0.0 if type(part) is float else part for part in key]) for key in keys]
