"""Driving the asynchronous transport and tracker from a caller who blocks."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from longline.client.replies import Expected, Outstanding, ReplyTracker
from longline.transport.base import Transport
from longline.transport.kafka import KafkaTransport
from longline_shared.actions.base import Actions
from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

T = TypeVar("T")

_BYTES_AT_ONCE = 1_000_000
"""So that memory stays bounded, and each write ends well within the time-out."""


class Session:
    """A client's open connection. Its loop has a thread, as the caller's may be running one."""

    def __init__(self, settings: Settings, actions: Actions, timeout: float) -> None:
        self.settings, self.timeout = settings, timeout
        transport: Transport
        if settings.kafka_hosts:
            transport = KafkaTransport(settings, timeout)
        else:
            from longline.transport.redis import RedisTransport
            from longline_shared.service.process import ServiceProcess

            transport = RedisTransport(ServiceProcess("client", settings), actions, timeout)
        self.tracker = ReplyTracker(transport, timeout)
        self._running: set[Future[Any]] = set()
        self._is_closed, self._lock = False, threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self.run(self.tracker.open)
        except BaseException:
            self.close()
            raise

    def run(self, function: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        with self._lock:
            if self._is_closed:
                raise LonglineError(
                    "The client is closed: wait for a crawl inside its `with` block."
                )
            running = asyncio.run_coroutine_threadsafe(function(*arguments), self._loop)
            self._running.add(running)
        try:
            return running.result()
        except CancelledError:
            raise LonglineError("The client is closed: another thread has closed it.") from None
        finally:
            running.cancel()  # After Ctrl-C.
            with self._lock:
                self._running.discard(running)

    def send(self, commands: Iterable[bytes], outstanding: Outstanding | None) -> None:
        chunk, size = list[bytes](), 0
        for command in commands:
            if size > _BYTES_AT_ONCE:
                self.run(self.tracker.send, chunk, outstanding)
                chunk, size = [], 0
            chunk.append(command)
            size += len(command) + 100
        if chunk:
            self.run(self.tracker.send, chunk, outstanding)

    def reply(self, expected: Expected) -> dict[str, Any]:
        return expected.result() if expected.done() else self.run(self.tracker.reply, expected)

    def close(self) -> None:
        """Any thread may call this. One that is waiting gets a LonglineError."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            for running in self._running:
                running.cancel()
        try:
            asyncio.run_coroutine_threadsafe(self.tracker.close(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
