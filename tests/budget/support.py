"""One busy user and one quiet one, and the features that took requests down."""

import numpy as np

import f3l

SCHEMA = """
request { user: int }
candidate { ad: int, x: float }
source ads(user = request.user) at ts { ts: time, ad: int, value: float }
extern squash(float) -> float version 1
"""
NOW = np.datetime64("2026-11-03T12:00:00", "ns")
SLOW = "len(ads.where(value > candidate.x).group_by(ad).count())"
LARGE = " + ".join(f"len(hash(ads.last_k(ad, 10000), candidate.ad, seed={seed}))" for seed in range(50))


def text_of(**features):
    return SCHEMA + "\n".join(f"feature {name} = {body}" for name, body in features.items())


def build(**features):
    built = f3l.compile_text(text_of(**features))
    assert not built.errors
    return built


def log(count):
    """User 1 has so many events, a second apart and each of its own ad. User 2 has one more."""
    ages = np.arange(1, count + 2)
    return {
        "user": np.where(ages <= count, 1, 2),
        "ts": NOW - ages * np.timedelta64(1, "s"),
        "ad": ages,
        "value": ages.astype(float),
    }


def candidates(count):
    return {"ad": np.arange(count), "x": np.arange(count) / count}


def engine_of(features, budget, events=100, **more):
    more.setdefault("store", f3l.MemoryStore({"ads": log(events)}))
    return f3l.Engine(build(**features).configs.values(), budget=budget, **more)


def ask(engine, user=1, count=3, **more):
    return engine.extract({"user": user}, at=NOW, candidates=candidates(count), **more)
