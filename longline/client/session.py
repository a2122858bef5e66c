"""A client's open connection: sending commands, waiting for replies, and reading results."""

import asyncio
import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from longline.client.replies import ReplyTracker
from longline.client.watches import Expected, Outstanding
from longline.inputs.command_spool import encode
from longline.results.readers import ReaderPool
from longline.transport.base import Transport
from longline.transport.kafka import KafkaTransport
from longline_shared.actions.base import Actions
from longline_shared.errors import LonglineError, Rejected
from longline_shared.settings import Settings

_BYTES_AT_ONCE = 1_000_000
"""So that memory stays bounded, and each write ends well within the time-out."""


class Session:
    """Belongs to one event loop. Call `open` first."""

    def __init__(self, settings: Settings, actions: Actions, timeout: float) -> None:
        self.settings, self._timeout = settings, timeout
        self.transport: Transport
        if settings.kafka_hosts:
            self.transport = KafkaTransport(settings, timeout)
        else:
            from longline.transport.redis import RedisTransport
            from longline_shared.service.process import ServiceProcess

            self.transport = RedisTransport(ServiceProcess("client", settings), actions, timeout)
        self._tracker = ReplyTracker(self.transport, timeout)
        self.is_closed = False

    async def open(self) -> None:
        try:
            await self._tracker.open()
        except BaseException:
            await asyncio.shield(self.close())
            raise

    @property
    def tracker(self) -> ReplyTracker:
        if self.is_closed:
            raise LonglineError("The client is closed: wait for a crawl inside its `with` block.")
        return self._tracker

    @cached_property
    def readers(self) -> ReaderPool:
        return ReaderPool(self.settings, self._timeout)

    async def send(self, commands: Iterable[bytes], outstanding: Outstanding | None) -> None:
        chunk, size = list[bytes](), 0
        for command in commands:
            if size > _BYTES_AT_ONCE:
                await self.tracker.send(chunk, outstanding)
                chunk, size = [], 0
            chunk.append(command)
            size += len(command) + 100
        if chunk:
            await self.tracker.send(chunk, outstanding)

    async def post(self, command: dict[str, Any]) -> Expected:
        """Send an action, without waiting for its reply."""
        await self.tracker.listen()
        outstanding = Outstanding()
        await self.send([encode(command | {"uuid": secrets.token_hex(16)})], outstanding)
        return outstanding.replies[0]

    async def reply(self, expected: Expected) -> dict[str, Any]:
        return expected.result() if expected.done() else await self.tracker.reply(expected)

    async def accepted(self, expected: Expected) -> dict[str, Any]:
        """The same, but a rejection is raised."""
        if (reply := await self.reply(expected)).get("action") == "rejected":
            raise Rejected(reply["error"], reply)
        return reply

    async def close(self) -> None:
        self.is_closed = True
        await asyncio.gather(self._tracker.close(), self.readers.close())
