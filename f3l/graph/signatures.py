"""Choosing the signature of an op that its operands fit."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from f3l.base.errors import TypeMismatch
from f3l.graph import types
from f3l.graph.ops import OPS
from f3l.graph.types import BOOL, FLOAT, INT, NULL, SCALARS

_ANY = (
    *SCALARS,
    *map(types.list_of, SCALARS),
    *itertools.starmap(types.map_of, itertools.product(SCALARS, SCALARS)),
)
_VARIABLES = {"T": SCALARS, "K": SCALARS, "V": SCALARS, "A": _ANY}
_OPERAND = re.compile(r"\w+(?:\[.*?\])?!?|\.\.\.")


class Signature(NamedTuple):
    """The types that the operands are converted to, and the type of the result."""

    operands: tuple[str, ...]
    result: str


@lru_cache(maxsize=4096)
def resolve(op: str, given: tuple[str, ...]) -> Signature:
    """The first signature of `op` that operands of the given types fit."""
    if op == "hash":
        return _hash_signature(given)
    counts_bools = OPS[op].counts_bools
    for operands, result in _overloads(op):
        if operands[-1:] == ("...",):
            listed = operands[:-1]
            operands = listed + listed[-1:] * (len(given) - len(listed))
        if len(operands) == len(given) and all(
            fits(INT if counts_bools and have == BOOL else have, want)
            for have, want in zip(given, operands, strict=True)
        ):
            return Signature(tuple(operand.rstrip("!") for operand in operands), result)
    takes = " or ".join(f"({text.partition('->')[0].strip()})" for text in OPS[op].signatures)
    raise TypeMismatch(f"{OPS[op].written} takes {takes.replace('!', '')}, not ({', '.join(given)})")


def fits(have: str, want: str) -> bool:
    """Whether a value converts implicitly. A wanted type that ends in `!` takes only itself."""
    if want.endswith("!"):
        return have == want[:-1]
    if have in (want, NULL) or (have, want) == (INT, FLOAT):
        return True
    same_lists = types.is_list(have) and types.is_list(want)
    same_maps = types.is_map(have) and types.is_map(want) and types.key_type(have) == types.key_type(want)
    return (same_lists or same_maps) and fits(types.item_type(have), types.item_type(want))


@cache
def _overloads(op: str) -> list[Signature]:
    overloads = []
    for signature in OPS[op].signatures:
        for text in _without_variables(signature):
            operands, _, result = text.partition("-> ")
            overloads.append(Signature(tuple(_OPERAND.findall(operands)), result))
    return overloads


def _without_variables(signature: str) -> Iterator[str]:
    names = [name for name in _VARIABLES if name in signature]
    for choice in itertools.product(*(_VARIABLES[name] for name in names)):
        yield signature.translate(dict(zip(map(ord, names), choice, strict=True)))


def _hash_signature(given: tuple[str, ...]) -> Signature:
    lists = sum(map(types.is_list, given))
    if not given or lists > 1 or any(types.is_map(type_) or type_ in types.SELECTIONS for type_ in given):
        raise TypeMismatch(f"hash takes scalars and at most one list, not ({', '.join(given)})")
    operands = tuple(type_.replace(NULL, INT) for type_ in given)
    return Signature(operands, types.list_of(INT) if lists else INT)
