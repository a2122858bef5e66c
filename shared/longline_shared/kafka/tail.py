"""Reading a topic on from chosen offsets."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import OffsetAndMetadata, errors

from longline_shared.kafka import clients
from longline_shared.kafka.fetches import Unreadable
from longline_shared.settings import Settings

log = logging.getLogger(__name__)

Offsets = dict[Any, int]
"""By TopicPartition."""


class Tail:
    """A consumer that shares no work: a `group_id` among its options is only a bookmark.

    It gives committed records only. What cannot be read is logged as an error and passed over.
    """

    def __init__(self, settings: Settings, timeout: float, **options: Any) -> None:
        self._timeout_ms = int(timeout * 1000)
        self._open = partial(
            clients.open_consumer, settings, auto_offset_reset="earliest", **options
        )
        self._opened = self._open()
        self._positions: Offsets = {}

    @property
    def _consumer(self) -> Any:
        if self._opened is None:
            self._opened = self._open()
            self.seek(self._positions)
        return self._opened

    def beginnings(self, partitions: Iterable[Any]) -> Offsets:
        return dict(self._consumer.beginning_offsets(list(partitions), self._timeout_ms))

    def ends(self, partitions: Iterable[Any]) -> Offsets:
        """A transaction that is still open counts as the end."""
        try:
            return dict(self._consumer.end_offsets(list(partitions), self._timeout_ms))
        except KeyError as gone:
            raise errors.UnknownTopicOrPartitionError(str(gone)) from None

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
        self._positions = dict(offsets)
        self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def has_reached(self, offsets: Offsets) -> bool:
        """Raises a KafkaError if the broker has lost the records before those offsets."""
        consumer = self._consumer
        ahead = {
            partition: end
            for partition, end in offsets.items()
            if (consumer.position(partition, self._timeout_ms) or 0) < end
        }
        for partition, end in ahead.items():
            known = consumer.highwater(partition)
            if known is not None and known < end and self.ends([partition])[partition] < end:
                raise errors.KafkaError(f"the broker has lost the end of {partition.topic}")
        return not ahead

    def poll(self, wait: float) -> list[Any]:
        """The next records, waiting up to `wait` seconds for the first. It may be called again
        after a KafkaError."""
        consumer, records = self._consumer, []
        try:
            polled = consumer.poll(int(wait * 1000))
        except Exception as error:
            self.close()  # A consumer that has raised may never return from another poll.
            if isinstance(error, clients.OUTAGES):
                raise
            raise errors.KafkaError(repr(error)) from error
        for partition, found in polled.items():
            if (first := found[0].offset) < self._positions[partition]:
                message = "Kafka has lost the end of %s, partition %d. Reading on from offset %d."
                log.error(message, *partition, first)
            self._positions[partition] = found[-1].offset + 1
            for record in found:
                if isinstance(record.value, Unreadable):
                    log.error("%s", record.value)
                else:
                    records.append(record)
        return records

    def close(self) -> None:
        consumer, self._opened = self._opened, None
        if consumer is not None:
            with suppress(errors.KafkaError):
                consumer.close(timeout_ms=1_000)
