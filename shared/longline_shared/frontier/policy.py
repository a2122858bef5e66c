"""The limits that a worker asks the frontier to apply to its fetches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from longline_shared.frontier.entries import spider_key
from longline_shared.settings import Settings

UNLIMITED = 1_000_000


class Rate(NamedTuple):
    """A rate as the scripts take it, in milliseconds."""

    interval: float | None
    slack: float = 0
    """How far a late fetch may catch up."""
    paused: bool = False

    @classmethod
    def of(cls, hits: int, window: float) -> Self:
        """Catching up keeps the long-run rate exact. Its bound keeps any window within 2.5%."""
        if window == 0:
            return cls(0)
        if hits == 0:
            return cls(None, paused=True)
        return cls(window * 1000 / hits, min(window * 25, 50))


@dataclass(frozen=True, slots=True)
class ProjectLimit:
    """A Scrapy project's own politeness. It applies wherever it is stricter."""

    delay: float = 0
    """In milliseconds."""
    concurrency: int = UNLIMITED


@dataclass(frozen=True, slots=True)
class Policy:
    """One worker's settings, as take.lua and permit.lua read them. Times are in milliseconds."""

    interval: float | None
    slack: float
    paused: bool
    concurrency: int
    split: str
    """Added to a budget's key, so that each spider or egress name has the budget to itself."""
    egress: str | None
    """Added to the keys of the schedule, if the worker's egress name has one of its own."""
    robots: bool
    project: ProjectLimit
    hosts: Mapping[str, ProjectLimit]
    start_pace: float | None
    """AutoThrottle's first delay, if that is on."""
    domain_cap: int | None
    lease_timeout: float
    patience: float
    origin_memory: float
    """How long what is known of an origin is kept after it was last of use."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        spider: str,
        *,
        robots: bool,
        project: ProjectLimit | None = None,
        hosts: Mapping[str, ProjectLimit] | None = None,
        start_pace: float | None = None,
    ) -> Self:
        egress = f" @{settings.egress_name}" if settings.scheduler_ip_enabled else None
        split = (f" {spider_key(spider)}" if settings.scheduler_type_enabled else "") + (
            egress or ""
        )
        return cls(
            **Rate.of(settings.queue_hits, settings.queue_window)._asdict(),
            concurrency=settings.domain_concurrency,
            split=split,
            egress=egress,
            robots=robots,
            project=project or ProjectLimit(),
            hosts=hosts or {},
            start_pace=start_pace,
            domain_cap=settings.global_page_per_domain_limit or None,
            lease_timeout=settings.lease_timeout * 1000,
            patience=settings.host_down_after * 1000,
            origin_memory=max(4 * settings.robotstxt_cache_time, settings.host_down_after) * 1000,
        )
