"""Which cookies a browser keeps and which it sends, by RFC 6265bis. Names and values stay bytes."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from longline_shared.urls import Url, host_of, site_of

_MAX_PAIR_BYTES, _MAX_ATTRIBUTE_BYTES, _MAX_DATE_BYTES = 4096, 1024, 100
_LONGEST_LIFE = 400 * 86_400
_BLANK = b" \t"
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_INTEGER = re.compile(rb"([+-]?)(\d+)")
_LOOPBACK = re.compile(r"127(\.\d+){3}|\[::1\]|(.+\.)?localhost")
_PREFIXES = (b"__secure-", b"__host-")

_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_DATE_TOKEN = re.compile(rb"[0-9A-Za-z:\x7f-\xff]+")
_DATE_PARTS = {
    "time": re.compile(rb"(\d\d?):(\d\d?):(\d\d?)(?!\d)"),
    "day": re.compile(rb"\d\d?(?!\d)"),
    "month": re.compile(b"|".join(_MONTHS)),
    "year": re.compile(rb"\d{2,4}(?!\d)"),
}


class Cookie(NamedTuple):
    """One cookie. Its domain, path and name tell it from the others."""

    name: bytes
    value: bytes
    domain: str
    """With a leading dot if it is for subdomains too."""
    path: bytes
    is_secure: bool
    expires: float | None

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


def date_in(text: bytes) -> float | None:
    """The time, day, month and year may come in any order, with anything between them."""
    found: dict[str, re.Match[bytes]] = {}
    for token in _DATE_TOKEN.findall(text.lower()):
        for part, pattern in _DATE_PARTS.items():
            if part not in found and (match := pattern.match(token)):
                found[part] = match
                break
    if len(found) < len(_DATE_PARTS):
        return None
    year, month = int(found["year"][0]), _MONTHS.index(found["month"][0]) + 1
    year += 2000 if year < 70 else 1900 if year < 100 else 0
    hour, minute, second = map(int, found["time"].groups())
    try:
        day = int(found["day"][0])
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _is_secure(origin: str) -> bool:
    return origin.startswith("https:") or bool(_LOOPBACK.fullmatch(host_of(origin)))


def _expiry(attributes: dict[bytes, bytes], now: float, server_date: bytes) -> float | None:
    if age := _INTEGER.fullmatch(attributes.get(b"max-age", b"")):
        life = 0.0 if age[1] == b"-" else float(age[2])
    elif (date := date_in(attributes.get(b"expires", b""))) is not None:
        life = date - (date_in(server_date[:_MAX_DATE_BYTES]) or now)  # Its clock may be wrong.
    else:
        return None
    return now + min(life, _LONGEST_LIFE)


def _domain(attribute: bytes, origin: str) -> str | None:
    """None if the host may not set cookies for it: it is another's, or a public suffix."""
    host, named = host_of(origin), attribute.decode("latin-1").lower().removeprefix(".")
    if not named or host.startswith("[") or host.rpartition(".")[2].isdigit():
        return host if named in ("", host) else None
    # Below a public suffix, any name is a site of its own.
    if f".{host}".endswith(f".{named}") and site_of(f"http://x.{named}") == site_of(origin):
        return f".{named}"
    return host if named == host else None


def _keeps_its_promises(cookie: Cookie, attributes: dict[bytes, bytes], origin: str) -> bool:
    """A prefix, and some attributes, are only for a cookie that is secure."""
    name = cookie.name.lower()
    if not name and cookie.value.lower().startswith(_PREFIXES):
        return False
    if name.startswith(b"__host-") and (cookie.domain[0] == "." or attributes.get(b"path") != b"/"):
        return False
    if cookie.is_secure:
        return _is_secure(origin)
    return not name.startswith(_PREFIXES) and attributes.get(b"samesite", b"").lower() != b"none"


def cookie_in(
    line: bytes, url: Url, now: float, server_date: bytes = b"", *, is_own: bool = False
) -> Cookie | None:
    """What a Set-Cookie line from `url` sets, or None if a browser ignores the line.

    A cookie that `is_own`, and so comes from a spider, may be Secure or have a prefix anywhere.
    """
    pair, *rest = line.split(b";")
    name, equals, value = (part.strip(_BLANK) for part in pair.partition(b"="))
    if not equals:
        name, value = b"", name
    if _CONTROL.search(line) or not 0 < len(name) + len(value) <= _MAX_PAIR_BYTES:
        return None
    if b"\t" in name + value or (not name and b"=" in value):
        return None  # Chromium's additions. The second would be sent back as another cookie.
    attributes = {
        key.strip(_BLANK).lower(): text.strip(_BLANK)
        for key, _, text in (part.partition(b"=") for part in rest)
        if len(text) <= _MAX_ATTRIBUTE_BYTES
    }
    if (domain := _domain(attributes.get(b"domain", b""), url.origin)) is None:
        return None
    if not (path := attributes.get(b"path", b"")).startswith(b"/"):
        path = url.path.partition("?")[0].rpartition("/")[0].encode() or b"/"
    expires = _expiry(attributes, now, server_date)
    cookie = Cookie(name, value, domain, path, b"secure" in attributes, expires)
    return cookie if is_own or _keeps_its_promises(cookie, attributes, url.origin) else None


def header_for(cookies: Iterable[Cookie], url: Url, now: float) -> bytes:
    """The Cookie header, with the cookies in the order given. It is empty if none applies."""
    host, path = host_of(url.origin), url.path.partition("?")[0].encode()
    dotted, folder, is_secure = f".{host}", path + b"/", _is_secure(url.origin)
    return b"; ".join(
        b"%b=%b" % (cookie.name, cookie.value) if cookie.name else cookie.value
        for cookie in cookies
        if (dotted.endswith(cookie.domain) if cookie.domain[0] == "." else cookie.domain == host)
        and path.startswith(cookie.path)
        and folder.startswith(cookie.path.removesuffix(b"/") + b"/")
        and (is_secure or not cookie.is_secure)
        and not cookie.has_expired(now)
    )
