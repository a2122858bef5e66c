"""Commands to the incoming topic, and replies from the outbound topic."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from kafka.admin import OffsetSpec

from longline.transport.base import Reply, Transport
from longline_shared.errors import Unreachable
from longline_shared.kafka import clients
from longline_shared.kafka.tail import Offsets, Tail
from longline_shared.kafka.topics import Topic, ensure_topic, partitions_of
from longline_shared.settings import Settings


@contextmanager
def reaching_kafka(settings: Settings) -> Iterator[None]:
    """Turn kafka-python's errors into one that says what to check."""
    if not (log := logging.getLogger("kafka")).level:
        log.setLevel(logging.CRITICAL)  # It would log every failed attempt.
    if not settings.kafka_hosts:
        raise Unreachable("This needs Kafka, and KAFKA_HOSTS is empty.")
    try:
        yield
    except BrokenPipeError:
        raise
    except (*clients.OUTAGES, ValueError) as error:
        raise Unreachable(
            f"Cannot use Kafka at {','.join(settings.kafka_hosts)} ({str(error) or 'no answer'}). "
            "Check KAFKA_HOSTS and the other KAFKA_ settings, or start a cluster with "
            "`longline up`."
        ) from None


class KafkaTransport(Transport):
    """Reaches a cluster through its topics. An idle `receive` waits up to `poll` seconds."""

    def __init__(self, settings: Settings, timeout: float, poll: float = 0.1) -> None:
        self._settings, self._timeout, self._poll = settings, timeout, poll
        self._outbound = settings.topic("outbound")
        self._managing, self._sending, self._reading = (clients.ClientThread() for _ in range(3))
        self._admin: Any = None
        self._producer: Any = None
        self._tail: Tail | None = None
        self._backlog: Offsets = {}
        self._wait = poll
        self.followed: Topic | None = None
        """The outbound topic as it was at `listen`."""
        self.silence = (
            f"It waits in the topic {settings.incoming_topic}, and takes effect once the Kafka "
            "monitor and the Redis monitor run. `longline doctor` says what is missing."
        )

    def explained(self) -> AbstractContextManager[None]:
        return reaching_kafka(self._settings)

    async def open(self) -> None:
        """May be repeated, to check that Kafka still answers."""
        await self.topic(self._settings.incoming_topic)
        self._producer = self._producer or await self._sending.call(
            clients.open_producer,
            self._settings,
            batch_size=256_000,
            max_block_ms=int(self._timeout * 1000),
            max_in_flight_requests_per_connection=1,  # Or a retry could change the order.
        )

    async def topic(self, name: str) -> Topic:
        """Describe the topic, and create it if it is missing."""
        self._admin = self._admin or await self._managing.call(clients.open_admin, self._settings)
        return await self._managing.call(ensure_topic, self._admin, self._settings, name)

    async def ends(self, *streams: str) -> dict[str, Offsets]:
        ends = {}
        for stream in streams:
            name = self._settings.topic(stream)
            wanted = dict.fromkeys(partitions_of(name, await self.topic(name)), OffsetSpec.LATEST)
            found = await self._managing.call(self._admin.list_partition_offsets, wanted)
            ends[stream] = {partition: end.offset for partition, end in found.items()}
        return ends

    async def send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        loop, topic = asyncio.get_running_loop(), self._settings.incoming_topic
        results: list[Any] = []
        is_settled = asyncio.Event()

        def note(result: Any) -> None:
            results.append(result)
            if len(results) == len(commands) and not loop.is_closed():
                loop.call_soon_threadsafe(is_settled.set)

        def produce() -> None:
            for appid, command in commands:
                self._producer.send(topic, command, appid.encode()).add_both(note)

        async with asyncio.timeout(self._timeout):
            await self._sending.call(produce)
            await is_settled.wait()
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def listen(self, replay: float = 0) -> None:
        """May be repeated, to start afresh. It goes back `replay` seconds."""
        self.followed = await self.topic(self._outbound)
        await self._reading.call(self._seek, partitions_of(self._outbound, self.followed), replay)

    def _seek(self, partitions: list[Any], replay: float) -> None:
        self._close_tail()
        tail = self._tail = Tail(self._settings, self._timeout, max_poll_records=200)
        ends = self._backlog = tail.ends(partitions)
        tail.seek(ends | tail.first_since(partitions, time.time() - replay) if replay else ends)

    async def has_caught_up(self) -> bool:
        """Whether all that `listen` went back for has been received."""
        assert self._tail
        return await self._reading.call(self._tail.has_reached, self._backlog)

    async def receive(self) -> list[Reply]:
        assert self._tail and self.followed
        source = f"{self._outbound}/{self.followed.id}"
        records = await self._reading.call(self._tail.poll, self._wait)
        # `close` must wait for a poll to end, and mostly comes just after a reply.
        self._wait = 0.005 if records else min(self._wait * 2, self._poll)
        return [Reply(r.value, f"{source}/{r.partition}", r.offset) for r in records if r.value]

    def _close_tail(self) -> None:
        if self._tail:
            self._tail.close()
            self._tail = None

    async def close(self) -> None:
        await asyncio.gather(
            self._reading.finish(self._close_tail),
            self._managing.finish(lambda: self._admin and self._admin.close()),
            self._sending.finish(lambda: self._producer and self._producer.close(1)),
        )
