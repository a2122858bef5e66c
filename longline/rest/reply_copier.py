"""Copying replies from Kafka to Redis, where any REST process can find them."""

import asyncio
import itertools
from functools import partial

from longline.transport.kafka import KafkaTransport
from longline_shared.frontier import replies
from longline_shared.kafka.clients import OUTAGES
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together

_CHECK_INTERVAL = 1
_CHECK_TIMEOUT = 5


class ReplyCopier:
    """Watches Kafka and copies every reply, in no group, so that no process depends on another."""

    def __init__(self, process: ServiceProcess, transport: KafkaTransport) -> None:
        self._process, self._transport = process, transport
        self._name = process.settings.topic("outbound")
        self._reached = asyncio.Event()
        self.caught_up = asyncio.Event()
        """Set once the replies from before this process started have been stored."""

    async def watch(self) -> None:
        """The producer and the consumer retry in silence, so an outage has to be asked about."""
        while True:
            try:
                await run_together(self._check(), self._report_delay())
            except OUTAGES as error:
                self._process.wait_for("Kafka", error)
            await asyncio.sleep(_CHECK_INTERVAL)

    @property
    def is_connected(self) -> bool:
        return self._reached.is_set() and "Kafka" not in self._process.waiting

    async def _check(self) -> None:
        await self._transport.open()
        await self._transport.topic(self._name)
        self._process.wait_for("Kafka", None)
        self._reached.set()

    async def _report_delay(self) -> None:
        await asyncio.sleep(_CHECK_TIMEOUT)
        self._process.wait_for("Kafka", f"no answer for {_CHECK_TIMEOUT} s")
        await asyncio.Future()

    async def copy(self) -> None:
        """Runs until cancelled. The process must have its store."""
        await self._reached.wait()
        while True:
            try:
                await self._follow()
            except OUTAGES as error:
                self._process.wait_for(f"Kafka topic {self._name}", error)
                await asyncio.sleep(_CHECK_INTERVAL)

    async def _follow(self) -> None:
        """From the oldest reply worth keeping on."""
        process, transport = self._process, self._transport
        await transport.listen(replay=replies.TTL)
        process.wait_for(f"Kafka topic {self._name}", None)
        while True:
            if not self.caught_up.is_set() and await transport.has_caught_up():
                self.caught_up.set()
            for source, found in itertools.groupby(await transport.receive(), lambda r: r.source):
                messages = [(reply.position, reply.value) for reply in found]
                await process.persist(partial(replies.keep, process.store, messages, source))
