"""Reading a topic on from chosen offsets."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, errors

from longline_shared.kafka import clients
from longline_shared.settings import Settings

Offsets = dict[Any, int]
"""By TopicPartition."""


class Tail:
    """A consumer that shares no work: a `group_id` among its options is only a bookmark."""

    def __init__(self, settings: Settings, timeout: float, **options: Any) -> None:
        self._timeout_ms = int(timeout * 1000)
        self._consumer = clients.open_consumer(settings, auto_offset_reset="earliest", **options)

    def beginnings(self, partitions: Iterable[Any]) -> Offsets:
        return dict(self._consumer.beginning_offsets(list(partitions), self._timeout_ms))

    def ends(self, partitions: Iterable[Any]) -> Offsets:
        return dict(self._consumer.end_offsets(list(partitions), self._timeout_ms))

    def first_since(self, partitions: Iterable[Any], moment: float) -> Offsets:
        """For the partitions that have a record from that Unix time on."""
        wanted = dict.fromkeys(partitions, int(moment * 1000))
        found = self._consumer.offsets_for_times(wanted, self._timeout_ms)
        return {partition: first.offset for partition, first in found.items() if first}

    def bookmarks(self, partitions: Iterable[Any]) -> Offsets:
        saved = {p: self._consumer.committed(p, timeout_ms=self._timeout_ms) for p in partitions}
        return {partition: offset for partition, offset in saved.items() if offset is not None}

    def bookmark(self, offsets: Offsets) -> None:
        saved = {p: OffsetAndMetadata(offset, "", -1) for p, offset in offsets.items()}
        self._consumer.commit(saved, timeout_ms=self._timeout_ms)

    def seek(self, offsets: Offsets) -> None:
        self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def has_reached(self, offsets: Offsets) -> bool:
        position = self._consumer.position
        return all((position(p, self._timeout_ms) or 0) >= end for p, end in offsets.items())

    def poll(self, wait: float) -> list[Any]:
        """The next records, waiting up to `wait` seconds for the first."""
        return [r for found in self._consumer.poll(int(wait * 1000)).values() for r in found]

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=1_000)
