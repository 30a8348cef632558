"""What a store's URL asks of the Redis client. It needs no server, so it also runs on the oldest client."""

import pytest

from f3l.stores.redis.connection import Link

pytest.importorskip("redis")


@pytest.mark.parametrize(
    ("options", "is_checked"),
    [
        ("", True),
        ("?ssl_cert_reqs=optional", True),
        ("?ssl_check_hostname=false", False),
        ("?ssl_cert_reqs=none", False),
    ],
)
def test_tls_checks_the_name_of_every_node_unless_the_url_says_otherwise(options, is_checked):
    seed = Link(f"rediss://localhost{options}")
    for link in seed, seed.beside("127.0.0.1", 7000):
        assert link._kind(**link._settings).check_hostname is is_checked
