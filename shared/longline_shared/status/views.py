"""A crawl, a domain, a process and a kind of failure, as an overview gives them.

Times are Unix seconds on Redis's clock.
"""

from dataclasses import dataclass
from operator import not_
from typing import Any

from pydantic import Field

from longline_shared.frontier.backlog import Awaited
from longline_shared.protocol.messages import Counts, SeriesFacts

ACTIVE_STATES = ("running", "paused")


class CrawlView(SeriesFacts, Counts):
    """One crawl's progress, and what it waits for."""

    appid: str
    crawlid: str
    spiderid: str
    state: str
    """running, paused, finished, stopped or expired."""
    queued: int
    """In Redis and in the overflow topic."""
    in_flight: int
    max_pages: int | None
    started_at: float
    expires_at: float | None
    progress_at: float | None
    """When a request last ended."""
    domains: int = 0
    """How many have requests queued."""
    waiting_for: str = ""
    """As for a domain, or resume, no-worker, fetches, overflow, recall, seeds, spider, monitor."""
    why: str = ""
    """The same in words."""
    awaited: list[Awaited] = Field(default_factory=list)
    """The origins in trouble that it waits for, those that it will give up last first."""
    awaited_count: int = 0
    oldest_lease_at: float | None = None
    oldest_lease_origin: str | None = None
    """None for a request that is to no site."""
    is_between_runs: bool = Field(default=False, exclude_if=not_)
    """It has a schedule, and no run under way."""
    is_turn_waiting: bool = Field(default=False, exclude_if=not_)
    """Its next turn is due, and starts when the run under way has finished."""
    is_run_gone: bool = Field(default=False, exclude_if=not_)
    """Its latest run has left the archive, with its command and its results."""


@dataclass(slots=True)
class DomainView:
    """One domain's backlog, and what it waits for."""

    domain: str
    queued: int
    waiting_for: str
    """rate, crawl-delay, back-off, ban, concurrency, robots.txt, site, retry, workers or resume."""
    seconds: float
    """Until its next fetch, or 0 if that is not a matter of time."""


@dataclass(slots=True)
class ProcessView:
    """One live process."""

    id: str
    role: str
    """crawler, kafka-monitor, redis-monitor or rest."""
    host: str
    pid: int
    started_at: float
    waiting: dict[str, str]
    """The servers that it cannot reach, and why."""
    spider: str | None
    """Its spiders' names, as one text."""
    spiders: list[str]
    in_flight: int | None
    pages: int | None
    lag: int | None
    """A Kafka monitor's commands that are not applied yet."""


@dataclass(slots=True)
class FailureView:
    """How often requests have failed for one reason."""

    reason: str
    last_hour: int
    lifetime: int
    examples: list[dict[str, Any]]
    """Up to three recent failure records, the newest first. A site chooses some of their text."""
