"""Reading the records at chosen offsets, at a cost that does not depend on what lies between."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from kafka import TopicPartition, errors

from longline_shared.kafka import clients
from longline_shared.kafka.tail import Tail
from longline_shared.kafka.topics import ANY_RECORD, Topic, describe_topic
from longline_shared.settings import Settings

_FETCHING = {"fetch_max_wait_ms": 5, "max_partition_fetch_bytes": 512 * 1024, **ANY_RECORD}
_NEAR = 50
"""It reads on through so many unwanted records, since a seek costs a fetch or two."""


class OffsetReader:
    """Blocks. It connects only once it is needed, and raises a KafkaError if the broker is away."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._tail: Tail | None = None
        self._admin: Any = None
        self._topics: dict[str, Topic] = {}
        """As the consumer knows them."""

    def read(self, partition: TopicPartition, offsets: Sequence[int]) -> Iterator[Any]:
        """The record at each of these rising offsets, or None where there no longer is one."""
        kept = self._kept(partition)
        polled: deque[Any] = deque()
        position = None
        for offset in offsets:
            while polled and polled[0].offset < offset:
                polled.popleft()
            if offset in kept and not polled:
                assert self._tail
                if position is None or offset > position + _NEAR:
                    self._tail.seek({partition: offset})
                polled += self._poll_from(partition, offset)
                position = polled[-1].offset if polled else offset
            yield polled[0] if polled and polled[0].offset == offset else None

    def _poll_from(self, partition: TopicPartition, offset: int) -> list[Any]:
        assert self._tail
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            if records := [record for record in self._tail.poll(0.2) if record.offset >= offset]:
                return records
            if self._tail.has_reached({partition: offset + 1}):
                return []
        raise errors.KafkaTimeoutError(f"{partition.topic} gave no record in {self._timeout:g} s")

    def _kept(self, partition: TopicPartition) -> range:
        """A consumer would wait for a missing or recreated topic as it does for a broker."""
        self._admin = self._admin or clients.open_admin(self._settings)
        topic = describe_topic(self._admin, partition.topic)
        if not topic or partition.partition not in topic.partitions:
            return range(0)
        if self._topics.setdefault(partition.topic, topic) != topic:
            self.close()
            return self._kept(partition)
        tail = self._tail = self._tail or Tail(self._settings, self._timeout, **_FETCHING)
        return range(tail.beginnings([partition])[partition], tail.ends([partition])[partition])

    def close(self) -> None:
        """It connects again if it is used again."""
        opened, self._tail, self._admin = (self._tail, self._admin), None, None
        self._topics.clear()
        for client in filter(None, opened):
            client.close()
