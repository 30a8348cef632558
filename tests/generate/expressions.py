"""Well-typed expressions, as text, drawn from the op table's own signatures."""

import itertools
import math
import re
from functools import cache

from f3l.base.errors import GraphError
from f3l.graph import types
from f3l.graph.ops import OPS
from f3l.graph.signatures import resolve
from tests.generate.schema import EXTERNS, SOURCES, TYPES, USUAL, WINDOWS, draw, names_of

# The engine has its own algorithms for these. They are only ever a feature's last op, since a
# comparison or a rounding after them would turn a difference in the last bit into a large one.
INEXACT = ("log1p", ".var", ".std", ".decayed_count", ".decayed_sum")

UNITS = ["minute", "hour", "day", "week", "month"]
ZONES = ["Europe/Paris", "America/St_Johns", "Asia/Kathmandu", "Australia/Lord_Howe", "UTC"]
_DURATIONS = list(WINDOWS)


def infix(*symbols):
    return lambda rng, operands: "(" + f" {rng.choice(symbols)} ".join(operands) + ")"


def call(name, *extras):
    """`extras` are the parameters' spellings to choose from; an empty one leaves the defaults."""
    return lambda rng, operands: f"{name}({', '.join(filter(None, [*operands, rng.choice(extras or [''])]))})"


def form(*templates):
    return lambda rng, operands: rng.choice(templates).format(*operands)


_PLAIN_FUNCTIONS = """abs log log1p exp sqrt floor ceil min max clip int float str is_null coalesce fallback
    lower starts_with contains len take overlap jaccard dot cosine keys values .count .count_distinct .sum
    .mean .min .max .median .first .last .mode .since_first .since_last .approx_count_distinct
    sin cos distance_km epoch split index_of"""

SPELLINGS = {
    **{name: call(name) for name in _PLAIN_FUNCTIONS.split()},
    **{
        name: call(name, "", *(f'tz="{zone}"' for zone in ZONES))
        for name in ("hour", "weekday", "day", "month", "year")
    },
    "truncate": call("truncate", *(f'"{unit}", tz="{zone}"' for unit in UNITS for zone in ZONES)),
    "time": call("time", '"2026-10-25"', '"2026-10-25T02:00:00.000000123+01:00"', '"1969-12-31T23:59:59Z"'),
    "add": infix("+"),
    "subtract": infix("-"),
    "shift": form("({} + 1h)", "({} - 7d)", "({} - 500ms)", "({} + 15000w)"),
    "multiply": infix("*"),
    "divide": infix("/"),
    "floor_divide": infix("//"),
    "modulo": infix("%"),
    "power": infix("**"),
    "negate": form("(-{})"),
    "equal": infix("=="),
    "not_equal": infix("!="),
    "less": form("({0} < {1})", "({1} > {0})"),
    "less_equal": form("({0} <= {1})", "({1} >= {0})"),
    "and": infix("and"),
    "or": infix("or"),
    "not": form("(not {})"),
    "in": infix("in", "in", "not in"),
    "if": form("({1} if {0} else {2})"),
    "list": lambda rng, operands: f"[{', '.join(operands)}]",
    "map": lambda rng, entries: "{" + ", ".join(entries) + "}",
    "index": form("{}[{}]"),
    "round": call("round", "", "1", "2", "15"),
    "bucketize": call(
        "bucketize", "[0, 1, 2]", "[-1.5, 0.1, 2.5]", "[1]", "[9007199254740992, 9007199254740993]"
    ),
    "hash": call("hash", "", "buckets=1000", "buckets=7, seed=1", "seed=9223372036854775807"),
    ".var": call(".var", "", "ddof=0", "ddof=2"),
    ".std": call(".std", "", "ddof=0", "ddof=2"),
    ".quantile": call(".quantile", "0.0", "0.1", "0.25", "0.9", "1.0"),
    ".approx_quantile": call(".approx_quantile", "0.0", "0.1", "0.5", "0.9", "1.0"),
    ".newest": form(".{}"),
    ".decayed_count": call(".decayed_count", *_DURATIONS),
    ".decayed_sum": call(".decayed_sum", *_DURATIONS),
    ".last_k": call(".last_k", "1", "3", "100", "2, distinct=true", "100, distinct=true"),
    ".last_k_with_nulls": call(".last_k", *(f"{k}, keep_nulls=true" for k in (1, 3, 100))),
    ".first_k": call(".first_k", "1", "3", "100"),
    ".largest_k": call(".largest_k", "1", "3", "100"),
    ".top_k": call(".top_k", "1", "3", "100"),
}

_HASH = ("T -> int", "T, K, V -> int", "list[T] -> list[int]", "K, list[T], V -> list[int]")


def signatures_of(op):
    return _HASH if op == "hash" else OPS[op].signatures


@cache
def instances(signature):
    """The operand and result types that a signature stands for, each as a tuple and a type."""
    names = [name for name in "TKVA" if name in signature]
    found = []
    for choice in itertools.product(*(TYPES if name == "A" else types.SCALARS for name in names)):
        text = signature.replace("!", "").translate(dict(zip(map(ord, names), choice, strict=True)))
        takes, _, gives = text.partition("-> ")
        listed = re.findall(r"\w+(?:\[.*?\])?", takes)
        found += [((*listed, *listed[-1:] * more), gives) for more in range(3 if "..." in takes else 1)]
    return found


@cache
def giving(type_, aggregates):
    """For each op that can give the type, the operand types with which it does."""
    found = {}
    for op in SPELLINGS:
        if op not in INEXACT and op.startswith(".") == aggregates:
            for takes, gives in itertools.chain(*map(instances, signatures_of(op))):
                if gives == type_:
                    found.setdefault(op, []).append(takes)
    return list(found.items())


def spell(value):
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, str):
        return f'"{value}"'
    return "null" if value is None else str(value).lower()


def _is_writable(value):
    if isinstance(value, list):
        return any(item is not None for item in value) and all(map(_is_writable, value))
    return math.isfinite(value) if isinstance(value, float) else "\0" not in str(value)


class Writer:
    """`inside` says that an expression is in a step or an aggregate, where it may read columns."""

    def __init__(self, rng):
        self.rng = rng

    def expression(self, type_, depth, inside=False):
        rng = self.rng
        if depth <= 0 or "null" in type_ or rng.random() < 0.15:
            return self.leaf(type_, inside)
        if not inside and type_ in types.SCALARS and rng.random() < 0.05:
            return self.extern(type_, depth)
        aggregate = not inside and rng.random() < 0.4
        grouped = aggregate and types.is_map(type_)
        op, choices = rng.choice(giving(types.item_type(type_) if grouped else type_, aggregate))
        key = types.key_type(type_) if grouped else None
        return self.apply(op, rng.choice(choices), depth, inside, key)

    def apply(self, op, takes, depth, inside=False, key=None):
        """The op on operands of these types. An aggregate is grouped where `key` gives a type."""
        rng = self.rng
        if op == ".newest":
            return self.events(depth, op, key) + SPELLINGS[op](rng, [rng.choice(names_of(takes[0]))])
        if op == "map":
            return self.map_of(*map(types.item_type, takes), inside)
        aggregate = op.startswith(".")
        operands = [self.expression(t, depth - 1, inside or aggregate) for t in self.narrowed(op, takes)]
        return (self.events(depth, op, key) if aggregate else "") + SPELLINGS[op](rng, operands)

    def map_of(self, key, item, inside):
        if "time" in (key, item):  # which has no literal
            return self.leaf(types.map_of(key, item), inside)
        keys = self.rng.sample(USUAL[key], self.rng.choice([1, 2]))
        items = [self.rng.choice(USUAL[item]), self.rng.choice([*USUAL[item], None])]
        return SPELLINGS["map"](
            self.rng, [f"{spell(k)}: {spell(v)}" for k, v in zip(keys, items, strict=False)]
        )

    def narrowed(self, op, takes):
        """Now and then, operand types that the op must convert."""
        # `null + 1h` is a sum of seconds, not a shifted time.
        if op in ("list", "shift") or not takes or self.rng.random() < 0.7:
            return takes
        at = self.rng.randrange(len(takes))
        narrower = [takes[at].replace("float", "int")] * 3 + ["bool", "bool", "null", "list[null]"]
        given = (*takes[:at], self.rng.choice(narrower), *takes[at + 1 :])
        try:
            return given if resolve(op, given).result == resolve(op, takes).result else takes
        except GraphError:
            return takes

    def leaf(self, type_, inside):
        rng = self.rng
        if "null" in type_:
            return "null" if type_ == "null" else rng.choice(["[]", "[null]"])
        if rng.random() < 0.25 and not types.is_map(type_):
            if type_ == "time":
                return rng.choice(["now", "ts", "millis"] if inside else ["now"])
            if "time" not in type_ and _is_writable(value := draw(rng, type_)):
                return f"({spell(value)})"
        scope = "" if inside and rng.random() < 0.8 else rng.choice(["request.", "candidate."])
        return scope + rng.choice(names_of(type_))

    def extern(self, type_, depth):
        name = next(name for name, (_, gives, _) in EXTERNS.items() if gives == type_)
        return f"{name}({', '.join(self.expression(takes, depth - 1) for takes in EXTERNS[name][0])})"

    def events(self, depth, op, key):
        rng = self.rng
        timed = [name for name, head in SOURCES.items() if "static" not in head]
        text = rng.choice(["log"] * 4 + (timed if OPS[op].needs_time else list(SOURCES)))
        steps = [self.where, self.where, self.latest] + [self.window] * (2 if text in timed else 0)
        if rng.random() < 0.15:
            names = rng.sample(
                ["item", "tag", *(f"{type_}_a" for type_ in types.SCALARS)], rng.choice([1, 1, 2])
            )
            text += f".by({', '.join(f'{name} = {self.scope()}.{name}' for name in names)})"
        for _ in range(rng.choice([0, 1, 1, 2, 2, 3])):
            text += rng.choice(steps)(depth)
        return text + (f".group_by({self.expression(key, rng.randrange(2), True)})" if key else "")

    def scope(self):
        return self.rng.choice(["request", "candidate"])

    def window(self, depth):
        offset = f", offset={self.rng.choice(_DURATIONS)}" if self.rng.random() < 0.3 else ""
        return f".window({self.rng.choice(_DURATIONS)}{offset})"

    def latest(self, depth):
        return f".latest({self.rng.choice([1, 2, 5, 1000])})"

    def where(self, depth):
        if self.rng.random() < 0.3:
            column, field = (
                self.rng.choice(names) for names in [names_of(self.rng.choice(types.SCALARS))] * 2
            )
            return f".where({column} == {self.scope()}.{field})"
        return f".where({self.expression('bool', min(depth, 2), True)})"
