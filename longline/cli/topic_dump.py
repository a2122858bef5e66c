"""Reading a topic for `longline dump`."""

import base64
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from pydantic_core import to_json

from longline.client.topics import object_in, reaching_kafka
from longline_shared.errors import LonglineError
from longline_shared.kafka import clients
from longline_shared.settings import Settings, did_you_mean

_TIMEOUT_MS = 30_000


class Format(NamedTuple):
    wanted: dict[str, str]
    """Values that a record must have."""
    no_body: bool
    just_body: bool
    pretty: bool
    decode: bool

    def render(self, value: bytes | None) -> bytes | None:
        """A record that is no JSON object becomes a JSON string. None if it is not wanted."""
        message = object_in(value)
        if any(message.get(name) != wanted for name, wanted in self.wanted.items()):
            return None
        if not message:
            return to_json((value or b"").decode(errors="backslashreplace"))
        if self.decode and message.get("body_encoding") == "base64":
            # A body that is not text, such as an image, stays as it is.
            with suppress(ValueError, LookupError, TypeError):
                text = base64.b64decode(message["body"]).decode(message.get("encoding", "utf-8"))
                message |= {"body": text, "body_encoding": "text"}
        if self.no_body:
            message.pop("body", None)
        shown = message.get("body") if self.just_body else message
        return to_json(shown, indent=4 if self.pretty else None, inf_nan_mode="null")


def topic_names(settings: Settings) -> list[str]:
    with reaching_kafka(settings), closing(clients.open_admin(settings)) as admin:
        return sorted(name for name in admin.list_topics() if not name.startswith("__"))


class Dump:
    """A `group` is a bookmark: it is moved past each record once that has been written."""

    def __init__(
        self, settings: Settings, topic: str, group: str | None, *, from_beginning: bool
    ) -> None:
        short = {stream: settings.topic(stream) for stream in ("crawled", "failed", "outbound")}
        self.topic = (short | {"incoming": settings.incoming_topic}).get(topic, topic)
        self._settings, self._group, self._from_beginning = settings, group, from_beginning
        self._is_stopping = False
        if group == settings.kafka_group:
            raise LonglineError(f"{group} is the Kafka monitors' own group. Choose another name.")
        if self.topic not in (names := topic_names(settings)):
            hint = did_you_mean(topic, [*short, *names])
            raise LonglineError(f"There is no topic {self.topic}{hint}. --list shows them all.")

    def stop(self) -> None:
        self._is_stopping = True

    def run(
        self, shape: Format, write: Callable[[bytes], None], *, limit: int | None, to_end: bool
    ) -> int:
        """Returns how many records were written."""
        options = {"group_id": self._group, "auto_offset_reset": "earliest"}
        with reaching_kafka(self._settings):
            consumer, count = clients.open_consumer(self._settings, **options), 0
            try:
                positions, ends = self._seek(consumer)
                while not self._is_stopping and count != limit:
                    if to_end and all(consumer.position(p, _TIMEOUT_MS) >= ends[p] for p in ends):
                        break
                    for partition, records in (polled := consumer.poll(200)).items():
                        for record in records:
                            if count == limit:
                                break
                            if (line := shape.render(record.value)) is not None:
                                write(line)
                                count += 1
                            positions[partition] = record.offset + 1
                    if polled:
                        self._commit(consumer, positions)
            finally:
                consumer.close(timeout_ms=1_000)
        return count

    def _seek(self, consumer: Any) -> tuple[dict[Any, int], dict[Any, int]]:
        numbers = consumer.partitions_for_topic(self.topic)
        consumer.assign(partitions := [TopicPartition(self.topic, number) for number in numbers])
        ends = consumer.end_offsets(partitions, _TIMEOUT_MS)
        positions = dict(
            consumer.beginning_offsets(partitions, _TIMEOUT_MS) if self._from_beginning else ends
        )
        for partition in partitions:
            saved = consumer.committed(partition, timeout_ms=_TIMEOUT_MS) if self._group else None
            positions[partition] = positions[partition] if saved is None else saved
            consumer.seek(partition, positions[partition])
        self._commit(consumer, positions)
        return positions, ends

    def _commit(self, consumer: Any, positions: dict[Any, int]) -> None:
        if self._group:
            offsets = {p: OffsetAndMetadata(offset, "", -1) for p, offset in positions.items()}
            consumer.commit(offsets, timeout_ms=_TIMEOUT_MS)
