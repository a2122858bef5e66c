"""One libcurl handle, and what has come of its current request."""

import asyncio
import errno
import socket
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pycurl

from longline_crawler.byte_budget import MODEST, Share, Stage
from longline_crawler.http.head import head_in
from longline_crawler.http.pool import IDLE_SECONDS, Pool
from longline_crawler.http.spool import Spool

Options = Mapping[int, Any]

STALL = 0.25
"""A timer that is later than this shows that the worker stood still."""
SMALL = 64 * 1024
"""A body up to this size is never held up on the network."""
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_ABORT, _MOST_STALLS = -1, 3
_LOOK_EVERY, _LINE_BYTES, _BUFFER_BYTES = 1, 64, 128 * 1024
_EVERY_REQUEST: Options = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.PROXY: "",  # These two keep libcurl from reading the environment's.
    pycurl.NOPROXY: "",
    pycurl.NOSIGNAL: True,
    pycurl.HTTP_CONTENT_DECODING: False,
    pycurl.BUFFERSIZE: _BUFFER_BYTES,
    pycurl.MAXAGE_CONN: IDLE_SECONDS,
    pycurl.DNS_CACHE_TIMEOUT: 2,
}
NEW_CONNECTION: Options = {pycurl.FRESH_CONNECT: True, pycurl.FORBID_REUSE: True}


class _Lent(socket.socket):
    """A socket for pycurl, which takes a copy of its descriptor and drops the object."""

    def __del__(self) -> None:
        if self.fileno() >= 0:  # It is not, if there was no descriptor to be had.
            self.close()


class Transfer:
    """Runs one request at a time. It never sends one twice, nor connects to a refused address."""

    def __init__(self, usual: Options, special: Options) -> None:
        self.special = special
        """The options that make this handle unfit for other requests."""
        self.curl, self._loop = pycurl.Curl(), asyncio.get_running_loop()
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
        self.spool: Spool | None = None
        """What came before `chunks`, if the body was set aside."""
        self.reset()

    def reset(self) -> None:
        self.lines.clear()
        self.exact_head = b""
        """The final head as it came, if `lines` are a mended form of it."""
        self.chunks.clear()
        if self.spool:
            self.spool.close()
            self.spool = None
        self.size = self._stalls = self._stalled_bytes = self._most_bytes = 0
        self.reserved: float = SMALL
        """The size that the body may reach before it must ask for more."""
        self.write: Callable[[bytes], bool | None] = self.chunks.append
        """Takes each piece of the body, and returns true to end the transfer there."""
        self.may_connect: Callable[[str], bool] | None = None
        self.was_sent = self.was_stopped = False
        self.lost_its_connection = False
        """A connection that had been kept open closed without a byte of an answer."""
        self.lacks_descriptors = False
        self.refused_address: str | None = None
        self._paused_at = self.paused_for = 0.0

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
        self._aim, self._most_bytes = (origin, header_lines, most_bytes), most_bytes

    def start(self, pool: Pool, seconds: float, share: Share) -> asyncio.Future[tuple[int, str]]:
        """The result is libcurl's error code and message. Call `stop` in any case."""
        self._pool, self._share, self._done = pool, share, self._loop.create_future()
        self._deadline = self._loop.time() + seconds
        self._set_timer(min(seconds, _LOOK_EVERY))
        if not pool.add(self.curl, self._end):
            self.lacks_descriptors = True
            self._end(pycurl.E_FAILED_INIT, "")
        return self._done

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._pool.remove(self.curl)
            self._share.budget.stalled -= self._stalled_bytes
            self._timer = None

    def _end(self, code: int, message: str) -> None:
        if not self._done.done():
            self._done.set_result((code, message))

    def _set_timer(self, seconds: float) -> None:
        self._looked_at = self._loop.time()
        self._due = self._looked_at + seconds
        self._timer = self._loop.call_later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        """Time for which the worker holds the body up, or stands still, is not the site's."""
        now = self._loop.time()
        if now > self._due + STALL and self._stalls < _MOST_STALLS:
            self._stalls += 1
            self._deadline += now - self._looked_at
        left = _LOOK_EVERY if self._paused_at else self._deadline + self.paused_for - now
        if left <= 0.002:
            return self._end(pycurl.E_OPERATION_TIMEDOUT, "")
        if self._share.is_in_the_way and not self._done.done():
            self._set_aside()
        held = sum(map(len, self.lines)) + _LINE_BYTES * len(self.lines) + min(self.size, SMALL)
        held += _BUFFER_BYTES * self.is_paused
        self._share.budget.stalled += held - self._stalled_bytes
        self._stalled_bytes = held
        return self._set_timer(min(left, _LOOK_EVERY))

    def _set_aside(self) -> None:
        """Go on without a share, on disk, for as long as the body is a modest one."""
        self.spool = self.spool or Spool()
        if self.spool.take(self.chunks):
            self.reserved = MODEST
            self._share.release()
            if self.is_paused:
                self._resume(self._done)

    async def read_back(self) -> None:
        """Once a body that was set aside has ended."""
        assert self.spool
        await self._share.grow(Stage.DOWNLOAD, self.size)
        self.chunks.insert(0, self.spool.read())

    def _on_body(self, data: bytes) -> int | None:
        size = self.size + len(data)
        if size > self.reserved and not self._reserve(size):
            self._paused_at = self._loop.time()
            return pycurl.WRITEFUNC_PAUSE
        self.size = size
        if self.write(data):
            self.was_stopped = True
            return _ABORT
        if self.spool and self.reserved == MODEST and not self.spool.take(self.chunks):
            self.reserved = size
        return None

    def _reserve(self, size: int) -> bool:
        """All of a body whose length is known, so that it need not wait again."""
        length = ((head := head_in(self.lines)) and head.content_length) or 0
        wanted = length if length >= size and self._most_bytes else 2 * size
        self.reserved = wanted = max(min(wanted, self._most_bytes or wanted), size)
        return self._share.try_grow(Stage.DOWNLOAD, wanted, 1, partial(self._resume, self._done))

    def _resume(self, done: asyncio.Future[tuple[int, str]]) -> None:
        if not done.done():
            self.paused_for += self._loop.time() - self._paused_at
            self._paused_at = 0
            self._loop.call_soon(self._unpause, done)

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
                self.lacks_descriptors |= error.errno in _SHORTAGES
        return pycurl.SOCKET_BAD
