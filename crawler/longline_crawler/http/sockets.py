"""Watching libcurl's sockets for the event loop."""

import asyncio
import selectors
from collections.abc import Callable

import pycurl

_GATHER, _GATHER_FROM = 0.005, 100
"""With this many fetches under way, their news is left to gather for so many seconds. Work that
is done in batches takes less CPU, and fetches that are so many are slow ones."""
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}
_READY = {
    selectors.EVENT_READ: pycurl.CSELECT_IN,
    selectors.EVENT_WRITE: pycurl.CSELECT_OUT,
    selectors.EVENT_READ | selectors.EVENT_WRITE: pycurl.CSELECT_IN | pycurl.CSELECT_OUT,
}

OnReady = Callable[[int, int], None]
"""Is given a socket's descriptor, and what it is ready for in libcurl's terms."""


class Sockets:
    """One selector for all pools. The loop watches it as a single descriptor."""

    def __init__(self) -> None:
        self._loop, self._selector = asyncio.get_running_loop(), selectors.DefaultSelector()
        self._watched: dict[int, OnReady] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop.add_reader(self._selector, self._on_ready)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._loop.remove_reader(self._selector)
        self._selector.close()

    def watch(self, on_ready: OnReady, wanted: int, descriptor: int, *_: object) -> None:
        """With `on_ready` given, this is libcurl's socket callback."""
        if self._watched.pop(descriptor, None):
            self._selector.unregister(descriptor)
        if events := _EVENTS.get(wanted):
            self._selector.register(descriptor, events)
            self._watched[descriptor] = on_ready

    def forget(self, on_ready: OnReady) -> None:
        for descriptor in [d for d, own in self._watched.items() if own == on_ready]:
            self.watch(on_ready, pycurl.POLL_REMOVE, descriptor)

    def _on_ready(self) -> None:
        watched = self._watched
        if len(watched) >= _GATHER_FROM:
            if not self._timer:
                self._loop.remove_reader(self._selector)
            self._timer = self._loop.call_later(_GATHER, self._on_ready)
        elif self._timer:
            self._timer = None
            self._loop.add_reader(self._selector, self._on_ready)
        for key, events in self._selector.select(0):
            if on_ready := watched.get(key.fd):
                on_ready(key.fd, _READY[events])
