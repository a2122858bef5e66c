"""Telling whether a partition's log has lost its end, as in a power cut or an unclean election.

The broker then gives the same offsets to new records. But it starts a new leader epoch first, so an
offset with its epoch names one record for ever, and the broker knows where each epoch ends.
An old broker that is its own controller may keep its epoch. Then only a shorter log shows the loss.
"""

from typing import Any, NamedTuple

from kafka import errors
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

_Topic = OffsetForLeaderEpochRequest.OffsetForLeaderTopic


class EpochEnds(NamedTuple):
    """None where the broker cannot say."""

    epoch: int | None
    """The offset after what is left of one epoch's records."""
    log: int | None


def epoch_ends(admin: Any, partition: Any, epoch: int) -> EpochEnds:
    """A negative `epoch` stands for the present one. Raises a KafkaError if no leader answers."""
    (topic,) = admin.describe_topics([partition.topic])
    found = [p for p in topic["partitions"] if p["partition_index"] == partition.partition]
    if not found or found[0]["leader_id"] < 0:
        raise errors.LeaderNotAvailableError(partition.topic)
    leader, current = found[0]["leader_id"], found[0].get("leader_epoch")
    if current is None or current < 0:
        return EpochEnds(None, None)

    async def end_of(wanted: int) -> int | None:
        # The admin client has no call for this. With `current`, a deposed leader refuses to answer.
        asked = _Topic.OffsetForLeaderPartition(
            partition=partition.partition, current_leader_epoch=current, leader_epoch=wanted
        )
        request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[(partition.topic, [asked])])
        answer = (await admin._manager.send(request, node_id=leader)).topics[0].partitions[0]
        if answer.error_code:
            raise errors.for_code(answer.error_code)(partition.topic)
        return None if answer.end_offset < 0 else int(answer.end_offset)

    if admin._manager.cluster.broker_metadata(leader) is None:
        admin._manager.cluster.request_update()
        raise errors.LeaderNotAvailableError(partition.topic)
    try:
        end = admin._manager.run(end_of, current)
        return EpochEnds(admin._manager.run(end_of, epoch) if 0 <= epoch != current else end, end)
    except errors.IncompatibleBrokerVersion:
        return EpochEnds(None, None)
