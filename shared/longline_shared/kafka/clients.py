"""Opening Kafka clients with Longline's settings."""

import asyncio
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from socket import socket
from typing import Any, TypeVar
from weakref import WeakSet

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector
from kafka.partitioner import DefaultPartitioner

from longline_shared.errors import LonglineError
from longline_shared.kafka import fetches
from longline_shared.kafka.security import find_mistake, security_options
from longline_shared.settings import Settings

T = TypeVar("T")

OUTAGES = (errors.KafkaError, OSError)
"""Errors after which a later call may succeed."""

SMALL_BATCHES = 64 << 20
"""The `batch_limit` for a topic that holds no pages."""

_CONNECT_TIMEOUT_MS = 3_000
_CLOSE_TIMEOUT = 2.5
_LARGEST_REQUEST = 1 << 30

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


class _Admin(KafkaAdminClient):  # type: ignore[misc]
    """Describes the cluster of an older broker too, on whose answer kafka-python raises."""

    def describe_cluster(self) -> dict[str, Any]:
        """Only its live `brokers`, each with a `broker_id`."""
        brokers = self._manager.run(self._get_cluster_metadata, [])["brokers"]
        return {"brokers": [broker | {"broker_id": broker["node_id"]} for broker in brokers]}


class _Producer(KafkaProducer):  # type: ignore[misc]
    """Prints no traceback when it is collected, or Python ends, with a write unanswered."""

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        try:
            super().close(timeout, null_logger)
        except errors.KafkaTimeoutError:
            if not null_logger:  # Only the library's own last calls set this.
                raise


class _Selector(NetworkSelector):  # type: ignore[misc]
    """Closes its sockets with itself. kafka-python leaves those open that are connecting, or that
    have something left to send."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._sockets: WeakSet[socket] = WeakSet()

    def wait_write(self, fileobj: socket, timeout_at: float | None = None) -> Any:
        self._sockets.add(fileobj)
        return super().wait_write(fileobj, timeout_at)

    def close(self) -> None:
        sockets = list(self._sockets)
        super().close()
        for left_open in sockets:
            left_open.close()


class ClientThread:
    """Runs a client's calls in order and off the event loop: they block, and may not overlap.

    A call that never returns does not keep the process from ending, as an executor's would.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._has_finished = False

    def _run(self) -> None:
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
            del future, call  # A result may be large, and the next call far off.

    async def call(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        if self._thread.ident is None:
            self._thread.start()
        elif self._has_finished:
            raise RuntimeError("the Kafka client has been closed")
        future: Future[T] = Future()
        self._calls.put((future, partial(function, *arguments, **keywords)))
        return await asyncio.wrap_future(future)

    async def finish(self, close: Callable[[], object]) -> None:
        """Make a last call, and end the thread. A broker that is silent is not waited for."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await asyncio.shield(self.call(_quietly, close))
        self._has_finished = True
        self._calls.put(None)


def _quietly(close: Callable[[], object]) -> None:
    with suppress(errors.KafkaError):
        close()


def _open(kind: Any, settings: Settings, **options: Any) -> Any:
    hosts, networks = ",".join(settings.kafka_hosts), []

    def open_network(**config: Any) -> Any:
        """A client that cannot connect would leave this one's thread and sockets open."""
        networks.append(KafkaNetClient(_Selector(**config), **config))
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
    return _open(_Admin, settings, request_timeout_ms=10_000)


def open_consumer(settings: Settings, batch_limit: int = _LARGEST_REQUEST, **options: Any) -> Any:
    """It reads committed records only, and its offsets are committed only by hand.

    A batch that is damaged, or unpacks to more than `batch_limit` bytes, comes as one record whose
    value is a `fetches.Unreadable`.
    """
    fixed = {
        "enable_auto_commit": False,
        "metrics_enabled": False,
        "allow_auto_create_topics": False,
        "isolation_level": "read_committed",
    }
    consumer = _open(KafkaConsumer, settings, **fixed, **options)
    fetches.guard(consumer, batch_limit)
    return consumer


def open_producer(settings: Settings, *, idempotent: bool = False, **options: Any) -> Any:
    """Every write waits for all replicas in sync.

    If it is `idempotent`, one record that the broker refuses fails every later send. If not, a
    write whose answer is lost is made again.
    """
    return _open(
        _Producer,
        settings,
        acks="all",
        enable_idempotence=idempotent,
        metrics_enabled=False,
        compression_type=settings.kafka_compression,
        partitioner=_Partitioner(settings.incoming_topic),
        max_request_size=_LARGEST_REQUEST,
        **options,
    )
