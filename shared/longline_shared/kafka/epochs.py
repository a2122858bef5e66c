"""Telling whether a partition's log has lost its end, as in a power cut or an unclean election.

The broker then gives the same offsets to new records. It usually starts a new leader epoch first,
and knows where each epoch ends. A lone Kafka 3 broker keeps its epoch, so there the new records are
known by their times. The admin client has no call for either question.
"""

from typing import Any, NamedTuple

from kafka import errors
from kafka.protocol.consumer import FetchRequest, OffsetForLeaderEpochRequest
from kafka.record import MemoryRecords


class Remains(NamedTuple):
    """What a partition's log has now."""

    kept: int
    """The offset after what is left of the records that a reader has had."""
    end: int | None
    """None if the broker cannot say."""


def remains_of(admin: Any, partition: Any, position: int, epoch: int, newest: int) -> Remains:
    """For a reader at `position`, whose last record had `epoch`, and none a time after `newest`.

    Either is negative if unknown. Raises a KafkaError if no leader answers.
    """
    leader = _PartitionLeader(admin, partition)
    end = leader.end_of(leader.epoch)
    epoch_end = leader.end_of(epoch) if 0 <= epoch != leader.epoch else end
    kept = position if epoch_end is None else min(position, epoch_end)
    while kept and newest >= 0 and (batch := leader.batch_at(kept - 1)) is not None:
        first = batch.max_timestamp if batch.timestamp_type else batch.first_timestamp
        if min(first, batch.max_timestamp) <= newest:
            break
        kept = batch.base_offset
    return Remains(kept, end)


class _PartitionLeader:
    """Each request names the leader's epoch, so that one that has been deposed refuses it."""

    def __init__(self, admin: Any, partition: Any) -> None:
        self._manager, (self._topic, number) = admin._manager, partition
        (topic,) = admin.describe_topics([self._topic])
        found = {p["partition_index"]: p for p in topic["partitions"]}.get(number, {})
        self._node = found.get("leader_id", -1)
        if self._node < 0 or self._manager.cluster.broker_metadata(self._node) is None:
            self._manager.cluster.request_update()
            raise errors.LeaderNotAvailableError(self._topic)
        self.epoch: int = found.get("leader_epoch", -1)
        self._place = {"partition": number, "current_leader_epoch": self.epoch}

    def _ask(self, request: Any) -> Any:
        async def send() -> Any:
            return await self._manager.send(request, node_id=self._node)

        return self._manager.run(send)

    def end_of(self, epoch: int) -> int | None:
        if epoch < 0:
            return None
        kind = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
        topics = [(self._topic, [kind(**self._place, leader_epoch=epoch)])]
        try:
            response = self._ask(OffsetForLeaderEpochRequest(replica_id=-1, topics=topics))
        except errors.IncompatibleBrokerVersion:
            return None
        answer = response.topics[0].partitions[0]
        if answer.error_code:
            raise errors.for_code(answer.error_code)(self._topic)
        return None if answer.end_offset < 0 else int(answer.end_offset)

    def batch_at(self, offset: int) -> Any:
        """None if it has been deleted or damaged."""
        kind = FetchRequest.FetchTopic
        wanted = kind.FetchPartition(**self._place, fetch_offset=offset, partition_max_bytes=1)
        topics = [kind(topic=self._topic, partitions=[wanted])]
        # Later versions name a topic by its id. A broker sends one batch whatever the limit.
        request = FetchRequest(max_wait_ms=0, min_bytes=0, topics=topics, max_version=12)
        if not (responses := self._ask(request).responses):
            raise errors.KafkaError("the broker is throttling this client")
        answer = responses[0].partitions[0]
        if (error := errors.for_code(answer.error_code)) is errors.OffsetOutOfRangeError:
            return None
        if answer.error_code:
            raise error(self._topic)
        batch = MemoryRecords(answer.records or b"").next_batch()
        is_sound = batch is not None and batch.magic == 2 and batch.validate_crc()
        return batch if is_sound and batch.base_offset <= offset else None
