"""A cluster through its Kafka topics."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kafka import TopicPartition, errors
from pydantic_core import from_json

from longline.client.channel import Channel
from longline_shared.errors import Unreachable
from longline_shared.kafka import clients
from longline_shared.kafka.topics import ensure_topic
from longline_shared.settings import Settings

Offsets = dict[Any, int]

_UNCONFIRMED_BYTES = 4_000_000


@contextmanager
def reaching_kafka(settings: Settings) -> Iterator[None]:
    """Turn kafka-python's errors into one that says what to check."""
    if not (log := logging.getLogger("kafka")).level:
        log.setLevel(logging.CRITICAL)  # It would log every failed attempt.
    if not settings.kafka_hosts:
        raise Unreachable("This needs Kafka, and KAFKA_HOSTS is empty.")
    try:
        yield
    except BrokenPipeError:
        raise
    except (errors.KafkaError, OSError, ValueError) as error:
        raise Unreachable(
            f"Cannot use Kafka at {','.join(settings.kafka_hosts)} ({error}). Check KAFKA_HOSTS "
            "and the other KAFKA_ settings, or start a cluster with `longline up`."
        ) from None


def object_in(value: bytes | None) -> dict[str, Any]:
    """Empty for a record that is no JSON object: anyone may write to a topic."""
    with suppress(ValueError):
        if isinstance(message := from_json(value or b""), dict):
            return message
    return {}


class Reader:
    """Reads on from some offsets, in no consumer group."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout_ms = settings, int(timeout * 1000)
        with reaching_kafka(settings):
            self._consumer = clients.open_consumer(
                settings, auto_offset_reset="earliest", fetch_max_wait_ms=100
            )

    def ends(self, partitions: list[Any]) -> Offsets:
        with reaching_kafka(self._settings):
            return dict(self._consumer.end_offsets(partitions, self._timeout_ms))

    def start_at(self, offsets: Offsets) -> None:
        self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def has_reached(self, offsets: Offsets) -> bool:
        with reaching_kafka(self._settings):
            position = self._consumer.position
            return all((position(p, self._timeout_ms) or 0) >= end for p, end in offsets.items())

    def poll(self, wait: float) -> list[Any]:
        with reaching_kafka(self._settings):
            return [r for found in self._consumer.poll(int(wait * 1000)).values() for r in found]

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=1_000)


class KafkaChannel(Channel):
    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._reader: Reader | None = None
        self._unconfirmed: list[Any] = []
        self._size = 0
        self.silence = (
            f"It waits in the topic {settings.incoming_topic}, and takes effect once the Kafka "
            "monitor and the Redis monitor run. `longline doctor` says what is missing."
        )
        with reaching_kafka(settings), ExitStack() as opened:
            self._admin = clients.open_admin(settings)
            opened.callback(self._admin.close)
            ensure_topic(self._admin, settings, settings.incoming_topic)
            self._producer = clients.open_producer(
                settings,
                linger_ms=5,
                batch_size=256_000,
                max_block_ms=int(timeout * 1000),
                max_in_flight_requests_per_connection=1,  # Or a retry could change the order.
            )
            opened.pop_all()

    def ends(self, stream: str) -> Offsets:
        """Where the next records of a stream will be."""
        self.listen()
        assert self._reader
        return self._reader.ends(self._partitions(stream))

    def _partitions(self, stream: str) -> list[Any]:
        name = self._settings.topic(stream)
        with reaching_kafka(self._settings):
            topic = ensure_topic(self._admin, self._settings, name)
        return [TopicPartition(name, number) for number in topic.partitions]

    def listen(self) -> None:
        if self._reader is None:
            with ExitStack() as opened:
                opened.callback((reader := Reader(self._settings, self._timeout)).close)
                reader.start_at(reader.ends(self._partitions("outbound")))
                opened.pop_all()
            self._reader = reader

    def send(self, appid: str, command: bytes) -> None:
        with reaching_kafka(self._settings):
            sent = self._producer.send(self._settings.incoming_topic, command, appid.encode())
        self._unconfirmed.append(sent)
        self._size += len(command) + 500
        if self._size > _UNCONFIRMED_BYTES:
            self.flush()

    def flush(self) -> None:
        unconfirmed, self._unconfirmed, self._size = self._unconfirmed, [], 0
        with reaching_kafka(self._settings):
            self._producer.flush(self._timeout)
            for sent in unconfirmed:
                sent.get(self._timeout)

    def replies(self, wait: float) -> list[dict[str, Any]]:
        assert self._reader
        return [object_in(record.value) for record in self._reader.poll(wait)]

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        with suppress(errors.KafkaError):
            self._producer.close(1)
        self._admin.close()
