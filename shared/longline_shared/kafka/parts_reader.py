"""Putting together a record that travelled in parts."""

import hashlib
import time
from contextlib import closing

from kafka import TopicPartition, errors

from longline_shared.kafka import clients
from longline_shared.kafka.tail import Tail
from longline_shared.kafka.topics import describe_topic
from longline_shared.protocol.parts import Parts
from longline_shared.settings import Settings


class PartsMissing(Exception):
    """The record cannot be put together, and waiting will not help. Its text says why."""


class PartsReader:
    """Reads parts by seeking to them. It connects only once it is needed."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._tail: Tail | None = None
        self._known: set[TopicPartition] = set()

    def whole(self, parts: Parts) -> bytes:
        """Raises PartsMissing, or a KafkaError while the broker is away."""
        try:
            values = self._read(TopicPartition(parts.topic, parts.partition), set(parts.offsets))
        except errors.AuthorizationError:
            raise PartsMissing(f"this user may not read the topic {parts.topic}") from None
        if len(values) < len(parts.offsets):
            raise PartsMissing(f"its parts are no longer on the topic {parts.topic}")
        record = b"".join(values.pop(offset) for offset in parts.offsets)
        if hashlib.sha256(record).hexdigest() != parts.sha256:
            raise PartsMissing(f"the topic {parts.topic} has other records in place of its parts")
        return record

    def _read(self, place: TopicPartition, wanted: set[int]) -> dict[int, bytes]:
        """The values that are still there, by offset."""
        if not self._exists(place):
            return {}
        tail = self._tail = self._tail or Tail(self._settings, self._timeout, fetch_max_wait_ms=10)
        first, last = min(wanted), max(wanted)
        if not tail.beginnings([place])[place] <= first <= last < tail.ends([place])[place]:
            return {}
        tail.seek({place: first})
        values: dict[int, bytes] = {}
        deadline = time.monotonic() + self._timeout
        while not tail.has_reached({place: last + 1}):
            if records := tail.poll(0.2):
                deadline = time.monotonic() + self._timeout
            elif time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"{place.topic} gave no part in {self._timeout:g} s")
            values |= {r.offset: r.value or b"" for r in records if r.offset in wanted}
        return values

    def _exists(self, place: TopicPartition) -> bool:
        """A consumer would wait for a missing topic as it does for a broker."""
        if place not in self._known:
            with closing(clients.open_admin(self._settings)) as admin:
                topic = describe_topic(admin, place.topic)
            if topic and place.partition in topic.partitions:
                self._known.add(place)
        return place in self._known

    def close(self) -> None:
        if self._tail:
            self._tail.close()
