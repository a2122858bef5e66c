"""A jar as the frontier stores it: one domain's cookies by key, each with its time of creation."""

import time
from collections.abc import Iterable
from functools import lru_cache

import msgpack

from longline_crawler.middlewares.cookie_rules import Cookie
from longline_shared.frontier.store import pack, unpack

_SMALL_JAR = 32_000
_MOST_COOKIES = 180
"""As in a browser, and in the frontier's copy of the jar."""


def _entries(jar: bytes) -> dict[bytes, bytes]:
    return dict(unpack(jar, binary=True)) if jar else {}


def _read(entry: bytes) -> tuple[int, Cookie]:
    created, fields = msgpack.unpackb(entry)
    if len(fields) > len(Cookie._fields):  # Format 1 has the fields of http.cookiejar's Cookie.
        _, name, value, _, _, domain, _, _, path, _, is_secure, expires, _ = fields
        name, value = ("", name) if value is None else (name, value)
        fields = name.encode(), value.encode(), domain, path.encode(), is_secure, expires
    return created, Cookie(*fields)


def cookies_in(jar: bytes) -> tuple[Cookie, ...]:
    """In the order of a Cookie header: the longest path first, and then the oldest."""
    return (_remembered if len(jar) <= _SMALL_JAR else _remembered.__wrapped__)(jar)


@lru_cache(maxsize=256)
def _remembered(jar: bytes) -> tuple[Cookie, ...]:
    found = sorted(map(_read, _entries(jar).values()), key=lambda e: (-len(e[1].path), e[0]))
    return tuple(cookie for _, cookie in found)


def with_cookies(
    jar: bytes, cookies: Iterable[Cookie], now: float
) -> tuple[bytes, dict[bytes, bytes]]:
    """The jar once these are set, and its entries that changed. An empty entry is a removal."""
    before = _entries(jar)
    after = {key: entry for key, entry in before.items() if not _read(entry)[1].has_expired(now)}
    for created, cookie in enumerate(cookies, time.time_ns()):
        key = b"%b %b %b" % (cookie.domain.encode(), cookie.path, cookie.name)
        if (entry := after.pop(key, None)) and (old := _read(entry))[1].value == cookie.value:
            created = old[0]
        if not cookie.has_expired(now) and (entry or len(after) < _MOST_COOKIES):
            after[key] = msgpack.packb((created, cookie))
    changes = dict.fromkeys(before, b"") | after
    return pack(after), {key: entry for key, entry in changes.items() if entry != before.get(key)}
