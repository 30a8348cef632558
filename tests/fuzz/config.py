"""Loading gives a config that loads again, or `ConfigError`, whatever the bytes."""

import json

import atheris

with atheris.instrument_imports(include=["f3l"]):
    from f3l.base.errors import ConfigError
    from f3l.graph import config as stored_form
    from f3l.graph.ops import OPS

import f3l
from tests.fuzz.run import TESTS, fuzz
from tests.graph.sealing import sealed


def check(data):
    load(data)
    # Nearly every mutation breaks an ID. With the IDs mended, it reaches the checks behind theirs.
    try:
        mended = sealed(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    load(mended)


def load(data):
    stored_form._checked.clear()
    try:
        config = f3l.FeatureConfig.from_json(data)
    except ConfigError as error:
        assert str(error).isprintable()
    else:
        stored_form._checked.clear()
        assert f3l.FeatureConfig.from_json(config.to_json()) == config


def with_short_ids(text):
    """So that one changed byte can point an input at another node."""
    for number, node in enumerate(json.loads(text)["nodes"]):
        text = text.replace(node["id"], chr(ord("a") + number))
    return text


if __name__ == "__main__":
    texts = [config.to_json() for config in f3l.compile(TESTS / "golden" / "ids.f3").configs.values()]
    names = [*OPS, "int", "float", "str", "bool", "time(ms)", "null", "list[null]", "map[str, int]", "events"]
    words = [*map(json.dumps, names), "null", "true", "[]", "-0.0", "1e999", "9223372036854775808", r"\ud800"]
    fuzz(check, [*texts, *map(with_short_ids, texts)], words)
