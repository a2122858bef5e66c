"""The contract of a sink."""

import asyncio
from abc import ABC, abstractmethod

from longline_shared.protocol.records import Record


class Refused(Exception):
    """The sink will never take this record."""


class RecordTooLarge(Refused):
    """The record is larger than `limit`."""

    def __init__(self, record: Record, limit: int) -> None:
        super().__init__(f"the record has {len(record.value):,} bytes, and {limit:,} would fit")
        self.record = record
        self.limit = limit


class Sink(ABC):
    """Takes records, and confirms each once it is safe."""

    has_overflow = False
    """Whether it has a stream for the requests that Redis has no room for."""
    pending_bytes = 0
    """Sent but not confirmed. Callers stop taking work while this is high."""

    async def open(self) -> None:  # noqa: B027
        """Return once the sink can be written to."""

    @abstractmethod
    def send(self, record: Record) -> asyncio.Future[int]:
        """Never blocks. The future waits through outages, and fails only with Refused.

        Its result is the record's offset, where the sink has such a thing.
        """

    @abstractmethod
    async def close(self) -> None:
        """Records that are not confirmed yet may be dropped."""


class BatchingSink(Sink):
    """A sink that writes whatever has gathered, one batch at a time."""

    def __init__(self, linger: float) -> None:
        self._linger = linger
        self._waiting: list[tuple[Record, asyncio.Future[int]]] = []
        self._writer: asyncio.Task[None] | None = None

    @abstractmethod
    async def write(self, records: list[Record]) -> None: ...

    def send(self, record: Record) -> asyncio.Future[int]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((record, future))
        self.pending_bytes += len(record.value)
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_waiting())
        return future

    async def _write_waiting(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._linger)
            batch, self._waiting = self._waiting, []
            await self.write([record for record, _ in batch])
            for record, future in batch:
                self.pending_bytes -= len(record.value)
                if not future.done():
                    future.set_result(0)
        self._writer = None

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
