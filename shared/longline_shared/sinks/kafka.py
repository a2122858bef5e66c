"""Records on Kafka topics."""

import asyncio
import contextlib
import time
from typing import Any

import structlog
from kafka import errors

from longline_shared.kafka import clients, topics
from longline_shared.protocol.commands import is_topic_safe
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks.base import RecordTooLarge, Refused, Sink
from longline_shared.sinks.kafka_limits import TopicLimits
from longline_shared.sinks.kafka_parts import PartsWriter
from longline_shared.sinks.kafka_window import ProducerWindow, TopicWrite
from longline_shared.sinks.log_ends import LogEnds

log = structlog.get_logger(__name__)

_BATCH_BYTES = 512 * 1024
_TICK = 2
"""Seconds between looks at the producer's progress."""
_SLOW_TICKS, _STUCK_TICKS = 3, 15
_REFUSAL_MEMORY = 60
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class KafkaSink(Sink):
    """Writes to topics. A page or an item that is too large for its topic goes in parts."""

    has_overflow = True
    _window: ProducerWindow

    def __init__(self, process: ServiceProcess, linger: float) -> None:
        self._process, self._settings, self._linger = process, process.settings, linger
        self._loop = asyncio.get_running_loop()
        self._firehoses = {s: self._settings.topic(s) for s in ("crawled", "failed", "outbound")}
        self._topics = self._firehoses | {"overflow": self._settings.overflow_topic}
        self._log_ends = LogEnds()
        self._parts = PartsWriter(self._settings, self._produce, self._log_ends)
        self._prober: Any = None
        self._limits = TopicLimits(self._settings, self._widen_requests)
        self._held: dict[str, list[TopicWrite]] = {}
        self._obstacles: dict[str, Exception] = {}
        """Why each topic is waited for, until a write to it ends."""
        self._refused_until: dict[str, float] = {}
        self._quiet_ticks = self._stuck_ticks = self._replacements = 0
        """Each counts from the last confirmation."""
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        while True:
            try:
                names = list(self._firehoses.values())
                stated = await asyncio.to_thread(self._limits.prepare, names)
                self._window = await self._open_window(min(_BATCH_BYTES, *stated.values()), names)
                self._limits.adopt(stated)
            except clients.OUTAGES as error:
                self._process.wait_for("Kafka", error)
                await asyncio.sleep(0.5)
            else:
                self._process.wait_for("Kafka", None)
                return self._start(self._watch_progress())

    async def _open_window(self, batch_size: int, names: list[str]) -> ProducerWindow:
        def connect() -> tuple[Any, int]:
            with contextlib.closing(clients.open_admin(self._settings)) as admin:
                request_limit = topics.request_limit(admin)
            producer = clients.open_producer(
                self._settings,
                linger_ms=int(self._linger * 1000),
                batch_size=batch_size,
                max_block_ms=100,
                # One request at a time keeps replies in order when a write is retried.
                max_in_flight_requests_per_connection=5 if self._linger else 1,
            )
            _fetch_metadata(producer, names)
            return producer, request_limit

        producer, self._limits.stated_request = await asyncio.to_thread(connect)
        return ProducerWindow(producer, self._limits.request, self._handle)

    def _widen_requests(self) -> None:
        self._window.request_limit = self._limits.request

    def send(self, record: Record) -> asyncio.Future[int]:
        write = TopicWrite(self._topics[record.stream], record, self._loop.create_future())
        self.pending_bytes += len(record.value)
        self._produce(write)
        if self._settings.kafka_appid_topics and record.appid and is_topic_safe(record.appid):
            return asyncio.ensure_future(self._with_copy(write, record.appid))
        return write.future

    async def _with_copy(self, write: TopicWrite, appid: str) -> int:
        receipt, record = await write.future, write.record
        topic, future = self._settings.topic(record.stream, appid), self._loop.create_future()
        self.pending_bytes += len(record.value)
        self._produce(TopicWrite(topic, record, future, is_copy=True, parts=write.parts))
        await future
        return receipt

    def _produce(self, write: TopicWrite) -> None:
        limit = self._limits.ready.get(write.topic)
        if limit is None:
            self._hold(write)
        elif len(write.record.value) > limit:
            self._divide(write, limit)
        else:
            self._window.send(write)

    def _divide(self, write: TopicWrite, limit: int) -> None:
        async def in_parts() -> None:
            try:
                self._finish(write, await self._parts.write(write, limit))
            except Refused as refusal:
                self._finish(write, refusal)
            except Exception as error:
                self._finish(write, Refused(f"it cannot be sent in parts: {error!r}"))

        if write.record.stream == "crawled" and not write.is_piece:
            self._start(in_parts())
        else:
            self._finish(write, RecordTooLarge(write.record, limit))

    def _handle(self, write: TopicWrite, result: Any) -> None:
        if not isinstance(result, Exception):
            self._quiet_ticks = self._stuck_ticks = self._replacements = 0
            write.partition = result.partition
            if not write.is_copy:
                self._log_ends.note(result.topic_partition, result.offset, write.number)
            self._finish(write, result.offset)
        elif isinstance(result, _TOO_LARGE):
            # The limit is lower than the broker said. Ask again for later records.
            limit = len(write.record.value) * 3 // 4
            self._limits.ready.pop(write.topic, None)
            if write.record.stream == "crawled":
                self._limits.learn(write.topic, limit)
            self._divide(write, limit)
        elif isinstance(result, errors.InvalidRecordError) or (write.is_copy and _is_final(result)):
            self._finish(write, Refused(repr(result)))
        else:
            # Everything else is worth waiting out, a firehose that is barred to us included:
            # failing each page in turn would use up the crawl.
            if isinstance(result, errors.TopicAuthorizationFailedError):
                result = type(result)(f"Longline's user needs Write on the topic {write.topic}")
            self._wait_for(write.topic, result)
            self._limits.ready.pop(write.topic, None)
            self._hold(write, pause=0.5)

    def _wait_for(self, topic: str, error: Exception) -> None:
        self._obstacles[topic] = error
        self._process.wait_for("Kafka", error)

    def _finish(self, write: TopicWrite, result: int | Refused) -> None:
        if self._obstacles:
            self._obstacles.pop(write.topic, None)
        if not write.is_piece:
            self.pending_bytes -= len(write.record.value)
            if write.is_copy and isinstance(result, Refused):
                self._process.count("records_refused")
                if time.monotonic() > self._refused_until.get(write.topic, 0):
                    log.error("app_topic_refused", topic=write.topic, why=str(result))
                    self._refused_until[write.topic] = time.monotonic() + _REFUSAL_MEMORY
                result = -1
        if write.future.done():
            return
        if isinstance(result, int):
            write.future.set_result(write.receipt(result))
        else:
            write.future.set_exception(result)

    def _hold(self, write: TopicWrite, pause: float = 0) -> None:
        if time.monotonic() < self._refused_until.get(write.topic, 0):
            return self._finish(write, Refused("the topic was refused a moment ago"))
        if write.topic not in self._held:
            self._held[write.topic] = []
            self._start(self._release_when_ready(write.topic, write.is_copy, pause))
        return self._held[write.topic].append(write)

    async def _release_when_ready(self, topic: str, is_copy: bool, pause: float) -> None:
        while topic not in self._limits.ready:
            await asyncio.sleep(pause)
            try:
                stated = await asyncio.to_thread(self._limits.prepare, [topic])
                await asyncio.to_thread(_fetch_metadata, self._window.producer, [topic])
                self._limits.adopt(stated)
            except Exception as error:  # A producer that is replaced meanwhile raises its own kind.
                if is_copy and _is_final(error):
                    for write in self._held.pop(topic):
                        self._finish(write, Refused(repr(error)))
                    return
                self._wait_for(topic, error)
                pause = 0.5
        for write in self._held.pop(topic):
            self._produce(write)

    async def _watch_progress(self) -> None:
        """The producer retries in silence, so an outage shows only as a lack of confirmations."""
        was_busy = False
        while True:
            await asyncio.sleep(_TICK)
            self._quiet_ticks += 1
            trouble: object = next(iter(self._obstacles.values()), None)
            if self._quiet_ticks >= _SLOW_TICKS:
                outage = await self._probe()
                is_busy = bool(self._window.given_bytes and self._quiet_ticks)
                self._stuck_ticks = self._stuck_ticks + 1 if is_busy and not outage else 0
                if not outage and (self._stuck_ticks >= _STUCK_TICKS or not self._window.is_alive):
                    await self._replace_producer()
                trouble = trouble or outage
                if is_busy and was_busy:
                    trouble = trouble or f"no record confirmed for {self._quiet_ticks * _TICK} s"
            was_busy = bool(self.pending_bytes)
            self._process.wait_for("Kafka", trouble)

    async def _probe(self) -> Exception | None:
        """An idle producer would not notice that the broker has gone, or has lost records."""

        def ask(confirmed: dict[Any, int]) -> dict[Any, int]:
            self._prober = self._prober or clients.open_admin(self._settings)
            topics.describe_topic(self._prober, self._firehoses["outbound"])
            return topics.log_ends(self._prober, list(confirmed))

        confirmed = self._log_ends.confirmed()
        try:
            self._log_ends.compare(confirmed, await asyncio.to_thread(ask, confirmed))
        except Exception as error:
            return error
        return None

    async def _replace_producer(self) -> None:
        """The broker answers, and the producer gets nothing through."""
        old = self._window
        if self._replacements and old.given_bytes > topics.DEFAULT_RECORD_LIMIT:
            # A new one did no better: something may hang up on large requests, or time them out.
            self._limits.learn(None, min(topics.DEFAULT_RECORD_LIMIT, old.request_limit))
        try:
            self._window = await self._open_window(
                old.producer.config["batch_size"], list(self._limits.ready)
            )
        except Exception as error:
            self._process.wait_for("Kafka", error)
            return
        self._stuck_ticks, self._replacements = 0, self._replacements + 1
        self._limits.adopt(self._limits.ready)
        writes = old.take_back()
        log.warning("producer_replaced", unconfirmed=len(writes))
        for write in writes:
            self._produce(write)
        await asyncio.to_thread(old.close)

    def _start(self, coroutine: Any) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with contextlib.suppress(errors.KafkaError):
            await asyncio.to_thread(self._window.producer.flush, 1)
        self._window.take_back()
        await asyncio.to_thread(self._window.close)
        if self._prober:
            await asyncio.to_thread(self._prober.close)


def _fetch_metadata(producer: Any, names: list[str]) -> None:
    """So that `send` need not wait for it."""
    for name in names:
        for _ in range(50):
            with contextlib.suppress(errors.KafkaTimeoutError):
                producer.partitions_for(name)
                break


def _is_final(error: Exception) -> bool:
    return isinstance(error, errors.BrokerResponseError) and not isinstance(
        error, errors.RetriableError
    )
