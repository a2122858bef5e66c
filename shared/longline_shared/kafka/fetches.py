"""Turning a fetch into committed records, so that nothing in a topic can stop a consumer.

kafka-python unpacks a batch without a bound, and spins for ever after one that it cannot read. This
replaces that private part of it.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from kafka.consumer.fetcher import ConsumerRecord, Fetcher

from longline_shared.kafka import batches

_FETCH_BYTES = 32 << 20
"""A fetch ends with the batch that takes it past this, unpacked. The rest is fetched again."""


class Unreadable(str):
    """The value of a record that stands for what could not be read. It says where, and why."""


def guard(consumer: Any, batch_limit: int) -> None:
    """From now on, a batch that is damaged or unpacks past the limit is one `Unreadable` record."""
    consumer._fetcher.PartitionRecords = partial(_Fetched, consumer, batch_limit)


class _Fetched(Fetcher.PartitionRecords):  # type: ignore[misc]
    """What one fetch gave for one partition."""

    def __init__(self, consumer: Any, batch_limit: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._batch_limit = batch_limit
        # A position without an epoch, as after a seek or an empty fetch, would not be moved back
        # when the log loses its end.
        self.leader_epoch = consumer._subscription.assignment[
            self.topic_partition
        ].position.leader_epoch
        if self.leader_epoch < 0:
            current = consumer._cluster.leader_epoch_for_partition(self.topic_partition)
            self.leader_epoch = -1 if current is None else current

    def _unpack_records(self, _: Any, fetched: Any, *__: Any) -> Iterator[Any]:
        while self.bytes_read < _FETCH_BYTES and (batch := fetched.next_batch()) is not None:
            if batch.magic != 2 or not batch.validate_crc():
                # The checksum covers the batch's last offset too, which its count can confirm.
                is_sure = batch.magic == 2 and batch.last_offset_delta == batch.records_count - 1
                last = batch.last_offset if is_sure else batch.base_offset
                self.leader_epoch = batch.leader_epoch if batch.magic == 2 else self.leader_epoch
                yield self._stand_in(batch, last, "its batch fails its checksum")
                break  # It may have ended a transaction. The next fetch will say which are aborted.
            self.leader_epoch = batch.leader_epoch
            try:
                yield from self._committed_records(batch)
            except Exception as error:
                yield self._stand_in(batch, batch.last_offset, str(error) or repr(error))
                break
            self.next_fetch_offset = batch.next_offset
        self.drain()

    def _committed_records(self, batch: Any) -> Iterator[Any]:
        self._consume_aborted_transactions_up_to(batch.last_offset)
        if self._contains_abort_marker(batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        if batch.is_control_batch or self._is_batch_aborted(batch):
            return
        data = batches.unpack(batch, self._batch_limit)
        self.bytes_read += len(data)
        for fields in batches.records_in(batch, data):
            if fields[0] >= self.next_fetch_offset:
                yield self._record(batch.timestamp_type, *fields)

    def _stand_in(self, batch: Any, last: int, why: str) -> Any:
        first = max(batch.base_offset, self.next_fetch_offset)
        offsets = f"offsets {first} to {last}" if last > first else f"offset {first}"
        topic, partition = self.topic_partition
        value = Unreadable(f"{topic}, partition {partition}, {offsets} cannot be read: {why}")
        time = batch.max_timestamp if batch.magic == 2 else -1
        return self._record(0, max(first, last), time, None, value, [])

    def _record(self, clock: int, offset: int, time: int, *content: Any) -> Any:
        self.next_fetch_offset = offset + 1
        place = (*self.topic_partition, self.leader_epoch, offset)
        return ConsumerRecord(*place, time, clock, *content, None, -1, -1, -1)
