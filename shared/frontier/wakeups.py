"""Messages that spare idle processes from polling. They may be lost, so nothing depends on them."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from shared.frontier import connection
from shared.frontier.entries import spider_key
from shared.frontier.store import Store

MONITORS = "longline:monitors"


def worker_channel(worker: str) -> str:
    return f"longline:workers:{worker}"


def finished_channel(spider: str) -> str:
    return f"longline:finished:{spider_key(spider)}"


async def announce_finished(store: Store, spider: str, event: bytes) -> None:
    await store.redis.publish(finished_channel(spider), event)


async def listen(
    store: Store, handlers: Mapping[str, Callable[[bytes], None]], catch_up: Callable[[], None]
) -> None:
    """Call each channel's handler with its messages, until cancelled.

    `catch_up` is called on each subscription, for the messages that were missed before it.
    """
    while True:
        with contextlib.suppress(*connection.OUTAGES):
            async with connection.subscriber(store.redis) as channels:
                await channels.subscribe(*handlers)
                silences = 0
                while silences < 2:  # The second means that a ping went unanswered.
                    message = await channels.get_message(
                        timeout=store.settings.redis_socket_timeout
                    )
                    silences = 0 if message else silences + 1
                    if message is None:
                        await channels.ping()
                    elif message["type"] == "message":
                        handlers[message["channel"].decode()](message["data"])
                    elif message["type"] == "subscribe":
                        catch_up()
        await asyncio.sleep(0.5)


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
