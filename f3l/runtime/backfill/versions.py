"""What a feature's values depend on beside its ID: tables that come with Python and with a package."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

from f3l.base import zones
from f3l.graph.node import Node, in_dependency_order
from f3l.graph.ops import OPS
from f3l.graph.params import ZONE

TZDATA, UNICODE = "f3l.tzdata", "f3l.unicode"
VERSIONS = {TZDATA: zones.VERSION, UNICODE: unicodedata.unidata_version}  # as metadata


def versions_read(outputs: Sequence[Node]) -> list[dict[str, str]]:
    """For each output, the part of `VERSIONS` that its values depend on."""
    read: dict[str, dict[str, str]] = {}
    for node in in_dependency_order(outputs):
        own = read[node.id] = {key: it for operand in node.inputs for key, it in read[operand.id].items()}
        if ZONE in OPS[node.op].params and node.param(ZONE.name) != "UTC":
            own[TZDATA] = VERSIONS[TZDATA]
        if node.op == "lower":
            own[UNICODE] = VERSIONS[UNICODE]
    return [read[node.id] for node in outputs]
