"""Where a registry is. No password leaves this module but inside `Address.url`."""

from __future__ import annotations

import os
import re
import urllib.parse
from dataclasses import dataclass, field

import sqlalchemy as sa

from f3l.base.errors import InputError
from f3l.base.words import printable

_FORMS = "a registry is a file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
_POSTGRES = ("postgresql", "postgres", "postgresql+psycopg")
_MISTYPED_URL = re.compile(r"://|^[\w+]{2,}:.*@|password\s*=|^postgres\w*\W.*:.*@", re.IGNORECASE | re.DOTALL)
_URL = re.compile(r"([\w+]+://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)  # its hosts are in the middle
_PLACE = re.compile(r"(?P<host>\[[^\]]+\]|[^:]*)(?::(?P<port>[0-9]{0,5}))?")


@dataclass(frozen=True)
class Address:
    """An absolute `path` for SQLite, or a `url` for PostgreSQL. `label` is fit for any message."""

    label: str
    path: str | None = None
    url: sa.URL | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def parse(given: str | os.PathLike[str]) -> Address:
    """No message repeats what was given, since a mistyped URL still holds its password."""
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or text in ("", ":memory:") or "\0" in text:
        raise InputError(_FORMS)
    if text.partition("://")[0] in _POSTGRES and "://" in text:
        return _postgres(text)
    if text.startswith("sqlite:///"):
        return parse(text.removeprefix("sqlite:///"))
    if _MISTYPED_URL.search(text):
        raise InputError(_FORMS)
    return Address(text, path=os.path.abspath(os.path.expanduser(text)))


def _postgres(text: str) -> Address:
    # With a second @, or one in the query, part of the password or of the query would be taken for the host.
    if text.count("@") > 1 or re.search(r"password=[^&]*@|:\d+/[^@]*\?[^@]*=[^@]*@", text):
        raise InputError(f"{_FORMS}; write an @ in a name or a password as %40")
    parts = _URL.fullmatch(text)
    assert parts is not None
    start, places, rest = parts.groups()
    found = [_PLACE.fullmatch(place) for place in places.split(",")]
    hosts = [urllib.parse.unquote(it["host"].strip("[]")) for it in found if it]
    ports = [it["port"] or "" for it in found if it]
    if len(hosts) < len(found) or not all(0 < int(port) < 1 << 16 for port in ports if port):
        raise InputError(f"{_FORMS}; a port is a number up to 65535, and commas part several HOST:PORT")
    url = sa.make_url(start + rest)
    user = f"{_quoted(url.username)}@" if url.username else ""
    label = printable(f"postgresql://{user}{places}{'' if url.database is None else '/'}{url.database or ''}")
    if len(hosts) == 1:
        url = url.set(host=hosts[0] or None, port=int(ports[0]) if ports[0] else None)
    elif "host" not in url.query:  # SQLAlchemy takes several hosts only there
        ports = ",".join(url.normalized_query.get("port", ports)).split(",")  # the query overrides
        ports *= len(hosts) if len(ports) == 1 else 1
        url = url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})
    given = [url.password, *url.normalized_query.get("password", ())]
    given += url.normalized_query.get("sslpassword", ())
    secrets = {form for secret in filter(None, given) for form in (secret, _quoted(secret))}
    return Address(
        label,
        url=url.set(drivername="postgresql+psycopg"),
        secrets=tuple(sorted(secrets, key=len, reverse=True)),
    )


def _quoted(text: str) -> str:
    return urllib.parse.quote(text, safe="", errors="replace")
