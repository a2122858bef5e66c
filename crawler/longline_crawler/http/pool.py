"""libcurl's connections and transfers, driven by the event loop."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

import pycurl

from longline_crawler.http.sockets import Sockets

IDLE_SECONDS = 15

OnDone = Callable[[int, str], None]
"""Is given libcurl's error code, which is 0 for success, and its message."""


class Pool:
    """One multi handle. It closes its connections when it has been idle for a while."""

    def __init__(self, most_connections: int, sockets: Sockets) -> None:
        self._loop, self._most_connections = asyncio.get_running_loop(), most_connections
        self._multi: pycurl.CurlMulti | None = None
        self._running: dict[pycurl.Curl, OnDone] = {}
        self._sockets = sockets
        self._timer: asyncio.TimerHandle | None = None
        self._due, self._last_used = math.inf, 0.0

    def add(self, curl: pycurl.Curl, on_done: OnDone) -> bool:
        """False if the pool cannot open, for lack of descriptors."""
        if self._multi is None:
            try:
                self._multi = pycurl.CurlMulti()
            except pycurl.error:
                return False
            self._multi.setopt(pycurl.M_SOCKETFUNCTION, partial(self._sockets.watch, self.act))
            # Of a paused stream on a shared connection, libcurl would keep up to 10 MB.
            self._multi.setopt(pycurl.M_PIPELINING, pycurl.PIPE_NOTHING)
            self._multi.setopt(pycurl.M_MAXCONNECTS, self._most_connections)
            self._loop.call_later(IDLE_SECONDS, self._close_if_idle)
        self._running[curl] = on_done
        self._multi.add_handle(curl)
        self.act()
        return True

    def remove(self, curl: pycurl.Curl) -> None:
        """Whether or not its transfer has ended."""
        if self._running.pop(curl, None) and self._multi:
            self._multi.remove_handle(curl)
            self._last_used = self._loop.time()

    def close(self) -> None:
        for curl in list(self._running):
            self.remove(curl)
        self._sockets.forget(self.act)
        if self._multi:
            self._multi.close()
        self._multi = None

    def act(self, descriptor: int = pycurl.SOCKET_TIMEOUT, event: int = 0) -> None:
        """Let libcurl work on a socket, or else on whatever is due."""
        if (multi := self._multi) is None:
            return
        multi.socket_action(descriptor, event)
        _, succeeded, failed = multi.info_read()
        for curl in succeeded:
            self._running[curl](0, "")
        for curl, code, message in failed:
            self._running[curl](code, message)
        # Asking is cheaper than libcurl's timer callback, which comes several times a request.
        if (wait := multi.timeout()) >= 0 and (due := self._loop.time() + wait / 1000) < self._due:
            if self._timer:
                self._timer.cancel()
            self._due, self._timer = due - 0.002, self._loop.call_at(due, self._on_timer)

    def _on_timer(self) -> None:
        self._due, self._timer = math.inf, None
        self.act()

    def _close_if_idle(self) -> None:
        if self._running or self._loop.time() < self._last_used + IDLE_SECONDS / 2:
            self._loop.call_later(IDLE_SECONDS, self._close_if_idle)
        else:
            self.close()
