"""Longline's topics: describing and creating them."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec

from longline_shared.settings import Settings

DEFAULT_RECORD_LIMIT = 1_048_576
CRAWLED_RECORD_LIMIT = 99_000_000
"""With its framing, this fits the 100,000,000 bytes that consumers receive by default."""
ANY_RECORD = {"receive_message_max_bytes": 2**31 - 1}
"""A consumer's option, in case the workers' KAFKA_PRODUCER_MAX_REQUEST_SIZE is larger still."""
RESULT_PARTITIONS = 6

_DEFAULT_REQUEST_LIMIT = 104_857_600
_REQUEST_FRAMING = 4_096
_LIMIT = "max.message.bytes"
_DISLIKED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
"""How brokers refuse a topic's settings."""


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
    needed = {}
    if name == settings.overflow_topic:
        needed["retention.ms"] = "-1"  # The Kafka monitor deletes what it has read.
    preferred = {}
    if limit := _wanted_limit(settings, name):
        preferred[_LIMIT] = str(limit)
    if name == settings.parts_topic:
        needed["cleanup.policy"] = "delete"  # A record's parts all have its key.
        if kept := _config(admin, "topic", settings.topic("crawled"), "retention.ms"):
            preferred["retention.ms"] = kept
    wanted = {
        "num_partitions": 1 if ordered else settings.kafka_partitions or RESULT_PARTITIONS,
        "replication_factor": settings.kafka_replication_factor or -1,
    }
    try:
        try:
            admin.create_topics({name: wanted | {"configs": needed | preferred}})
        except _DISLIKED:
            if not preferred:
                raise
            admin.create_topics({name: wanted | {"configs": needed}})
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


def _wanted_limit(settings: Settings, name: str) -> int | None:
    if own := settings.kafka_producer_max_request_size:
        return max(own, DEFAULT_RECORD_LIMIT)
    return CRAWLED_RECORD_LIMIT if name.startswith(settings.topic("crawled", "")) else None


def raise_record_limit(admin: Any, settings: Settings, name: str) -> None:
    """Let a topic of pages take what a new one would, if the broker allows it."""
    wanted = name.startswith(settings.topic("crawled", "")) and _wanted_limit(settings, name)
    if not wanted or record_limit(admin, name) >= wanted:
        return
    change = ConfigResource(ConfigResourceType.TOPIC, name, {_LIMIT: str(wanted)})
    with suppress(errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError):
        answer = admin.alter_configs([change], raise_on_unknown=False, incremental=True)
        for _ in range(50 if answer["topic"][name] == "OK" else 0):
            if record_limit(admin, name) >= wanted:  # Brokers hear of it a moment later.
                break
            time.sleep(0.1)


def record_limit(admin: Any, name: str) -> int:
    """The size of the largest batch that the topic takes, or the usual one if it is kept secret."""
    return int(_config(admin, "topic", name, _LIMIT) or DEFAULT_RECORD_LIMIT)


def request_limit(admin: Any) -> int:
    """How many bytes of records every broker takes in one request, as far as they will say."""
    brokers = [str(broker["broker_id"]) for broker in admin.describe_cluster()["brokers"]]
    stated = []
    for broker in brokers:
        with suppress(errors.KafkaError):  # One that is down must not keep a service waiting.
            stated.append(_config(admin, "broker", broker, "socket.request.max.bytes"))
    return min(map(int, filter(None, stated)), default=_DEFAULT_REQUEST_LIMIT) - _REQUEST_FRAMING


def log_ends(admin: Any, partitions: list[Any]) -> dict[Any, int]:
    """The next offset of each partition, less the topics that are gone or cannot say just now."""
    ends: dict[Any, int] = {}
    for name in {partition.topic for partition in partitions}:
        wanted = {p: OffsetSpec.LATEST for p in partitions if p.topic == name}
        with suppress(errors.KafkaError):
            found = admin.list_partition_offsets(wanted, timeout_ms=1_000)
            ends |= {partition: end.offset for partition, end in found.items()}
    return ends


def _config(admin: Any, kind: str, name: str, key: str) -> str | None:
    """A setting of a topic or a broker, or None if it is kept secret."""
    with suppress(errors.AuthorizationError, KeyError):
        found = admin.describe_configs([ConfigResource(kind, name, [key])], config_filter="all")
        value: str | None = found[kind][name][key]["value"]
        return value
    return None
