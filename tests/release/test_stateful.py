"""Drives a registry and a simple reference through the same operations."""

import contextlib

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
from tests.release.reference import BROKEN, PRIVATE, Reference, Refused, Release
from tests.release.support import build, check_consistent, count, sql, states, trials_in
from tests.scale import SCALE

pytestmark = pytest.mark.slow

SOUND = [count(1), count(2), count(3), PRIVATE]
IDS = {text: build(x=text).configs["x"].id for text in SOUND}
NAMES = st.sampled_from(["a", "b"])
SHARES = st.sampled_from([None, 0.0, 0.5])


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.registry = f3l.Registry(location)
        self.reference = Reference()
        self.releases = []

    def teardown(self):
        check_consistent(self.registry)
        self.registry.close()

    def attempt(self, operation, *arguments):
        """Both refuse it, or neither does."""
        try:
            state = getattr(self.reference, operation)(*arguments)
        except Refused:
            with pytest.raises(f3l.Error):
                getattr(self.registry, operation)(*arguments)
        else:
            outcome = getattr(self.registry, operation)(*arguments)
            assert state is None or outcome.state == state

    def jobs(self, state="waiting"):
        return [name for name, own in self.reference.features.items() if own.job and own.job.state == state]

    def trials(self):
        return {name: own.trial for name, own in self.reference.features.items() if own.trial}

    def judge(self, names):
        judged = {}
        for name in names:
            judged |= self.reference.judge(name) if name in self.jobs("queued") else {}
        return judged

    @initialize(pii=st.sampled_from(["approve", None]), test=st.sampled_from([None, "true"]))
    def start(self, pii, test):
        self.set_policy(pii)
        self.release({"a": count(1), "b": count(1)})
        self.add_model("m", ["a"], test, pin=False)

    @rule(
        texts=st.dictionaries(NAMES, st.sampled_from([*SOUND, BROKEN]), min_size=1),
        force=st.booleans(),
        wait=st.booleans(),
        together=st.booleans(),
        share=SHARES,
    )
    def release(self, texts, force=False, wait=True, together=False, share=None):
        [(newest,)] = sql(self.registry, "SELECT coalesce(max(id), 0) FROM f3l_releases")
        outcomes = self.registry.release(
            build(**texts), force=texts if force else (), wait=wait, together=together, share=share
        )
        left_in, expected = {name: it.release for name, it in outcomes.items()}, {}
        for part in self.reference.parts(texts, force, together):
            release = Release(together, share)
            # What does not compile is recorded apart from the changes that inherit their terms.
            names = [name for name in part if part[name] != BROKEN] + list(part)
            if opened := [left_in[name] for name in names if (left_in[name] or 0) > newest]:
                release.id = opened[0]
                self.releases.append(release)
            expected |= self.reference.submit(part, force, release, left_in)
        queued = [name for name in texts if expected[name] == "queued"]
        assert [outcomes[name].version for name in queued] == [
            self.reference.features[name].job.version for name in queued
        ]
        expected |= self.judge(queued if wait else ())
        assert states(outcomes) == {name: expected[name] for name in texts}

    @rule(name=NAMES, text=st.sampled_from(SOUND), share=SHARES)
    def release_one(self, name, text, share):
        self.release({name: text}, share=share)

    @rule(a=st.sampled_from(SOUND), b=st.sampled_from(SOUND), share=SHARES)
    def release_together(self, a, b, share):
        self.release({"a": a, "b": b}, force=True, together=True, share=share)

    @rule()
    def work(self):
        assert states(self.registry.work()) == self.judge(self.jobs("queued"))

    @precondition(jobs)
    @rule(name=NAMES)
    def approve(self, name):
        self.attempt("approve", name)

    @precondition(trials)
    @rule(name=NAMES, share=st.sampled_from([0.0, 0.25, 0.75, 1.0]))
    def ramp(self, name, share):
        if not self.reference.has_newer_change(name):
            self.attempt("ramp", name, share)
            return
        try:
            outcome = self.registry.ramp(name, share)
        except f3l.RegistryError as error:  # only the registry knows whether its verdict is out of date
            if "while a newer change" not in str(error) or share <= self.trials()[name].share:
                raise
        else:
            assert outcome.state == self.reference.ramp(name, share)

    @rule(name=NAMES, to=st.none() | st.integers(1, 4))
    def rollback(self, name, to):
        self.attempt("rollback", name, to)

    @rule(age=st.integers(1, 3))
    def rollback_release(self, age):
        release = self.releases[-age:][0]
        self.reference.rollback_release(release)
        self.registry.rollback_release(release.id)

    @rule(name=NAMES)
    def retire(self, name):
        self.attempt("retire", name)

    @rule(
        name=st.sampled_from(["m", "n"]),
        reads=st.lists(NAMES, min_size=1, unique=True),
        test=st.sampled_from([None, "true", "false"]),
        pin=st.booleans(),
    )
    def add_model(self, name, reads, test, pin):
        live = [self.reference.features[feature].live for feature in reads]
        with contextlib.nullcontext() if all(live) else pytest.raises(f3l.Error):
            self.registry.add_model(name, reads, test=test and [test], pin=pin)
            self.reference.models[name] = (reads, test, live if pin else None)

    @rule(name=st.sampled_from(["m", "n"]))
    def remove_model(self, name):
        self.attempt("remove_model", name)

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
        assert jobs == {name: own.job.state for name, own in features.items() if own.job}
        assert trials_in(self.registry) == {
            name: (it.version, it.share) for name, it in self.trials().items()
        }


def test_the_registry_does_what_the_reference_does(new_location):
    limits = settings(max_examples=12 * SCALE, stateful_step_count=35)
    run_state_machine_as_test(lambda: Machine(new_location()), settings=limits)
