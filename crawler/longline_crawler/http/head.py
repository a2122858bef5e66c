"""A response's status line and headers, and the header lines of a request."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from scrapy.http import Headers

from longline_crawler.internals import TitledHeaders
from longline_crawler.short_keys import cached_if_short

_BLANK = (b"\r\n", b"\n")
_PROTOCOLS = {b"HTTP/1.0": "HTTP/1.0", b"HTTP/2": "h2"}
_STATUS_LINE = re.compile(rb"\s*(\S+)\s+0*(\d{1,9})[ \t]*(.*)", re.DOTALL)
_FORBIDDEN = re.compile(rb"[\r\n\0]")
_LIBCURLS_OWN = (b"accept", b"content-type", b"expect", b"user-agent")


class Head(NamedTuple):
    """All of a response that comes before its body."""

    status: int
    reason: str
    protocol: str
    headers: Headers

    @property
    def content_length(self) -> int | None:
        length = (self.headers.get(b"Content-Length") or b"").partition(b",")[0]
        return int(length) if length.isdigit() and len(length) < 20 else None

    @property
    def ends_with_its_connection(self) -> bool:
        is_framed = b"Content-Length" in self.headers or b"Transfer-Encoding" in self.headers
        return self.protocol != "h2" and not is_framed


@cached_if_short
def _status_in(line: bytes) -> tuple[int, str, str]:
    match = _STATUS_LINE.fullmatch(line)
    version, status, reason = match.groups() if match else (b"", b"200", b"")
    phrase = reason.rstrip().decode(errors="replace")
    return int(status), phrase, _PROTOCOLS.get(version, "HTTP/1.1")


@cached_if_short
def _field_in(line: bytes) -> tuple[bytes | None, bytes]:
    name, colon, value = line.partition(b":")
    return name.rstrip().title() if colon else None, value.strip()


def head_in(lines: Iterable[bytes]) -> Head | None:
    """The final response's, past any 1xx and without trailers. None if it is not complete."""
    start, fields, values = None, dict[bytes, list[bytes]](), [b""]
    for line in lines:
        if start is None:
            start = _status_in(line)
        elif line in _BLANK:
            if start[0] >= 200 or start[0] == 101:
                return Head(*start, TitledHeaders.of(fields))
            start, fields = None, {}
        elif line[0] in b" \t":
            values[-1] += b" " + line.strip()
        else:
            name, value = _field_in(line)
            if name is not None:
                (values := fields.setdefault(name, [])).append(value)
    return None


def final_head(lines: list[bytes]) -> bytes:
    """The bytes of the head that `head_in` has found."""
    start = 0
    for end, line in enumerate(lines, 1):
        if line in _BLANK and end > start + 1:
            if head_in(lines[start:end]):
                return b"".join(lines[start:end])
            start = end
    return b""


def header_lines(headers: Headers) -> list[bytes]:
    """In libcurl's notation, with none of its own added. Raises ValueError."""
    return _lines_of(tuple([(name, *values) for name, values in dict.items(headers)]))


@lru_cache(maxsize=64)
def _lines_of(fields: tuple[tuple[bytes, ...], ...]) -> list[bytes]:
    lines, given = [], set()
    for name, *values in fields:
        if _FORBIDDEN.search(b"".join([name, *values])):
            raise ValueError(f"the header {name!r} has a line break or a null in it")
        if values and name.lower() not in (b"content-length", b"proxy-authorization"):
            given.add(name.lower())
            lines += [b"%b: %b" % (name, v) if v.strip() else name + b";" for v in values]
    return lines + [name + b":" for name in _LIBCURLS_OWN if name not in given]
