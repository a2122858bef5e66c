"""Opening Kafka clients with Longline's settings."""

import asyncio
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, codec, errors
from kafka.net.compat import KafkaNetClient
from kafka.partitioner import DefaultPartitioner

from longline_shared.errors import LonglineError
from longline_shared.kafka.security import find_mistake, security_options
from longline_shared.settings import Settings

T = TypeVar("T")

OUTAGES = (errors.KafkaError, OSError)
"""Errors after which a later call may succeed."""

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


class ClientThread:
    """Runs a client's calls in order and off the event loop: they block, and may not overlap."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    async def call(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments, **keywords))

    async def finish(self, close: Callable[[], object]) -> None:
        """Make a last call, and end the thread."""
        with suppress(errors.KafkaError):
            await self.call(close)
        self._thread.shutdown(wait=False)


def _open(kind: Any, settings: Settings, **options: Any) -> Any:
    hosts, networks = ",".join(settings.kafka_hosts), []

    def open_network(**config: Any) -> Any:
        """A client that cannot connect would leave this one's thread and sockets open."""
        networks.append(KafkaNetClient(**config))
        return networks[-1]

    try:
        client = kind(
            bootstrap_servers=list(settings.kafka_hosts),
            client_id="longline",
            kafka_client=open_network,
            bootstrap_timeout_ms=_CONNECT_TIMEOUT_MS,
            reconnect_backoff_max_ms=1_000,
            **security_options(settings),
            **options,
        )
    except errors.KafkaError as error:
        for network in networks:
            network.close()
        if isinstance(error, errors.KafkaConfigurationError):
            raise LonglineError(f"Check the KAFKA_ settings: {error}") from None
        if mistake := find_mistake(settings, _CONNECT_TIMEOUT_MS / 1000):
            refusal = errors.KafkaConnectionError if settings in _accepted else LonglineError
            raise refusal(f"Kafka at {hosts} {mistake}") from None
        if isinstance(error, errors.KafkaTimeoutError):
            raise errors.KafkaTimeoutError(
                f"no broker at {hosts} answers in {settings.kafka_security_protocol} "
                "(KAFKA_HOSTS, KAFKA_SECURITY_PROTOCOL)"
            ) from None
        raise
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
