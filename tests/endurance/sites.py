"""One site of the generated web: its port, its pages and its outages."""

import asyncio
import contextlib
import math
import random
import socket
import struct
import sys
import time
from array import array

from aiohttp import web

_PAGES_BETWEEN_OUTAGES = 3
_MEMORY = 0.7
"""The share of HOST_DOWN_AFTER for which the cluster is sure to remember that a page was given."""
_INTERNAL_ERROR_ALERT = bytes.fromhex("15 0303 0002 02 50")
_PAUSES = {"cut": 0.02, "stall": 120, "silence": 120}
_LAST_DATA_RECEIVED = struct.Struct("52xI")
"""In Linux's tcp_info: milliseconds ago."""


class Clock:
    """Seconds since it was first read."""

    _zero = None

    def __call__(self):
        self._zero = self._zero or time.monotonic()
        return time.monotonic() - self._zero


class Site:
    """`fetches` has the time of each request, and of each handshake that was made to fail."""

    def __init__(self, graph, host, clock, storm, outages, tls=None):
        """`tls` is a good context and one with another's certificate."""
        self._graph, self._host, self._clock, self._storm = graph, host, clock, storm
        self._to_come, self._tls = list(outages), tls
        self._draw = random.Random(f"{graph.seed} {host}")
        self._outage = self._socket = None
        self._is_listening = self._has_given_robots = False
        self._pages_since_outage, self._last_page = 0, -math.inf
        self._failed_once, self._tasks = set(), set()
        self._server = web.Server(self._answer, access_log=None)
        self.fetches = array("d")
        is_shut = any(o.share == math.inf and o.kind.stage == "port" for o in outages)
        self._set_port(is_open=not is_shut)

    def _waiting_outage(self, now):
        """One that will begin as soon as a fetch meets it. Pages must come between two of them,
        or the cluster could only take them for one that is too long."""
        if self._outage and now >= self._outage.began + self._outage.seconds:
            self._outage, self._pages_since_outage = None, 0
        if self._outage or not self._to_come:
            return None
        outage = self._to_come[0]
        if outage.due is None:
            return outage
        is_due = outage.due <= now < self._storm.seconds
        return outage if is_due and self._pages_since_outage >= _PAGES_BETWEEN_OUTAGES else None

    def _begin(self, outage, now):
        host_down_after = self._storm.host_down_after
        has_served = outage.due is not None and now - self._last_page < _MEMORY * host_down_after
        seconds = outage.share * outage.patience(host_down_after, has_served=has_served)
        if seconds < math.inf:
            seconds = max(min(seconds, self._storm.seconds - now), 0)
        outage.began, outage.seconds = now, seconds
        self._outage = self._to_come.pop(0)
        if outage.kind.stage == "port":
            self._set_port(is_open=False)
            self._start(self._refuse_during(outage))

    def meet(self, *stages):
        """The outage that spoils a fetch at one of these stages now, if any."""
        now = self._clock()
        if (waiting := self._waiting_outage(now)) and waiting.kind.stage in stages:
            self._begin(waiting, now)
        outage = self._outage
        if outage and outage.kind.stage in stages and outage.is_down(now, self._draw):
            outage.hits += 1
            return outage
        return None

    async def _refuse_during(self, outage):
        while (now := self._clock()) < outage.began + outage.seconds:
            self._set_port(is_open=not outage.is_down(now, self._draw))
            await asyncio.sleep(min(0.1, outage.began + outage.seconds - now))
        self._set_port(is_open=True)

    def _set_port(self, *, is_open):
        """A closed port stays bound, so that nothing else can take it."""
        if self._socket and is_open == self._is_listening:
            return
        loop = asyncio.get_running_loop()
        if self._socket:
            loop.remove_reader(self._socket)
            self._socket.close()
        self._socket, self._is_listening = socket.socket(), is_open
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.setblocking(False)
        self._socket.bind((self._graph.address(self._host), self._graph.port))
        if is_open:
            self._socket.listen(512)
            loop.add_reader(self._socket, self._accept)

    def _start(self, coroutine):
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _accept(self):
        with contextlib.suppress(BlockingIOError, ConnectionError):
            self._start(self._greet(self._socket.accept()[0]))

    async def _greet(self, connection):
        loop, context = asyncio.get_running_loop(), self._tls and self._tls[0]
        connection.setblocking(False)
        with contextlib.suppress(OSError):
            if context and (outage := self.meet("handshake")):
                self.fetches.append(self._clock())
                if outage.kind.harm == "alert":
                    with connection:
                        await loop.sock_recv(connection, 65_536)
                        return await loop.sock_sendall(connection, _INTERNAL_ERROR_ALERT)
                context = self._tls[1]
            await loop.connect_accepted_socket(self._server, connection, ssl=context)
        return None

    async def _answer(self, request):
        now, is_robots = self._clock(), request.path == "/robots.txt"
        arrival = now - _time_unread(request)
        if outage := self.meet("port", "request", *["robots"] * is_robots):
            self.fetches.append(arrival)
            return await self._spoil(request, outage)
        # The first robots.txt is one turn with the first page.
        if not is_robots or self._has_given_robots:
            self.fetches.append(arrival)
        if is_robots:
            self._has_given_robots = True
            response = web.Response(text="User-agent: *\nDisallow: /private/\n")
        else:
            response = self._page(request)
            if response.status == 200:
                self._pages_since_outage, self._last_page = self._pages_since_outage + 1, now
        outage = self._waiting_outage(now) or self._outage
        if outage and outage.kind.stage in ("lookup", "handshake"):
            response.force_close()  # A connection that is kept alive would never meet it.
        return response

    def _page(self, request):
        kind, *numbers = request.path.split("/")[1:]
        place = tuple(map(int, numbers))
        if kind in ("moved", "found"):
            headers = {"Location": self._graph.url(*place, "target")}
            return web.Response(status=301 if kind == "moved" else 302, headers=headers)
        if kind == "dropped":
            return _drop(request)
        if kind == "missing":
            return web.Response(status=404)
        if kind == "broken" or (kind == "flaky" and place not in self._failed_once):
            self._failed_once.add(place)
            return web.Response(status=500)
        media_type = "application/pdf" if kind == "file" else "text/html; charset=utf-8"
        return web.Response(
            body=self._graph.body(kind, *place), headers={"Content-Type": media_type}
        )

    async def _spoil(self, request, outage):
        harm = outage.kind.harm
        if isinstance(harm, int):
            response = web.Response(status=harm, text="Something went wrong.")
            if outage.kind.has_retry_after:
                left = outage.began + outage.seconds - self._clock()
                response.headers["Retry-After"] = str(math.ceil(left * self._draw.random() ** 3))
            return response
        if harm in ("cut", "stall") and request.transport:
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 900\r\n\r\n"
            request.transport.write(head + b"<html><body>")
        await asyncio.sleep(_PAUSES.get(harm, 0))
        return _drop(request)


def _time_unread(request):
    """Seconds since it reached the socket. A busy machine makes this server read in bunches."""
    if sys.platform != "linux" or not request.transport or request.transport.is_closing():
        return 0
    connection = request.transport.get_extra_info("socket")
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED.size)
    return _LAST_DATA_RECEIVED.unpack(info)[0] / 1000


def _drop(request):
    if request.transport:
        request.transport.abort()
    return web.Response(status=500)
