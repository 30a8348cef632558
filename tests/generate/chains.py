"""Chains whose keys, steps and operands read other values, and those of lists and of candidates."""

from typing import NamedTuple

from f3l.graph import types
from f3l.graph.ops import OPS
from tests.generate.expressions import SPELLINGS, UNITS, ZONES, Writer, giving
from tests.generate.schema import SOURCES, names_of

_TIMED = [name for name, head in SOURCES.items() if "static" not in head]

# Columns whose values recur, so that a key finds rows and an equality holds.
_KEYS = {"item": "int", "user": "int", "category": "int", "tag": "str", "action": "str"}
_KEYS |= {f"{type_}_a": type_ for type_ in types.SCALARS}
_TIMES = {"ts": "time", "millis": "time"}


class Rows(NamedTuple):
    """What an expression inside a chain can read. `items` are the names and types that lists brought."""

    start: str
    items: tuple = ()

    @property
    def is_stored(self):
        return self.start in SOURCES


class ChainWriter(Writer):
    """`inside` is the `Rows` of the chain. `across` lets chains start at `candidates`."""

    def __init__(self, rng, across):
        super().__init__(rng)
        self.across = across
        self.written = []  # chains, for later ones to go on from, as the planner shares their work

    # Expressions.

    def expression(self, type_, depth, inside=False):
        rng = self.rng
        if inside and inside.start == "candidates":
            inside = False
        if depth < 0 or "null" in type_:
            return self.leaf(type_, inside)
        if self.across and type_ == "int" and depth and rng.random() < 0.05:
            return self.rank(depth - 1)
        if not inside or rng.random() < 0.7:
            return super().expression(type_, depth, inside)
        ways = [self.lookup, self.lookup, self.previous, self.previous, self.fallback]
        ways += [self.outer] * (3 if depth else 0) + [self.position] * (2 if type_ == "int" else 0)
        return rng.choice(ways)(type_, depth, inside)

    def leaf(self, type_, inside):
        own = [name for name, of in inside.items if of == type_] if inside else []
        if own and self.rng.random() < 0.8:
            return self.rng.choice(own)
        return super().leaf(type_, inside and inside.is_stored)

    def outer(self, type_, depth, rows):
        """A value that is worked out before the chain."""
        if type_ in types.SCALARS and self.rng.random() < 0.2:
            return self.extern(type_, depth - 1)
        if types.is_map(type_):
            return self.expression(type_, depth)
        op, choices = self.rng.choice(giving(type_, True))
        return self.apply(op, self.rng.choice(choices), depth - 1)

    def position(self, type_, depth, rows):
        return "position()"

    def previous(self, type_, depth, rows):
        return f"previous({self.expression(type_, depth - 1, rows)})"

    def fallback(self, type_, depth, rows):
        return f"fallback({self.expression(type_, depth - 1, rows)}, {self.leaf(type_, rows)})"

    def lookup(self, type_, depth, rows):
        return f"{self.looked_up(depth, rows)}.{self.rng.choice(names_of(type_))}"

    def looked_up(self, depth, rows):
        """A source under keys of which the first, as a rule, reads the event."""
        rng, keys = self.rng, _KEYS | _TIMES
        first, *others = rng.sample(list(keys), rng.choice([1, 1, 1, 2]))
        if rows.is_stored and rng.random() < 0.7:
            value = rng.choice([first] * 5 + [f"previous({first})", f"stock.by(item = item).{first}"])
        elif rows.items and rng.random() < 0.8:
            value, type_ = rng.choice(rows.items)
            first = "float_b" if type_ == "int" and rng.random() < 0.2 else f"{type_}_b"
        else:
            value = self.expression(keys[first], depth - 1, rows)
        pairs = [f"{first} = {value}"]
        for name in others:
            pairs.append(f"{name} = {name if rows.is_stored and rng.random() < 0.5 else self.like(name, 0)}")
        source = rows.start if rows.is_stored and first in _TIMES else rng.choice(list(SOURCES))
        return f"{source}.by({', '.join(pairs)})"

    def like(self, column, depth):
        """A value from outside the chain that the column often equals."""
        rng = self.rng
        choices = [f"{rng.choice(list(SOURCES))}.{column}", f"log.{rng.choice(['max', 'mode'])}({column})"]
        if column in _KEYS:
            choices += [f"{self.scope()}.{column}", f"stock.{column}"]
            choices += [f"candidates.mode(candidate.{column})"] * self.across
        if depth <= 0 or rng.random() < 0.6:
            return rng.choice(choices)
        if rng.random() < 0.4:
            return self.expression((_KEYS | _TIMES)[column], depth - 1)
        return f"{self.chain(depth - 1, _TIMED)[0]}.last({column})"

    # Aggregates.

    def apply(self, op, takes, depth, inside=False, key=None):
        if not op.startswith("."):
            return super().apply(op, takes, depth, inside)
        rng, starts = self.rng, ["log"] * 4 + _TIMED
        if not OPS[op].needs_time:
            starts += ["profile", "stock"] + ["each"] * (0 if op in (".first", ".last", ".newest") else 3)
            starts += ["candidates"] * (8 if self.across and not OPS[op].needs_order else 0)
        text, rows = self.chain(depth, starts, takes)
        text += f".group_by({self.expression(key, rng.randrange(2), rows)})" if key else ""
        if op == ".newest":
            own = [name for name, type_ in rows.items if type_ == takes[0]]
            return f"{text}.{rng.choice(own or names_of(takes[0]))}"
        return text + SPELLINGS[op](
            rng, [self.expression(it, depth - 1, rows) for it in self.narrowed(op, takes)]
        )

    def rank(self, depth):
        rng = self.rng
        text, _ = self.chain(depth, ["candidates"])
        text += f".group_by({self.expression(rng.choice(types.SCALARS), 1)})" if rng.random() < 0.3 else ""
        value = self.expression(rng.choice(types.SCALARS), depth)
        return f"{text}.rank({value}{rng.choice(['', ', descending=true'])})"

    # Chains. Each of these gives text and its `Rows`.

    def chain(self, depth, starts, wanted=()):
        """`wanted` are types that its lists' items had best have."""
        rng = self.rng
        earlier = [it for it in self.written[-12:] if it[1].start in starts and len(it[0]) < 60 + 80 * depth]
        if earlier and rng.random() < 0.3:
            text, rows = rng.choice(earlier)
        else:
            text, rows = self.start(rng.choice(starts), depth, wanted)
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3] if depth > 0 else [0, 0, 1])):
            text, rows = self.step(text, rows, depth, wanted)
            self.written.append((text, rows))
        return text, rows

    def start(self, name, depth, wanted):
        rng, rows = self.rng, Rows(name)
        if name == "each":
            lists, items = self.lists(depth, False, wanted)
            return f"each({lists})", Rows(name, items)
        if name == "candidates" or rng.random() < 0.75:
            return name, rows
        columns = rng.sample([*_KEYS, *_TIMES], rng.choice([1, 1, 1, 2]))
        return f"{name}.by({', '.join(f'{it} = {self.like(it, depth)}' for it in columns)})", rows

    def lists(self, depth, rows, wanted):
        """The arguments of `each` or `explode`, and the items that they bring. Some hide a column."""
        rng = self.rng
        chosen = [it for it in wanted if it in types.SCALARS] + rng.sample(types.SCALARS, 2)
        items = {rng.choice([f"{it}_x", f"{it}_y", f"{it}_a"]): it for it in chosen[: rng.choice([1, 1, 2])]}
        lists = [
            f"{name} = {self.expression(types.list_of(it), depth - 1, rows)}" for name, it in items.items()
        ]
        return ", ".join(lists), tuple(items.items())

    def step(self, text, rows, depth, wanted):
        rng = self.rng
        if rows.start == "candidates":
            return f"{text}.where({self.of_candidates(depth)})", rows
        steps = ["where"] * 4 + ["latest"] + ["explode"] * (text.count("explode") < 2)
        steps += ["window", "window", "session"] * (rows.start in _TIMED)
        step = rng.choice(steps)
        if step == "explode":
            lists, items = self.lists(depth, rows, wanted)
            return f"{text}.explode({lists})", rows._replace(items=rows.items + items)
        if step == "where":
            conditions = [self.condition(depth, rows) for _ in range(rng.choice([1, 1, 1, 2]))]
            return f"{text}.where({' and '.join(conditions)})", rows
        return text + getattr(self, step)(depth), rows

    def of_candidates(self, depth):
        name = self.rng.choice(list(_KEYS))
        usual = f"candidate.{name} {self.rng.choice(['!=', '<=', '>='])} {self.like(name, depth - 1)}"
        return usual if self.rng.random() < 0.6 else self.expression("bool", min(depth, 2))

    def condition(self, depth, rows):
        rng = self.rng
        if rng.random() < 0.25:
            return self.expression("bool", min(depth, 2), rows)
        if rows.is_stored and (not rows.items or rng.random() < 0.6):
            own = name = rng.choice([*_KEYS, "item", "item", "tag", "bool_a"])
        else:
            own, type_ = rng.choice(rows.items)
            name = f"{type_}_a"
        sign = rng.choice(["==", "!=", "<=", ">="])
        return rng.choice(
            [
                lambda: f"{own} == candidate.{name}",
                lambda: f"{own} {sign} {self.scope()}.{name}",
                lambda: f"{own} {sign} {self.like(name, depth)}",
                lambda: f"{own} {sign} previous({own})",
                lambda: f"{self.looked_up(depth, rows)}.{name} {sign} {self.like(name, 0)}",
                lambda: rng.choice(
                    ["position() < 4", "position() % 2 == 0", "position() != candidate.category"]
                ),
            ]
        )()

    def window(self, depth):
        rng = self.rng
        options = [rng.choice(["1h", "6h", "1d", "7d", "4w", "4w"])]
        options += [f"offset={rng.choice(['500ms', '30s', '1h', '1d'])}"] * (rng.random() < 0.2)
        options += [f'align="{rng.choice(UNITS)}", tz="{rng.choice(ZONES)}"'] * (rng.random() < 0.5)
        return f".window({', '.join(options)})"

    def session(self, depth):
        return f".session({self.rng.choice(['30s', '1h', '1h', '6h', '1d', '7d'])})"

    def latest(self, depth):
        return f".latest({self.rng.choice([1, 2, 5, 5, 12, 1000])})"
