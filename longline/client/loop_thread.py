"""Driving the asynchronous client from a caller who blocks."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from longline_shared.errors import LonglineError

P = ParamSpec("P")
T = TypeVar("T")

_END: Any = object()


class LoopThread:
    """An event loop on a thread, as the caller's may be running one. It starts on first use."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._started: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._running: set[Future[Any]] = set()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if not self._started:
                loop = asyncio.new_event_loop()
                self._started = loop, threading.Thread(target=loop.run_forever, daemon=True)
                self._started[1].start()
            running = asyncio.run_coroutine_threadsafe(coroutine, self._started[0])
            self._running.add(running)
        try:
            return running.result()
        except CancelledError:
            raise LonglineError("The client is closed: another thread has closed it.") from None
        finally:
            running.cancel()  # After Ctrl-C.
            with self._lock:
                self._running.discard(running)

    def iterate(self, values: AsyncIterator[T]) -> Iterator[T]:
        async def step() -> T:
            return await anext(values, _END)

        while (value := self.run(step())) is not _END:
            yield value

    def close(self, last: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Any thread may call this. One that is waiting gets a LonglineError."""
        with self._lock:
            started, self._started = self._started, None
            if not started:
                return
            loop, thread = started
            for running in self._running:
                running.cancel()
            try:
                asyncio.run_coroutine_threadsafe(last(), loop).result()
            finally:
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()


class _Wrapper(Protocol):
    """An object that blocks in place of an asynchronous one."""

    _inner: Any
    _thread: LoopThread


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """The method of a wrapper that stands for this one of its inner object."""

    @wraps(method)
    def call(wrapper: _Wrapper, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return wrapper._thread.run(method(wrapper._inner, *arguments, **keywords))

    return call
