"""Counts one feature by the rules of docs/budget.md, one node at a time, and interprets it under a budget."""

from functools import cache

from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from f3l.graph.signatures import resolve
from tests.plain.interpreter import Interpreter, length, params_of

EXACT = {".count_distinct", ".median", ".quantile", ".mode", ".top_k"}
SETS = {"in", "overlap", "jaccard"}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "min", "max"}
READERS = SETS | COMPARISONS | {"index", "dot", "cosine", "hash", "extern"}
READERS |= {"contains", "starts_with", "lower", "len", "int", "float"}
COMPARING = {".min", ".max", ".count_distinct", ".approx_count_distinct", ".mode", ".top_k"}


def steps_of(aggregate):
    """From the last step back to the source."""
    steps = [aggregate.inputs[0]]
    while steps[-1].op != "source":
        steps.append(steps[-1].inputs[0])
    return steps


def conditions_of(step):
    return step.inputs[1].inputs if step.inputs[1].op == "and" else step.inputs[1:]


def reads(node, scopes):
    """Whether an expression reads a field of those scopes, or "now"."""
    if node.op in ("field", "now"):
        return (node.params[0] if node.params else "now") in scopes
    return node.op != "column" and any(reads(operand, scopes) for operand in node.inputs)


def is_free(expression, scopes):
    """Whether it reads none of the scopes, or is `events' expression == one that reads no event`."""
    if not reads(expression, scopes):
        return True
    sides = expression.inputs if expression.op == "equal" else ()
    return any(
        a.type == b.type and a.source_id and not reads(a, scopes) and not b.source_id
        for a, b in ([sides, sides[::-1]] if sides else [])
    )


def only_matches(aggregate, steps, scopes):
    """Whether the operand and those steps read the scopes by nothing but `==` filters."""
    others = [*aggregate.inputs[1:], *(step.inputs[1] for step in steps if step.op == ".group_by")]
    conditions = [it for step in steps if step.op == ".where" for it in conditions_of(step)]
    return all(is_free(it, scopes) for it in conditions) and not any(reads(it, scopes) for it in others)


def grows(aggregate):
    steps = steps_of(aggregate)
    is_constant = only_matches(aggregate, steps, ("request", "candidate", "now"))
    is_constant &= aggregate.op not in EXACT and all(step.op != ".latest" for step in steps)
    return steps[0].timed and (not is_constant or sum(map(Weights().weight, aggregate.inputs)) > 512)


def runs_for_each_candidate(aggregate):
    steps = steps_of(aggregate)
    expressions = [*aggregate.inputs[1:], *(it for step in steps[:-1] for it in step.inputs[1:])]
    if not any(reads(it, ["candidate"]) for it in expressions):
        return False
    latest = next((at for at, step in enumerate(steps) if step.op == ".latest"), len(steps) - 1)
    before = [it for step in steps[latest:-1] for it in step.inputs[1:]]
    is_matched = only_matches(aggregate, steps[:latest], ["candidate"])
    return not is_matched or any(reads(it, ["candidate"]) for it in before)


def largest(values):
    """The most items in any of the values, and the most bytes in any of their texts."""
    collections = [it for it in values if isinstance(it, list | tuple | dict)]
    inside = [item for it in collections for item in [*it, *(it.values() if isinstance(it, dict) else ())]]
    texts = [len(it.encode()) for it in [*values, *inside] if isinstance(it, str)]
    return max(map(len, collections), default=0), max(texts, default=0)


def is_collection(type_):
    return type_.startswith(("list", "map"))


def bytes_of(type_, items, text):
    text = text if "str" in type_ else 0
    return 8 + (items * ((8 if type_.startswith("list") else 16) + text) if is_collection(type_) else text)


class Budgeted(Interpreter):
    """An interpreter for which the `refused` values are not ready, nor those that lose one of their ties."""

    def __init__(self, inputs, refused, ties):
        super().__init__(inputs)
        self.refused, self.ties = refused, ties

    def ready(self, node):
        is_tied_down = not all(map(self.ready, self.ties.get(node.id, ())))
        return node.id not in self.refused and not is_tied_down and super().ready(node)


def is_choice(node):
    return node.op == "fallback" and not node.source_id


class Count:
    """One of the two checks. The first takes aggregates' results to be empty. Each adds to `refused`, and to
    the `ties` of the values that have no room for their spares. It counts without spares, and `full` with."""

    def __init__(self, inputs, budget, refused, ties, knows_results, lean=None):
        self.inputs, self.budget, self.refused, self.ties = inputs, budget, refused, ties
        self.knows_results, self.lean = knows_results, lean or self
        self.plain = Budgeted(inputs, set(refused), {})
        self.candidates = length(inputs.candidates or {})
        self.counted, self.is_within, self.size = map(cache, (self.counted, self.is_within, self.size))
        self.full = self if lean else Count(inputs, budget, refused, ties, knows_results, self)

    def of(self, node):
        """Its events and its bytes."""
        prices = [self.price(it) for it in self.counted(node).values()]
        return sum(events for events, _ in prices), sum(size for _, size in prices)

    def is_over(self, node):
        limits = (self.budget.events, self.budget.bytes)
        return any(most is not None and it > most for it, most in zip(self.of(node), limits, strict=True))

    def is_within(self, node):
        if node.id in self.refused or self.counted(node) is None:
            return False
        if self.is_over(node) or not all(map(self.is_within, self.ties.get(node.id, ()))):
            self.refused.add(node.id)
        elif node.id not in self.ties and self.full.is_over(node):
            self.ties[node.id] = self.without_spares(node)
        return node.id not in self.refused

    def without_spares(self, node):
        """The first operands beneath it that lose their spares, short of any operand with its own ties."""
        if not is_choice(node):
            return [it for operand in self.kept(node) for it in self.without_spares(operand)]
        kept = self.kept(node)
        beneath = [it for each in kept if each.id not in self.ties for it in self.without_spares(each)]
        return beneath + (kept if kept != self.full.kept(node) else [])

    def kept(self, node):
        if node.op != "fallback":
            return list(node.inputs)
        if node.source_id:
            return [it for it in node.inputs if self.counted(it) is not None]
        within = list(filter(self.lean.is_within, node.inputs))
        return within[:1] if self is self.lean and node.inputs[1].op != "literal" else within

    def counted(self, node):
        """The nodes that it counts, by ID, or None where it can't be ready."""
        operands = self.kept(node)
        beneath = list(map(self.counted, operands))
        is_absent = node.op in ("field", "source", "column") and not self.plain.ready(node)
        if is_absent or None in beneath or (node.op == "fallback" and not operands):
            return None
        return {id_: it for each in beneath for id_, it in each.items()} | {node.id: node}

    def times(self, node):
        return self.candidates if node.per_candidate else 1

    def size(self, node, rows=()):
        """Its items and its text's bytes. `rows` are the events that an expression over them meets."""
        if node.type != "str" and not is_collection(node.type):
            return 0, 0
        if node.op == "literal":
            return largest([node.param("value")])
        if node.op == "column":
            return largest([self.plain.loaded[node.id][row] for row in rows if self.plain.ready(node)])
        if node.op == "field" or (OPS[node.op].kind == "aggregate" and self.knows_results):
            candidates = self.plain.candidates_of(node) if self.plain.ready(node) else ()
            return largest([self.plain.value(node, candidate) for candidate in candidates])
        if node.op == "extern" or OPS[node.op].kind == "aggregate":
            return 0, 0
        if node.op == "str" and node.inputs[0].type != "str":
            return 0, 24
        operands = self.kept(node) if is_choice(node) else node.inputs
        items, text = map(max, zip((0, 0), *(self.size(it, rows) for it in operands), strict=True))
        if node.op == "list":
            items = len(operands)
        if node.op == "take" and operands[1].op == "literal":
            items = min(items, max(operands[1].param("value") or 0, 0))
        return items if is_collection(node.type) else 0, text if "str" in node.type else 0

    def price(self, node):
        if node.source_id or node.op in ("literal", "field", "now", "fallback"):
            return 0, 0
        if OPS[node.op].kind == "aggregate":
            return self.aggregate(node)
        return 0, self.function(node, self.times(node), self.times)

    def function(self, node, times, sets, rows=()):
        total = times * bytes_of(node.type, *self.size(node, rows))
        read, is_set = node.inputs if node.op in READERS else (), node.op in SETS
        if node.op in COMPARISONS:
            read = [it for it in read if it.op != "literal"]
        if node.op == "index":
            read = read[1:]
        if node.op == "in":
            total += times * bytes_of("str", *self.size(read[0], rows)) if read[0].type == "str" else 0
            wanted, listed = resolve("in", tuple(it.type for it in read)).operands
            read, is_set = read[1:], listed == f"list[{wanted}]"
        for it in read:
            if it.type == "str" or (is_collection(it.type) and node.op != "len"):
                total += (sets(it) if is_set else times) * bytes_of(it.type, *self.size(it, rows))
        return total

    def aggregate(self, node):
        times, steps = self.times(node), steps_of(node)
        size, is_grouped = bytes_of(node.type, *self.size(node)), steps[0].op == ".group_by"
        if not grows(node):
            room = 256 if is_grouped else params_of(node)["k"] if node.op == ".last_k" else 0
            return 0, times * max(size, bytes_of(node.type, room, 0) if steps[0].timed else 0)
        visits, rows = self.visits(node)
        total = times * size + (16 * visits if is_grouped or node.op in (*EXACT, ".last_k") else 0)
        runs = times if runs_for_each_candidate(node) or steps[-1].per_candidate else 1
        compared = list(node.inputs[1:] if node.op in COMPARING or params_of(node).get("distinct") else ())
        compared += steps[0].inputs[1:] if is_grouped else ()
        total += visits * sum(self.size(it, rows)[1] for it in compared if it.type == "str")
        for part in in_dependency_order(node.inputs):
            if part.source_id and OPS[part.op].kind in ("operator", "function"):
                total += self.function(part, visits, lambda it: visits if it.source_id else runs, rows)
        return visits, total

    def visits(self, aggregate):
        """How many, and the rows of the events that are visited."""
        *steps, source = steps_of(aggregate)
        name, keys, at, at_type = source.params[:4]
        far = min([sum(step.params) for step in steps if step.op == ".window"], default=2**64)
        columns = [
            self.plain.read(name, key, by.params[2]) for key, by in zip(keys, source.inputs, strict=True)
        ]
        ages = [self.inputs.now - time for time in self.plain.read(name, at, at_type)]

        def rows_of(key):
            found = [row for row, age in enumerate(ages) if 0 < age <= far and None not in key]
            return [row for row in found if tuple(column[row] for column in columns) == key]

        def keys_of(candidates):
            return [tuple(self.plain.value(field, it) for field in source.inputs) for it in candidates]

        distinct = set(keys_of(self.plain.candidates_of(source)))
        visited = keys_of(range(self.candidates)) if runs_for_each_candidate(aggregate) else distinct
        return sum(len(rows_of(key)) for key in visited), tuple(
            row for key in distinct for row in rows_of(key)
        )


class Weights(Count):
    """Counts an expression for one event, as if columns and fields were empty."""

    def __init__(self):
        self.knows_results = False

    def kept(self, node):
        return node.inputs

    def size(self, node, rows=()):
        return (0, 0) if node.op in ("column", "field") else super().size(node)

    def weight(self, node):
        if not node.source_id:
            return 0
        is_function = OPS[node.op].kind in ("operator", "function")
        own = self.function(node, 1, lambda it: bool(it.source_id)) if is_function else 0
        return own + sum(map(self.weight, node.inputs))


def judge(config, inputs, budget):
    """The IDs of the feature's values that are over the budget, its two counts where it has them, and its
    values' ties."""
    refused, counts, ties, output = set(), [], {}, config._output
    for knows_results in (False, True):
        count = Count(inputs, budget, refused, ties, knows_results)
        if output.id not in refused and count.counted(output) is not None:
            counts.append(count.of(output))
            count.is_within(output)
    return refused, counts, ties


def interpret_under(budget, configs, inputs):
    """Each feature's name and its value, with each feature taken alone."""
    return {it.name: Budgeted(inputs, *judge(it, inputs, budget)[::2]).feature(it) for it in configs}
