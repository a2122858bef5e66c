"""Kafka clients with Longline's settings, and its topics. Every call here blocks."""

import contextlib
import re
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType

from shared.errors import LonglineError
from shared.settings import Settings

DEFAULT_RECORD_LIMIT = 1_048_576
RESULT_PARTITIONS = 6
_CONNECT_TIMEOUT_MS = 3_000


class Topic(NamedTuple):
    id: str
    """Tells a recreated topic from the one before."""
    partitions: list[int]


def _client_options(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap_servers": list(settings.kafka_hosts),
        "client_id": "longline",
        "bootstrap_timeout_ms": _CONNECT_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1_000,
        "security_protocol": settings.kafka_security_protocol,
        "ssl_cafile": settings.kafka_ssl_cafile,
        "ssl_certfile": settings.kafka_ssl_certfile,
        "ssl_keyfile": settings.kafka_ssl_keyfile,
    }
    if settings.kafka_security_protocol.startswith("SASL"):
        if not (settings.kafka_sasl_username and settings.kafka_sasl_password):
            raise LonglineError("SASL needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_sasl_username
        options["sasl_plain_password"] = settings.kafka_sasl_password
    return options


def open_admin(settings: Settings) -> Any:
    return KafkaAdminClient(**_client_options(settings), request_timeout_ms=10_000)


def open_consumer(settings: Settings, **options: Any) -> Any:
    """Offsets are committed only by hand."""
    fixed = {
        "enable_auto_commit": False,
        "metrics_enabled": False,
        "allow_auto_create_topics": False,
    }
    return KafkaConsumer(**_client_options(settings), **fixed, **options)


def open_producer(settings: Settings, **options: Any) -> Any:
    """Every write waits for all replicas in sync.

    Idempotence is off: with it, one record that the broker refuses fails every later send.
    """
    try:
        return KafkaProducer(
            **_client_options(settings),
            acks="all",
            enable_idempotence=False,
            metrics_enabled=False,
            compression_type=settings.kafka_compression,
            max_request_size=1 << 30,
            **options,
        )
    except errors.KafkaConfigurationError as error:
        raise LonglineError(f"Check the KAFKA_ settings: {error}") from None


def is_topic_safe(appid: str) -> bool:
    """Whether an app can have topics of its own."""
    return appid != "firehose" and re.fullmatch(r"[A-Za-z0-9._-]+", appid) is not None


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
        configs["retention.ms"] = "-1"  # The Kafka monitor deletes what it has drained.
    wanted = {
        "num_partitions": 1 if ordered else settings.kafka_partitions or RESULT_PARTITIONS,
        "replication_factor": settings.kafka_replication_factor or -1,
        "configs": configs,
    }
    with contextlib.suppress(errors.TopicAlreadyExistsError):
        admin.create_topics({name: wanted})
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
