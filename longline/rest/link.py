"""The way by which commands enter the cluster, and its replies reach Redis."""

import asyncio
import contextlib
from typing import Protocol

from kafka_monitor.intake import Intake
from longline.rest.envelope import Failure, Problem
from longline.rest.servers import store_of
from shared.actions import Actions
from shared.frontier import crawls
from shared.frontier.connection import OUTAGES
from shared.node import Node
from shared.sinks.redis import RedisSink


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

    def __init__(self, node: Node, actions: Actions) -> None:
        self._node, self._source = node, f"rest/{node.id}"
        self._intake = Intake(node, RedisSink(node, 0), actions)
        self._turn = asyncio.Lock()
        self._position = 0
        self.caught_up = asyncio.Event()
        self.caught_up.set()

    async def send(self, appid: str, command: bytes) -> None:
        try:
            async with asyncio.timeout(self._node.settings.kafka_feed_timeout), self._turn:
                # Never reused: the seeds of a command that failed halfway have marked theirs.
                self._position += 1
                cursor = await crawls.cursor_of(store_of(self._node), self._source)
                await self._intake.apply(cursor, [(self._position, command)])
        except (TimeoutError, crawls.StaleCursor):
            raise Failure(Problem.NO_REDIS, "the command may have been applied in part") from None

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            with contextlib.suppress(Failure, TimeoutError, *OUTAGES):
                async with asyncio.timeout(2):
                    await crawls.forget_source(store_of(self._node), self._source)
