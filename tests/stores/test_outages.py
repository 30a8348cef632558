"""A Redis server that stalls, dies, fills up or refuses. These tests start their own."""

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import threading
import time
import traceback
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import f3l
from f3l.stores import feed
from tests.stores.conftest import BOTH_KEYS, configs, event, needs_redis, served

pytestmark = [pytest.mark.slow, needs_redis]

SCRIPT = Path(__file__).parents[2] / ".ci" / "redis"
TEXT = BOTH_KEYS + "\nfeature who = request.user\nfeature safe = fallback(len(mine), -1)"
WITHOUT_EVENTS = {"who": 1, "safe": -1}


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.url = self.run("start")

    def run(self, verb):
        done = subprocess.run([SCRIPT, verb, self.folder], check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def signal(self, number):
        os.kill(int((self.folder / "pid").read_text()), number)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(feed._outages, "_subjects", {})
    server = Server(tmp_path)
    store = f3l.RedisStore(server.url)
    store.define(configs())
    store.append("ads", [event()])
    yield server
    server.run("stop")


def engine_on(url, timeout=20):
    return f3l.Engine(configs(TEXT), store=f3l.RedisStore(url, timeout=timeout))


def test_a_server_that_dies_costs_only_its_features_until_it_is_back(server, caplog):
    engine, unaware = engine_on(server.url), engine_on(server.url)
    healthy = served(engine, strict=True).to_dict()
    served(unaware)
    server.signal(signal.SIGKILL)
    for _ in range(20):
        assert (result := served(engine)).to_dict() == WITHOUT_EVENTS
    assert result.errors["mine"].startswith('source "ads" can\'t be read: Redis at 127.0.0.1:')
    assert [(record.name, record.levelno) for record in caplog.records] == [("f3l.store", logging.WARNING)]
    assert served(engine, events={"ads": [event()]}).to_dict() == healthy
    server.run("start")
    assert served(engine).to_dict() == served(unaware).to_dict() == healthy


def test_a_stalled_server_times_out_and_its_late_answer_goes_to_nobody(server):
    engine = engine_on(server.url, 0.3)
    served(engine)
    server.signal(signal.SIGSTOP)
    try:
        results = [served(engine) for _ in range(2)]  # on an open connection, and then on a new one
    finally:
        server.signal(signal.SIGCONT)
    for result in results:
        assert result.to_dict() == WITHOUT_EVENTS
        assert "did not answer within 0.3 s" in result.errors["mine"]
    assert next(it["mine"] for it in (served(engine, user=2) for _ in range(50)) if it.ready("mine")) == []


def test_the_deadline_holds_for_an_answer_that_trickles_in(server):
    """Each byte comes well within the time-out, so without a deadline the request would succeed."""
    address = urlsplit(server.url)
    is_slow = threading.Event()

    def carry(source, target, may_trickle):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 if may_trickle else 65536):
                target.sendall(data)
                time.sleep(0.02 * (may_trickle and is_slow.is_set()))

    def relay():
        near, far = listener.accept()[0], socket.create_connection((address.hostname, address.port))
        threading.Thread(target=carry, args=(near, far, False), daemon=True).start()
        carry(far, near, True)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        engine = engine_on(server.url.replace(f":{address.port}/", f":{listener.getsockname()[1]}/"), 0.5)
        assert any(served(engine).ready("mine") for _ in range(20))
        is_slow.set()
        assert "did not answer within 0.5 s" in served(engine).errors["mine"]


def test_a_full_server_refuses_appends_and_still_serves(server):
    import redis

    store = f3l.RedisStore(server.url, timeout=20)
    with redis.Redis.from_url(server.url, protocol=2) as client:
        client.config_set("maxmemory", 1)
    with pytest.raises(f3l.StoreError, match="maxmemory"):
        store.append("ads", [event()])
    assert served(f3l.Engine(configs(), store=store))["mine"] == [7]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(server):
    engine = engine_on(server.url)

    def ask(user, mine):
        assert all(served(engine, user)["mine"] == mine for _ in range(100))

    ask(1, [7])
    child = multiprocessing.get_context("fork").Process(target=ask, args=(2, []))
    child.start()
    ask(1, [7])
    child.join()
    assert child.exitcode == 0


def test_no_message_shows_a_password(server, caplog):
    caplog.set_level(logging.DEBUG, "f3l")
    secret, place = "hunter" + "2" * 2, server.url.partition("@")[2]
    store = f3l.RedisStore(f"redis://:{secret}@{place}", timeout=20)
    shown = [repr(store), served(f3l.Engine(configs(), store=store)).errors["mine"], caplog.text]
    assert "invalid username-password" in shown[1]
    with pytest.raises(f3l.StoreError) as raised:
        store.append("ads", [event()])
    shown += traceback.format_exception(raised.value)
    mistyped = [
        "redis://:{0}",
        "redis:/:{0}@{1}",
        "http://:{0}@{1}",
        "redis://:{0}/x@{1}",
        "redis://:a@{0}@{1}",
    ]
    for form in [*mistyped, "redis://:1#{0}@{1}", "redis://{1}?{0}=1", "redis://{1}?db={0}"]:
        with pytest.raises(f3l.InputError) as raised:
            f3l.RedisStore(form.format(secret, place))
        shown += traceback.format_exception(raised.value)
    assert secret not in "".join(shown)
