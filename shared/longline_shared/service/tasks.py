"""Running asyncio tasks side by side, and sleeping until there is something to do."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any


@contextlib.contextmanager
def keeping_cancellation() -> Iterator[None]:
    """redis-py sends through `asyncio.wait_for`, which on Python 3.11 can swallow a cancel."""
    task = asyncio.current_task()
    before = task.cancelling() if task else 0
    try:
        yield
    finally:
        if task and task.cancelling() > before:
            raise asyncio.CancelledError


async def run_together(*loops: Coroutine[Any, Any, Any]) -> None:
    """Run until the first one ends or raises, then cancel the rest."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        with keeping_cancellation():  # A cancel that comes now must leave no task behind.
            while pending := [task for task in tasks if task.cancel()]:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait(pending, timeout=3)  # Then again, in case it was swallowed.
            await asyncio.gather(*tasks, return_exceptions=True)


class Alarm:
    """A sleep that can be cut short. A ring between two sleeps ends the next one at once."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0

    def ring(self, _: object = None) -> None:
        self._rung.set()

    def ring_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._due > loop.time() + seconds:
            self._cancel_timer()
            self._due = loop.time() + seconds
            self._timer = loop.call_later(seconds, self._rung.set)

    async def sleep(self, seconds: float) -> None:
        if not self._rung.is_set():
            self.ring_within(seconds)
            await self._rung.wait()
        self._cancel_timer()
        self._rung.clear()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
