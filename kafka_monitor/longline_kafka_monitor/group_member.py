"""The Kafka side of a topic's reader: its consumer, its offsets and its lag."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, errors

from longline_shared.frontier.cursors import Cursor
from longline_shared.kafka import clients
from longline_shared.kafka.epochs import Remains, remains_of
from longline_shared.kafka.topics import Topic, describe_topic, ensure_topic
from longline_shared.settings import Settings

_POLL_MS = 1_000
_CHECK_INTERVAL = 5
_COMMIT_INTERVAL = 1

Polled = dict[Any, tuple[int, list[Any]]]
"""For each partition worth a look: the offset that its records start from, and them."""


class Recreated(Exception):
    """The topic has been deleted, and perhaps made again."""


class _OnAssigned(ConsumerRebalanceListener):  # type: ignore[misc]
    """Tells of each rebalance, which undoes every seek."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._call()


class GroupMember:
    """One member of a consumer group. Its methods block, and may not overlap."""

    def __init__(self, settings: Settings, name: str, group: str, most_records: int) -> None:
        self._settings, self._name, self._group = settings, name, group
        self._most_records = most_records
        self._admin: Any = None
        self._consumer: Any = None
        self.topic = Topic("", [])
        self.reading_from: dict[Any, int | None] = {}
        """An offset from which the consumer has dropped nothing, so that a gap after it is real."""
        self.applied: dict[Any, int] = {}
        """What to commit."""
        self._starts: dict[Any, int] = {}
        """Where the lag of each partition is counted from."""
        self._committed: dict[Any, int] = {}
        self._has_answered = False
        """An empty poll does not show that the broker is there."""
        self._next_commit = self._next_check = 0.0
        self.lag = 0

    def connect(self) -> None:
        """Call again after any error. What was polled before it counts as dropped."""
        self._has_answered = False
        self.reading_from.clear()
        self._admin = self._admin or clients.open_admin(self._settings)
        if self._consumer is None:
            self.topic = ensure_topic(self._admin, self._settings, self._name)
            self.applied, self._committed = {}, {}
            self._consumer = clients.open_consumer(
                self._settings,
                batch_limit=clients.SMALL_BATCHES,
                group_id=self._group,
                auto_offset_reset="earliest",
                session_timeout_ms=10_000,
                fetch_max_wait_ms=5_000,
                max_poll_records=self._most_records,
                max_partition_fetch_bytes=2_000_000,
            )
            self._consumer.subscribe([self._name], listener=_OnAssigned(self.reading_from.clear))

    def close(self) -> None:
        if self._consumer:
            with contextlib.suppress(errors.KafkaError, Recreated):
                self._commit()
        self._drop_consumer()
        if self._admin:
            self._admin.close()

    def _drop_consumer(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            with contextlib.suppress(errors.KafkaError):
                consumer.close(timeout_ms=1_000)

    def poll(self) -> Polled:
        now = time.monotonic()
        if now > self._next_commit:
            self._next_commit = now + _COMMIT_INTERVAL
            self._commit()
        if is_check_due := now > self._next_check:
            self._next_check = now + _CHECK_INTERVAL
        try:
            polled = self._fetch(is_check_due)
        except Exception as error:
            self._drop_consumer()  # One that has raised may never return from another poll.
            if isinstance(error, clients.OUTAGES):
                raise
            raise errors.KafkaError(repr(error)) from error
        if polled or is_check_due or not self._has_answered:
            # After the fetch, so that a new topic's records never count as the old one's.
            self._check_topic()
        return polled

    def _fetch(self, with_idle: bool) -> Polled:
        consumer = self._consumer
        polled = {p: (found[0].offset, found) for p, found in consumer.poll(_POLL_MS).items()}
        assigned = consumer.assignment()
        for partition in assigned - polled.keys():
            is_worth_a_look = with_idle or partition not in self.reading_from
            if is_worth_a_look and (start := consumer.position(partition, _POLL_MS)) is not None:
                polled[partition] = (start, [])
        for partition in assigned:
            self.reading_from.setdefault(partition, None)
        self.applied = {p: offset for p, offset in self.applied.items() if p in assigned}
        self._starts = self.applied | {p: start for p, (start, _) in polled.items()}
        self._set_lag({partition: consumer.highwater(partition) for partition in assigned})
        return polled

    def ask_for_lag(self) -> None:
        if self._consumer:
            self._set_lag(self._consumer.end_offsets(list(self._starts), _POLL_MS))

    def _set_lag(self, ends: dict[Any, int | None]) -> None:
        self.lag = sum(max(0, (ends.get(p) or 0) - start) for p, start in self._starts.items())

    def seek(self, partition: Any, offset: int) -> None:
        self.reading_from[partition] = offset
        if partition in self._consumer.assignment():
            self._consumer.seek(partition, offset)

    def remains(self, partition: Any, cursor: Cursor) -> Remains:
        place = (cursor.position or 0, cursor.epoch, cursor.newest)
        remains = remains_of(self._admin, partition, *place)
        if remains.kept < place[0]:
            self._check_topic()  # A new topic is no loss.
        return remains

    def trim(self, partition: Any, offset: int) -> None:
        """Delete the records before the offset, if the broker allows it."""
        with contextlib.suppress(errors.BrokerResponseError):
            self._admin.delete_records({partition: offset})

    def _check_topic(self) -> None:
        topic = describe_topic(self._admin, self._name)
        if topic is None or topic.id != self.topic.id:
            self._drop_consumer()
            raise Recreated
        self._has_answered = True

    def _commit(self) -> None:
        assigned = self._consumer.assignment()
        applied = {p: offset for p, offset in self.applied.items() if p in assigned}
        if applied != self._committed:
            self._check_topic()  # The old topic's offsets would skip the new one's first records.
            self._consumer.commit_async(
                {p: OffsetAndMetadata(offset, "", -1) for p, offset in applied.items()}
            )
            self._committed = applied
