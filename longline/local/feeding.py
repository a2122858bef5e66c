"""Giving a local crawl its seeds, and learning that it has finished."""

import asyncio
import secrets
from typing import Any

from pydantic_core import from_json, to_json

from kafka_monitor.intake import Intake
from longline.local.seeds import IDS, Key, LocalSeeds
from redis_monitor.service import monitor
from shared.actions import Actions
from shared.actions.info import Part, read_totals, state_of
from shared.errors import LonglineError
from shared.frontier import crawls
from shared.frontier.store import Store
from shared.node import Node, run_together
from shared.records import Record
from shared.settings import Settings
from shared.sinks.file import FileSink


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


async def parts_of(store: Store, keys: set[Key] | None = None) -> list[Part]:
    """The latest run of these crawls, or of all, with its totals. It starts at its first seed."""
    parts = await read_totals(store, await crawls.find_runs(store))
    return [part for part in parts if keys is None or _key_of(part[0]) in keys]


def _key_of(run: crawls.Crawl) -> Key:
    return run.appid, run.crawlid, run.spiderid


class Feeder:
    """The cluster's own intake and Redis monitor, for the crawls of one `longline crawl`."""

    def __init__(self, node: Node, actions: Actions, keys: set[Key]) -> None:
        self._node, self._store, self._actions, self._keys = node, node.store, actions, keys
        self._sink = _LocalSink(node.settings)
        self._reason = ""

    async def run(self, source: str, fields: dict[str, Any], seeds: LocalSeeds) -> str:
        """Returns why the crawl ended. Seeds that Redis already has from `source` are left out."""
        await self._sink.open()
        try:
            # Before the monitor starts, which would retire a run that has lain idle for long.
            if await self._feed(source, fields, seeds):
                reviewing = monitor(self._node, self._sink, self._actions)
                await run_together(reviewing, self._wait_until_finished())
            return self._reason or "stopped"
        finally:
            await self._sink.close()

    async def _feed(self, source: str, fields: dict[str, Any], seeds: LocalSeeds) -> bool:
        """False if the spider had closed the crawl before it was interrupted."""
        store, intake = self._store, Intake(self._node, self._sink, self._actions)
        cursor = await crawls.cursor_of(store, source)
        if cursor.mark is None:
            await intake.apply(cursor, enumerate(seeds.commands(fields)))
            return True
        if any(crawl.state == "closed" for crawl, _ in await parts_of(store, self._keys)):
            return False
        await intake.apply(cursor, enumerate(seeds.commands(fields)))
        # An empty command, so that `finished` comes even if it came before the interruption.
        nudge = crawls.Cursor(f"resume {secrets.token_hex(6)}", None)
        named: list[dict[str, Any]] = [dict(zip(IDS, key, strict=True)) for key in self._keys]
        await intake.apply(nudge, enumerate(to_json(fields | ids | {"urls": []}) for ids in named))
        await crawls.forget_source(store, nudge.source)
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
                _is_ended_by(events[_key_of(part[0])], part)
                for part in await parts_of(self._store, self._keys)
            ):
                reasons = {event["reason"] for event in events.values()}
                self._reason = min(reasons - {"done"}, default="done")


def _is_ended_by(event: dict[str, Any], part: Part) -> bool:
    is_own = round(event["started_at"] * 1000) == part[0].opened
    return is_own and state_of(*part) not in ("running", "paused")
