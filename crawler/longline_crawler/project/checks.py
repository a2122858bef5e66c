"""What in a Scrapy project cannot work as its author meant, said before the worker starts."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import structlog
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.misc import load_object
from scrapy.utils.python import without_none_values

from longline_crawler import internals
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
    "ROBOTSTXT_PARSER": (
        [default_settings.ROBOTSTXT_PARSER],
        "the cluster shares one reading of robots.txt, by RFC 9309. Remove it, or set "
        "ROBOTSTXT_OBEY to False and apply your rules in a downloader middleware",
    ),
}
_TLS = (
    "TLS is libcurl's. Use DOWNLOAD_VERIFY_CERTIFICATES, DOWNLOAD_TLS_MIN_VERSION, "
    "DOWNLOAD_TLS_MAX_VERSION, DOWNLOADER_CLIENT_TLS_CIPHERS and SSL_CERT_FILE, or name one of "
    "Scrapy's handlers in DOWNLOAD_HANDLERS"
)
_RESOLVERS = [f"scrapy.resolver.Caching{name}Resolver" for name in ("Threaded", "Hostname")]
_DNS = "Longline looks names up itself. Use DNS_SERVERS"
_REPLACED_BY_THE_HANDLER = {
    "DOWNLOADER_CLIENTCONTEXTFACTORY": ([default_settings.DOWNLOADER_CLIENTCONTEXTFACTORY], _TLS),
    "DOWNLOADER_CLIENT_TLS_METHOD": (["TLS"], _TLS),
    "DNS_RESOLVER": (_RESOLVERS, _DNS),
    "TWISTED_DNS_RESOLVER": (_RESOLVERS, _DNS),
}
_OF_SCRAPYS_LOG = (
    *("LOG_COLOR", "LOG_DATEFORMAT", "LOG_ENABLED", "LOG_ENCODING", "LOG_FILE_APPEND"),
    *("LOG_FORMAT", "LOG_ROOT_FORMATTER", "LOG_SHORT_NAMES"),
)
_OF_THE_PROCESS = ("redis_", "kafka_", "result_", "failure_file", "lease_timeout")
_ORDER = "use QUEUE_ORDER"
_WARNED_OF = {
    "JOBDIR": "the queue is in Redis; `longline crawl --state` can resume",
    "SCHEDULER_MEMORY_QUEUE": _ORDER,
    "SCHEDULER_DISK_QUEUE": _ORDER,
    "SCHEDULER_START_MEMORY_QUEUE": _ORDER,
    "SCHEDULER_START_DISK_QUEUE": _ORDER,
    "SCHEDULER_PRIORITY_QUEUE": "domains always take turns",
}
_WITHOUT_EFFECT = {
    "CONCURRENT_REQUESTS_PER_IP": "limits are by domain, so use CONCURRENT_REQUESTS_PER_DOMAIN",
    "SCHEDULER_DEBUG": "see the stat scheduler/unserializable, and `unserialisable` failures",
    "AUTOTHROTTLE_DEBUG": "`longline status --why` shows what each domain waits for",
    "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING": "read response.certificate",
    "DOWNLOAD_DELAY_JITTER": "delays are exact",
    "RANDOMIZE_DOWNLOAD_DELAY": "delays are exact",
    "JOBDIR_SYNC_EVERY": "the queue is in Redis",
    "DNSCACHE_ENABLED": "Longline has its own cache of names",
    "DNSCACHE_SIZE": "Longline has its own cache of names",
    "DNS_TIMEOUT": "DOWNLOAD_TIMEOUT covers lookups",
    "SCRAPER_SLOT_MAX_ACTIVE_SIZE": "use RESPONSE_MAX_ACTIVE_SIZE",
    "RESPONSE_ROUGH_SIZE": "use RESPONSE_MAX_ACTIVE_SIZE",
    "CONCURRENT_CONNECTIONS_PER_HANDLER": "each fetch has a connection of its own",
    "CONNECTION_KEEPALIVE_TIMEOUT": "an idle connection is kept for 15 s",
    "HTTP2_MAX_FRAME_SIZE": "HTTP/2 is libcurl's",
}
_ALWAYS_OFF = ("DOWNLOAD_DELAY_JITTER", "RANDOMIZE_DOWNLOAD_DELAY", "LOG_COLOR")


def refuse_foreign_classes(settings: BaseSettings) -> None:
    """Raises LonglineError for a class that would be ignored, or would work against Longline."""
    problems = [
        f"{name} names {path}, which Longline does not use: {advice}."
        for name in settings
        if name != "SCHEDULER_QUEUE_CLASS"  # Harmless if QUEUE_ORDER agrees with it.
        for path in _paths_in(settings[name])
        if (advice := replacement_for(path))
    ]
    has_handler = "https" in settings.getdict("DOWNLOAD_HANDLERS")
    replaced = _REPLACED if has_handler else _REPLACED | _REPLACED_BY_THE_HANDLER
    for name, (accepted, advice) in replaced.items():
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
    for name, advice in _WARNED_OF.items():
        if given.get(name):
            log.warning("setting_ignored", setting=name, advice=advice)
    _refuse_changed(settings, _WITHOUT_EFFECT)


def refuse_log_settings(settings: BaseSettings) -> None:
    """For a process whose logging is Longline's."""
    advice = "use LOG_LEVEL, LOG_FILE or LOG_JSON, or start the worker with `scrapy crawl`"
    _refuse_changed(settings, dict.fromkeys(_OF_SCRAPYS_LOG, advice))


def _refuse_changed(settings: BaseSettings, advice_by_name: Mapping[str, str]) -> None:
    """Scrapy's default asks for nothing, and nor does turning off what is off here anyway."""
    problems = []
    for name, advice in advice_by_name.items():
        usual = vars(default_settings).get(name) or 0
        harmless = (_comparable(usual), *[0] * (name in _ALWAYS_OFF))
        if settings.getpriority(name) and _comparable(settings[name]) not in harmless:
            problems.append(f"{name} has no effect here: {advice}. Remove it, or set {usual!r}.")
    if problems:
        raise LonglineError("\n".join(problems))


def _comparable(value: object) -> object:
    """`-s` and the environment give every value as text."""
    text = str(value).lower()
    try:
        return float({"true": "1", "false": "0", "none": "0"}.get(text, text))
    except ValueError:
        return text


def refuse_other_cluster(spider: str, own: Settings, first: Settings) -> None:
    names = [name for name in Settings.model_fields if name.startswith(_OF_THE_PROCESS)]
    for name in set(names) - {"redis_start_urls_key"}:
        if getattr(own, name) != getattr(first, name):
            raise LonglineError(f"{spider} has another {name.upper()}. Give it its own workers.")


def refuse_unsent_signals(crawler: Crawler) -> None:
    if internals.has_receivers(crawler, signals.robots_parsed):
        raise LonglineError(
            "robots_parsed is never sent, since the cluster shares one reading of robots.txt. "
            "Request the file from the spider."
        )


def report_needs_of_a_job(crawler: Crawler) -> None:
    """For a resident instance, which serves many crawls and closes with its worker."""
    assert crawler.spider
    settings = crawler.settings
    pipelines = map(load_object, without_none_values(settings.getdict("ITEM_PIPELINES")))
    needs = [
        *["spider_idle"] * internals.has_receivers(crawler, signals.spider_idle),
        *["closed()"] * hasattr(crawler.spider, "closed"),
        *(f"{cls.__name__}.close_spider" for cls in pipelines if hasattr(cls, "close_spider")),
        *(
            name
            for name in settings
            if name.startswith(("FEEDS", "CLOSESPIDER_")) and settings[name]
        ),
    ]
    if needs:
        advice = 'only a job has these for each crawl: add "args": {} to the command'
        log.warning("spider_needs_a_job", spider=crawler.spider.name, uses=needs, advice=advice)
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
