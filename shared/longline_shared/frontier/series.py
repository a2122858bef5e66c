"""The crawls that are tracked or scheduled: their numbered runs, and their schedules' turns."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Json

from longline_shared.frontier.cursors import forget_source
from longline_shared.frontier.runs import in_chunks, index_name, members_of
from longline_shared.frontier.store import HOME, Store
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.timing import Timing


class Schedule(BaseModel):
    """When a crawl is repeated. Times are milliseconds on Redis's clock."""

    model_config = ConfigDict(defer_build=True)

    id: str
    timing: Timing
    next: float
    """When its next turn falls due. That is past while a run under way holds it up."""
    expires: int = 0
    is_paused: bool = False


class Tracking(BaseModel):
    """What the home shard knows of a crawl's memory."""

    model_config = ConfigDict(defer_build=True)

    since: int
    pages: int = 0
    """As of the last `finished`."""


class Series(BaseModel):
    """What a crawl keeps from run to run."""

    model_config = ConfigDict(defer_build=True)

    name: str
    latest: int
    """The number of its latest run."""
    finished: Json[Finished] | None = None
    """Of the latest run that has."""
    schedule: Schedule | None = None
    memory: Tracking | None = None

    @property
    def key(self) -> CrawlKey:
        return CrawlKey(*map(unquote, self.name.split()))


async def find_series(
    store: Store, appid: str | None = None, crawlid: str | None = None, spiderid: str | None = None
) -> list[str]:
    return await members_of(store, "series", appid, crawlid, spiderid)


async def read_series(store: Store, names: Sequence[str]) -> list[Series]:
    """Those that no longer exist are left out."""
    found: list[Series] = []
    for chunk in in_chunks(names):
        read = await store.run(HOME, "status/read_records", names=[f"series:{n}" for n in chunk])
        found += [Series(**record) for record in read["records"] if record]
    return found


async def read_history(store: Store, key: CrawlKey, first: int, limit: int) -> dict[int, str]:
    """By number, the ids of up to `limit` runs from number `first` on that are still kept."""
    history = f"{store.home}history:{index_name(*key)}"
    rows = await store.redis.zrangebyscore(history, first, "+inf", 0, limit, withscores=True)
    return {int(number): run.decode() for run, number in rows}


class Turn(NamedTuple):
    """One repeat of a schedule's commands, which a monitor has claimed."""

    name: str
    schedule: Schedule
    first: int
    size: int
    """Its commands are this many positions of `source`, from `first` on."""

    @property
    def source(self) -> str:
        return _source_of(self.schedule.id)


class DueTurns(NamedTuple):
    """What a claim gave."""

    now: int
    turns: list[Turn]
    wait: float
    """Seconds until there may be more."""


async def claim_turns(store: Store) -> DueTurns:
    """A claim lapses after the lease timeout, and the same turn is then claimed again."""
    timeout = store.settings.lease_timeout * 1000
    due = await store.run(HOME, "monitor/claim_turns", lease_timeout=timeout)
    turns = [
        Turn(name, Schedule(**schedule), schedule["position"], schedule["turn_size"])
        for name, schedule in due["turns"]
    ]
    for ended in due["ended"]:
        await forget_source(store, _source_of(ended))
        await store.redis.srem(store.home + "ended_schedules", ended)
    return DueTurns(due["now"], turns, max(due["wait"], 0) / 1000)


def _source_of(schedule_id: str) -> str:
    return f"schedule {schedule_id}"


async def commands_of(store: Store, turn: Turn, start: int) -> AsyncIterator[tuple[int, bytes]]:
    """Each with its position, from `start` on. They end early if the schedule has."""
    key = f"{store.home}commands:{turn.schedule.id}"
    for position in range(max(start, turn.first), turn.first + turn.size):
        if (command := await store.redis.hget(key, position - turn.first)) is None:
            return
        yield position, command


async def end_turn(store: Store, turn: Turn, next: float) -> None:
    ended = {"name": turn.name, "id": turn.schedule.id, "position": turn.first}
    await store.run(HOME, "monitor/end_turn", **ended, was=turn.schedule.next, next=next)
