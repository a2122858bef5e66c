"""A cluster without Kafka: this process is the intake, and reads its replies from Redis."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from redis.exceptions import RedisError

from longline.transport.base import Reply, Transport
from longline_shared.actions.base import Actions
from longline_shared.errors import Unreachable
from longline_shared.frontier import cursors, replies
from longline_shared.frontier.redis import connection
from longline_shared.frontier.store import Store
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks.base import Sink
from longline_shared.sinks.redis import RedisSink

T = TypeVar("T")


@contextmanager
def reaching_redis(settings: Settings) -> Iterator[None]:
    """Turn redis-py's errors into one that says what to check."""
    try:
        yield
    except (RedisError, TimeoutError, cursors.StaleCursor, *connection.OUTAGES) as error:
        why = str(error).rstrip(".") or "no answer"
        raise Unreachable(
            f"Cannot use Redis at {connection.describe(settings)} ({why}). Check REDIS_URL, or "
            "start a cluster with `longline up`."
        ) from None


def with_store(settings: Settings, read: Callable[[Store], Awaitable[T]]) -> T:
    """For a command that only looks at the cluster. Raises Unreachable."""

    async def main() -> T:
        store = await Store.open(settings)
        try:
            return await read(store)
        finally:
            await store.close()

    with reaching_redis(settings):
        return asyncio.run(main())


class RedisTransport(Transport):
    """Applies commands to the frontier itself. A process that has its store needs no `open`."""

    silence = (
        "It has been applied, but only a Redis monitor can answer: run `longline redis-monitor`."
    )

    def __init__(
        self, process: ServiceProcess, actions: Actions, timeout: float, sink: Sink | None = None
    ) -> None:
        self._process, self._timeout = process, timeout
        self._sink = sink or RedisSink(process, 0)
        self._intake = Intake(process, self._sink, actions)
        self._source, self._position = f"{process.role}/{process.id}", 0
        self._turn = asyncio.Lock()
        self._log: replies.ReplyLog | None = None
        self._owns_store = self._has_cursor = False

    def explained(self) -> AbstractContextManager[None]:
        return reaching_redis(self._process.settings)

    async def open(self) -> None:
        async with asyncio.timeout(self._timeout):
            self._process.store = await Store.open(self._process.settings)
        self._owns_store = True

    async def send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        async with asyncio.timeout(self._timeout), self._turn:
            # Never reused: the seeds of a command that failed halfway have moved the cursor.
            first, self._position = self._position, self._position + len(commands)
            self._has_cursor = True
            await self.apply(self._source, (command for _, command in commands), first)
            await cursors.forget_source(self._process.store, self._source)
            self._has_cursor = False

    async def apply(self, source: str, commands: Iterable[bytes], first: int = 0) -> None:
        """Apply those of a source's commands that Redis lacks, and leave its cursor there."""
        cursor = await cursors.cursor_of(self._process.store, source)
        await self._intake.apply(cursor, enumerate(commands, first))

    async def listen(self, name: str = "", ttl: float = replies.TTL) -> None:
        """Takes the place of any listener of that `name`. Call `receive` within each `ttl`."""
        self._log = replies.ReplyLog(self._process.store, name or self._process.id, ttl)
        async with asyncio.timeout(self._timeout):
            await self._log.join()

    async def receive(self) -> list[Reply]:
        assert self._log
        return list(map(Reply, await self._log.read()))

    async def close(self) -> None:
        with suppress(RedisError, TimeoutError, *connection.OUTAGES):
            async with asyncio.timeout(2):
                if self._log:
                    await self._log.leave()
                if self._has_cursor:
                    await cursors.forget_source(self._process.store, self._source)
        await self._sink.close()
        if self._owns_store:
            await self._process.close()
