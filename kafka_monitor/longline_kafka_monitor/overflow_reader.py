"""Bringing requests back from the overflow topic as Redis makes room."""

import asyncio
from collections import Counter
from collections.abc import Iterable

import structlog

from longline_shared.errors import Rejected
from longline_shared.frontier import admission, cursors, runs
from longline_shared.frontier.admission import Overflowed, Span
from longline_shared.frontier.cursors import Cursor
from longline_shared.frontier.entries import Group
from longline_shared.intake.overflow import fail_as_full
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.status.snapshot import read_snapshot

log = structlog.get_logger(__name__)

_PAUSE = 0.2
_HOPELESS_AFTER = 5
"""Seconds for which Redis must be full with nothing queued, so that stopped crawls can leave."""
_LONGEST_WAIT = 3_600_000
"""A finished crawl that is kept for more milliseconds than this is not worth waiting for."""


def _decode(offset: int, data: bytes | None) -> list[Group]:
    try:
        return admission.decode_overflow(data or b"")
    except (ValueError, TypeError, LookupError) as error:
        log.error("overflow_record_unreadable", offset=offset, why=str(error))
        return []


class OverflowReader:
    """Admits the overflow topic's batches in order, or fails them if room can never come."""

    def __init__(self, process: ServiceProcess, sink: Sink) -> None:
        self._process, self._sink, self._store = process, sink, process.store
        self._idle_since: float | None = None
        self._has_given_up = False

    async def apply(
        self, cursor: Cursor, batches: Iterable[tuple[int, bytes | Rejected | None]]
    ) -> Cursor:
        """Like `Intake.apply`, but it stops at the first batch for which there is no room."""
        for offset, data in batches:
            if offset < (cursor.position or 0):
                continue
            groups = [] if isinstance(data, Rejected) else _decode(offset, data)
            if groups and not await self._readmit(
                Span(cursor.epoch_source, offset, offset), groups
            ):
                await asyncio.sleep(_PAUSE)
                return await cursors.finish_seeding(self._store, cursor, offset, is_overflow=True)
            cursor = await cursors.finish_seeding(self._store, cursor, offset + 1, is_overflow=True)
        return cursor

    async def _readmit(self, span: Span, groups: list[Group]) -> bool:
        store, shard = self._store, self._store.shard_of(groups[0].domain)
        if not (await admission.admit_once(store, shard, span, groups, from_overflow=True)).is_full:
            self._idle_since, self._has_given_up = None, False
            return True
        ids = list({group.profile.run for group in groups})
        live = {c.id for c in (await runs.read_runs(store, ids)).runs if c.state != "closed"}
        if live and not await self._is_hopeless():
            return False
        groups = [group for group in groups if group.profile.run in live]
        failed = await fail_as_full(self._process, self._sink, groups, repr(span).encode())
        returned = Counter({run: -count for run, count in failed.items()})
        await admission.record_overflow(store, shard, span, Overflowed(returned, 0, failed))
        return True

    async def _is_hopeless(self) -> bool:
        """With nothing queued or in flight, no amount of crawling will free room."""
        now = asyncio.get_running_loop().time()
        if await admission.pending(self._store):
            self._idle_since, self._has_given_up = None, False
        elif self._idle_since is None:
            self._idle_since = now
        elif not self._has_given_up and now - self._idle_since > _HOPELESS_AFTER:
            self._idle_since, self._has_given_up = now, not await self._will_a_run_leave()
        return self._has_given_up

    async def _will_a_run_leave(self) -> bool:
        """Whether a finished crawl holds fingerprints that go when its dedupe timeout is over."""
        return any(
            run.state == "open"
            and not (run.expires or totals.overflowed)
            and totals.ended
            and max(shard.keep for shard in shards) <= _LONGEST_WAIT
            for run, shards, totals in (await read_snapshot(self._store)).statuses
        )
