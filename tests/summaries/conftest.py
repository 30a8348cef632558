"""Thresholds so low that small inputs reach tiles, sliding and the limit on variants."""

import f3l
from f3l.plan.scan.summaries import Thresholds
from f3l.stores.feed import cache_of
from tests.properties.conftest import rng, trial  # noqa: F401

LOW = [
    Thresholds(1, 1, 2, 256),
    Thresholds(1, 1, 5, 3),
    Thresholds(8, 3, 16, 256),
    Thresholds(1, 1, 1000, 256),
]


def eager(configs, store, thresholds=LOW[0], **more):
    return f3l.Engine._tuned(configs, store=store, thresholds=thresholds, **more)


def counts(store):
    return cache_of(store).counts()
