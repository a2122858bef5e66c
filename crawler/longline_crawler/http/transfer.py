"""One libcurl handle, and what has come of its current request."""

import asyncio
import errno
import socket
from collections.abc import Callable, Mapping
from typing import Any

import pycurl

from longline_crawler.http.body_budget import SMALL, BodyBudget
from longline_crawler.http.pool import IDLE_SECONDS, Pool

Options = Mapping[int, Any]

_EVERY_REQUEST: Options = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.PROXY: "",  # These two keep libcurl from reading the environment's.
    pycurl.NOPROXY: "",
    pycurl.NOSIGNAL: True,
    pycurl.HTTP_CONTENT_DECODING: False,
    pycurl.BUFFERSIZE: 128 * 1024,
    pycurl.MAXAGE_CONN: IDLE_SECONDS,
    pycurl.DNS_CACHE_TIMEOUT: 2,
}
NEW_CONNECTION: Options = {pycurl.FRESH_CONNECT: True, pycurl.FORBID_REUSE: True}
STALL = 0.25
"""A timer that is later than this shows that the worker stood still."""
_ABORT, _MOST_STALLS = -1, 3


class _Lent(socket.socket):
    """A socket for pycurl, which takes a copy of its descriptor and drops the object."""

    def __del__(self) -> None:
        if self.fileno() >= 0:  # It is not, if there was no descriptor to be had.
            self.close()


class Transfer:
    """Runs one request at a time. It never sends one twice, nor connects to a refused address."""

    def __init__(self, usual: Options, special: Options, budget: BodyBudget) -> None:
        self.special = special
        """The options that make this handle unfit for other requests."""
        self.curl, self._budget, self._loop = pycurl.Curl(), budget, asyncio.get_running_loop()
        self.lines: list[bytes] = []
        self.chunks: list[bytes] = []
        self._aim: tuple[object, ...] = (None, None, None)
        callbacks = {
            pycurl.HEADERFUNCTION: self.lines.append,
            pycurl.WRITEFUNCTION: self._on_body,
            pycurl.PREREQFUNCTION: self._before_sending,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.RESOLVER_START_FUNCTION: self._is_second_try,
        }
        for name, value in {**_EVERY_REQUEST, **callbacks, **usual, **special}.items():
            self.curl.setopt(name, value)
        self._timer: asyncio.TimerHandle | None = None
        self.reset()

    def reset(self) -> None:
        self.lines.clear()
        self.chunks.clear()
        self.size = self._stalls = 0
        self.write: Callable[[bytes], bool | None] = self.chunks.append
        """Takes each piece of the body, and returns true to end the transfer there."""
        self.may_connect: Callable[[str], bool] | None = None
        self.was_sent = self.was_stopped = False
        self.lost_its_connection = False
        """A connection that had been kept open closed without a byte of an answer."""
        self.lacks_descriptors = False
        self.refused_address: str | None = None
        self._paused_at = self._paused_for = 0.0

    @property
    def is_paused(self) -> bool:
        return bool(self._paused_at)

    def aim(self, origin: str, target: str, header_lines: list[bytes], most_bytes: int) -> None:
        """The target is given apart from the URL, in which libcurl would change its escapes."""
        setopt, (old_origin, old_lines, old_most) = self.curl.setopt, self._aim
        setopt(pycurl.REQUEST_TARGET, target)
        if origin != old_origin:
            setopt(pycurl.URL, origin)
        if header_lines is not old_lines:
            setopt(pycurl.HTTPHEADER, header_lines)
        if most_bytes != old_most:
            setopt(pycurl.MAXFILESIZE_LARGE, most_bytes)
        self._aim = origin, header_lines, most_bytes

    def start(self, pool: Pool, seconds: float) -> asyncio.Future[tuple[int, str]]:
        """The result is libcurl's error code and message. Call `stop` in any case."""
        self._pool, self._done = pool, self._loop.create_future()
        self._set_timer(seconds)
        if not pool.add(self.curl, self._end):
            self.lacks_descriptors = True
            self._end(pycurl.E_FAILED_INIT, "")
        return self._done

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._pool.remove(self.curl)
            self._timer = None
        if self.size > SMALL or self._paused_at:
            self._budget.release(self._resume)

    def _end(self, code: int, message: str) -> None:
        if not self._done.done():
            self._done.set_result((code, message))

    def _set_timer(self, seconds: float) -> None:
        self._due = self._loop.time() + seconds
        self._timer = self._loop.call_later(seconds, self._on_timeout)

    def _on_timeout(self) -> None:
        """Time for which the worker held the body up, or stood still, is not the site's."""
        now = self._loop.time()
        owed = self._paused_for + (now - self._paused_at if self._paused_at else 0)
        if owed > 0.01:
            self._paused_for -= owed
            self._set_timer(owed)
        elif now > self._due + STALL and self._stalls < _MOST_STALLS:
            self._stalls += 1
            self._set_timer(now - self._due)
        else:
            self._end(pycurl.E_OPERATION_TIMEDOUT, "")

    def _on_body(self, data: bytes) -> int | None:
        size = self.size + len(data)
        if size > SMALL and not self._budget.grow(self._resume, size):
            self._paused_at = self._paused_at or self._loop.time()
            return pycurl.WRITEFUNC_PAUSE
        self.size = size
        if self.write(data):
            self.was_stopped = True
            return _ABORT
        return None

    def _resume(self) -> None:
        self._paused_for += self._loop.time() - self._paused_at
        self._paused_at = 0
        self._loop.call_soon(self._unpause, self._done)

    def _unpause(self, done: asyncio.Future[tuple[int, str]]) -> None:
        if not done.done():
            try:
                self.curl.pause(pycurl.PAUSE_CONT)
            except pycurl.error as error:
                self._end(*error.args)
            self._pool.act()

    def _is_second_try(self) -> bool:
        """libcurl sends a request again by itself, at once, if its connection turns out closed."""
        self.lost_its_connection = self.was_sent
        return self.was_sent

    def _before_sending(self, *_: object) -> int:
        if self._is_second_try():
            return pycurl.PREREQFUNC_ABORT
        self.was_sent = True
        self.lines.clear()  # Of a proxy's answer to CONNECT.
        return pycurl.PREREQFUNC_OK

    def _open_socket(self, _: int, address: Any) -> socket.socket | int:
        if self._is_second_try():
            return pycurl.SOCKET_BAD
        if self.may_connect and not self.may_connect(address.addr[0]):
            self.refused_address = address.addr[0]
        else:
            try:
                return _Lent(address.family, address.socktype, address.protocol)
            except OSError as error:
                self.lacks_descriptors |= error.errno in (errno.EMFILE, errno.ENFILE)
        return pycurl.SOCKET_BAD
