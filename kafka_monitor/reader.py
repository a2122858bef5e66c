"""Reading a topic from where Redis says that it has been applied up to."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from kafka import OffsetAndMetadata, errors

from shared import kafka
from shared.frontier import crawls
from shared.frontier.crawls import Cursor, StaleCursor
from shared.node import Node

T = TypeVar("T")
Apply = Callable[[Cursor, Iterable[tuple[int, bytes | None]]], Awaitable[Cursor]]

_POLL_MS = 1_000
_CHECK_INTERVAL = 5
_COMMIT_INTERVAL = 1


class _Recreated(Exception):
    pass


class TopicReader:
    """One member of a consumer group.

    The mark in Redis decides where reading goes on, so a Redis that has lost its last writes gets
    those commands again. The group's offsets serve where Redis has no mark, and for monitoring.
    """

    def __init__(self, node: Node, topic: str, group: str, apply: Apply, *, trim: bool = False):
        """`trim` deletes records some time after they have been applied."""
        self._node, self._topic, self._group = node, topic, group
        self._apply, self._trim = apply, trim
        self._thread = ThreadPoolExecutor(1)  # A consumer blocks, and may not be shared.
        self._admin: Any = None
        self._consumer: Any = None
        self._topic_id = ""
        self._sought: dict[Any, int | None] = {}
        self._applied: dict[Any, int] = {}
        self._committed: dict[Any, int] = {}
        self._trimmable: dict[Any, int] = {}
        self._next_commit = self._next_check = self._next_trim = 0.0
        self.subscribed = asyncio.Event()
        self.lag = 0

    async def _call(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._call(self._connect)
                    self.subscribed.set()
                    while True:
                        await self._read()
                except _Recreated:
                    await self._call(self._disconnect)
                except (errors.KafkaError, OSError) as error:
                    self._node.wait_for(f"Kafka topic {self._topic}", error)
                    await asyncio.sleep(0.5)
        finally:
            await self._call(self._disconnect)

    def _connect(self) -> None:
        settings = self._node.settings
        self._admin = self._admin or kafka.open_admin(settings)
        if self._consumer is None:
            self._topic_id = kafka.ensure_topic(self._admin, settings, self._topic).id
            self._consumer = kafka.open_consumer(
                settings,
                group_id=self._group,
                auto_offset_reset="earliest",
                session_timeout_ms=10_000,
                fetch_max_wait_ms=5_000,
                max_poll_records=20 if self._trim else 20_000,
                max_partition_fetch_bytes=2_000_000,
            )
            self._consumer.subscribe([self._topic])

    def _disconnect(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            if self._consumer:
                self._commit()
                self._consumer.close(timeout_ms=1_000)
            if self._admin:
                self._admin.close()
        self._consumer = self._admin = None
        self._sought, self._applied, self._committed, self._trimmable = {}, {}, {}, {}

    async def _read(self) -> None:
        for partition, (position, records) in (await self._call(self._poll)).items():
            await self._node.persist(lambda: self._apply_from(partition, position, records))  # noqa: B023
        self._node.wait_for(f"Kafka topic {self._topic}", None)

    def _poll(self) -> dict[Any, tuple[int, list[Any]]]:
        """For each partition worth a look: the offset that its records start from, and them."""
        consumer, now = self._consumer, time.monotonic()
        if now > self._next_commit:
            self._next_commit = now + _COMMIT_INTERVAL
            self._commit()
        polled = {p: (found[0].offset, found) for p, found in consumer.poll(_POLL_MS).items()}
        assigned = consumer.assignment()
        self.lag = sum(
            max(0, (consumer.highwater(p) or 0) - self._applied.get(p, 1 << 62)) for p in assigned
        )
        if now > self._next_check or assigned != self._sought.keys():
            self._next_check = now + _CHECK_INTERVAL
            for partition in assigned - polled.keys():
                if (position := consumer.position(partition, _POLL_MS)) is not None:
                    polled[partition] = (position, [])
            self._sought = {partition: self._sought.get(partition) for partition in assigned}
        if polled:
            # After the fetch, so that a new topic's records never count as the old one's.
            topic = kafka.describe_topic(self._admin, self._topic)
            if topic is None or topic.id != self._topic_id:
                self._applied.clear()
                raise _Recreated
        return polled

    async def _apply_from(self, partition: Any, position: int, records: list[Any]) -> None:
        source = f"{self._topic}/{self._topic_id}/{partition.partition}"
        while True:
            cursor = await crawls.cursor_of(self._node.store, source)
            mark = cursor.mark
            if mark is not None and position > mark and self._sought.get(partition) != mark:
                # Only once for a mark: retention and transactions leave real gaps in offsets.
                return await self._seek(partition, mark)
            if not records:
                return None
            with contextlib.suppress(StaleCursor):
                cursor = await self._apply(cursor, [(r.offset, r.value) for r in records])
                break
        self._sought[partition] = None
        self._applied[partition] = mark = cursor.mark or 0
        if mark != records[-1].offset + 1:
            await self._seek(partition, mark)
        return None

    async def _seek(self, partition: Any, mark: int) -> None:
        self._sought[partition] = mark
        await self._call(self._seek_if_assigned, partition, mark)

    def _seek_if_assigned(self, partition: Any, mark: int) -> None:
        if partition in self._consumer.assignment():
            self._consumer.seek(partition, mark)

    def _commit(self) -> None:
        assigned = self._consumer.assignment()
        self._applied = {p: offset for p, offset in self._applied.items() if p in assigned}
        if self._applied != self._committed:
            offsets = {p: OffsetAndMetadata(offset, "", -1) for p, offset in self._applied.items()}
            self._consumer.commit_async(offsets)
            self._committed = dict(self._applied)
        if self._trim and time.monotonic() > self._next_trim:
            # A minute late, so that a Redis that loses its last writes can read them again.
            self._next_trim, old = time.monotonic() + 60, self._trimmable
            self._trimmable = dict(self._applied)
            if old:
                with contextlib.suppress(errors.BrokerResponseError):
                    self._admin.delete_records(old)
