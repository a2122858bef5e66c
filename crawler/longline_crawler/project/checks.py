"""What in a Scrapy project cannot work as its author meant, said before the worker starts."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import structlog
from scrapy import Spider
from scrapy.settings import BaseSettings, default_settings

from longline_shared.errors import LonglineError
from longline_shared.migration.imports import replacement_for
from longline_shared.migration.settings import report_leftovers
from longline_shared.settings import Settings

log = structlog.get_logger(__name__)

_FILTERS = [f"scrapy.dupefilters.{name}DupeFilter" for name in ("RFP", "Disk", "Base")]
_REPLACED = {
    "SCHEDULER": (
        [default_settings.SCHEDULER, "longline_crawler.scheduler.Scheduler"],
        "Longline is the scheduler. Remove it; QUEUE_ORDER sets the order",
    ),
    "DOWNLOADER": (
        [default_settings.DOWNLOADER, "longline_crawler.download.downloader.Downloader"],
        "Longline has its own. Use DOWNLOAD_HANDLERS or a downloader middleware",
    ),
    "DUPEFILTER_CLASS": (
        _FILTERS,
        "duplicates are found in Redis. Use REQUEST_FINGERPRINTER_CLASS to say which requests are "
        "the same, or scrapy.dupefilters.BaseDupeFilter to turn dedupe off",
    ),
    "TWISTED_REACTOR": (
        [default_settings.TWISTED_REACTOR],
        "Longline needs the asyncio reactor, which is Scrapy's default. Remove it",
    ),
}
_IGNORED = {
    "JOBDIR": "the queue is in Redis; `longline crawl --state` can resume",
    "SCHEDULER_MEMORY_QUEUE": "use QUEUE_ORDER",
    "SCHEDULER_DISK_QUEUE": "use QUEUE_ORDER",
    "SCHEDULER_PRIORITY_QUEUE": "domains always take turns",
    "CONCURRENT_REQUESTS_PER_IP": "limits are by domain; use CONCURRENT_REQUESTS_PER_DOMAIN",
}


def refuse_foreign_classes(settings: BaseSettings) -> None:
    """Raises LonglineError for a class that would be ignored, or would work against Longline."""
    problems = [
        f"{name} names {path}, which Longline does not use: {advice}."
        for name in settings
        if name != "SCHEDULER_QUEUE_CLASS"  # Harmless if QUEUE_ORDER agrees with it.
        for path in _paths_in(settings[name])
        if (advice := replacement_for(path))
    ]
    for name, (accepted, advice) in _REPLACED.items():
        if (path := _path_of(settings[name])) not in accepted and not replacement_for(path):
            problems.append(f"{name} is {path}, but {advice}.")
    if problems:
        raise LonglineError("\n".join(problems))


def refuse_foreign_spider(spider: type[Spider]) -> None:
    for base in spider.__mro__[1:]:
        if advice := replacement_for(path := _path_of(base)):
            raise LonglineError(
                f"{spider.__name__} is a {path}, which Longline does not use: {advice}."
            )


def report_unused_settings(settings: BaseSettings, own: Settings) -> None:
    given = {name: settings[name] for name in settings if settings.getpriority(name)}
    report_leftovers({**given, **os.environ}, own, "crawler")
    for name, advice in _IGNORED.items():
        if given.get(name):
            log.warning("setting_ignored", setting=name, advice=advice)
    for uri in map(str, settings.getdict("FEEDS")):
        if "%(worker)s" not in uri and not uri.startswith("stdout:"):
            advice = "each worker writes its own feed; with several, put %(worker)s in the name"
            log.warning("feed_shared_by_workers", feed=uri, advice=advice)


def _path_of(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else str(value)


def _paths_in(value: Any) -> Iterator[str]:
    """A component that is turned off, with None, does no harm."""
    if isinstance(value, Mapping):
        yield from (_path_of(key) for key in value if value[key] is not None)
    elif isinstance(value, type) or (isinstance(value, str) and "." in value):
        yield _path_of(value)
