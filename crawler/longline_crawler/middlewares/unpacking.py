"""Undoing a content encoding. As in a browser, checksums and whatever follows the data are passed
over. Unlike in one, data that stops before its end is an error."""

import re
import sys
from collections.abc import Callable
from typing import Any

import brotli
from scrapy.exceptions import DecompressionError
from zlib_ng import zlib_ng

from longline_crawler.failures import ResponseTooLarge

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP, _ZSTD = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
_HAS_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_MOST_MEMBERS, _PIECE = 1024, 65_536
_TEXT = re.compile(rb"[^\0]*+\0")
_NOTHING = memoryview(b"")

Member = tuple[bytes, bool, memoryview]
"""What one stream holds, whether it came to its end, and the next stream if there is one."""


def _stream(unpacker: Any, data: memoryview, most: int) -> Member:
    """It is fed in pieces, because an unpacker makes a copy of all that follows its stream."""
    pieces, end = [], 0
    while end < len(data) and most > 0 and not unpacker.eof:
        start, end = end, min(end + _PIECE, len(data))
        pieces.append(unpacker.decompress(data[start:end], most))
        most -= len(pieces[-1])
    return b"".join(pieces), unpacker.eof, data[end - len(unpacker.unused_data) :]


def _inflate(data: memoryview, most: int) -> Member:
    return _stream(zlib_ng.decompressobj(-zlib_ng.MAX_WBITS), data, most)


def _gzip(data: memoryview, most: int) -> Member:
    """zlib's own reading of the header cannot tell a lost checksum from lost text."""
    if data[:3] != _GZIP or len(data) < 10:
        raise ValueError("it does not start as gzip does")
    flags, start = data[3], 10
    if flags & _HAS_EXTRA:
        start += 2 + int.from_bytes(data[10:12], "little")
    for text in (_HAS_NAME, _HAS_COMMENT):
        if flags & text:
            start = found.end() if (found := _TEXT.match(data, start)) else len(data)
    body, is_whole, rest = _inflate(data[start + (flags & _HAS_CHECKSUM) :], most)
    return body, is_whole, rest[8:] if rest[8:11] == _GZIP else _NOTHING


def _deflate(data: memoryview, most: int) -> Member:
    has_header = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
    return *_inflate(data[2 * has_header :], most)[:2], _NOTHING


def _brotli(data: memoryview, most: int) -> Member:
    unpacker = brotli.Decompressor()
    body = bytearray(unpacker.process(data, output_buffer_limit=most))
    while len(body) < most and not unpacker.is_finished():
        if not (piece := unpacker.process(b"", output_buffer_limit=most - len(body))):
            break
        body += piece
    return bytes(body), unpacker.is_finished(), _NOTHING


def _zstd(data: memoryview, most: int) -> Member:
    body, is_whole, rest = _stream(zstd.ZstdDecompressor(), data, most)
    is_skippable = bytes(rest[1:4]) == b"\x2a\x4d\x18"
    return body, is_whole, rest if rest[:4] == _ZSTD or is_skippable else _NOTHING


CODINGS: dict[bytes, Callable[[memoryview, int], Member]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}


def unpacked(data: bytes, coding: bytes, limit: int) -> bytes:
    """A `limit` of 0 is none. Raises ResponseTooLarge or DecompressionError."""
    pieces, room, name = list[bytes](), limit or sys.maxsize // 2, coding.decode()
    rest = memoryview(data)
    while rest:
        try:
            body, is_whole, rest = CODINGS[coding](rest, room + 1)
        except Exception as error:  # Each library has its own.
            raise DecompressionError(f"the body is not valid {name}: {error}") from None
        if (room := room - len(body)) < 0:
            raise ResponseTooLarge(f"the body unpacks to more than the limit of {limit:,} bytes")
        if not is_whole:
            raise DecompressionError(f"the body's {name} data is cut short")
        if len(pieces) == _MOST_MEMBERS:
            raise DecompressionError(f"the body is in more than {_MOST_MEMBERS:,} {name} streams")
        pieces.append(body)
    return b"".join(pieces)
