"""The Kafka sink's producer, and the writes that it has been given."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from kafka import errors

from longline_shared.protocol.parts import Parts
from longline_shared.protocol.places import place_of
from longline_shared.protocol.records import Record

FRAMING = 512
"""Room for a record's key, and for the headers of the record and its batch."""
_ENOUGH = 32 * 2**20
"""So many bytes keep the connections busy. The producer makes copies of all that it is given."""
_numbers = itertools.count()


@dataclass(slots=True, eq=False)
class TopicWrite:
    """A record on its way to one topic."""

    topic: str
    record: Record
    future: asyncio.Future[int]
    is_copy: bool = False
    """A copy on an app's own topic. If the broker refuses it, the firehose still has the record."""
    is_piece: bool = False
    """A part or the head of a record, which is counted and reported as a whole."""
    parts: Parts | None = None
    number: int = 0
    """Grows with each write that is given to a producer."""
    partition: int = 0
    """Known once it is confirmed."""

    def receipt(self, offset: int) -> int:
        """What the sink's caller gets: see `Sink.send`."""
        record = self.record
        if self.is_piece or self.is_copy or record.stream not in ("crawled", "failed"):
            return offset
        return place_of(self.partition, offset, (record.key or "").encode())


class ProducerWindow:
    """Gives a producer writes in order, and never more than fit in one request to a broker: the
    producer joins all that it has, and a broker just hangs up on a request that is too large.

    The producer's thread hands its results to the loop in batches.
    """

    def __init__(
        self, producer: Any, request_limit: int, handle: Callable[[TopicWrite, Any], None]
    ) -> None:
        """`handle` gets each write with its RecordMetadata or its exception, on the loop."""
        self.producer, self.request_limit, self._handle = producer, request_limit, handle
        self.given_bytes = 0
        self._loop = asyncio.get_running_loop()
        self._given: dict[TopicWrite, None] = {}
        self._waiting: deque[TopicWrite] = deque()
        self._results: deque[tuple[TopicWrite, Any]] = deque()
        self._collecting = False

    def send(self, write: TopicWrite) -> None:
        if self._waiting or not self._give(write):
            self._waiting.append(write)

    def _give(self, write: TopicWrite) -> bool:
        record, given = write.record, self.given_bytes
        total = given + len(record.value) + FRAMING
        if given and (given > _ENOUGH or total > self.request_limit):
            return False
        key = record.key and record.key.encode()
        self.given_bytes, self._given[write], write.number = total, None, next(_numbers)
        try:
            sent = self.producer.send(write.topic, record.value, key, record.headers)
        except Exception as error:  # Not only Kafka's, if the topic or the producer has just gone.
            self._on_result(write, error)
        else:
            sent.add_both(partial(self._on_result, write))
        return True

    def _on_result(self, write: TopicWrite, result: Any) -> None:
        """Called on either thread."""
        self._results.append((write, result))
        if not self._collecting and not self._loop.is_closed():
            self._collecting = True
            self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._collecting = False
        while self._results:
            write, result = self._results.popleft()
            if write in self._given:
                del self._given[write]
                self.given_bytes -= len(write.record.value) + FRAMING
                self._handle(write, result)
        while self._waiting and self._give(self._waiting[0]):
            self._waiting.popleft()

    def take_back(self) -> list[TopicWrite]:
        """The unconfirmed writes, in order. Whatever the producer still says of them is ignored."""
        writes = [*self._given, *self._waiting]
        self._given.clear()
        self._waiting.clear()
        return writes

    @property
    def is_alive(self) -> bool:
        return bool(self.producer._sender.is_alive())

    def close(self) -> None:
        """Blocks. The producer's own `close` leaves it running if any record is unconfirmed."""
        sender, was_alive = self.producer._sender, self.is_alive
        sender.force_close()
        if was_alive:
            sender.join(1)
        else:
            sender.run()  # All that is left of it is to drop its records and close its sockets.
        with contextlib.suppress(errors.KafkaError):
            self.producer.close(0)
