"""Seats: which worker runs each instance of a job. `lua/include/seats.lua` has the rules."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from longline_shared.frontier.entries import spider_key
from longline_shared.frontier.leases import Places
from longline_shared.frontier.store import HOME, Store

_CHUNKS_AT_ONCE = 20

SeatEnding = Literal["done", "stopped", "left", "suspended"]
"""An instance closed as it was idle; or before that, which stops its crawl; or for another worker
to go on, which is to rebuild its feeds unless it is `suspended` and has stored them."""


class Seat(NamedTuple):
    """A worker's right to run one instance of a job, and that job's state a moment ago."""

    run: str
    number: str
    spider: str
    name: str
    """That of its first holder, so that `%(worker)s` stays the same."""
    deaths: int
    opened: int
    fed: int
    """Grows whenever the run is given requests from outside its own."""
    is_spread: bool
    is_idle: bool
    lacks_journal: bool = False
    close_reason: str | None = None
    """Why the instance must close, whatever it has left."""
    progress: dict[str, float] | None = None
    """The last that a holder reported."""


@dataclass(slots=True)
class SeatReport:
    """What a worker says of an instance once it has opened."""

    run: str
    number: str
    has_queued: bool = False
    """It has queued requests outside any lease."""
    ending: SeatEnding | None = None
    fed: int = 0
    """As it was when the instance was last idle."""
    stats: bytes | None = None
    counts: dict[str, int] = field(default_factory=dict)
    """Of all that it has written outside any lease."""
    places: Places = field(default_factory=list)
    """Of those results, since its last report."""
    overflow_offset: int = 0
    progress: dict[str, float] = field(default_factory=dict)
    """Towards its `CLOSESPIDER_*` limits."""


class SeatHolder:
    """One worker's side of its seats."""

    def __init__(self, store: Store, worker: str, name: str) -> None:
        self._store, self._worker, self._name = store, f"@jobs {worker}", name

    async def tend(
        self, spiders: Sequence[str], most: int, reports: Sequence[SeatReport]
    ) -> tuple[list[Seat], bool]:
        """Returns all the seats that it now holds, and whether more jobs are waiting."""
        result = await self._store.run(
            HOME,
            "worker/tend_jobs",
            worker=self._worker,
            name=self._name,
            spiders=list(map(spider_key, spiders)),
            most=most,
            reports=list(map(asdict, reports)),
            lease_timeout=int(self._store.settings.lease_timeout * 1000),
        )
        return [Seat(**seat) for seat in result["seats"]], result["is_more"]

    async def read_options(self, seat: Seat) -> bytes | None:
        options: bytes | None = await self._store.redis.get(f"{self._store.home}job:{seat.run}")
        return options

    async def write_journal(self, seat: Seat, position: int, chunk: bytes) -> bool:
        """Returns whether the seat is still this worker's."""
        place = {"worker": self._worker, "run": seat.run, "number": seat.number}
        added = {"position": position, "chunk": chunk, "room": self._store.room}
        return bool(await self._store.run(HOME, "worker/journal", **place, **added))

    async def read_journal(self, seat: Seat, start: int) -> list[bytes]:
        """The next chunks, from the one at `start`."""
        key = f"{self._store.home}journal:{seat.run}:{seat.number}"
        chunks: list[bytes] = await self._store.redis.lrange(
            key, start, start + _CHUNKS_AT_ONCE - 1
        )
        return chunks
