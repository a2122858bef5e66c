"""Ending the wait of crawls for requests that the overflow topic no longer has."""

import time
from collections.abc import Awaitable, Callable

import structlog

from longline_shared.frontier.cursors import Cursor
from longline_shared.frontier.entries import ID_SIZE
from longline_shared.frontier.runs import Run, RunShard
from longline_shared.kafka.epochs import Remains
from longline_shared.protocol import records
from longline_shared.protocol.commands import StoredOptions
from longline_shared.protocol.places import as_bytes
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Refused, Sink
from longline_shared.status.snapshot import read_snapshot
from longline_shared.urls import digest

log = structlog.get_logger(__name__)

_INTERVAL = 3
_REST = 50
"""How many times as long as a look took to wait for the next, since each reads every run."""


class LostOverflow:
    """Counts as failed the requests that went to the topic and can no longer come back.

    Their records may have been lost by the broker before they were read, damaged, or deleted. Only
    their number is known.
    """

    def __init__(self, process: ServiceProcess, sink: Sink) -> None:
        self._process, self._sink = process, sink
        self._next_look = 0.0
        self._suspects: dict[str, list[tuple[int, int]]] = {}
        """What the last look found. Two must agree: a run's shards are not read at one moment."""

    async def look(self, cursor: Cursor, ask_broker: Callable[[], Awaitable[Remains]]) -> None:
        """Call now and then, while nothing else reads the topic."""
        if (started := time.monotonic()) < self._next_look:
            return
        statuses, read = (await read_snapshot(self._process.store)).statuses, cursor.position or 0
        self._next_look = started + max(_INTERVAL, _REST * (time.monotonic() - started))
        waiting = [
            (run, shards, totals.overflowed)
            for run, shards, totals in statuses
            if run.state != "closed" and not run.summary
            if totals.overflowed or _waits_for(shards) > read
        ]
        earlier, self._suspects = self._suspects, {}
        if not waiting:
            return
        # After the runs were read, so the log has every record of theirs that is left.
        kept, end = await ask_broker()
        if kept < read:
            return
        for run, shards, lost in waiting:
            if _waits_for(shards) <= read or (end is not None and end <= read):
                self._suspects[run.id] = [(shard.spilled, shard.spilled_to) for shard in shards]
                if self._suspects[run.id] == earlier.get(run.id):
                    await self._write_off(run, shards, lost, read)

    async def _write_off(self, run: Run, shards: list[RunShard], lost: int, read: int) -> None:
        place = 0
        if lost:
            log.error("overflow_lost", requests=lost, **run.key._asdict())
            place = await self._report(run, lost, repr((run.id, run.fed, _waits_for(shards), lost)))
        # The count first, since the run may finish once no shard waits.
        for number, shard in sorted(enumerate(shards), key=lambda pair: -pair[1].spilled):
            if lost or shard.spilled_to > read:
                arguments = {"run": run.id, "spilled": shard.spilled, "lost": lost, "read": read}
                arguments["place"] = as_bytes(place) if lost else b""
                if not await self._process.store.run(number, "intake/write_off", **arguments):
                    return
                lost = 0

    async def _report(self, run: Run, lost: int, salt: str) -> int:
        failure = records.failure(
            digest(salt.encode(), ID_SIZE).hex(),
            StoredOptions.model_construct(None, **run.key._asdict()),
            "",
            "unreadable",
            f"Kafka has lost {lost:,} requests that waited in the overflow topic, with their URLs",
            0,
        )
        self._process.note_failure(failure)
        try:
            return await self._sink.send(records.failure_record(failure))
        except Refused:
            self._process.count("records_refused")
            return 0


def _waits_for(shards: list[RunShard]) -> int:
    """The offset after the last record that the run has in the topic."""
    return max(shard.spilled_to for shard in shards)
