"""Writing each command to the incoming topic once."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from kafka import errors

from longline_shared.kafka import clients
from longline_shared.kafka.topics import record_limit
from longline_shared.settings import Settings

_BATCH_BYTES = 256_000
_FRAMING = 512
"""Room for the headers of a record and its batch."""
_FORGOTTEN = (errors.OutOfOrderSequenceNumberError, errors.UnknownProducerIdError)
"""The broker no longer has the producer's earlier writes, and has refused this one."""


class CommandProducer:
    """An idempotent producer, so that a write whose answer is lost is not made twice.

    One refusal fails all that such a producer holds or is given later. So it is replaced after any
    error, and commands that may be too large have one to themselves.
    """

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._thread = clients.ClientThread()
        self._shared: Any = None
        self._limit = 0

    async def open(self) -> None:
        await self._thread.call(self._open_shared)

    def _open_shared(self) -> Any:
        if self._shared is None:
            with closing(clients.open_admin(self._settings)) as admin:
                self._limit = record_limit(admin, self._settings.incoming_topic) - _FRAMING
            self._shared = self._open()
        return self._shared

    def _open(self) -> Any:
        return clients.open_producer(
            self._settings,
            idempotent=True,
            batch_size=min(_BATCH_BYTES, self._limit),
            max_block_ms=int(self._timeout * 1000),
            max_in_flight_requests_per_connection=1,
        )

    async def send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        """Each comes with its app, which is its key. Raises a KafkaError or TimeoutError."""
        keyed = [(appid.encode(), command) for appid, command in commands]
        async with asyncio.timeout(self._timeout):
            failures = await self._write(keyed)
            if len(failures) == len(keyed) and all(isinstance(f, _FORGOTTEN) for f in failures):
                failures = await self._write(keyed)
        if failures:
            raise failures[0]

    async def _write(self, commands: list[tuple[bytes, bytes]]) -> list[Exception]:
        loop, topic = asyncio.get_running_loop(), self._settings.incoming_topic
        results: list[Any] = []
        is_settled = asyncio.Event()

        def note(result: Any) -> None:
            results.append(result)
            if len(results) == len(commands) and not loop.is_closed():
                loop.call_soon_threadsafe(is_settled.set)

        def produce() -> Any:
            producer = self._open_shared()
            if any(len(key) + len(command) > self._limit for key, command in commands):
                producer = self._open()
            try:
                for key, command in commands:
                    producer.send(topic, command, key).add_both(note)
            finally:
                if producer is not self._shared:
                    _close_when_idle(producer)
            return producer

        producer = await self._thread.call(produce)
        if commands:
            await is_settled.wait()
        if failures := [result for result in results if isinstance(result, Exception)]:
            await self._thread.call(self._replace, producer)
        return failures

    def _replace(self, producer: Any) -> None:
        if producer is self._shared:
            self._shared = None
            _close_when_idle(producer)

    async def close(self) -> None:
        await self._thread.finish(lambda: self._shared and self._shared.close(1))


def _close_when_idle(producer: Any) -> None:
    def close() -> None:
        with suppress(errors.KafkaError):
            producer.close()

    threading.Thread(target=close, daemon=True).start()
