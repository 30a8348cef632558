"""What an engine's registry knows besides the plan: models, versions and history."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from f3l.base.errors import ConfigError
from f3l.graph.config import FeatureConfig
from f3l.release import overview
from f3l.release.registry import Registry, queue_of
from f3l.runtime.engine import Engine, catalog_of, follower_of
from f3l.runtime.follower import listing_of, load_listed


class Consumer(NamedTuple):
    """A model, with the versions that it is served. A damaged one has no config."""

    features: tuple[str, ...]
    configs: list[FeatureConfig]
    pinned: bool


def registry_of(engine: Engine) -> Registry | None:
    follower = follower_of(engine)
    registry = follower and follower.registry
    return registry if isinstance(registry, Registry) else None


def versions_of(engine: Engine) -> dict[str, int]:
    """Those that the engine serves."""
    return catalog_of(engine).versions_served()


def consumers_of(engine: Engine) -> dict[str, Consumer]:
    """The registry's models, or the one that the engine serves. None without a registry."""
    follower, registry = follower_of(engine), registry_of(engine)
    if follower is None or registry is None:
        return {}
    known, consumers = dict(follower.configs), {}
    for name, model in registry.models().items():
        if follower.model in (None, name):
            listing = listing_of(registry, name, None, known)
            for entry in listing.listed:
                if entry not in known:
                    with contextlib.suppress(ConfigError):  # not ready, whatever its inputs do
                        known[entry] = load_listed(entry, listing.texts[entry.name])
            configs = [known[entry] for entry in listing.listed if entry in known]
            consumers[name] = Consumer(model.features, configs, model.pins is not None)
    return consumers


def trials_of(engine: Engine) -> dict[str, tuple[overview.Trial, list[str]]]:
    """The registry's trials, each with how it differs from the live version."""
    if (registry := registry_of(engine)) is None:
        return {}
    with queue_of(registry).db.read() as connection:
        found = overview.trials_of(connection, None)
        return {name: (found[name], lines) for name, lines in overview.trial_lines(connection, found).items()}
