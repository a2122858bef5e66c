"""Reading a topic from where Redis says that it has been applied up to."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import structlog

from longline_kafka_monitor.group_member import GroupMember, Recreated
from longline_kafka_monitor.lost_overflow import LostOverflow
from longline_shared.errors import Rejected
from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Cursor, StaleCursor
from longline_shared.kafka import clients
from longline_shared.kafka.fetches import Unreadable
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together

log = structlog.get_logger(__name__)
Apply = Callable[[Cursor, Iterable[tuple[int, bytes | Rejected | None]]], Awaitable[Cursor]]

_LAG_INTERVAL = 2
_TRIM_INTERVAL = 60
_TRUST = 1
"""Seconds for which a log that was whole is taken to be so. No broker starts again sooner."""


class TopicReader:
    """Applies each committed record of a topic once.

    The cursor in Redis decides where reading goes on, so a Redis that has lost its last writes gets
    those commands again. The group's offsets serve where Redis has no cursor, and for monitoring.
    Where Kafka has lost its last writes instead, the cursor goes back to the last one that is left.
    """

    def __init__(
        self,
        process: ServiceProcess,
        topic: str,
        group: str,
        apply: Apply,
        overflow: LostOverflow | None = None,
    ):
        """With `overflow` it is that topic, whose records are deleted once they are applied."""
        self._process, self._topic = process, topic
        self._apply, self._overflow = apply, overflow
        self._thread = clients.ClientThread()
        self._member = GroupMember(process.settings, topic, group, 20 if overflow else 20_000)
        self._trimmable: dict[str, tuple[float, Cursor]] = {}
        """By source: when to delete records, and up to where."""
        self._trusted_until: dict[Any, float] = {}
        self.subscribed = asyncio.Event()

    @property
    def lag(self) -> int:
        return self._member.lag

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._thread.call(self._member.connect)
                    self.subscribed.set()
                    while True:
                        await self._read()
                except Recreated:
                    log.warning("topic_recreated", topic=self._topic)
                except clients.OUTAGES as error:
                    self._process.wait_for(f"Kafka topic {self._topic}", error)
                    await asyncio.sleep(0.5)
        finally:
            await self._thread.finish(self._member.close)

    async def _read(self) -> None:
        for partition, (position, records) in (await self._thread.call(self._member.poll)).items():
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
                await self._thread.call(self._member.ask_for_lag)

    async def _apply_from(self, partition: Any, position: int, records: list[Any]) -> None:
        source = f"{self._topic}/{self._member.topic.id}/{partition.partition}"
        while True:
            cursor = await cursors.cursor_of(self._process.store, source)
            with contextlib.suppress(StaleCursor):
                return await self._go_on(partition, cursor, position, records)

    async def _go_on(
        self, partition: Any, cursor: Cursor, position: int, records: list[Any]
    ) -> None:
        member, wanted = self._member, cursor.position
        if wanted is None:
            # Ahead of the first command, which could otherwise be lost with its cursor.
            cursor = await self._move(cursor, wanted := position)
        is_in_doubt = position < wanted or time.monotonic() > self._trusted_until.get(partition, 0)
        if is_in_doubt or (records and records[-1].leader_epoch != cursor.epoch):
            trusted_until = time.monotonic() + _TRUST
            if (kept := (await self._thread.call(member.remains, partition, cursor)).kept) < wanted:
                return await self._go_back(partition, cursor, kept)
            self._trusted_until[partition] = trusted_until
        if position > wanted and member.reading_from.get(partition) != wanted:
            # Only once for an offset: retention and transactions leave real gaps in offsets.
            return await self._thread.call(member.seek, partition, wanted)
        # Records of an epoch before the cursor's have been lost since they were fetched.
        fresh = [r for r in records if r.offset >= wanted and r.leader_epoch >= cursor.epoch]
        newest = max([cursor.newest, *(record.timestamp for record in fresh)])
        cursor = cursor._replace(newest=newest)
        for epoch, alike in itertools.groupby(fresh, lambda record: record.leader_epoch):
            values = [(record.offset, self._value_of(record)) for record in alike]
            cursor = await cursors.enter_epoch(self._process.store, cursor, epoch)
            cursor = await self._apply(cursor, values)
            if (cursor.position or 0) <= values[-1][0]:
                break
        wanted = member.reading_from[partition] = cursor.position or 0
        # An idle consumer may be past the cursor by the markers that end transactions.
        member.applied[partition] = wanted if records else max(wanted, position)
        if records and wanted != records[-1].offset + 1:
            await self._thread.call(member.seek, partition, wanted)
        if self._overflow:
            await self._tend_overflow(self._overflow, partition, cursor)
        return None

    def _value_of(self, record: Any) -> bytes | Rejected | None:
        value: bytes | Unreadable | None = record.value
        if not isinstance(value, Unreadable):
            return value
        log.error("record_unreadable", topic=self._topic, why=str(value))
        return Rejected(value)

    async def _move(self, cursor: Cursor, position: int) -> Cursor:
        store, is_overflow = self._process.store, self._overflow is not None
        return await cursors.finish_seeding(store, cursor, position, is_overflow=is_overflow)

    async def _go_back(self, partition: Any, cursor: Cursor, kept: int) -> None:
        log.error(
            "log_end_lost",
            topic=self._topic,
            partition=partition.partition,
            lost_from=kept,
            applied_to=cursor.position,
        )
        await self._move(cursor._replace(losses=cursor.losses + 1), kept)
        self._member.applied[partition] = kept
        await self._thread.call(self._member.seek, partition, kept)

    async def _tend_overflow(self, lost: LostOverflow, partition: Any, cursor: Cursor) -> None:
        member, now = self._member, time.monotonic()
        if len(member.topic.partitions) == 1:  # Runs note their overflow by its offset alone.
            await lost.look(cursor, partial(self._thread.call, member.remains, partition, cursor))
        # A minute late, so that a Redis that loses its last writes can read them again.
        due, old = self._trimmable.setdefault(cursor.source, (now + _TRIM_INTERVAL, cursor))
        if now > due:
            del self._trimmable[cursor.source]
            kept, _ = await self._thread.call(member.remains, partition, old)
            if end := min(kept, cursor.position or 0):
                await self._thread.call(member.trim, partition, end)
