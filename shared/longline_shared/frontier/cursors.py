"""Applying each of a source's commands once: its cursor, and the changes that move it."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from longline_shared.frontier.runs import Run, RunState, copy_to_shards, in_chunks, index_name
from longline_shared.frontier.store import HOME, Store
from longline_shared.protocol.commands import MAX_WEBHOOKS


class StaleCursor(Exception):
    """Redis is not where this intake left it. Read the source's cursor, and go on from there."""


class Cursor(NamedTuple):
    """How far a source of commands has been applied."""

    source: str
    position: int | None
    """The next one to apply, as Redis last gave it."""
    epoch: int = -1
    """Kafka's leader epoch at that position. It never goes back."""
    losses: int = 0
    """How often the position has gone back. An old lone broker loses its end within an epoch."""
    newest: int = -1
    """No record that has been applied has a later Kafka timestamp."""

    @property
    def epoch_source(self) -> str:
        """The name under which shards note positions, and from which seeds get their tags."""
        return in_epoch(self.source, self.epoch) + (f"#{self.losses}" if self.losses else "")


def in_epoch(source: str, epoch: int) -> str:
    """A log that has lost its end uses positions again, but in a later epoch."""
    return f"{source}@{epoch}" if epoch > 0 else source


@dataclass
class Opening:
    """A crawl that is about to get seeds. Zero means that a value was not given."""

    appid: str
    crawlid: str
    spiderid: str
    expires: int = 0
    max_pages: int = 0
    domain_max_pages: int = 0
    patience: float | None = None
    """In milliseconds."""
    job: dict[str, Any] | None = None
    """If the command is one: its `options`, `spider` (as in a key), `spread`, and `remembers`
    (what an earlier job of the crawl fetched stays a duplicate)."""
    command: bytes | None = None
    """What a new run keeps for display."""
    webhooks: list[str] = field(default_factory=list)
    refusable: tuple[int, int] | None = None
    """The positions of its first and last command, if it may be refused."""
    takes_late_caps: bool = False
    """It may give a cap to a run that is under way without one."""
    has_seeds: bool = False
    rules: dict[str, str] | None = None
    """If it is tracked, its reading rules."""
    schedule: dict[str, Any] | None = None
    """If it is to be repeated: its `timing`, its `next` turn, and its `commands` by their seeds."""
    turn_of: str | None = None
    """The id of the schedule that is repeating it."""


Refusal = Literal["cap", "track", "mixed", "room"]
"""A late cap; `track` unlike that of the run under way, or of the schedule; no room for one."""


@dataclass(slots=True)
class Seeded:
    """What an intake did for one run."""

    id: str
    version: int
    more: bool = False
    seeds: int = 0


@dataclass(frozen=True, slots=True)
class Change:
    """What an action does at once, in order with the commands around it."""

    runs: Sequence[str] = ()
    state: RunState = "open"
    reason: str | None = None
    rule: dict[str, Any] | None = None
    """The `field` of a rule, and its new `value`. An empty one removes the rule."""
    retry: bool = False
    """Queue the runs' retryable requests again, and leave their state as it is."""
    patience: float | None = None
    series: Sequence[str] = ()
    """The tracked or scheduled crawls, by name, whose schedules and latest runs get `state`."""
    forget: bool = False
    """Those crawls forget the pages that they track."""


async def run_at(store: Store, cursor: Cursor, script: str, **arguments: Any) -> Any:
    """Run a script that does nothing if the cursor is stale. Raises StaleCursor then."""
    given = cursor._asdict() | {"newest": str(cursor.newest)}  # Lua would round a large one.
    result = await store.run(HOME, script, cursor=given, **arguments)
    if result is False:
        raise StaleCursor
    return result


async def cursor_of(store: Store, source: str) -> Cursor:
    done, log = await store.redis.hmget(store.home + "marks", [f"done {source}", f"log {source}"])
    return Cursor(source, None if done is None else int(done), *map(int, (log or b"").split()))


async def enter_epoch(store: Store, cursor: Cursor, epoch: int) -> Cursor:
    """The cursor with which to apply an epoch's records. Redis has the epoch once it moves."""
    entered = cursor._replace(epoch=epoch)
    if cursor.epoch < 0 < epoch:
        # A cursor stored without an epoch may have left a batch half admitted, by its plain name.
        names = {"source": cursor.source, "name": entered.epoch_source}
        await store.on_every_shard(lambda shard: store.run(shard, "intake/copy_marks", **names))
    return entered


async def forget_source(store: Store, source: str) -> None:
    """Drop the cursors of a source that will never be read again."""
    for prefix in store.prefixes:
        await store.redis.hdel(prefix + "marks", source, f"done {source}", f"spilling {source}")


async def open_or_refuse(
    store: Store, cursor: Cursor, openings: Sequence[Opening]
) -> tuple[int, list[Run | Refusal]]:
    """Returns the seeds' time of arrival, and each opening's run or why it is refused.

    `finish_seeding` must follow, and then `forget_refusals` if there were any.
    """
    rows = [
        vars(opening)
        | {
            "name": index_name(opening.appid, opening.crawlid, opening.spiderid),
            "id": secrets.token_hex(5),
        }
        for opening in openings
    ]
    opened = await run_at(
        store,
        cursor,
        "intake/open_runs",
        openings=rows,
        refusals=_refusals_key(store, cursor),
        most_webhooks=MAX_WEBHOOKS,
        **({"room": store.room} if any(opening.schedule for opening in openings) else {}),
    )
    runs = [Run(**found) if isinstance(found, dict) else found for found in opened["runs"]]
    changed = [run for run in runs if isinstance(run, Run) and run.copied < run.version]
    await copy_to_shards(store, changed, create=True)
    return opened["now"], runs


async def open_runs(
    store: Store, cursor: Cursor, openings: Sequence[Opening]
) -> tuple[int, list[Run]]:
    """The same, for openings that are not `refusable`."""
    now, runs = await open_or_refuse(store, cursor, openings)
    return now, [run for run in runs if isinstance(run, Run)]


def _refusals_key(store: Store, cursor: Cursor) -> str:
    return f"{store.home}refused:{cursor.epoch_source}"


async def forget_refusals(store: Store, cursor: Cursor) -> None:
    """Drop the notes on commands that the cursor has passed."""
    key = _refusals_key(store, cursor)
    await store.run(HOME, "intake/forget_refusals", refusals=key, position=cursor.position)


async def finish_seeding(
    store: Store,
    cursor: Cursor,
    position: int,
    runs: Iterable[Seeded] = (),
    *,
    is_overflow: bool = False,
) -> Cursor:
    """Move the cursor to `position`, and let the runs finish."""
    arguments = {"position": position, "runs": list(map(asdict, runs)), "is_overflow": is_overflow}
    await run_at(store, cursor, "intake/finish_seeding", **arguments)
    return cursor._replace(position=position)


async def apply_change(
    store: Store, cursor: Cursor, position: int, change: Change, command: str
) -> Cursor:
    """Make the change and queue the job that answers `command`, once."""
    changed: list[Any] = []
    schedules: list[str] = []

    async def apply(runs: Sequence[str], series: Sequence[str], **rest: Any) -> None:
        rest |= {"state": change.state, "reason": change.reason, "forget": change.forget}
        rest |= {"retry": change.retry, "patience": change.patience}
        done = await run_at(store, cursor, "intake/apply_action", runs=runs, series=series, **rest)
        changed.extend(done["runs"])
        schedules.extend(done["schedules"])

    parts = zip_longest(in_chunks(change.runs), in_chunks(change.series), fillvalue=())
    *first, last = list(parts) or [((), ())]
    for part in first:
        await apply(*part)
    earlier = {"runs": [record["id"] for record in changed], "schedules": schedules}
    await apply(*last, rule=change.rule, command=command, earlier=earlier, position=position)
    await copy_to_shards(store, [Run(**record) for record in changed])
    return cursor._replace(position=position)
