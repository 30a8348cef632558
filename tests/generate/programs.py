"""The kinds of program, each a list of features' expressions."""

from f3l.graph import types
from tests.generate.chains import ChainWriter
from tests.generate.expressions import SPELLINGS, Writer, instances, signatures_of, spell
from tests.generate.schema import DOMAINS, TYPES, WINDOWS


def varied(rng):
    """Every signature of every op as a feature's last op, and some deeper expressions."""
    writer = Writer(rng)
    features = ["null", *(writer.extern(type_, 2) for type_ in types.SCALARS)]
    for op in SPELLINGS:
        for signature in signatures_of(op):
            takes, gives = rng.choice(instances(signature))
            features.append(writer.apply(op, takes, rng.choice([1, 1, 2])))
            if op.startswith(".") and gives in types.SCALARS:
                features.append(writer.apply(op, takes, 1, key=rng.choice(types.SCALARS)))
    return features + [writer.expression(rng.choice(TYPES[:10]), 3) for _ in range(20)]


def nested(rng, across=False):
    """Chains that read other values, lists and their own order. Several share each start."""
    writer = ChainWriter(rng, across)
    features = []
    for op in [op for op in SPELLINGS if op.startswith(".")] * 3:
        takes, gives = rng.choice(instances(rng.choice(signatures_of(op))))
        key = rng.choice(types.SCALARS) if gives in types.SCALARS and rng.random() < 0.2 else None
        features.append(writer.apply(op, takes, rng.choice([1, 2, 2]), key=key))
    features += [writer.rank(2) for _ in range(12 if across else 0)]
    return features + [writer.expression(rng.choice(TYPES[:10]), 3) for _ in range(15)]


def across(rng):
    """Those too, with chains of `candidates` anywhere. A backfill of them needs groups."""
    return nested(rng, across=True)


_AGGREGATES = """count() count() count(amount) count_distinct(category) count_distinct(action) sum(amount)
    sum(float_a) sum(int_a) sum(bool_a) sum(amount*category) mean(amount) mean(int_a) mean(bool_a) min(amount)
    max(amount) min(float_a) max(int_a) min(int_a) max(str_a) min(ts) var(amount) std(amount)
    std(category,ddof=0) first(amount) last(amount) first(action) last(int_a) since_first() since_last()
    median(amount) quantile(amount,0.9) mode(category) decayed_count(1h) decayed_count(7d)
    decayed_sum(amount,1d) decayed_sum(amount,6h) last_k(item,5) last_k(category,3,distinct=true)
    top_k(action,2) group_by(category).count() group_by(action).sum(amount) group_by(item).std(amount)
    approx_count_distinct(item) approx_quantile(amount,0.9) sum(amount*candidate.amount) first_k(item,3)
    largest_k(amount,3) last_k(amount,4,keep_nulls=true)""".split()  # noqa: SIM905


def _siblings(rng):
    """Conditions on one column that differ in a constant or in their operator."""
    actions, categories = [*sorted(set(DOMAINS["action"])), "unseen"], DOMAINS["category"]
    return rng.choice(
        [
            [f"action == {spell(action)}" for action in actions],
            [f"action == {spell(action)}" for action in actions],
            [f"category == {category}" for category in rng.sample(categories, 6)],
            [f"category == {category}" for category in (1, 2.0, 2.5, 99, "null")],
            [f"action != {spell(action)}" for action in actions[:3]],
            [f"action in {spell(rng.sample(actions, 2))}" for _ in range(3)] + ['action == "view"'],
            [f"category {op} {spell(rng.sample([*categories, None], 3))}" for op in ("in", "in", "not in")],
            [f"amount {rng.choice(['>', '>=', '<', '<='])} {limit}" for limit in (-5, 0, 0.5, 20.0)],
            [f"category {op} 3" for op in ("<", "<=", "==", "!=", ">")],
            [f"float_a == {value}" for value in (0.0, 1, 0.5)],
            ["bool_a", "not bool_a", "is_null(bool_a)", "bool_a == true"],
            ["category == candidate.category", "item == candidate.item", "action == candidate.action"],
            ["category == candidate.category", "category != candidate.category", "amount > candidate.amount"],
            ["category == request.category", "action == request.action", "int_a == candidate.float_a"],
            ['action == "click" or category == 2', 'starts_with(action, "k")'],
        ]
    )


def catalog(rng):
    """Sibling filters by nested windows by aggregates, as in production: what the planner fuses."""
    features = []
    for _ in range(3):
        source = rng.choice(["log", "log", "log", "late", "shown", "pair", "log.by(item = candidate.item)"])
        filters = [f".where({condition})" for condition in _siblings(rng)]
        if rng.random() < 0.6:
            filters += [f"{first}.where({second})" for second in _siblings(rng)[:3] for first in filters]
        windows = [f".window({window})" for window in rng.sample(list(WINDOWS), 3)]
        windows.append(rng.choice(["", ".window(1d, offset=1h)", ".window(7d, offset=1d)", ".latest(40)"]))
        aggregates = rng.sample(_AGGREGATES, 5)
        family = [f"{source}{w}{f}.{a}" for w in windows for f in ["", *filters] for a in aggregates]
        features += rng.sample(family, min(len(family), 110))
    numbers = [text for text in features if _is_exact_number(text)]
    for _ in range(40 if numbers else 0):
        template = rng.choice(
            ["{} / {}", "({} + 1.0) / ({} + 20.0)", "{} - {}", "log1p({})", "coalesce({}, 0)"]
        )
        features.append(template.format(rng.choice(numbers), rng.choice(numbers)))
    return features


def _is_exact_number(text):
    return "group_by" not in text and any(f".{name}(" in text for name in ("count", "sum", "mean"))
