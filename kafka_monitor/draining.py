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
"""Seconds for which Redis must be full with nothing queued, so that finished crawls can leave."""


class Drain:
    def __init__(self, node: Node, sink: Sink) -> None:
        self._node, self._sink, self._store = node, sink, node.store
        self._idle_since: float | None = None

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
            self._idle_since = None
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
        self._idle_since = None if await admission.pending(self._store) else self._idle_since or now
        return self._idle_since is not None and now - self._idle_since > _HOPELESS_AFTER
