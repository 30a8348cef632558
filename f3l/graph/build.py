"""What compiling gives: configs, and diagnostics for the features that have none."""

from __future__ import annotations

from dataclasses import dataclass, field

from f3l.base.errors import Diagnostic
from f3l.base.words import counted
from f3l.graph.config import FeatureConfig


@dataclass(frozen=True)
class Build:
    """Every feature is in exactly one of `configs` and `errors`."""

    configs: dict[str, FeatureConfig]
    errors: list[Diagnostic]
    _tagged: list[tuple[str, str]] = field(default_factory=list, init=False, compare=False)

    def __repr__(self) -> str:
        features, errors = counted(len(self.configs), "feature"), counted(len(self.errors), "error")
        return f"<Build: {features} compiled, {errors}>"


def declared_tags(build: Build) -> list[tuple[str, str]]:
    """The path and the tag of each tagged input, even of one that no feature reads."""
    return build._tagged  # noqa: SLF001
