"""Messages that spare idle processes from polling. They may be lost, so nothing depends on them."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from longline_shared.frontier.entries import spider_key
from longline_shared.frontier.redis import connection
from longline_shared.frontier.scripts import JOBS_CHANNEL_PREFIX, WORKER_CHANNEL_PREFIX
from longline_shared.frontier.store import Store
from longline_shared.service.tasks import keeping_cancellation


def worker_channel(worker: str) -> str:
    return WORKER_CHANNEL_PREFIX + worker


def jobs_channel(spider: str) -> str:
    return JOBS_CHANNEL_PREFIX + spider_key(spider)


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
        with keeping_cancellation(), contextlib.suppress(*connection.OUTAGES):
            async with connection.subscriber(store.redis) as channels:
                with keeping_cancellation():
                    await channels.subscribe(*handlers)
                silences = 0
                while silences < 2:  # The second means that a ping went unanswered.
                    message = await channels.get_message(
                        timeout=store.settings.redis_socket_timeout
                    )
                    silences = 0 if message else silences + 1
                    if message is None:
                        with keeping_cancellation():
                            await channels.ping()
                    elif message["type"] == "message":
                        handlers[message["channel"].decode()](message["data"])
                    elif message["type"] == "subscribe":
                        catch_up()
        await asyncio.sleep(0.5)
