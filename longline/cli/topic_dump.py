"""Reading a topic for `longline dump`."""

import base64
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kafka import TopicPartition
from pydantic_core import to_json

from longline.terminal import note, printable
from longline.transport.base import object_in
from longline.transport.kafka import reaching_kafka
from longline_shared.errors import LonglineError
from longline_shared.kafka import clients
from longline_shared.kafka.parts_reader import PartsMissing, PartsReader
from longline_shared.kafka.topic_tail import TopicTail
from longline_shared.kafka.topics import ANY_RECORD
from longline_shared.protocol.parts import parts_of
from longline_shared.settings import Settings, did_you_mean

_TIMEOUT = 30


class Format(NamedTuple):
    """Which records are printed, and how."""

    wanted: dict[str, str]
    """Values that a record must have."""
    no_body: bool
    just_body: bool
    pretty: bool
    decode: bool

    def render(self, value: bytes | None, reader: PartsReader) -> bytes | None:
        """A record that is no JSON object becomes a JSON string. None if it is not wanted."""
        message = object_in(value)
        if any(message.get(name) != wanted for name, wanted in self.wanted.items()):
            return None
        if parts := parts_of(message):
            try:
                message = object_in(value := reader.whole(parts))
            except PartsMissing as why:
                name = printable(str(message.get("record_id")))
                note(f"Warning: The record {name} stays truncated: {why}.")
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
        return _names(admin)


def _names(admin: Any) -> list[str]:
    return sorted(name for name in admin.list_topics() if not name.startswith("__"))


class Dump:
    """Prints one topic. A `group` is a bookmark, moved past each record that has been written."""

    def __init__(
        self, settings: Settings, topic: str, group: str | None, *, from_beginning: bool
    ) -> None:
        short = {stream: settings.topic(stream) for stream in ("crawled", "failed", "outbound")}
        self.topic = (short | {"incoming": settings.incoming_topic}).get(topic, topic)
        self._settings, self._group, self._from_beginning = settings, group, from_beginning
        self._is_stopping = False
        if group == settings.kafka_group:
            raise LonglineError(f"{group} is the Kafka monitors' own group. Choose another name.")
        with reaching_kafka(settings), closing(clients.open_admin(settings)) as admin:
            if self.topic not in (names := _names(admin)):
                hint = did_you_mean(topic, [*short, *names])
                raise LonglineError(f"There is no topic {self.topic}{hint}. --list shows them all.")

    def stop(self) -> None:
        self._is_stopping = True

    def run(
        self, shape: Format, write: Callable[[bytes], None], *, limit: int | None, to_end: bool
    ) -> int:
        """Returns how many records were written."""
        settings, group, count = self._settings, self._group, 0
        with (
            reaching_kafka(settings),
            closing(
                TopicTail(settings, self.topic, _TIMEOUT, group_id=group, **ANY_RECORD)
            ) as tail,
            closing(PartsReader(settings, _TIMEOUT)) as parts_reader,
        ):
            end = tail.present_end()
            if not end.id:
                raise LonglineError(f"There is no topic {self.topic}. --list shows them all.")
            saved = tail.bookmarks(end.offsets) if group else {}
            # A partition that a bookmark lacks has been added since.
            unsaved = tail.beginnings(end.offsets) if self._from_beginning or saved else end.offsets
            positions = unsaved | saved
            if group:
                tail.bookmark(positions)
            tail.follow(end._replace(offsets=positions))
            tail.stop_at(end)
            while not (self._is_stopping or count == limit or (to_end and tail.is_at_end())):
                passed = {}
                for record in tail.poll(0.2):
                    if count == limit:
                        break
                    if (line := shape.render(record.value, parts_reader)) is not None:
                        write(line)
                        count += 1
                    passed[TopicPartition(self.topic, record.partition)] = record.offset + 1
                if group and passed:
                    tail.bookmark(passed)
        return count
