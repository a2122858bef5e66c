"""Reading a topic from where Redis says that it has been applied up to."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import structlog
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, errors

from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Cursor, StaleCursor
from longline_shared.kafka import clients
from longline_shared.kafka.topics import describe_topic, ensure_topic
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together

log = structlog.get_logger(__name__)
Apply = Callable[[Cursor, Iterable[tuple[int, bytes | None]]], Awaitable[Cursor]]

_POLL_MS = 1_000
_CHECK_INTERVAL = 5
_COMMIT_INTERVAL = 1
_LAG_INTERVAL = 2


class _Recreated(Exception):
    """The topic has been deleted, and perhaps made again."""


class _OnAssigned(ConsumerRebalanceListener):  # type: ignore[misc]
    """Tells of each rebalance, which undoes every seek."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._call()


class TopicReader:
    """One member of a consumer group.

    The cursor in Redis decides where reading goes on, so a Redis that has lost its last writes gets
    those commands again. The group's offsets serve where Redis has no cursor, and for monitoring.
    """

    def __init__(
        self, process: ServiceProcess, topic: str, group: str, apply: Apply, *, trim: bool = False
    ):
        """`trim` deletes records some time after they have been applied."""
        self._process, self._topic, self._group = process, topic, group
        self._apply, self._trim = apply, trim
        self._thread = clients.ClientThread()
        self._admin: Any = None
        self._consumer: Any = None
        self._topic_id = ""
        self._sought: dict[Any, int | None] = {}
        self._applied: dict[Any, int] = {}
        self._unapplied: dict[Any, int] = {}
        """Where the lag of each partition is counted from."""
        self._has_answered = False
        """An empty poll does not show that the broker is there."""
        self._committed: dict[Any, int] = {}
        self._trimmable: dict[Any, int] = {}
        self._next_commit = self._next_check = self._next_trim = 0.0
        self.subscribed = asyncio.Event()
        self.lag = 0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._thread.call(self._connect)
                    self.subscribed.set()
                    while True:
                        await self._read()
                except _Recreated:
                    log.warning("topic_recreated", topic=self._topic)
                    await self._thread.call(self._disconnect)
                except clients.OUTAGES as error:
                    self._has_answered = False
                    self._process.wait_for(f"Kafka topic {self._topic}", error)
                    await asyncio.sleep(0.5)
        finally:
            await self._thread.call(self._disconnect)

    def _connect(self) -> None:
        settings = self._process.settings
        self._admin = self._admin or clients.open_admin(settings)
        if self._consumer is None:
            self._topic_id = ensure_topic(self._admin, settings, self._topic).id
            self._consumer = clients.open_consumer(
                settings,
                group_id=self._group,
                auto_offset_reset="earliest",
                session_timeout_ms=10_000,
                fetch_max_wait_ms=5_000,
                max_poll_records=20 if self._trim else 20_000,
                max_partition_fetch_bytes=2_000_000,
            )
            self._consumer.subscribe([self._topic], listener=_OnAssigned(self._sought.clear))

    def _disconnect(self) -> None:
        if self._consumer:
            with contextlib.suppress(errors.KafkaError, _Recreated):
                self._commit()
            with contextlib.suppress(errors.KafkaError):
                self._consumer.close(timeout_ms=1_000)
        if self._admin:
            self._admin.close()
        self._consumer = self._admin = None
        self._unapplied, self._applied, self._committed, self._trimmable = {}, {}, {}, {}

    async def _read(self) -> None:
        for partition, (position, records) in (await self._thread.call(self._poll)).items():
            applying = self._process.persist(
                partial(self._apply_from, partition, position, records)
            )
            await run_together(applying, self._watch_lag())
        self._process.wait_for(f"Kafka topic {self._topic}", None)

    async def _watch_lag(self) -> None:
        """Nothing is fetched while a batch waits for Redis, so the end must be asked for."""
        while True:
            await asyncio.sleep(_LAG_INTERVAL)
            with contextlib.suppress(*clients.OUTAGES):
                ends = await self._thread.call(
                    self._consumer.end_offsets, list(self._unapplied), _POLL_MS
                )
                self._set_lag(ends)

    def _set_lag(self, ends: dict[Any, int | None]) -> None:
        self.lag = sum(max(0, (ends.get(p) or 0) - start) for p, start in self._unapplied.items())

    def _poll(self) -> dict[Any, tuple[int, list[Any]]]:
        """For each partition worth a look: the offset that its records start from, and them."""
        consumer, now = self._consumer, time.monotonic()
        if now > self._next_commit:
            self._next_commit = now + _COMMIT_INTERVAL
            self._commit()
        polled = {p: (found[0].offset, found) for p, found in consumer.poll(_POLL_MS).items()}
        try:
            self._look_around(polled, now)
        except clients.OUTAGES:
            # Records dropped here would later pass for a gap in the topic.
            for partition, (position, _) in polled.items():
                self._seek_if_assigned(partition, position)
            raise
        return polled

    def _look_around(self, polled: dict[Any, tuple[int, list[Any]]], now: float) -> None:
        """Note the lag, add the idle partitions now and then, and check the topic's identity."""
        consumer, assigned = self._consumer, self._consumer.assignment()
        self._unapplied = {p: start for p, start in self._unapplied.items() if p in assigned}
        self._unapplied |= {p: start for p, (start, _) in polled.items()}
        self._set_lag({partition: consumer.highwater(partition) for partition in assigned})
        is_check_due = now > self._next_check
        if is_check_due or assigned - self._sought.keys():
            self._next_check = now + _CHECK_INTERVAL
            for partition in assigned - polled.keys():
                if (position := consumer.position(partition, _POLL_MS)) is not None:
                    polled[partition] = (position, [])
            for partition in assigned:
                self._sought.setdefault(partition, None)
        if polled or is_check_due or not self._has_answered:
            # After the fetch, so that a new topic's records never count as the old one's.
            self._check_topic()

    def _check_topic(self) -> None:
        topic = describe_topic(self._admin, self._topic)
        if topic is None or topic.id != self._topic_id:
            self._applied, self._committed, self._trimmable = {}, {}, {}
            raise _Recreated
        self._has_answered = True

    async def _apply_from(self, partition: Any, position: int, records: list[Any]) -> None:
        source = f"{self._topic}/{self._topic_id}/{partition.partition}"
        while True:
            cursor = await cursors.cursor_of(self._process.store, source)
            wanted = cursor.position
            if wanted is not None and position > wanted and self._sought.get(partition) != wanted:
                # Only once for an offset: retention and transactions leave real gaps in offsets.
                return await self._seek(partition, wanted)
            with contextlib.suppress(StaleCursor):
                if wanted is None:
                    # Ahead of the first command, which could otherwise be lost with its cursor.
                    cursor = await cursors.finish_seeding(self._process.store, cursor, position, [])
                if not records:
                    return None
                cursor = await self._apply(cursor, [(r.offset, r.value) for r in records])
                break
        self._sought[partition] = None
        self._applied[partition] = self._unapplied[partition] = wanted = cursor.position or 0
        if wanted != records[-1].offset + 1:
            await self._seek(partition, wanted)
        return None

    async def _seek(self, partition: Any, wanted: int) -> None:
        self._sought[partition] = wanted
        await self._thread.call(self._seek_if_assigned, partition, wanted)

    def _seek_if_assigned(self, partition: Any, wanted: int) -> None:
        if partition in self._consumer.assignment():
            self._consumer.seek(partition, wanted)

    def _commit(self) -> None:
        assigned = self._consumer.assignment()
        self._applied = {p: offset for p, offset in self._applied.items() if p in assigned}
        if self._applied != self._committed:
            self._check_topic()  # The old topic's offsets would skip the new one's first records.
            offsets = {p: OffsetAndMetadata(offset, "", -1) for p, offset in self._applied.items()}
            self._consumer.commit_async(offsets)
            self._committed = dict(self._applied)
        if self._trim and time.monotonic() > self._next_trim:
            # A minute late, so that a Redis that loses its last writes can read them again.
            self._next_trim, old = time.monotonic() + 60, self._trimmable
            self._trimmable = dict(self._applied)
            if old:
                self._check_topic()
                with contextlib.suppress(errors.BrokerResponseError):
                    self._admin.delete_records(old)
