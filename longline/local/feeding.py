"""Giving a local crawl its seeds, and learning that it has finished."""

import asyncio
import secrets
from typing import Any

from pydantic_core import from_json, to_json

from longline.local.seeds import IDS, Key, LocalSeeds
from longline_redis_monitor.service import monitor
from longline_shared.actions.base import Actions
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors
from longline_shared.frontier.store import Store
from longline_shared.intake.intake import Intake
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings
from longline_shared.sinks.file import FileSink
from longline_shared.status.snapshot import RunStatus, read_snapshot


class _LocalSink(FileSink):
    """Replies have no topic to go to: they are for this process."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 0)
        self.replies: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def write(self, records: list[Record]) -> None:
        await super().write(records)
        for record in records:
            if record.stream == "outbound":
                self.replies.put_nowait(from_json(record.value))


async def statuses_of(store: Store, keys: set[Key] | None = None) -> list[RunStatus]:
    """The latest run of these crawls, or of all. It starts at its first seed."""
    statuses = (await read_snapshot(store)).statuses
    return [status for status in statuses if keys is None or status.run.key in keys]


class Feeder:
    """The cluster's own intake and Redis monitor, for the crawls of one `longline crawl`."""

    def __init__(self, process: ServiceProcess, actions: Actions, keys: set[Key]) -> None:
        self._process, self._store, self._actions, self._keys = (
            process,
            process.store,
            actions,
            keys,
        )
        self._sink = _LocalSink(process.settings)
        self._reason = ""

    async def run(self, source: str, fields: dict[str, Any], seeds: LocalSeeds) -> str:
        """Returns why the crawl ended. Seeds that Redis already has from `source` are left out."""
        await self._sink.open()
        try:
            # Before the monitor starts, which would retire a run that has lain idle for long.
            if await self._feed(source, fields, seeds):
                reviewing = monitor(self._process, self._sink, self._actions)
                await run_together(reviewing, self._wait_until_finished())
            return self._reason or "stopped"
        finally:
            await self._sink.close()

    async def _feed(self, source: str, fields: dict[str, Any], seeds: LocalSeeds) -> bool:
        """False if the spider had closed the crawl before it was interrupted."""
        store, intake = self._store, Intake(self._process, self._sink, self._actions)
        cursor = await cursors.cursor_of(store, source)
        if cursor.position is None:
            await intake.apply(cursor, enumerate(seeds.commands(fields)))
            return True
        if any(s.run.state == "closed" for s in await statuses_of(store, self._keys)):
            return False
        await intake.apply(cursor, enumerate(seeds.commands(fields)))
        # An empty command, so that `finished` comes even if it came before the interruption.
        nudge = cursors.Cursor(f"resume {secrets.token_hex(6)}", None)
        named: list[dict[str, Any]] = [dict(zip(IDS, key, strict=True)) for key in self._keys]
        await intake.apply(nudge, enumerate(to_json(fields | ids | {"urls": []}) for ids in named))
        await cursors.forget_source(store, nudge.source)
        return True

    async def _wait_until_finished(self) -> None:
        events: dict[Key, dict[str, Any]] = {}
        while not self._reason:
            reply = await self._sink.replies.get()
            if reply["action"] == "rejected":
                raise LonglineError(reply["error"])
            if reply["action"] != "finished":
                continue
            if (key := tuple(reply[name] for name in IDS)) in self._keys:
                events[key] = reply
            # A saved state may still hold the `finished` of an earlier run or attempt.
            if len(events) == len(self._keys) and all(
                _is_ended_by(events[status.run.key], status)
                for status in await statuses_of(self._store, self._keys)
            ):
                reasons = {event["reason"] for event in events.values()}
                self._reason = min(reasons - {"done"}, default="done")


def _is_ended_by(event: dict[str, Any], status: RunStatus) -> bool:
    is_own = round(event["started_at"] * 1000) == status.run.opened
    return is_own and status.state not in ("running", "paused")
