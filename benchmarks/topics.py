"""An application's side of Longline's Kafka topics."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import orjson
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.errors import RunError

Message = dict[str, Any]

_WAIT_SECONDS = 60


class Topics:
    """The topics under a prefix that no other run has used."""

    def __init__(self, hosts: str) -> None:
        self.prefix = f"bench-{uuid.uuid4().hex[:8]}"
        self._hosts = hosts
        self._producer = KafkaProducer(bootstrap_servers=hosts)
        self._followed: dict[str, KafkaConsumer] = {}

    def connect(self) -> None:
        """Look up the topics now, so that a crawl's clock does not include that."""
        self._producer.partitions_for(f"{self.prefix}.incoming")
        self.follow("outbound_firehose")

    def follow(self, name: str) -> None:
        """Get ready to `poll` `<prefix>.<name>` from its start, unless that was done before."""
        if name in self._followed:
            return
        consumer = self._followed[name] = self._consumer(name)
        for partition in consumer.assignment():
            consumer.position(partition)

    def send(self, commands: Iterable[Message]) -> None:
        """Return once Kafka has them all. They share a partition, and so keep their order."""
        topic = f"{self.prefix}.incoming"
        sent = [self._producer.send(topic, orjson.dumps(c), c["appid"].encode()) for c in commands]
        for receipt in sent:
            receipt.get(_WAIT_SECONDS)

    def poll(self, name: str, seconds: float) -> list[Message]:
        """Return the next messages of a followed topic, waiting up to `seconds` for one."""
        batches = self._followed[name].poll(timeout_ms=seconds * 1000).values()
        return [orjson.loads(record.value) for batch in batches for record in batch]

    def read(self, name: str) -> Iterator[tuple[Message, float]]:
        """Yield all that `<prefix>.<name>` holds now, with the Unix time of each message."""
        with closing(self._consumer(name)) as consumer:
            ends = consumer.end_offsets(list(consumer.assignment()))
            deadline = time.monotonic() + _WAIT_SECONDS
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                if time.monotonic() > deadline:
                    raise RunError(f"Kafka stopped answering for {name}")
                for batch in consumer.poll(timeout_ms=1000).values():
                    deadline = time.monotonic() + _WAIT_SECONDS
                    for record in batch:
                        yield orjson.loads(record.value), record.timestamp / 1000

    def close(self) -> None:
        """Disconnect and delete the topics, which can hold gigabytes."""
        self._producer.close()
        for consumer in self._followed.values():
            consumer.close()
        with closing(KafkaAdminClient(bootstrap_servers=self._hosts)) as admin:
            if ours := [name for name in admin.list_topics() if name.startswith(self.prefix)]:
                admin.delete_topics(ours)

    def _consumer(self, name: str) -> KafkaConsumer:
        topic = f"{self.prefix}.{name}"
        partitions = [TopicPartition(topic, n) for n in self._producer.partitions_for(topic)]
        consumer = KafkaConsumer(
            bootstrap_servers=self._hosts,
            auto_offset_reset="earliest",
            max_partition_fetch_bytes=16 * 2**20,
        )
        consumer.assign(partitions)
        return consumer
