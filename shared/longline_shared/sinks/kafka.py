"""Records on Kafka topics."""

import asyncio
import contextlib
import time
from collections import deque
from functools import partial
from typing import Any, NamedTuple

import structlog
from kafka import errors

from longline_shared.kafka import clients
from longline_shared.kafka.topics import describe_topic, ensure_topic, record_limit
from longline_shared.protocol.commands import is_topic_safe
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks.base import RecordTooLarge, Refused, Sink

log = structlog.get_logger(__name__)

_BATCH_BYTES = 512 * 1024
_FRAMING = 512
"""Room for a record's key, and for the headers of the record and its batch."""
_SLOW = 5
_REFUSAL_MEMORY = 60
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class _Write(NamedTuple):
    """A record on its way to one topic."""

    topic: str
    record: Record
    future: asyncio.Future[int]
    is_copy: bool
    """A copy on an app's own topic. If the broker refuses it, the firehose still has the record."""


class KafkaSink(Sink):
    """Writes to topics. The producer's thread hands its results to the loop in batches."""

    has_overflow = True

    def __init__(self, process: ServiceProcess, linger: float) -> None:
        self._process, self._settings, self._linger = process, process.settings, linger
        self._loop = asyncio.get_running_loop()
        self._producer: Any = None
        self._prober: Any = None
        self._limits: dict[str, int] = {}
        """For each topic that is ready for records, the size of the largest that it takes."""
        self._held: dict[str, list[_Write]] = {}
        self._refused_until: dict[str, float] = {}
        self._results: deque[tuple[_Write, Any]] = deque()
        self._collecting = False
        self._progress = time.monotonic()
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        topics = [self._settings.topic(stream) for stream in ("crawled", "failed", "outbound")]
        while True:
            try:
                self._limits = await asyncio.to_thread(self._prepare, topics)
            except clients.OUTAGES as error:
                self._process.wait_for("Kafka", error)
                await asyncio.sleep(0.5)
            else:
                self._process.wait_for("Kafka", None)
                return self._start(self._watch_progress())

    def _prepare(self, topics: list[str]) -> dict[str, int]:
        """Create topics and fetch their metadata, so that `send` need not wait for either."""
        limits, own = {}, self._settings.kafka_producer_max_request_size or 1 << 30
        with contextlib.closing(clients.open_admin(self._settings)) as admin:
            for topic in topics:
                ensure_topic(admin, self._settings, topic)
                limits[topic] = min(record_limit(admin, topic), own) - _FRAMING
        self._producer = self._producer or clients.open_producer(
            self._settings,
            linger_ms=int(self._linger * 1000),
            batch_size=min(_BATCH_BYTES, *limits.values()),
            max_block_ms=100,
            # One request at a time keeps replies in order when a write is retried.
            max_in_flight_requests_per_connection=5 if self._linger else 1,
        )
        for topic in topics:
            for _ in range(50):
                with contextlib.suppress(errors.KafkaTimeoutError):
                    self._producer.partitions_for(topic)
                    break
        return limits

    def send(self, record: Record) -> asyncio.Future[int]:
        settings = self._settings
        if not self.pending_bytes:
            self._progress = time.monotonic()
        if record.stream == "overflow":
            return self._begin(settings.overflow_topic, record, is_copy=False)
        written = self._begin(settings.topic(record.stream), record, is_copy=False)
        if settings.kafka_appid_topics and record.appid and is_topic_safe(record.appid):
            return asyncio.ensure_future(self._with_copy(written, record, record.appid))
        return written

    async def _with_copy(self, written: asyncio.Future[int], record: Record, appid: str) -> int:
        offset = await written
        await self._begin(self._settings.topic(record.stream, appid), record, is_copy=True)
        return offset

    def _begin(self, topic: str, record: Record, *, is_copy: bool) -> asyncio.Future[int]:
        write = _Write(topic, record, self._loop.create_future(), is_copy)
        self.pending_bytes += len(record.value)
        self._produce(write)
        return write.future

    def _produce(self, write: _Write) -> None:
        topic, record = write.topic, write.record
        limit = self._limits.get(topic)
        if limit is None:
            return self._hold(write)
        if len(record.value) > limit:
            return self._finish(write, RecordTooLarge(record, limit))
        try:
            sent = self._producer.send(topic, record.value, record.key and record.key.encode())
        except errors.KafkaError as error:
            return self._handle(write, error)
        sent.add_both(partial(self._on_sender_thread, write))
        return None

    def _on_sender_thread(self, write: _Write, result: Any) -> None:
        self._results.append((write, result))
        if not self._collecting and not self._loop.is_closed():
            self._collecting = True
            self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._collecting = False
        while self._results:
            self._handle(*self._results.popleft())

    def _handle(self, write: _Write, result: Any) -> None:
        if not isinstance(result, Exception):
            self._progress = time.monotonic()
            self._finish(write, result.offset)
        elif isinstance(result, _TOO_LARGE):
            # The limit is lower than the broker said. Ask again for later records.
            self._limits.pop(write.topic, None)
            self._finish(write, RecordTooLarge(write.record, len(write.record.value) * 3 // 4))
        elif isinstance(result, errors.InvalidRecordError) or (write.is_copy and _is_final(result)):
            self._finish(write, Refused(repr(result)))
        else:
            # Everything else is worth waiting out, a firehose that is barred to us included:
            # failing each page in turn would use up the crawl.
            self._process.wait_for("Kafka", result)
            self._limits.pop(write.topic, None)
            self._hold(write, pause=0.5)

    def _finish(self, write: _Write, result: int | Refused) -> None:
        self.pending_bytes -= len(write.record.value)
        if isinstance(result, Refused) and write.is_copy:
            self._process.count("records_refused")
            if time.monotonic() > self._refused_until.get(write.topic, 0):
                log.error("app_topic_refused", topic=write.topic, why=str(result))
                self._refused_until[write.topic] = time.monotonic() + _REFUSAL_MEMORY
            result = -1
        if write.future.done():
            return
        if isinstance(result, Refused):
            write.future.set_exception(result)
        else:
            write.future.set_result(result)

    def _hold(self, write: _Write, pause: float = 0) -> None:
        if time.monotonic() < self._refused_until.get(write.topic, 0):
            return self._finish(write, Refused("the topic was refused a moment ago"))
        if write.topic not in self._held:
            self._held[write.topic] = []
            self._start(self._release_when_ready(write.topic, write.is_copy, pause))
        return self._held[write.topic].append(write)

    async def _release_when_ready(self, topic: str, is_copy: bool, pause: float) -> None:
        while topic not in self._limits:
            await asyncio.sleep(pause)
            try:
                self._limits |= await asyncio.to_thread(self._prepare, [topic])
            except clients.OUTAGES as error:
                if is_copy and _is_final(error):
                    for write in self._held.pop(topic):
                        self._finish(write, Refused(repr(error)))
                    return
                self._process.wait_for("Kafka", error)
                pause = 0.5
        for write in self._held.pop(topic):
            self._produce(write)

    async def _watch_progress(self) -> None:
        """The producer retries in silence, so an outage shows only as a lack of confirmations."""
        while True:
            await asyncio.sleep(2)
            waited = time.monotonic() - self._progress
            if self.pending_bytes and waited > _SLOW:
                self._process.wait_for("Kafka", f"no record confirmed for {waited:.0f} s")
            elif waited > _SLOW:
                self._process.wait_for("Kafka", await asyncio.to_thread(self._probe))
            elif not self._held:
                self._process.wait_for("Kafka", None)

    def _probe(self) -> Exception | None:
        """An idle producer would not notice that the broker has gone."""
        try:
            self._prober = self._prober or clients.open_admin(self._settings)
            describe_topic(self._prober, self._settings.topic("outbound"))
        except clients.OUTAGES as error:
            return error
        return None

    def _start(self, coroutine: Any) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with contextlib.suppress(errors.KafkaError):
            await asyncio.to_thread(self._producer.close, 1)
        if self._prober:
            await asyncio.to_thread(self._prober.close)


def _is_final(error: Exception) -> bool:
    return isinstance(error, errors.BrokerResponseError) and not isinstance(
        error, errors.RetriableError
    )
