"""The one validator that is kept for a page, in few bytes, and the header that asks by it."""

import re
from email.utils import formatdate, mktime_tz, parsedate_tz

from scrapy.http import Headers

CONDITIONS = (b"If-None-Match", b"If-Modified-Since")

_TAG, _HEX_TAG, _DATE, _SECONDS = b"E", b"H", b"M", b"S"
_LONGEST = 200
_HEX = re.compile(rb'"((?:[0-9a-f]{2})+)"')
_RECODED = re.compile(rb'-(gzip|br)"$')
"""Apache adds this to the tag of what it has compressed, and then does not recognise that tag."""


def validator_in(headers: Headers) -> bytes:
    """Empty if the response has none that can be relied on."""
    date = headers.get(b"Last-Modified") or b""
    modified, sent = _seconds(date), _seconds(headers.get(b"Date") or b"")
    # It may change again within that second, and nginx makes its tag from the second and the size.
    if modified is not None and sent is not None and modified >= sent:
        return b""
    tag = headers.get(b"ETag") or b""
    if not tag.isascii() or not tag.decode().isprintable() or len(tag) > _LONGEST:
        tag = b""
    if not tag or _RECODED.search(tag):
        return (tag and _TAG + tag) if modified is None else _by_date(date, modified)
    as_hex = _HEX.fullmatch(tag)
    return _HEX_TAG + bytes.fromhex(as_hex[1].decode()) if as_hex else _TAG + tag


def _by_date(text: bytes, modified: int) -> bytes:
    # nginx compares the text, so that must come back as it was.
    is_standard = 0 <= modified < 2**32 and text == _as_text(modified)
    return _SECONDS + modified.to_bytes(4) if is_standard else _DATE + text


def _seconds(text: bytes) -> int | None:
    try:
        parts = parsedate_tz(text.decode("ascii")) if len(text) <= _LONGEST else None
        return parts and mktime_tz(parts)
    except (ValueError, OverflowError):
        return None


def _as_text(seconds: int) -> bytes:
    return formatdate(seconds, usegmt=True).encode()


def condition_of(validator: bytes) -> tuple[bytes, bytes]:
    """A header's name and value."""
    kind, value = validator[:1], validator[1:]
    if kind == _HEX_TAG:
        value = b'"%b"' % value.hex().encode()
    elif kind == _SECONDS:
        value = _as_text(int.from_bytes(value))
    return CONDITIONS[kind in (_DATE, _SECONDS)], value
