"""Writing a record that is larger than its topic takes: first its parts, and then its head."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable

from longline_shared.kafka.topics import DEFAULT_RECORD_LIMIT
from longline_shared.protocol.parts import Parts, head_of
from longline_shared.protocol.records import Record
from longline_shared.settings import Settings
from longline_shared.sinks.base import RecordTooLarge
from longline_shared.sinks.kafka_window import FRAMING, TopicWrite
from longline_shared.sinks.log_ends import LogEnds

_LARGEST_PART = DEFAULT_RECORD_LIMIT - FRAMING
_SMALLEST_PART = 1_000
_AT_ONCE = 8
"""How many parts are sent together. Other records go between such groups."""


class PartsWriter:
    """`produce` starts a write, whose future fails with RecordTooLarge if it does not fit."""

    def __init__(
        self, settings: Settings, produce: Callable[[TopicWrite], None], log_ends: LogEnds
    ) -> None:
        self._topic, self._produce, self._log_ends = settings.parts_topic, produce, log_ends
        self._largest_head = settings.kafka_producer_max_request_size or DEFAULT_RECORD_LIMIT

    async def write(self, whole: TopicWrite, limit: int) -> int:
        """Returns the head's offset, or raises Refused. A copy shares the firehose's parts."""
        record, limit = whole.record, min(limit, self._largest_head)
        whole.parts = whole.parts or await self._write_parts(record)
        while head := await asyncio.to_thread(head_of, record.value, whole.parts, limit):
            piece = self._begin(whole.topic, record._replace(value=head), is_copy=whole.is_copy)
            try:
                offset = await piece.future
            except RecordTooLarge as refusal:
                limit = refusal.limit
            else:
                whole.partition = piece.partition
                return offset
        raise RecordTooLarge(record, limit)

    async def _write_parts(self, record: Record) -> Parts:
        digest, size = await asyncio.to_thread(hashlib.sha256, record.value), _LARGEST_PART
        while True:
            losses = self._log_ends.losses
            try:
                written = await self._write_each(record, size)
            except RecordTooLarge as refusal:
                if (size := refusal.limit) < _SMALLEST_PART:
                    raise RecordTooLarge(record, size) from None
                continue
            # One key means one partition, unless the topic has been given more meanwhile.
            if len({part.partition for part in written}) == 1 and losses == self._log_ends.losses:
                return Parts(
                    topic=self._topic,
                    partition=written[0].partition,
                    offsets=[part.future.result() for part in written],
                    size=len(record.value),
                    sha256=digest.hexdigest(),
                )

    async def _write_each(self, record: Record, size: int) -> list[TopicWrite]:
        written, value = [], memoryview(record.value)
        starts = range(0, len(value), size)
        for first in range(0, len(starts), _AT_ONCE):
            group = [
                # The producer takes a view as it does bytes.
                self._begin(self._topic, record._replace(value=value[start : start + size]))  # type: ignore[arg-type]
                for start in starts[first : first + _AT_ONCE]
            ]
            await _all_of([part.future for part in group])
            written += group
        return written

    def _begin(self, topic: str, record: Record, *, is_copy: bool = False) -> TopicWrite:
        future = asyncio.get_running_loop().create_future()
        self._produce(piece := TopicWrite(topic, record, future, is_copy, is_piece=True))
        return piece


async def _all_of(futures: list[Awaitable[int]]) -> None:
    """Raises the first failure, but only once none is under way."""
    for result in await asyncio.gather(*futures, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
