"""The limits that a worker asks the frontier to apply to its fetches."""

from typing import Any, NamedTuple

from longline_shared.frontier.entries import spider_key
from longline_shared.settings import Settings

UNLIMITED = 1_000_000


class ProjectLimit(NamedTuple):
    """A Scrapy project's own politeness. It applies wherever it is stricter."""

    delay: float = 0
    concurrency: int = UNLIMITED

    def arguments(self) -> dict[str, float]:
        return {"delay": self.delay * 1000, "concurrency": self.concurrency}


def rate(hits: int, window: float) -> dict[str, Any]:
    """A rate as an interval, and how far a late fetch may catch up, both in milliseconds.

    Catching up keeps the long-run rate exact. Its bound keeps any window within 2.5% of `hits`.
    """
    if window == 0:
        return {"interval": 0, "slack": 0}
    if hits == 0:
        return {"paused": True}
    return {"interval": window * 1000 / hits, "slack": min(window * 25, 50)}


def policy(
    settings: Settings,
    spider: str,
    *,
    robots: bool,
    project: ProjectLimit = ProjectLimit(),  # noqa: B008
    hosts: dict[str, ProjectLimit] | None = None,
    start_pace: float | None = None,
) -> dict[str, Any]:
    """The `policy` of take.lua. `start_pace` is AutoThrottle's first delay, if that is on."""
    split = f" {spider_key(spider)}" if settings.scheduler_type_enabled else ""
    if settings.scheduler_ip_enabled:
        split += f" @{settings.egress_name}"
    return {
        **rate(settings.queue_hits, settings.queue_window),
        "concurrency": settings.domain_concurrency,
        "split": split,
        "shared_lanes": settings.scheduler_ip_enabled,
        "robots": robots,
        "crowded": False,
        "project": project.arguments(),
        "hosts": {host: limit.arguments() for host, limit in (hosts or {}).items()},
        "start_pace": None if start_pace is None else start_pace * 1000,
        "domain_cap": settings.global_page_per_domain_limit or float("inf"),
        "lease_timeout": settings.lease_timeout * 1000,
    }
