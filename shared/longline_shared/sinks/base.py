"""The contract of a sink."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass

from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess

_RETRY_PAUSE = 0.5
_STRIKES = 10


class Refused(Exception):
    """The sink will never take this record."""


class RecordTooLarge(Refused):
    """The record is larger than `limit`."""

    def __init__(self, record: Record, limit: int) -> None:
        super().__init__(f"the record has {len(record.value):,} bytes, and {limit:,} would fit")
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

        On Kafka, its result is a result's place (see `protocol/places.py`), or another record's
        offset. Elsewhere it is 0.
        """

    @abstractmethod
    async def close(self) -> None:
        """Records that are not confirmed yet may be dropped."""


@dataclass(slots=True, eq=False)
class _Unwritten:
    """A record that a BatchingSink has yet to confirm."""

    record: Record
    future: asyncio.Future[int]
    writes_seen: int = 0
    """How many writes had succeeded when it last failed."""
    strikes: int = 0
    """How often it has failed alone although the sink was working."""


class BatchingSink(Sink):
    """A sink that writes whatever has gathered, one batch at a time.

    If `write` raises, its records are tried again one by one, beside the batches that follow. One
    that keeps failing while others are written is refused. While none is, all of them wait.
    """

    def __init__(self, process: ServiceProcess, linger: float) -> None:
        self._process, self._linger = process, linger
        self._waiting: list[_Unwritten] = []
        self._failed: list[_Unwritten] = []
        self._writes = 0
        self._turn = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None
        self._retrier: asyncio.Task[None] | None = None

    @abstractmethod
    async def write(self, records: list[Record]) -> None:
        """Return once all are safe. Calls never overlap."""

    def send(self, record: Record) -> asyncio.Future[int]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(_Unwritten(record, future))
        self.pending_bytes += len(record.value)
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_waiting())
        return future

    async def _write_waiting(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._linger)
            batch, self._waiting = self._waiting, []
            if await self._try(batch):
                for unwritten in batch:
                    unwritten.writes_seen = self._writes
                self._failed += batch
                self._retrier = self._retrier or asyncio.create_task(self._retry_failed())
        self._writer = None

    async def _retry_failed(self) -> None:
        while self._failed:
            await asyncio.sleep(_RETRY_PAUSE)
            failed, self._failed = self._failed, []
            for unwritten in failed:
                if why := await self._try([unwritten]):
                    # At a crawl's end, there are no more records to compare it with.
                    is_odd_one = unwritten.strikes > 0 and len(failed) == 1 and not self._failed
                    unwritten.strikes += is_odd_one or unwritten.writes_seen != self._writes
                    unwritten.writes_seen = self._writes
                    if unwritten.strikes < _STRIKES:
                        self._failed.append(unwritten)
                    else:
                        self._end(unwritten, Refused(why))
        self._process.wait_for("the sink", None)
        self._retrier = None

    async def _try(self, batch: list[_Unwritten]) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            async with self._turn:
                await self.write([unwritten.record for unwritten in batch])
        except Exception as error:
            self._process.wait_for("the sink", why := f"{type(error).__name__}: {error}"[:500])
            return why
        self._writes += 1
        for unwritten in batch:
            self._end(unwritten, None)
        return None

    def _end(self, unwritten: _Unwritten, refusal: Refused | None) -> None:
        self.pending_bytes -= len(unwritten.record.value)
        if unwritten.future.done():
            return
        if refusal:
            unwritten.future.set_exception(refusal)
        else:
            unwritten.future.set_result(0)

    async def close(self) -> None:
        for task in filter(None, (self._writer, self._retrier)):
            task.cancel()
