"""Commands to the incoming topic, and replies from the outbound topic to Redis."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from kafka import TopicPartition, errors

from longline.rest.envelope import ApiError, Problem
from longline_shared.frontier import replies
from longline_shared.kafka import clients
from longline_shared.kafka.topics import Topic, ensure_topic
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together

T = TypeVar("T")

_POLL_MS = 500
_CHECK_INTERVAL = 1
_CHECK_TIMEOUT = 5
_OUTAGES = (errors.KafkaError, OSError)


class KafkaLink:
    """Every REST process reads every reply, outside any group, so that none depends on another."""

    def __init__(self, process: ServiceProcess, has_store: asyncio.Event) -> None:
        self._process, self._settings, self._has_store = process, process.settings, has_store
        self._outbound = process.settings.topic("outbound")
        self._reading = ThreadPoolExecutor(1)  # A consumer blocks, and may not be shared.
        self._sending = ThreadPoolExecutor(1)  # One thread keeps commands in order.
        self._admin: Any = None
        self._producer: Any = None
        self._consumer: Any = None
        self._topic: Topic | None = None
        """The outbound topic as last seen."""
        self.kafka_connected = False
        self._reached = asyncio.Event()
        self.caught_up = asyncio.Event()

    async def send(self, appid: str, command: bytes) -> None:
        # The producer would hold the command, and send it long after its caller was told no.
        if not self.kafka_connected:
            raise ApiError(Problem.NO_KAFKA, "the command was not sent")
        loop = asyncio.get_running_loop()
        outcome: asyncio.Queue[Any] = asyncio.Queue()

        def produce() -> None:
            sent = self._producer.send(self._settings.incoming_topic, command, appid.encode())
            sent.add_both(lambda result: loop.call_soon_threadsafe(outcome.put_nowait, result))

        try:
            async with asyncio.timeout(self._settings.kafka_feed_timeout):
                await _call(self._sending, produce)
                if isinstance(result := await outcome.get(), Exception):
                    raise result
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            raise ApiError(Problem.TOO_LARGE, "the incoming topic takes smaller records") from None
        except TimeoutError:
            cause = "no acknowledgement within KAFKA_FEED_TIMEOUT; the command may still arrive"
            raise ApiError(Problem.NO_KAFKA, cause) from None
        except errors.KafkaError as error:
            raise ApiError(Problem.NO_KAFKA, str(error)) from None

    async def run(self) -> None:
        try:
            await run_together(self._watch(), self._read())
        finally:
            await _call(self._reading, self._close)

    async def _watch(self) -> None:
        """The producer and the consumer retry in silence, so an outage has to be asked about."""
        while True:
            check = asyncio.ensure_future(asyncio.to_thread(self._check))
            try:
                if not (await asyncio.wait([check], timeout=_CHECK_TIMEOUT))[0]:
                    self._note(f"no answer for {_CHECK_TIMEOUT} s")
                self._topic = await check
            except _OUTAGES as error:
                self._note(error)
            else:
                self._note(None)
                self._reached.set()
            finally:
                check.cancel()
            await asyncio.sleep(_CHECK_INTERVAL)

    def _note(self, error: object | None) -> None:
        self.kafka_connected = error is None
        self._process.wait_for("Kafka", error)

    def _check(self) -> Topic:
        settings = self._settings
        self._admin = self._admin or clients.open_admin(settings)
        ensure_topic(self._admin, settings, settings.incoming_topic)
        self._producer = self._producer or clients.open_producer(
            settings,
            max_block_ms=int(settings.kafka_feed_timeout * 1000),
            max_in_flight_requests_per_connection=1,
        )
        return ensure_topic(self._admin, settings, self._outbound)

    async def _read(self) -> None:
        await self._reached.wait()
        while topic := self._topic:
            try:
                await self._follow(topic)
            except _OUTAGES as error:
                self._process.wait_for(f"Kafka topic {self._outbound}", error)
                await asyncio.sleep(_CHECK_INTERVAL)

    async def _follow(self, topic: Topic) -> None:
        """Until the topic is recreated or gains a partition."""
        behind = await _call(self._reading, self._open_consumer, topic)
        self._process.wait_for(f"Kafka topic {self._outbound}", None)
        while self._topic == topic:
            if not behind:
                self.caught_up.set()
            polled = await _call(self._reading, self._consumer.poll, _POLL_MS)
            for partition, records in polled.items():
                source = f"{self._outbound}/{topic.id}/{partition.partition}"
                await self._keep([(r.offset, r.value or b"") for r in records], source)
            if behind:
                behind = await _call(self._reading, self._not_reached, behind)

    async def _keep(self, messages: list[tuple[int, bytes]], source: str) -> None:
        await self._has_store.wait()
        await self._process.persist(lambda: replies.keep(self._process.store, messages, source))

    def _open_consumer(self, topic: Topic) -> dict[Any, int]:
        """Start at the oldest reply that would still be kept. Returns each partition's end."""
        if self._consumer:
            self._consumer.close(timeout_ms=1_000)
            self._consumer = None
        consumer = self._consumer = clients.open_consumer(
            self._settings, auto_offset_reset="earliest", max_poll_records=200
        )
        partitions = [TopicPartition(self._outbound, number) for number in topic.partitions]
        consumer.assign(partitions)
        ends: dict[Any, int] = consumer.end_offsets(partitions)
        since = int((time.time() - replies.TTL) * 1000)
        for partition, first in consumer.offsets_for_times(dict.fromkeys(ends, since)).items():
            consumer.seek(partition, first.offset if first else ends[partition])
        return self._not_reached(ends)

    def _not_reached(self, ends: dict[Any, int]) -> dict[Any, int]:
        position = self._consumer.position
        return {p: end for p, end in ends.items() if (position(p, _POLL_MS) or 0) < end}

    def _close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            if self._consumer:
                self._consumer.close(timeout_ms=1_000)
            if self._admin:
                self._admin.close()
            if self._producer:
                self._producer.close(1)


async def _call(thread: ThreadPoolExecutor, function: Callable[..., T], *args: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, function, *args)
