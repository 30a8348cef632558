"""A twin for each aggregate.

It takes the events' values and ages (in nanoseconds), newest first, then the parameters by name.
Events with a null value are left out beforehand, but for those in `KEEP_NULLS`.
"""

from collections import Counter

from tests.plain.sketches import coarse_quantile, estimate_of_distinct
from tests.plain.sums import decayed, deviation, total, variance
from tests.plain.values import tidy

KEEP_NULLS = (".newest", ".last_k_with_nulls")


def quantile(values, q):
    if not values:
        return None
    x = sorted(values)
    i, f = divmod(q * (len(x) - 1), 1)
    i = int(i)
    return x[i] if f == 0 or x[i] == x[i + 1] else x[i] + (x[i + 1] - x[i]) * f


def by_frequency(values):
    counts = Counter(values)
    return sorted(counts, key=lambda value: (-counts[value], value))


def head(values):
    return values[0] if values else None


def by_item(lists, function):
    if len(set(map(len, lists))) != 1:
        return None
    return [tidy(function([x for x in items if x is not None])) for items in zip(*lists, strict=True)]


def sum_(values):
    """Of nothing it is the int 0, which the caller makes 0.0 for floats and null for lists."""
    if isinstance(head(values), list):
        return by_item(values, total)
    return total(values) if isinstance(head(values), float) else sum(values)


def mean(values):
    if isinstance(head(values), list):
        return by_item(values, mean)
    return total(values) / len(values) if values else None


AGGREGATES = {
    ".count": lambda values, _: len(values),
    ".count_distinct": lambda values, _: len(set(values)),
    ".approx_count_distinct": lambda values, _: estimate_of_distinct(values),
    ".sum": lambda values, _: sum_(values),
    ".mean": lambda values, _: mean(values),
    ".min": lambda values, _: min(values, default=None),
    ".max": lambda values, _: max(values, default=None),
    ".var": lambda values, _, ddof: variance(values, ddof),
    ".std": lambda values, _, ddof: deviation(values, ddof),
    ".median": lambda values, _: quantile(values, 0.5),
    ".quantile": lambda values, _, q: quantile(values, q),
    ".approx_quantile": lambda values, _, q: coarse_quantile(values, q),
    ".first": lambda values, _: head(values[::-1]),
    ".last": lambda values, _: head(values),
    ".newest": lambda values, _: head(values),
    ".mode": lambda values, _: head(by_frequency(values)),
    ".since_first": lambda _, ages: float(ages[-1]) / 1e9 if ages else None,
    ".since_last": lambda _, ages: float(ages[0]) / 1e9 if ages else None,
    ".decayed_count": decayed,
    ".decayed_sum": decayed,
    ".last_k": lambda values, _, k, distinct: (list(dict.fromkeys(values)) if distinct else values)[:k],
    ".last_k_with_nulls": lambda values, _, k: values[:k],
    ".first_k": lambda values, _, k: values[::-1][:k],
    ".largest_k": lambda values, _, k: sorted(values, reverse=True)[:k],
    ".top_k": lambda values, _, k: by_frequency(values)[:k],
}
