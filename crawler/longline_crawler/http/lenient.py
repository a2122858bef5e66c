"""Reading a response with a header line that has no colon. A browser skips such a line, and
libcurl refuses the response, so here libcurl only makes the connection."""

import asyncio
import http.client
import io
import math
import re
from typing import Any, cast
from urllib.parse import quote

import pycurl
from scrapy import Request

from longline_crawler.http.head import head_in, header_lines
from longline_crawler.http.transfer import Options, Transfer

REFUSAL = "Header without colon"
CONNECT_ONLY: Options = {
    pycurl.CONNECT_ONLY: True,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
}

_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_MOST_HEAD_BYTES = 300 * 1024
_PIECE = 65_536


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


async def _talk(curl: pycurl.Curl, request: bytes, most: float) -> bytes:
    """Returns once the server has closed, or has sent `most` bytes."""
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
        except BlockingIOError:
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


async def exchange(transfer: Transfer, request: bytes, limit: int) -> tuple[int, str]:
    """Send a request on the transfer's connection, and end the transfer as libcurl would have."""
    transfer.lines.clear()
    transfer.was_sent = True
    data = await _talk(transfer.curl, request, 2 * limit + _MOST_HEAD_BYTES if limit else math.inf)
    start, head = 0, None
    while not head and (end := _END_OF_HEAD.search(data, start, _MOST_HEAD_BYTES)):
        lines, start = data[start : end.end()].splitlines(keepends=True), end.end()
        transfer.lines += lines
        head = head_in(lines)
    if not head:
        return pycurl.E_RECV_ERROR, ""
    framing = {name: head.headers.get(name) for name in (b"Content-Length", b"Transfer-Encoding")}
    fields = b"".join(b"%b: %b\r\n" % (name, value) for name, value in framing.items() if value)
    received = _Received(b"HTTP/1.1 %d\r\n%b\r\n%b" % (head.status, fields, data[start:]))
    response = http.client.HTTPResponse(cast(Any, received), method=request[:4].decode())
    try:
        response.begin()
        body, result = response.read(), (0, "")
    except http.client.HTTPException as error:
        body, result = getattr(error, "partial", b""), (pycurl.E_PARTIAL_FILE, repr(error))
    transfer.size = len(body)
    if 0 < limit < len(body):
        return pycurl.E_FILESIZE_EXCEEDED, ""
    transfer.was_stopped = bool(transfer.write(body))
    return result
