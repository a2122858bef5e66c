"""Opening Kafka clients with Longline's settings."""

import zlib
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, codec, errors
from kafka.net.compat import KafkaNetClient
from kafka.partitioner import DefaultPartitioner

from longline_shared.errors import LonglineError
from longline_shared.kafka.security import ConnectAttempt, find_mistake, security_options
from longline_shared.settings import Settings

_CONNECT_TIMEOUT_MS = 3_000
_CODEC_PACKAGES = {"snappy": "python-snappy", "lz4": "lz4", "zstd": "zstandard"}

_accepted: set[Settings] = set()
"""Settings that have worked. A later refusal is the broker's doing, and is waited out."""


class _Partitioner(DefaultPartitioner):  # type: ignore[misc]
    """Hashes keys in C. Commands keep Kafka's usual hash, which applications' producers use too."""

    def __init__(self, commands: str) -> None:
        self._commands = commands

    def partition(self, topic: str, key: Any, serialized_key: bytes | None, *rest: Any) -> Any:
        if serialized_key is None or topic == self._commands:
            return super().partition(topic, key, serialized_key, *rest)
        return zlib.crc32(serialized_key) % len(rest[-1].partitions_for_topic(topic))


class _Bootstrap:
    """Watches a client's first connections, through kafka-python's private connection manager.

    A client that cannot connect reports only a time-out, and leaves its thread and sockets open.
    """

    def __init__(self) -> None:
        self.failures: list[ConnectAttempt] = []
        self.network: Any = None

    def __call__(self, **options: Any) -> Any:
        self.network = KafkaNetClient(**options)
        manager = self.network._manager
        connect = manager.get_connection

        def watched(*arguments: Any, **keywords: Any) -> Any:
            connection = connect(*arguments, **keywords)
            connection.init_future.add_errback(self._note, connection)
            return connection

        manager.get_connection = watched
        return self.network

    def _note(self, connection: Any, error: BaseException) -> None:
        self.failures.append(ConnectAttempt(error, connection.broker_version_data is not None))

    def stop_watching(self) -> None:
        del self.network._manager.get_connection


def _open(kind: Any, settings: Settings, **options: Any) -> Any:
    bootstrap, hosts = _Bootstrap(), ",".join(settings.kafka_hosts)
    try:
        client = kind(
            bootstrap_servers=list(settings.kafka_hosts),
            client_id="longline",
            kafka_client=bootstrap,
            bootstrap_timeout_ms=_CONNECT_TIMEOUT_MS,
            reconnect_backoff_max_ms=1_000,
            **security_options(settings),
            **options,
        )
    except errors.KafkaError as error:
        mistake = find_mistake(settings, bootstrap.failures[:])  # Closing adds failures.
        if bootstrap.network:
            bootstrap.network.close()
        if isinstance(error, errors.KafkaConfigurationError):
            raise LonglineError(f"Check the KAFKA_ settings: {error}") from None
        if mistake:
            refusal = errors.KafkaConnectionError if settings in _accepted else LonglineError
            raise refusal(f"Kafka at {hosts} {mistake}") from None
        if isinstance(error, errors.KafkaTimeoutError):
            raise errors.KafkaTimeoutError(
                f"no broker at {hosts} answers in {settings.kafka_security_protocol} "
                "(KAFKA_HOSTS, KAFKA_SECURITY_PROTOCOL)"
            ) from None
        raise
    bootstrap.stop_watching()
    _accepted.add(settings)
    return client


def open_admin(settings: Settings) -> Any:
    return _open(KafkaAdminClient, settings, request_timeout_ms=10_000)


def open_consumer(settings: Settings, **options: Any) -> Any:
    """Offsets are committed only by hand."""
    fixed = {
        "enable_auto_commit": False,
        "metrics_enabled": False,
        "allow_auto_create_topics": False,
    }
    return _open(KafkaConsumer, settings, **fixed, **options)


def open_producer(settings: Settings, **options: Any) -> Any:
    """Every write waits for all replicas in sync.

    Idempotence is off: with it, one record that the broker refuses fails every later send.
    """
    compression = settings.kafka_compression
    if compression in _CODEC_PACKAGES and not getattr(codec, f"has_{compression}")():
        raise LonglineError(
            f"KAFKA_COMPRESSION is {compression}, which needs a package. "
            f"Run: pip install {_CODEC_PACKAGES[compression]}"
        )
    return _open(
        KafkaProducer,
        settings,
        acks="all",
        enable_idempotence=False,
        metrics_enabled=False,
        compression_type=compression,
        partitioner=_Partitioner(settings.incoming_topic),
        max_request_size=1 << 30,
        **options,
    )
