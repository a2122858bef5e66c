"""Fetching the records at a crawl's places, on threads that are kept for the next call."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from kafka import TopicPartition

from longline.terminal import printable
from longline.transport.base import object_in
from longline_shared.kafka.clients import ClientThread
from longline_shared.kafka.offset_reader import OffsetReader
from longline_shared.kafka.parts_reader import PartsMissing, PartsReader
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.parts import parts_of
from longline_shared.protocol.places import belongs_to, locate, place_of
from longline_shared.settings import Settings

_BATCH_BYTES = 8_000_000
_MOST_READERS = 8


@dataclass(slots=True)
class ResultBatch:
    """Some results, as they were published."""

    records: list[bytes] = field(default_factory=list)
    expired: int = 0
    """How many more there were, which can no longer be read."""
    cuts: list[str] = field(default_factory=list)
    """A sentence on each of the records that is only the head of one whose parts are gone."""


class _ResultReader:
    """A consumer of results and one of parts, with the thread that they block."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self.thread, self._parts_topic = ClientThread(), settings.parts_topic
        self._results, self._parts = OffsetReader(settings, timeout), PartsReader(settings, timeout)

    def read(self, topic: str, key: CrawlKey, places: Sequence[int]) -> tuple[ResultBatch, int]:
        try:
            return self._read(topic, key, places)
        except Exception:
            self.close()
            raise

    def _read(self, topic: str, key: CrawlKey, places: Sequence[int]) -> tuple[ResultBatch, int]:
        batch, size, count = ResultBatch(), 0, 0
        for place, record in zip(places, self._records_at(topic, places), strict=True):
            count += 1
            if record and _is_at(place, record) and belongs_to(key, record.value, record.headers):
                batch.records.append(self._whole(record.value, batch))
                if (size := size + len(batch.records[-1])) > _BATCH_BYTES:
                    break
            else:
                batch.expired += 1
        return batch, count

    def _records_at(self, topic: str, places: Sequence[int]) -> Iterator[Any]:
        for partition, pairs in itertools.groupby(map(locate, places), itemgetter(0)):
            offsets = [offset for _, offset in pairs]
            yield from self._results.read(TopicPartition(topic, partition), offsets)

    def _whole(self, value: bytes, batch: ResultBatch) -> bytes:
        if b'"truncated":true' in value and (parts := parts_of(head := object_in(value))):
            if parts.topic != self._parts_topic:  # These are an item's own fields.
                return value
            try:
                return self._parts.whole(parts)
            except PartsMissing as why:
                name = printable(str(head.get("url") or head.get("record_id")))
                batch.cuts.append(f"The record of {name} stays truncated: {why}.")
        return value

    def close(self) -> None:
        self._results.close()
        self._parts.close()


def _is_at(place: int, record: Any) -> bool:
    return bool(record.value) and place == place_of(
        record.partition, record.offset, record.key or b""
    )


class ReaderPool:
    """Lends each call a reader. Further calls wait for one."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings = settings
        self._idle = asyncio.LifoQueue[_ResultReader]()
        self._used: set[_ResultReader] = set()
        for _ in range(_MOST_READERS):
            self._idle.put_nowait(_ResultReader(settings, timeout))

    async def read(
        self, stream: str, key: CrawlKey, places: Sequence[int]
    ) -> tuple[ResultBatch, int]:
        """The records at the first of these places, and how many places that is.

        The places are in the order of `locate`. Raises Kafka's errors.
        """
        topic, reader = self._settings.topic(stream), await self._idle.get()
        self._used.add(reader)
        try:
            return await reader.thread.call(reader.read, topic, key, places)
        finally:
            self._idle.put_nowait(reader)

    async def close(self) -> None:
        await asyncio.gather(*(reader.thread.finish(reader.close) for reader in self._used))
