"""Longline's topics: describing and creating them."""

from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from longline_shared.settings import Settings

DEFAULT_RECORD_LIMIT = 1_048_576
RESULT_PARTITIONS = 6


class Topic(NamedTuple):
    """A topic as the broker describes it."""

    id: str
    """Tells a recreated topic from the one before."""
    partitions: list[int]


def partitions_of(name: str, topic: Topic) -> list[Any]:
    return [TopicPartition(name, number) for number in topic.partitions]


def describe_topic(admin: Any, name: str) -> Topic | None:
    """None if the topic does not exist, or not yet."""
    (found,) = admin.describe_topics([name])
    error = errors.for_code(found["error_code"])
    if error in (errors.UnknownTopicOrPartitionError, errors.LeaderNotAvailableError):
        return None
    if error is not errors.NoError:
        raise error(name)
    return Topic(str(found.get("topic_id")), [p["partition_index"] for p in found["partitions"]])


def ensure_topic(admin: Any, settings: Settings, name: str) -> Topic:
    """Create the topic if it is missing. Raises a KafkaError if the broker does not allow that."""
    if topic := describe_topic(admin, name):
        return topic
    # Commands and replies keep their order only within a partition.
    ordered = name in (settings.incoming_topic, settings.overflow_topic) or ".outbound_" in name
    configs = {}
    if limit := settings.kafka_producer_max_request_size:
        configs["max.message.bytes"] = str(max(limit, DEFAULT_RECORD_LIMIT))
    if name == settings.overflow_topic:
        configs["retention.ms"] = "-1"  # The Kafka monitor deletes what it has read.
    wanted = {
        "num_partitions": 1 if ordered else settings.kafka_partitions or RESULT_PARTITIONS,
        "replication_factor": settings.kafka_replication_factor or -1,
        "configs": configs,
    }
    try:
        admin.create_topics({name: wanted})
    except errors.TopicAlreadyExistsError:
        pass
    except (errors.AuthorizationError, errors.PolicyViolationError) as error:
        raise type(error)(
            f"the topic {name} is missing and the broker will not let Longline create it: have it "
            f"created, with {wanted['num_partitions']} partition(s)"
        ) from None
    except errors.InvalidReplicationFactorError as error:
        raise type(error)(
            f"too few brokers are up to create the topic {name}: check KAFKA_REPLICATION_FACTOR"
        ) from None
    admin.wait_for_topics([name])
    return ensure_topic(admin, settings, name)


def record_limit(admin: Any, name: str) -> int:
    """The size of the largest batch that the topic takes, or the usual one if it is kept secret."""
    resource = ConfigResource(ConfigResourceType.TOPIC, name, ["max.message.bytes"])
    try:
        found = admin.describe_configs([resource], config_filter="all")
        return int(found["topic"][name]["max.message.bytes"]["value"])
    except (errors.AuthorizationError, KeyError):
        return DEFAULT_RECORD_LIMIT
