"""Putting together a record that travelled in parts."""

import hashlib

from kafka import TopicPartition, errors

from longline_shared.kafka.offset_reader import OffsetReader
from longline_shared.protocol.parts import Parts


class PartsMissing(Exception):
    """The record cannot be put together, and waiting will not help. Its text says why."""


class PartsReader(OffsetReader):
    """Reads parts by seeking to them."""

    def whole(self, parts: Parts) -> bytes:
        """Raises PartsMissing, or a KafkaError while the broker is away."""
        offsets = sorted(set(parts.offsets))
        try:
            found = self.read(TopicPartition(parts.topic, parts.partition), offsets)
            values = {record.offset: record.value or b"" for record in found if record}
        except errors.AuthorizationError:
            raise PartsMissing(f"this user may not read the topic {parts.topic}") from None
        if len(values) < len(parts.offsets):
            raise PartsMissing(f"its parts are no longer on the topic {parts.topic}")
        record = b"".join(values.pop(offset) for offset in parts.offsets)
        if hashlib.sha256(record).hexdigest() != parts.sha256:
            raise PartsMissing(f"the topic {parts.topic} has other records in place of its parts")
        return record
