"""What a client waits for: replies, and the ends of crawls."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from longline_shared.errors import LonglineError
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Finished, Info

_FIRST_PROBE = 3

Expected = asyncio.Future[dict[str, Any]]


@dataclass(eq=False)
class Watch:
    """A crawl that is waited for, or one run of a tracked or scheduled crawl."""

    key: CrawlKey
    run: int | None = None
    notice: str | None = None
    unanswered: int = 0
    """How many replies are still to come that may name its run."""
    early: list[Finished] = field(default_factory=list)
    """The ends of numbered runs that came before those."""
    next_probe: float = field(default_factory=lambda: time.monotonic() + _FIRST_PROBE)
    probe: str | None = None
    """The `uuid` of a question about it that is not answered yet."""
    latest: Finished | None = None
    finished: Finished | None = None
    error: LonglineError | None = None
    has_warned: bool = False
    was_unknown: bool = False
    asked: Expected | None = None
    """The reply that names its run, among those that have had the crawl's ids."""

    @property
    def started_at(self) -> float | None:
        return self.asked.result().get("started_at") if self.asked and self.asked.done() else None


@dataclass
class Outstanding:
    """What some commands will bring: a reply for each `uuid`, and the end of each crawl."""

    replies: list[Expected] = field(default_factory=list)
    watches: dict[CrawlKey, Watch] = field(default_factory=dict)
    unasked: set[Expected] = field(default_factory=set)
    """The replies to commands that got their `uuid` here, and not from their author."""


def key_of(message: dict[str, Any]) -> CrawlKey:
    ids = message.get("appid"), message.get("crawlid"), message.get("spiderid") or "link"
    return CrawlKey(*map(str, ids))


def has_totals_of(event: Finished, other: Finished | Info) -> bool:
    counts = ("pages", "failed", "skipped")
    return all(getattr(event, name) == getattr(other, name) for name in counts)


def is_final(event: Finished, info: Info) -> bool:
    """Whether the event describes the crawl as it now is, and not as earlier seeds left it."""
    is_idle = info.state != "running" and not (info.total_pending or info.in_flight)
    return info.state == "unknown" or (is_idle and has_totals_of(event, info))
