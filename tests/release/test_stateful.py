"""Drives a registry and a simple reference through the same operations."""

from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import f3l
from tests.release.support import build, check_consistent, count, sql
from tests.scale import SCALE

pytestmark = pytest.mark.slow

PRIVATE, BROKEN = "ads.count(postcode)", "ads.nothing()"
SOUND = [count(1), count(2), count(3), PRIVATE]
IDS = {text: build(x=text).configs["x"].id for text in SOUND}
NAMES = st.sampled_from(["a", "b"])


@dataclass
class Feature:
    texts: list = field(default_factory=list)  # of version 1, 2, …
    previous: dict = field(default_factory=dict)  # of each version that shipped
    held: set = field(default_factory=set)
    live: int | None = None
    job: str | None = None  # "queued" or "waiting", for the newest version
    asked: set = field(default_factory=set)
    approved: set = field(default_factory=set)

    def text(self, version):
        return version and self.texts[version - 1]

    def make_live(self, version):
        self.live, self.job = version, None
        self.held = {held for held in self.held if self.text(held) != self.text(version)}


class Reference:
    def __init__(self):
        self.features = {"a": Feature(), "b": Feature()}
        self.models = {}  # name to (features, test, pins)
        self.pii = None  # or "approve" or "refuse"

    def submit(self, name, text, force):
        own = self.features[name]
        if text == BROKEN:
            return "rejected"
        is_newest = own.texts[-1:] == [text]
        if text == own.text(own.live):
            own.job = None
            return "unchanged"
        if not (own.job and is_newest):
            if not force and text in map(own.text, own.held):
                own.job = None
                return "held"
            if not is_newest or len(own.texts) in own.previous:
                own.texts.append(text)
            own.approved = set()
        own.job = "queued"
        return "queued"

    def judge(self, name):
        own = self.features[name]
        text = own.texts[-1]
        tests = {
            model: test for model, (reads, test, pins) in self.models.items() if name in reads and not pins
        }
        if (text == PRIVATE and self.pii == "refuse") or "false" in tests.values():
            own.job = None
            return "rejected"
        own.asked = {model for model, test in tests.items() if test is None}
        if self.pii and PRIVATE in (text, own.text(own.live)):
            own.asked.add("pii")
        if own.asked - own.approved:
            own.job = "waiting"
            return "waiting"
        own.previous[len(own.texts)] = own.live
        own.make_live(len(own.texts))
        return "live"

    def is_read(self, name):
        return any(name in reads for reads, _, _ in self.models.values())

    def rollback(self, name, to):
        """Whether it is allowed."""
        own = self.features[name]
        if to not in own.previous if to else own.live is None:
            return False
        target = to or own.previous[own.live]
        if target is None and self.is_read(name):
            return False
        if self.pii == "refuse" and own.text(target) == PRIVATE != own.text(own.live):
            return False
        version = own.live
        while version and version > (target or 0):
            own.held.add(version)
            version = own.previous[version]
        own.make_live(target)
        return True


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.registry = f3l.Registry(location)
        self.reference = Reference()

    def teardown(self):
        check_consistent(self.registry)
        self.registry.close()

    def attempt(self, allowed, operation, *arguments, **options):
        if allowed:
            return operation(*arguments, **options)
        with pytest.raises(f3l.Error):
            operation(*arguments, **options)

    def waiting(self):
        return [name for name, own in self.reference.features.items() if own.job == "waiting"]

    @initialize(pii=st.sampled_from(["approve", None]))
    def start(self, pii):
        self.set_policy(pii)
        self.release({"a": count(1), "b": count(1)}, force=False, wait=True)
        self.add_model("m", ["a"], None, pin=False)

    @rule(
        texts=st.dictionaries(NAMES, st.sampled_from([*SOUND, BROKEN]), min_size=1),
        force=st.booleans(),
        wait=st.booleans(),
    )
    def release(self, texts, force, wait):
        outcomes = self.registry.release(build(**texts), force=texts if force else (), wait=wait)
        for name, text in texts.items():
            own = self.reference.features[name]
            was_waiting = own.job == "waiting" and own.texts[-1] == text
            state = self.reference.submit(name, text, force)
            if was_waiting and not wait and outcomes[name].state == "waiting":
                # It may skip the gates, but only where they would say the same.
                assert self.reference.judge(name) == "waiting"
                continue
            if state == "queued":
                assert outcomes[name].version == len(own.texts)
                state = self.reference.judge(name) if wait else state
            assert outcomes[name].state == state

    @rule(name=NAMES, text=st.sampled_from(SOUND))
    def release_one(self, name, text):
        self.release({name: text}, force=False, wait=True)

    @rule()
    def work(self):
        queued = [name for name, own in self.reference.features.items() if own.job == "queued"]
        expected = {name: self.reference.judge(name) for name in queued}
        assert {name: outcome.state for name, outcome in self.registry.work().items()} == expected

    @precondition(waiting)
    @rule(name=NAMES)
    def approve(self, name):
        own = self.reference.features[name]
        if outcome := self.attempt(own.job == "waiting", self.registry.approve, name):
            own.approved |= own.asked
            assert outcome.state == self.reference.judge(name)

    @rule(name=NAMES, to=st.none() | st.integers(1, 4))
    def rollback(self, name, to):
        self.attempt(self.reference.rollback(name, to), self.registry.rollback, name, to)

    @rule(name=NAMES)
    def retire(self, name):
        own = self.reference.features[name]
        if self.attempt(
            (own.live or own.job) and not self.reference.is_read(name), self.registry.retire, name
        ):
            own.live = own.job = None

    @rule(
        name=st.sampled_from(["m", "n"]),
        reads=st.lists(NAMES, min_size=1, unique=True),
        test=st.sampled_from([None, "true", "false"]),
        pin=st.booleans(),
    )
    def add_model(self, name, reads, test, pin):
        live = [self.reference.features[feature].live for feature in reads]
        if self.attempt(all(live), self.registry.add_model, name, reads, test=test and [test], pin=pin):
            self.reference.models[name] = (reads, test, live if pin else None)

    @rule(name=st.sampled_from(["m", "n"]))
    def remove_model(self, name):
        self.attempt(self.reference.models.pop(name, None), self.registry.remove_model, name)

    @rule(pii=st.sampled_from([None, "approve", "refuse"]))
    def set_policy(self, pii):
        self.registry.set_policy(approve=["pii"] * (pii == "approve"), refuse=["pii"] * (pii == "refuse"))
        self.reference.pii = pii

    @invariant()
    def serves_and_queues_the_same(self):
        features = self.reference.features

        def served(model):
            return [
                (entry.name, entry.version, entry.id)
                for entry in self.registry._listing(model, None, {}).listed
            ]

        def expected(names, pins=None):
            versions = pins or [features[name].live for name in names]
            return [
                (name, v, IDS[features[name].text(v)]) for name, v in zip(names, versions, strict=True) if v
            ]

        assert served(None) == expected(features)
        for model, (reads, _, pins) in self.reference.models.items():
            assert served(model) == expected(reads, pins)
        jobs = dict(sql(self.registry, "SELECT feature, state FROM f3l_jobs"))
        assert jobs == {name: own.job for name, own in features.items() if own.job}


def test_the_registry_does_what_the_reference_does(new_location):
    limits = settings(max_examples=12 * SCALE, stateful_step_count=35)
    run_state_machine_as_test(lambda: Machine(new_location()), settings=limits)
