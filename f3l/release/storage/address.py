"""Where a registry is. No password leaves this module but inside `Address.url`."""

from __future__ import annotations

import os
import re
import urllib.parse
from dataclasses import dataclass, field

import sqlalchemy as sa

from f3l.base.errors import InputError

_FORMS = "a registry is a file's path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
_POSTGRES = ("postgresql", "postgres", "postgresql+psycopg")
_MISTYPED_URL = re.compile(r"://|^[\w+]{2,}:.*@|password\s*=|^postgres\w*\W.*:.*@", re.IGNORECASE | re.DOTALL)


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
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # With a second @, or one in the query, part of the password would be taken for the host.
    if url is None or text.count("@") > 1 or ("@" in text and re.search(r"password=[^&]*@", text)):
        raise InputError(f"{_FORMS}; write an @ in a name or a password as %40")
    given = [url.password, *url.normalized_query.get("password", ())]
    given += url.normalized_query.get("sslpassword", ())
    secrets = {
        form for secret in filter(None, given) for form in (secret, urllib.parse.quote(secret, safe=""))
    }
    public = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
    return Address(
        public.render_as_string(),
        url=url.set(drivername="postgresql+psycopg"),
        secrets=tuple(sorted(secrets, key=len, reverse=True)),
    )
