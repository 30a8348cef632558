"""How two configs differ, in lines that read much as the language does."""

from __future__ import annotations

import difflib
from collections import Counter

from f3l.graph import notation
from f3l.graph.config import FeatureConfig, annotations_of, output_of
from f3l.graph.node import in_dependency_order
from f3l.release.measures import footprint

_LONGEST_INLINE = 70


def between(old: FeatureConfig | None, new: FeatureConfig | None) -> list[str]:
    """Lines that start with "-", "+" or a space. Empty where nothing differs."""
    before, after = (lines_of(config) if config else [] for config in (old, new))
    lines = list(difflib.unified_diff(before, after, lineterm="", n=5))[3:]
    return ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def lines_of(config: FeatureConfig) -> list[str]:
    """A long part that others read gets a line of its own, so the text stays linear in the nodes."""
    nodes, notes = in_dependency_order([output_of(config)]), annotations_of(config)
    tags = dict(notes.tagged_inputs)
    lines = [
        f"{read.path}: {read.type}"
        + "".join(f" @tag({notation.literal(tag)})" for tag in tags.get(read.path, ()))
        for read in footprint.measure(nodes).inputs
    ]
    texts: dict[str, str] = {}
    named, ambiguous = Counter[str](), notation.ambiguous_sources(nodes)
    for node in nodes:
        text = notation.expression(node, texts, ambiguous)
        if node.op == "source":
            lines.append(notation.source(node, texts))
        elif len(text) > _LONGEST_INLINE and node is not nodes[-1]:
            named[stem := node.op.lstrip(".")] += 1
            lines.append(f"let {stem}_{named[stem]} = {notation.bare(node, text)}")
            text = f"{stem}_{named[stem]}"
        texts[node.id] = text
    for name, value in (("owner", notes.owner), ("range", notes.range), ("max_null", notes.max_null)):
        if value is not None:
            lines.append(f"@{name}({notation.literal(value).strip('[]')})")
    return [*lines, f"feature {config.name} = {notation.bare(nodes[-1], texts[config.id])}"]
