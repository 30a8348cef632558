"""A case: a change, with all that the gates' verdict on it rests on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from hashlib import blake2b

import msgspec
import sqlalchemy as sa

from f3l.release.records import Policy, as_stored
from f3l.release.storage import models, schema, versions
from f3l.release.storage.models import Reader
from f3l.release.storage.versions import Tagged, Version


class Case(msgspec.Struct, frozen=True, gc=False):
    """The gates run outside any transaction. Their verdict stands only if `basis` is still the same."""

    change: Version
    live: Version | None
    policy: Policy
    lost_tags: tuple[Tagged, ...]  # that the policy names
    readers: tuple[Reader, ...]  # but the pinned ones
    basis: str

    @property
    def feature(self) -> str:
        return self.change.feature

    @property
    def moves_values(self) -> bool:
        return self.live is None or self.live.id != self.change.id

    @property
    def tests(self) -> list[Reader]:
        """The models whose tests must pass."""
        return [model for model in self.readers if model.test and self.moves_values]

    @property
    def models(self) -> tuple[str, ...]:
        return models.following(self.readers)


def read_policy(connection: sa.Connection) -> Policy:
    return msgspec.json.decode(
        connection.execute(sa.select(schema.registry.c.policy)).scalar_one(), type=Policy
    )


def gather(connection: sa.Connection, changes: Sequence[Version]) -> list[Case]:
    if not changes:
        return []
    names = [change.feature for change in changes]
    live = versions.pointed_at(connection, schema.live, names)
    readers = models.readers(connection, names)
    policy = read_policy(connection)
    stored = as_stored(policy)
    known_tags = versions.known_tags(connection, policy.approve + policy.refuse)

    @functools.cache
    def inputs_of(model: str) -> str:
        return _digest(models.served(connection, model))

    cases = []
    for change in changes:
        own = tuple([model for model in readers.get(change.feature, ()) if not model.pinned])
        case = Case(change, live.get(change.feature), policy, versions.lost_tags(change, known_tags), own, "")
        # A test vouches for the model's inputs together: it runs again if another of them moves.
        tested = [inputs_of(model.name) for model in case.tests]
        basis = _digest((case.live and case.live.number, stored, case.lost_tags, own, tested))
        cases.append(msgspec.structs.replace(case, basis=basis))
    return cases


def _digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value), digest_size=16).hexdigest()
