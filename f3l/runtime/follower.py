"""Keeps an engine on what a registry serves."""

from __future__ import annotations

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import msgspec

from f3l.base.errors import ConfigError, InputError
from f3l.base.forks import after_fork
from f3l.base.turns import free_in_turns, in_turns
from f3l.base.words import first_line, show
from f3l.graph.config import FeatureConfig
from f3l.runtime.catalog import Unavailable

E = TypeVar("E")

_log = logging.getLogger("f3l.registry")


class Listed(msgspec.Struct, frozen=True, gc=False):
    """The version of a feature that is to be served."""

    name: str
    version: int
    id: str
    type: str
    per_candidate: bool


class Listing(NamedTuple):
    """What a registry serves at one moment, in output order, and the stored texts of what was not known."""

    stamp: str
    listed: list[Listed]
    texts: dict[str, bytes]


@runtime_checkable
class Followed(Protocol):
    """All that an engine needs of a registry."""

    def _stamp(self) -> str:
        """Differs once anything that is served may have changed. One tiny query."""

    def _listing(
        self, model: str | None, features: Sequence[str] | None, known: Mapping[Listed, object]
    ) -> Listing:
        """What is live, or what a model gets. Of `features`, those that are absent are left out."""


def stamp_of(registry: Followed) -> str:
    return registry._stamp()  # noqa: SLF001


def listing_of(
    registry: Followed, model: str | None, features: Sequence[str] | None, known: Mapping[Listed, object]
) -> Listing:
    return registry._listing(model, features, known)  # noqa: SLF001


def load_stored(name: str, id_: str, text: bytes) -> FeatureConfig:
    """Raises `ConfigError` unless the text is sound, and is the config that its row names."""
    config = FeatureConfig.from_json(text)
    if config.name != name or config.id != id_:
        raise ConfigError("the config is damaged: it is not the one that was released")
    return config


class Follower:
    """Loads an engine's plan now, and again on `refresh` or every `watch` seconds.

    `configs` has those that are served. `version` counts the plans loaded, `loaded_at` is the last one's
    epoch time, and `failures` counts the refreshes that left the plan as it was because of an error.
    """

    def __init__(
        self,
        engine: E,
        serve: Callable[[E, Iterable[FeatureConfig], list[str], Mapping[str, Unavailable]], None],
        registry: Followed,
        model: str | None,
        features: list[str] | None,
        watch: float | None,
    ) -> None:
        """`serve` swaps the engine's features. The engine is held weakly, and its end ends the watch."""
        if not isinstance(registry, Followed):
            raise InputError(f"registry must be an f3l.Registry, not {type(registry).__name__}")
        is_number = isinstance(watch, int | float) and type(watch) is not bool
        if watch is not None and not (is_number and 0 < watch <= threading.TIMEOUT_MAX):
            raise InputError(f"watch is a number of seconds above 0, not {show(watch)}")
        if features and len({name for name in features if isinstance(name, str)}) < len(features):
            raise InputError("features must be a list of names, each of them once")
        self.version = 0
        self.loaded_at = 0.0
        self.failures = 0
        self.registry = registry
        self.model = model
        self._features = features
        self._watch = watch
        self._stamp: str | None = None
        self.configs: dict[Listed, FeatureConfig] = {}
        self._listed: dict[str, Listed] = {}
        self._plan: object = None  # equal for equal plans
        self._engine = weakref.ref(engine)
        self._serve = serve
        self._lock = threading.Lock()
        self._is_loading = False
        self.refresh()
        after_fork(self, Follower._resume_in_child)
        self._start()

    def refresh(self) -> bool:
        """Whether the plan changed. On an error, the last plan keeps serving."""
        with self._lock:
            try:
                self._is_loading = stamp_of(self.registry) != self._stamp
                return self._is_loading and self._load()
            except Exception:
                self.failures += 1
                raise
            finally:
                self._is_loading = False

    def _load(self) -> bool:
        listing = listing_of(self.registry, self.model, self._features, self.configs)
        listed = {entry.name: entry for entry in listing.listed}
        configs: dict[Listed, FeatureConfig] = {}
        unavailable: dict[str, Unavailable] = {}
        for entry in in_turns(listing.listed):
            try:
                known = self.configs.get(entry)
                configs[entry] = known or load_stored(entry.name, entry.id, listing.texts[entry.name])
            except ConfigError as error:
                cause = f"version {entry.version} in the registry can't be loaded: {error}"
                unavailable[entry.name] = Unavailable(entry.type, entry.per_candidate, cause)
        for name in self._features or ():
            if name not in listed:  # one that was asked for by name keeps its column when it is withdrawn
                if name not in self._listed:
                    raise InputError(f"there is no feature {show(name)} to serve: {self._absence()}")
                entry = listed[name] = self._listed[name]
                unavailable[name] = Unavailable(entry.type, entry.per_candidate, self._absence())

        order = self._features or list(listed)
        plan = [
            (name, listed[name].id, name in unavailable and unavailable[name].cause)
            for name in in_turns(order)
        ]
        changed = plan != self._plan
        if changed and (engine := self._engine()) is not None:
            self._serve(engine, configs.values(), order, unavailable)
            self.version += 1
            self.loaded_at = time.time()
            _log.info("serving plan %d, of %d features", self.version, len(order))
            for name, failed in unavailable.items():
                _log.warning("%s is not ready: %s", show(name), failed.cause)
        spent = [self.configs, self._listed, self._plan, listing]
        self._stamp, self.configs, self._listed, self._plan = listing.stamp, configs, listed, plan
        del listing
        free_in_turns(spent)
        return changed

    def _absence(self) -> str:
        return "it is not live" if self.model is None else f"the model {show(self.model)} does not read it"

    def _start(self) -> None:
        if self._watch is not None and (engine := self._engine()) is not None:
            ended = threading.Event()
            self._end = weakref.finalize(engine, ended.set)
            threading.Thread(target=self._keep_watching, args=[ended], name="f3l-watch", daemon=True).start()

    def _keep_watching(self, ended: threading.Event) -> None:
        last_failure = None
        while not ended.wait(self._watch):
            failure = None
            try:
                self.refresh()
            except Exception as error:  # whatever it is, the next attempt may succeed
                failure = first_line(error)
            if failure and failure != last_failure:
                _log.warning("still serving plan %d, since a refresh failed: %s", self.version, failure)
            elif last_failure and not failure:
                _log.info("the registry can be read again")
            last_failure = failure

    def _resume_in_child(self) -> None:
        self._lock = threading.Lock()
        if self._is_loading:  # the engine may have the old plan or the new, so the next refresh swaps
            self._stamp = self._plan = None
            self._is_loading = False
        if self._watch is not None:
            self._end.detach()
            self._start()
