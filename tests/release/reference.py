"""A registry of two features in plain Python, which test_stateful.py holds the real one to.

It keeps no verdicts: since its models' tests always say the same, it judges afresh wherever it needs one.
"""

from dataclasses import dataclass, field

PRIVATE, BROKEN = "ads.count(postcode)", "ads.nothing()"


@dataclass(eq=False)
class Release:
    together: bool
    share: float | None
    id: int | None = None
    reverts: list = field(default_factory=list)  # the trials that end when it ships, by feature and release


@dataclass
class Job:
    version: int
    release: Release
    share: float | None  # its release's, or a ramp's
    approved: set
    state: str = "queued"
    asked: set = field(default_factory=set)


@dataclass
class Trial:
    version: int
    release: Release
    share: float
    approved: set


@dataclass
class Feature:
    texts: list = field(default_factory=list)  # of version 1, 2, …
    previous: dict = field(default_factory=dict)  # of each version that went live
    releases: dict = field(default_factory=dict)  # of the same
    held: set = field(default_factory=set)
    live: int | None = None
    job: Job | None = None
    trial: Trial | None = None

    def text(self, version):
        return version and self.texts[version - 1]

    def lift_hold(self, version):
        self.held = {held for held in self.held if self.text(held) != self.text(version)}

    def is_ramping(self):
        return self.job and self.trial and self.job.release is self.trial.release


class Refused(Exception):
    """The operation raises, and changes nothing."""


class Reference:
    def __init__(self):
        self.features = {"a": Feature(), "b": Feature()}
        self.models = {}  # name to (features, test, pins)
        self.pii = None  # or "approve" or "refuse"

    def group(self, name, kind):
        """The features whose "job" or "trial" goes with this one's, itself included."""
        if (own := getattr(self.features[name], kind)) is None:
            return {}
        return {
            other: it
            for other, it in self.features.items()
            if other == name
            or (own.release.together and getattr(getattr(it, kind), "release", None) is own.release)
        }

    def drop_job(self, name):
        for own in self.group(name, "job").values():
            own.job = None

    def end_trial(self, name, hold=False):
        for own in self.group(name, "trial").values():
            own.job = None if own.is_ramping() else own.job
            own.held |= {own.trial.version} if hold else set()
            own.trial = None

    def parts(self, texts, force, together):
        """A call's features, in the sets that share their terms."""
        members, _, heirs = self._succession(texts, force)
        releases = [it.release for _, it, _ in members]
        if together or not heirs or len(set(releases)) < len(releases):
            return [texts]
        return [{name: text} for name, text in texts.items()]

    def _succession(self, texts, force):
        """The changes that go together, the releases that are superseded, and what is repeated of those."""
        sound = {name: text for name, text in texts.items() if text != BROKEN}
        members = [
            (name, it, own.text(it.version) == sound.get(name))
            for name, own in self.features.items()
            for it in (own.trial, None if own.is_ramping() else own.job)
            if it and it.release.together
        ]
        superseded = [it.release for name, it, same in members if name in sound and (force or not same)]
        heirs = {name for name, it, same in members if same and it.release in superseded}
        return members, superseded, heirs

    def submit(self, texts, force, release, left_in):
        """The states of one part's features. `release` takes the terms that they inherit.

        `left_in` has the ID of the release that the registry gave each outcome.
        """
        sound = {name: text for name, text in texts.items() if text != BROKEN}
        members, superseded, heirs = self._succession(texts, force)
        release.together |= bool(heirs)
        if release.together and release.share is None:
            anew = heirs | {name for name, it, same in members if same and isinstance(it, Trial)}
            shares = {name: it.share for name, it, same in members if same and name in anew}
            release.share = min([it for it in shares.values() if it is not None], default=None)

        states = {name: self._triage(name, text, force, superseded) for name, text in sound.items()}
        if release.together and "queued" in states.values():
            states = {name: "queued" if state == "trial" else state for name, state in states.items()}
        states |= dict.fromkeys(texts.keys() - sound.keys(), "rejected")
        changes = [name for name in states if states[name] == "queued"]
        reverted = [name for name in states if states[name] == "unchanged" and self.features[name].trial]
        if release.together and {"rejected", "held"} & set(states.values()):
            return states | dict.fromkeys(changes + reverted, "rejected")

        numbers = {name: self._number(self.features[name], texts[name]) for name in changes}
        if release.together and changes:
            release.reverts = [(name, self.features[name].trial.release) for name in reverted]
        else:
            for name in reverted:
                self.end_trial(name)
        same = {
            name: job for name in changes if (job := self.features[name].job) and job.version == numbers[name]
        }
        for name, job in same.items():
            old = job.release
            if (
                old.together > release.together
                and old not in superseded
                and release.share not in (None, old.share)
            ):
                old.share = release.share
                for own in self.group(name, "job").values():
                    own.job.share, own.job.state = release.share, "queued"
        left = {
            name
            for name, job in same.items()
            if job.release not in superseded and self._is_left(name, job, release, left_in[name])
        }
        if release.together and (len(left) < len(changes) or len({same[it].release for it in left}) > 1):
            left = set()
        if any(trial not in same[name].release.reverts for name in left for trial in release.reverts):
            left = set()
        for name in sound.keys() - left:
            if name in changes or not self.features[name].is_ramping():
                self.drop_job(name)
        for name in changes:
            own = self.features[name]
            own.job = own.job or Job(
                numbers[name], release, release.share, same[name].approved if name in same else set()
            )
            states[name] = own.job.state
        return states

    def _triage(self, name, text, force, superseded):
        own = self.features[name]
        if text == own.text(own.live):
            return "unchanged"
        is_pending = own.job and not own.is_ramping() and text == own.text(own.job.version)
        if (
            own.trial
            and not (is_pending and own.job.release.together)
            and text == own.text(own.trial.version)
            and not force
            and own.trial.release not in superseded
        ):
            return "trial"
        return "held" if not force and not is_pending and text in map(own.text, own.held) else "queued"

    @staticmethod
    def _number(own, text):
        last = len(own.texts)
        if own.texts[-1:] != [text] or last in own.previous or (own.trial and own.trial.version == last):
            own.texts.append(text)
        return len(own.texts)

    def _is_left(self, name, job, release, left_in):
        old = job.release
        if (old.together, old.share) != (release.together, release.share):
            return old.together >= release.together and release.share in (None, old.share)
        if job.state == "waiting" and left_in == old.id:
            assert (
                self._asks(name, job.version) == job.asked
            )  # it may skip only gates that would say the same
            return True
        return False

    def _asks(self, name, version):
        """What needs approval, or None where a gate fails."""
        own = self.features[name]
        text = own.text(version)
        tests = {
            model: test for model, (reads, test, pins) in self.models.items() if name in reads and not pins
        }
        tests = {} if text == own.text(own.live) else tests
        if (text == PRIVATE and self.pii == "refuse") or "false" in tests.values():
            return None
        is_private = self.pii and PRIVATE in (text, own.text(own.live))
        return {model for model, test in tests.items() if test is None} | ({"pii"} if is_private else set())

    def judge(self, name):
        """The states of the feature's job and its companions."""
        group = self.group(name, "job")
        for member, own in group.items():
            own.job.asked = self._asks(member, own.job.version)
        if any(own.job.asked is None for own in group.values()):
            self.drop_job(name)
            return dict.fromkeys(group, "rejected")
        if any(own.job.asked - own.job.approved for own in group.values()):
            for own in group.values():
                own.job.state = "waiting"
            return dict.fromkeys(group, "waiting")
        passed = {member: own.job for member, own in group.items()}
        self.drop_job(name)
        for member in passed:
            self.end_trial(member)
        for member, own in self.features.items():
            if own.trial and (member, own.trial.release) in passed[name].release.reverts:
                self.end_trial(member)
        return {member: self._ship(group[member], job) for member, job in passed.items()}

    @staticmethod
    def _ship(own, job):
        own.lift_hold(job.version)
        if own.live and job.share is not None and job.share < 1:
            own.trial = Trial(job.version, job.release, job.share, job.asked)
            return "trial"
        own.previous[job.version], own.releases[job.version], own.live = own.live, job.release, job.version
        return "live"

    def approve(self, name):
        job = self.features[name].job
        if not job or job.state != "waiting" or not job.asked - job.approved:
            raise Refused
        job.approved = job.approved | job.asked
        return self.judge(name)[name]

    def has_newer_change(self, name):
        return any(own.job and not own.is_ramping() for own in self.group(name, "trial").values())

    def ramp(self, name, share):
        if not (group := self.group(name, "trial")):
            raise Refused
        newer = {member: None if own.is_ramping() else own.job for member, own in group.items()}
        if share <= group[name].trial.share:
            for member, own in group.items():
                own.trial.share, own.job = share, newer[member]
            return "trial"
        for own in group.values():
            own.job = Job(own.trial.version, own.trial.release, share, own.trial.approved)
        state = self.judge(name)[name]
        for member, own in group.items():
            assert not newer[member] or state in ("trial", "live")
            own.job = newer[member] or own.job
        return state

    def is_read(self, name):
        return any(name in reads for reads, _, _ in self.models.values())

    def _can_move(self, name, target):
        own = self.features[name]
        is_refused = self.pii == "refuse" and own.text(target) == PRIVATE != own.text(own.live)
        return not is_refused and (target is not None or not self.is_read(name))

    def _move(self, name, target):
        own = self.features[name]
        version = own.live
        while version and version > (target or 0):
            own.held.add(version)
            version = own.previous[version]
        self.drop_job(name)
        self.end_trial(name)
        own.live = target
        own.lift_hold(target)

    def rollback(self, name, to):
        own = self.features[name]
        if to not in own.previous if to else own.live is None:
            raise Refused
        if to == own.live or (own.trial and not to):
            self.end_trial(name, hold=True)
            self.drop_job(name)
        elif not to and own.releases[own.live].together:
            targets = self._targets(own.releases[own.live])
            if not all(self._can_move(*it) for it in targets.items()):
                raise Refused
            self.rollback_release(own.releases[own.live])
        elif self._can_move(name, target := to or own.previous[own.live]):
            self.end_trial(name, hold=True)
            self._move(name, target)
        else:
            raise Refused

    def _targets(self, release):
        return {
            name: own.previous[own.live]
            for name, own in self.features.items()
            if own.releases.get(own.live) is release
        }

    def rollback_release(self, release):
        for name, own in self.features.items():
            if own.job and own.job.release is release:
                self.drop_job(name)
            if own.trial and own.trial.release is release:
                self.end_trial(name, hold=True)
        targets = self._targets(release)
        movable = {name: target for name, target in targets.items() if self._can_move(name, target)}
        for name, target in movable.items() if movable == targets or not release.together else ():
            self._move(name, target)

    def retire(self, name):
        own = self.features[name]
        if not (own.live or own.job) or self.is_read(name):
            raise Refused
        self.drop_job(name)
        self.end_trial(name)
        own.live = None

    def remove_model(self, name):
        if not self.models.pop(name, None):
            raise Refused
