"""Commands to the incoming topic, and replies from the outbound topic."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from kafka.admin import OffsetSpec

from longline.transport.base import Reply, Transport
from longline.transport.command_producer import CommandProducer
from longline_shared.errors import Unreachable
from longline_shared.frontier.cursors import in_epoch
from longline_shared.kafka import clients
from longline_shared.kafka.topic_tail import TopicPlace, TopicTail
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
        self._managing, self._reading = clients.ClientThread(), clients.ClientThread()
        self._admin: Any = None
        self._producer = CommandProducer(settings, timeout)
        self._tail: TopicTail | None = None
        self._wait = poll
        self.silence = (
            f"It waits in the topic {settings.incoming_topic}, and takes effect once the Kafka "
            "monitor and the Redis monitor run. `longline doctor` says what is missing."
        )

    def explained(self) -> AbstractContextManager[None]:
        return reaching_kafka(self._settings)

    async def open(self) -> None:
        """May be repeated, to check that Kafka still answers."""
        await self.topic(self._settings.incoming_topic)
        await self._producer.open()

    async def topic(self, name: str) -> Topic:
        """Describe the topic, and create it if it is missing."""
        self._admin = self._admin or await self._managing.call(clients.open_admin, self._settings)
        return await self._managing.call(ensure_topic, self._admin, self._settings, name)

    async def ends(self, *streams: str) -> dict[str, TopicPlace]:
        ends = {}
        for stream in streams:
            name = self._settings.topic(stream)
            topic = await self.topic(name)
            wanted = dict.fromkeys(partitions_of(name, topic), OffsetSpec.LATEST)
            found = await self._managing.call(self._admin.list_partition_offsets, wanted)
            offsets = {partition: end.offset for partition, end in found.items()}
            ends[stream] = TopicPlace(name, topic.id, offsets)
        return ends

    async def send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        await self._producer.send(commands)

    async def listen(self, replay: float = 0) -> None:
        """May be repeated, to start afresh. It goes back `replay` seconds."""
        await self._reading.call(self._seek, await self.topic(self._outbound), replay)

    def _seek(self, topic: Topic, replay: float) -> None:
        self._close_tail()
        name, limits = (
            self._outbound,
            {"batch_limit": clients.SMALL_BATCHES, "max_poll_records": 200},
        )
        tail = self._tail = TopicTail(self._settings, name, self._timeout, **limits)
        ends = tail.ends(partitions_of(name, topic))
        earlier = tail.first_since(ends, time.time() - replay) if replay else {}
        tail.follow(TopicPlace(name, topic.id, ends | earlier))
        tail.stop_at(TopicPlace(name, topic.id, ends))

    async def has_caught_up(self) -> bool:
        """Whether all that `listen` went back for has been received."""
        assert self._tail
        return await self._reading.call(self._tail.is_at_end)

    async def receive(self) -> list[Reply]:
        assert self._tail
        records = await self._reading.call(self._tail.poll, self._wait)
        source = f"{self._outbound}/{self._tail.topic_id}"
        # `close` must wait for a poll to end, and mostly comes just after a reply.
        self._wait = 0.005 if records else min(self._wait * 2, self._poll)
        return [
            Reply(r.value, in_epoch(f"{source}/{r.partition}", r.leader_epoch), r.offset)
            for r in records
            if r.value
        ]

    def _close_tail(self) -> None:
        if self._tail:
            self._tail.close()
            self._tail = None

    async def close(self) -> None:
        await asyncio.gather(
            self._reading.finish(self._close_tail),
            self._managing.finish(lambda: self._admin and self._admin.close()),
            self._producer.close(),
        )
