"""Feeding the frontier from the start URLs key of each spider that has a live worker."""

import asyncio
import contextlib
import time
from functools import partial

import structlog

from longline_redis_monitor.start_urls.entries import parse_entry
from longline_shared.errors import Rejected
from longline_shared.frontier import cursors, processes, start_urls
from longline_shared.frontier.entries import ID_SIZE
from longline_shared.intake.seed_batch import SeedBatch
from longline_shared.protocol import records
from longline_shared.protocol.commands import Options, default_crawl
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import digest

log = structlog.get_logger(__name__)

_IDLE_PAUSE = 0.25
_LOOK_FOR_WORKERS = 1
_WARN_EVERY = 60


async def feed_start_urls(process: ServiceProcess, sink: Sink) -> None:
    """Runs until cancelled. Any number of processes can do this at once."""
    reader, keys, next_look = _KeyReader(process, sink), [], 0.0
    while True:
        if time.monotonic() > next_look:
            next_look = time.monotonic() + _LOOK_FOR_WORKERS
            live = await process.persist(lambda: processes.live_processes(process.store))
            keys = sorted({pair for each in live for pair in each.get("spiders", {}).items()})
        fed = [await process.persist(partial(reader.feed, spider, key)) for spider, key in keys]
        if not any(fed):
            await asyncio.sleep(_IDLE_PAUSE)


class _KeyReader:
    """Moves the entries of users' keys into the frontier."""

    def __init__(self, process: ServiceProcess, sink: Sink) -> None:
        self._process, self._store, self._sink = process, process.store, sink
        self._warned: dict[tuple[str, str], float] = {}

    async def feed(self, spider: str, key: str) -> bool:
        """Apply one batch of entries. Returns whether there was one."""
        cursor = await cursors.cursor_of(self._store, f"start_urls {spider} {key}")
        try:
            entries = await start_urls.take(self._store, key, cursor)
        except start_urls.WrongType as error:
            self._warn("start_urls_unreadable", key, str(error))
            return False
        if not entries:
            return False
        if not await start_urls.has_room(self._store):
            self._warn("start_urls_waiting", key, "Redis is near its high-water mark")
            return False
        batch = SeedBatch(self._process, self._sink, cursor)
        for position, entry in entries:
            try:
                batch.add(position, parse_entry(spider, entry))
            except Rejected as error:
                batch.reply(position, self._failure(spider, key, position, entry, error))
        with contextlib.suppress(cursors.StaleCursor):  # Another process was quicker.
            await batch.flush()
        return True

    def _failure(
        self, spider: str, key: str, position: int, entry: bytes, error: Rejected
    ) -> records.Record:
        self._warn("start_url_rejected", key, f"{error}. Each bad entry has a failure record")
        record_id = digest(f"{spider} {key} {position} ".encode() + entry, ID_SIZE).hex()
        text = entry[:16_384].decode(errors="backslashreplace")
        failure = records.failure(
            record_id,
            Options.model_construct(**default_crawl(spider)),
            text,
            "bad_seed",
            f"in {key}: {error}",
            0,
        )
        self._process.note_failure(failure)
        return records.failure_record(failure)

    def _warn(self, event: str, key: str, why: str) -> None:
        if time.monotonic() > self._warned.get((event, key), 0):
            self._warned[event, key] = time.monotonic() + _WARN_EVERY
            log.warning(event, key=key, why=why)
