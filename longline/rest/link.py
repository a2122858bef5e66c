"""The way by which commands enter the cluster, and its replies reach Redis."""

import asyncio
import contextlib
from typing import Protocol

from longline.rest.envelope import ApiError, Problem
from longline.rest.servers import store_of
from longline_shared.actions.base import Actions
from longline_shared.frontier import cursors
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks.redis import RedisSink


class Link(Protocol):
    kafka_connected: bool
    caught_up: asyncio.Event
    """Set once the replies from before this process started have been stored."""

    async def send(self, appid: str, command: bytes) -> None:
        """Return once the command is safe. Raises Failure, or one of Redis's outages."""

    async def run(self) -> None:
        """Runs until cancelled."""


class RedisLink:
    """For a cluster without Kafka: this process is the intake, and the sink stores the replies."""

    kafka_connected = False

    def __init__(self, process: ServiceProcess, actions: Actions) -> None:
        self._process, self._source = process, f"rest/{process.id}"
        self._intake = Intake(process, RedisSink(process, 0), actions)
        self._turn = asyncio.Lock()
        self._position = 0
        self.caught_up = asyncio.Event()
        self.caught_up.set()

    async def send(self, appid: str, command: bytes) -> None:
        try:
            async with asyncio.timeout(self._process.settings.kafka_feed_timeout), self._turn:
                # Never reused: the seeds of a command that failed halfway have marked theirs.
                self._position += 1
                cursor = await cursors.cursor_of(store_of(self._process), self._source)
                await self._intake.apply(cursor, [(self._position, command)])
        except (TimeoutError, cursors.StaleCursor):
            raise ApiError(Problem.NO_REDIS, "the command may have been applied in part") from None

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            with contextlib.suppress(ApiError, TimeoutError, *OUTAGES):
                async with asyncio.timeout(2):
                    await cursors.forget_source(store_of(self._process), self._source)
