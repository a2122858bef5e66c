"""Reading a response whose head libcurl refuses and a browser accepts, such as one with a header
line that has no colon. Here libcurl only makes the connection."""

import asyncio
import http.client
import io
import math
import re
from collections.abc import Callable
from typing import Any, cast
from urllib.parse import quote

import pycurl
from scrapy import Request

from longline_crawler.http.errors import WEIRD_REPLY
from longline_crawler.http.head import Head, head_in, header_lines
from longline_crawler.http.transfer import Options, Transfer

NO_COLON = "Header without colon"
REFUSALS = (
    NO_COLON,
    "Carriage return found in header",
    "Invalid Content-Length",
    "Unsolicited Transfer-Encoding",
    "Unsupported HTTP/1 subversion",
)
"""How libcurl's messages for those start."""
CONNECT_ONLY: Options = {
    pycurl.CONNECT_ONLY: True,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
}

_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_MOST_HEAD_BYTES = 300 * 1024
_CHUNKED = b"Transfer-Encoding: chunked\r\n"
_PIECE, _BODY_PIECE = 65_536, 8_192

Reserve = Callable[[int], None]
"""Is told how many bytes have come."""


class _Received(io.BytesIO):
    """What has come, in the place of the socket that http.client would read."""

    def makefile(self, *_: Any) -> io.BytesIO:
        return self


async def _ready(curl: pycurl.Curl, *, to_write: bool) -> None:
    loop, descriptor = asyncio.get_running_loop(), curl.getinfo(pycurl.ACTIVESOCKET)
    event = asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, event.set)
    try:
        await event.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)


async def _talk(curl: pycurl.Curl, request: bytes, most: float, reserve: Reserve) -> bytes:
    """Returns once the server has closed, or has sent a whole response or `most` bytes."""
    while request:
        try:
            request = request[curl.send(request) :]
        except BlockingIOError:
            await _ready(curl, to_write=True)
    received = bytearray()
    while len(received) < most:
        try:
            if not (piece := curl.recv(_PIECE)):
                break
            received += piece
            reserve(len(received))
        except BlockingIOError:
            if _is_whole(received):
                break
            await _ready(curl, to_write=False)
        except pycurl.error:
            break  # The framing says whether anything is missing.
    return bytes(received)


def request_for(request: Request, origin: str, target: str) -> bytes:
    headers = request.headers.copy()
    headers.setdefault("Host", origin.partition("//")[2])
    headers["Connection"] = "close"
    lines = [line for line in header_lines(headers) if b": " in line]
    if request.body or request.method not in ("GET", "HEAD"):
        lines.append(b"Content-Length: %d" % len(request.body))
    start = f"{quote(request.method)} {target} HTTP/1.1".encode()
    return b"\r\n".join([start, *lines, b"", request.body])


def _framing_of(head: Head) -> bytes | None:
    """The one header that says where the body ends. None if two lengths disagree."""
    if b"chunked" in b",".join(head.headers.getlist(b"Transfer-Encoding")).lower():
        return _CHUNKED
    lengths = b",".join(head.headers.getlist(b"Content-Length")).split(b",")
    if len(set(map(bytes.strip, lengths))) > 1:
        return None
    return b"" if head.content_length is None else b"Content-Length: %d\r\n" % head.content_length


def _head_of(data: bytes | bytearray) -> tuple[Head | None, list[bytes], slice]:
    """The final head if it has come, its lines, and where it is. Its body follows."""
    place, head, lines = slice(0, 0), None, list[bytes]()
    while not head and (end := _END_OF_HEAD.search(data, start := place.stop, _MOST_HEAD_BYTES)):
        lines = [line + b"\n" for line in bytes(data[start : end.start()]).splitlines() if line]
        lines, place = [*lines, b"\n"], slice(start, end.end())
        head = head_in(lines)
    return head, lines, place


def _is_whole(data: bytearray) -> bool:
    """Some servers keep the connection open, though they were asked to close it."""
    head, _, place = _head_of(data)
    if head and _framing_of(head) == _CHUNKED:
        return data.endswith(b"\n0\r\n\r\n")
    return bool(
        head and head.content_length is not None and len(data) >= place.stop + head.content_length
    )


async def exchange(
    transfer: Transfer, request: bytes, limit: int, reserve: Reserve
) -> tuple[int, str]:
    """Send a request on the transfer's connection, and end the transfer as libcurl would have."""
    transfer.lines.clear()
    transfer.was_sent = True
    most = limit + limit // 4 + _MOST_HEAD_BYTES if limit else math.inf
    data = await _talk(transfer.curl, request, most, reserve)
    head, transfer.lines[:], place = _head_of(data)
    transfer.exact_head, start = data[place].lstrip(b"\r\n"), place.stop
    if not head:
        return pycurl.E_RECV_ERROR, ""
    if (fields := _framing_of(head)) is None or not 100 <= head.status <= 999:
        transfer.lines.clear()
        return WEIRD_REPLY, "its status is none, or its Content-Length headers disagree"
    received = _Received(b"HTTP/1.1 %d\r\n%b\r\n%b" % (head.status, fields, data[start:]))
    response = http.client.HTTPResponse(cast(Any, received), method=request[:4].decode())
    body, result = bytearray(), (0, "")
    try:
        response.begin()
        # In pieces: a stated length may be any number, and millions of chunks take seconds.
        while piece := response.read(_BODY_PIECE):
            body += piece
            await asyncio.sleep(0)
        if response.length:
            raise http.client.IncompleteRead(b"", response.length)
    except (http.client.HTTPException, OverflowError) as error:
        body += getattr(error, "partial", b"")
        result = pycurl.E_PARTIAL_FILE, f"its body breaks off after {len(body):,} bytes"
    transfer.size = len(body)
    if 0 < limit < len(body) or len(data) >= most:
        return pycurl.E_FILESIZE_EXCEEDED, ""
    transfer.was_stopped = bool(transfer.write(bytes(body)))
    return result
