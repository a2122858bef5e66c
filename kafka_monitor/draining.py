"""Bringing requests back from the overflow topic as Redis makes room."""

import asyncio
from collections.abc import Iterable

import structlog

from shared.frontier import admission, crawls
from shared.frontier.admission import Span
from shared.frontier.crawls import Cursor
from shared.frontier.entries import Group
from shared.node import Node
from shared.overflow import fail_as_full
from shared.sinks import Sink

log = structlog.get_logger(__name__)

_PAUSE = 0.2
_HOPELESS_AFTER = 5
"""Seconds for which Redis must be full with nothing queued, so that stopped crawls can leave."""
_LONGEST_WAIT = 3_600_000
"""A finished crawl that is kept for more milliseconds than this is not worth waiting for."""


class Drain:
    def __init__(self, node: Node, sink: Sink) -> None:
        self._node, self._sink, self._store = node, sink, node.store
        self._idle_since: float | None = None
        self._has_given_up = False

    async def apply(self, cursor: Cursor, batches: Iterable[tuple[int, bytes | None]]) -> Cursor:
        """Like `Intake.apply`, but it stops at the first batch for which there is no room."""
        for offset, data in batches:
            if offset < (cursor.mark or 0):
                continue
            try:
                groups = admission.decode_overflow(data or b"")
            except (ValueError, TypeError, IndexError) as error:
                log.error("overflow_record_unreadable", offset=offset, why=str(error))
            else:
                if not await self._readmit(Span(cursor.source, offset, offset), groups):
                    await asyncio.sleep(_PAUSE)
                    return await crawls.record_fed(self._store, cursor, offset, [], drained=True)
            cursor = await crawls.record_fed(self._store, cursor, offset + 1, [], drained=True)
        return cursor

    async def _readmit(self, span: Span, groups: list[Group]) -> bool:
        store, shard = self._store, self._store.shard_of(groups[0].domain)
        if not (await admission.admit_once(store, shard, span, groups, returning=True)).full:
            self._idle_since, self._has_given_up = None, False
            return True
        runs = list({group.profile.run for group in groups})
        live = {c.id for c in (await crawls.read_crawls(store, runs)).crawls if c.state != "closed"}
        if live and not await self._is_hopeless():
            return False
        groups = [group for group in groups if group.profile.run in live]
        failed = await fail_as_full(self._node, self._sink, groups, repr(span).encode())
        await admission.pass_over(store, shard, span, {r: -n for r, n in failed.items()}, 0, failed)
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
        found = (await crawls.read_crawls(self._store, await crawls.find_runs(self._store))).crawls
        retiring = [crawl.id for crawl in found if crawl.state == "open" and not crawl.expires]
        return any(
            sum(run.spilled for run in parts) <= 0
            and any(run.ended for run in parts)
            and max(run.keep for run in parts) <= _LONGEST_WAIT
            for parts in await crawls.read_runs(self._store, retiring)
        )
