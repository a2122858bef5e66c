"""The worker's one bound on memory: bodies on the network, unpacked, in callbacks and in the sink.

Each request has a share, and waits before it lets that grow past the budget. Large bodies have a
part of the budget to themselves, so that small ones never queue behind them.
"""

import asyncio
import itertools
from bisect import insort
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum
from operator import attrgetter

from scrapy.crawler import Crawler

MODEST = 2_000_000
"""A body past this size is a large one."""
RECORD_WEIGHT = 3
"""The sink's client makes copies of a record."""

_LARGE_PART = 2 / 3


class Stage(IntEnum):
    """How far a body has got. A later stage has more room, so what has begun can always end."""

    DOWNLOAD = 0
    UNPACKING = 1
    PROCESSING = 2
    UNQUEUED = 3
    """Any stage of a fetch that skips the queue, for which a callback may be waiting."""


_ROOM = (0.6, 0.8, 1, 1)


class _Part:
    """The bytes for the bodies of one class of size, and the line that waits for them."""

    def __init__(self, limit: float) -> None:
        self.limits, self.used = [limit * room for room in _ROOM], 0
        self.running = [0] * len(Stage)
        self.waiting: list[list[Share]] = [[] for _ in Stage]

    def serve(self) -> None:
        """Let shares go on in their order. If all that are furthest on wait, the first goes anyway,
        since nothing else would make room."""
        is_furthest = True
        for stage in reversed(Stage):
            line = self.waiting[stage]
            while line and (
                self.used + line[0].lacks <= self.limits[stage]
                or (is_furthest and not self.running[stage])
            ):
                line.pop(0).grant()
            is_furthest &= not (line or self.running[stage])


class ByteBudget:
    """About `limit` bytes, which each class of size may pass by one body a stage. 0 is none."""

    def __init__(self, limit: int) -> None:
        total = limit or float("inf")
        self.modest, self.large = _Part(total * (1 - _LARGE_PART)), _Part(total * _LARGE_PART)
        self.tickets = itertools.count()
        self.stalled = 0
        """What slow downloads hold that is too little for a share: headers, and a first piece."""

    @property
    def is_full(self) -> bool:
        """Whether even a small page would have to wait."""
        modest = self.modest
        return modest.used > modest.limits[-1] or bool(modest.waiting[Stage.PROCESSING])

    @property
    def has_room_to_stall(self) -> bool:
        return self.stalled < self.modest.limits[Stage.DOWNLOAD]

    def runs_in_line(self, most_fetched: int) -> set[str]:
        """The runs whose large bodies wait in such numbers that more would crowd other runs out.

        Those still on the network may take half of the room to stall. Of those that have been
        fetched, `most_fetched` may wait.
        """
        paused, *later = self.large.waiting
        lines = later if sum(map(len, later)) >= most_fetched else []
        if 2 * self.stalled >= self.modest.limits[Stage.DOWNLOAD]:
            lines.append(paused)
        counts = Counter(share.run for line in lines for share in line)
        return {run for run, count in counts.items() if count * len(counts) >= counts.total() / 2}


class Share:
    """One request's bytes. It has no effect until it first grows."""

    __slots__ = ("_is_unqueued", "_part", "_size", "_stage", "_wish", "budget", "run", "ticket")

    def __init__(self, budget: ByteBudget, run: str = "", *, is_unqueued: bool = False) -> None:
        self.run = run
        self.budget, self._is_unqueued, self.ticket = budget, is_unqueued, next(budget.tickets)
        self._part: _Part | None = None
        self._stage, self._size = Stage.DOWNLOAD, 0
        self._wish: tuple[_Part, Stage, int, Callable[[], object]] | None = None

    def try_grow(
        self, stage: Stage, body_size: int, weight: int, resume: Callable[[], object]
    ) -> bool:
        """Whether it may now hold `weight` times a body's size. If not, `resume` says when."""
        part, size = (
            self.budget.large if body_size > MODEST else self.budget.modest,
            body_size * weight,
        )
        stage = Stage.UNQUEUED if self._is_unqueued else stage
        if self._wish:
            self._withdraw()
        lacks = size - self._size * (part is self._part)
        if lacks <= 0 or (part.used + lacks <= part.limits[stage] and not part.waiting[stage]):
            self._hold(part, stage, size)
            return True
        self._wish = part, stage, size, lambda: None
        insort(part.waiting[stage], self, key=attrgetter("ticket"))
        if part is self._part:
            part.running[self._stage] -= 1
        part.serve()
        if self._wish:
            self._wish = part, stage, size, resume
        return not self._wish

    async def grow(self, stage: Stage, body_size: int, weight: int = 1) -> None:
        granted = asyncio.Event()
        if not self.try_grow(stage, body_size, weight, granted.set):
            await granted.wait()

    @property
    def is_in_the_way(self) -> bool:
        """Whether modest bodies wait, and it holds some of their part or waits among them."""
        modest = self.budget.modest
        return any(modest.waiting) and modest in (self._part, self._wish and self._wish[0])

    def settle_at(self, size: int) -> None:
        """For the records that have been made of the body."""
        self._become(self._part or self.budget.modest, size)

    def release(self) -> None:
        self._become(None, 0)

    def _become(self, part: _Part | None, size: int) -> None:
        wished = self._withdraw() if self._wish else None
        self._hold(part, Stage.PROCESSING, size)
        if wished:
            wished.serve()

    @property
    def lacks(self) -> int:
        assert self._wish
        return self._wish[2] - self._size * (self._wish[0] is self._part)

    def grant(self) -> None:
        """For the part in whose line it was."""
        assert self._wish
        (part, stage, size, resume), self._wish = self._wish, None
        if part is self._part:
            part.running[self._stage] += 1
        self._hold(part, stage, size, is_serving=True)
        resume()

    def _withdraw(self) -> _Part:
        assert self._wish
        (part, stage, _, _), self._wish = self._wish, None
        part.waiting[stage].remove(self)
        if part is self._part:
            part.running[self._stage] += 1
        return part

    def _hold(self, part: _Part | None, stage: Stage, size: int, is_serving: bool = False) -> None:
        if old := self._part:
            old.used -= self._size
            old.running[self._stage] -= 1
        if part:
            part.used += size
            part.running[stage] += 1
        self._part, self._stage, self._size = part, stage, size
        if old and any(old.waiting) and not (is_serving and old is part):
            old.serve()


def budget_of(crawler: Crawler) -> ByteBudget:
    limit = crawler.settings.getint("RESPONSE_MAX_ACTIVE_SIZE")
    budget: ByteBudget = vars(crawler).setdefault("longline_budget", ByteBudget(limit))
    return budget


current_share: ContextVar[Share] = ContextVar("current_share")
"""That of the request which the downloader is working on."""
