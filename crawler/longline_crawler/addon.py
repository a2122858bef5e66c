"""The Scrapy add-on that makes any crawler a Longline worker."""

import contextlib
import logging
import os
import resource
import socket
from typing import Any, Self, cast

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.settings import Settings as ScrapySettings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.misc import load_object

from longline_crawler import internals
from longline_crawler.download.setbacks import SETBACK_STATUSES
from longline_crawler.failures import as_exception
from longline_crawler.project import checks
from longline_shared.migration.imports import explaining_old_imports
from longline_shared.protocol.commands import default_crawl
from longline_shared.service.logs import log_through_stdlib
from longline_shared.settings import Settings

USER_AGENT = "Longline/0.1"

_DEFAULTS = {
    "USER_AGENT": USER_AGENT,
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS": 256,
    "DOWNLOAD_TIMEOUT": 30,
    "RETRY_HTTP_CODES": list(SETBACK_STATUSES),
    "DOWNLOAD_MAXSIZE": 32 * 1024 * 1024,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "RESPONSE_MAX_ACTIVE_SIZE": 384_000_000,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "LOG_FORMATTER": "longline_crawler.log_formatter.QuietFormatter",
    "FEED_URI_PARAMS": "longline_crawler.addon.feed_uri_params",
}
_DONE_BY_THE_FRONTIER = {
    "DOWNLOADER_MIDDLEWARES": "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware",
    "EXTENSIONS": "scrapy.extensions.throttle.AutoThrottle",
}
_NOT_FROM_THE_ENVIRONMENT = frozenset({"EDITOR", "LOG_FILE", "LOG_FORMAT", "ADDONS", "JOBDIR"})
_STOCK = "scrapy.extensions"
_MAX_FILES = 65_536


def scrapy_setting_names() -> list[str]:
    return [name for name in dir(default_settings) if name.isupper()]


def apply_environment(settings: BaseSettings) -> None:
    """A container is configured through its environment, which yields only to `-s`."""
    for name in {*Settings.names(), *scrapy_setting_names()} - _NOT_FROM_THE_ENVIRONMENT:
        value = os.environ.get(name)
        if value or (value == "" and name == "KAFKA_HOSTS"):
            settings.set(name, value, SETTINGS_PRIORITIES["cmdline"] - 1)


def longline_settings(settings: BaseSettings) -> Settings:
    given = {name: settings[name] for name in Settings.names() if settings.getpriority(name)}
    if isinstance(given.get("LOG_LEVEL"), int):
        given["LOG_LEVEL"] = logging.getLevelName(given["LOG_LEVEL"])
    return Settings.parse(given)


def feed_uri_params(params: dict[str, Any], spider: Spider) -> dict[str, Any]:
    return {
        "worker": f"{socket.gethostname()}-{os.getpid()}",
        **default_crawl(spider.name),
        **params,
    }


def install_last(settings: BaseSettings) -> None:
    """Other add-ons go first, so that Longline builds on what they set."""
    addons = _component_dict(settings, "ADDONS")
    for path in ("longline.Addon", "longline_crawler.addon.Addon", Addon):
        addons.pop(path, None)
    addons[Addon] = 10**6


class Addon:
    """Installs Longline's components in a crawler: `ADDONS = {"longline.Addon": 0}`."""

    process_settings = ScrapySettings()
    """Those that the process was started with, from which each crawler's are made."""

    def __init__(self, spider: type[Spider]) -> None:
        self._components = getattr(spider, "longline_components", {})

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        checks.refuse_foreign_spider(crawler.spidercls)
        return cls(crawler.spidercls)

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        settings.set("ASYNCIO_EVENT_LOOP", "uvloop.Loop", "addon")
        apply_environment(settings)
        install_last(settings)
        cls.process_settings = cast(ScrapySettings, settings)
        with explaining_old_imports():
            get_spider_loader(settings)

    def update_settings(self, settings: BaseSettings) -> None:
        apply_environment(settings)
        log_through_stdlib()
        checks.refuse_foreign_classes(settings)
        own = longline_settings(settings)
        if not settings["LONGLINE_INSTANCE"]:  # Its worker has said so already.
            checks.report_unused_settings(settings, own)
        settings.setdict(_DEFAULTS, "addon")
        fixed = {
            "LONGLINE": own,
            "SCHEDULER": "longline_crawler.scheduler.Scheduler",
            "DOWNLOADER": "longline_crawler.download.downloader.Downloader",
        }
        settings.setdict(fixed, "cmdline")
        _install_components(settings, is_built_in=bool(self._components))
        _install_extensions(settings, is_job=settings["LONGLINE_INSTANCE"] == "job")
        for name, places in self._components.items():
            for path, place in places.items():
                settings.setdefault_in_component_priority_dict(name, load_object(path), place)
        internals.use_bundled_suffix_list()
        internals.use_url_shortcuts()
        internals.tolerate_broken_meta_tags()
        internals.contain_handlers(as_exception)
        _allow_many_connections()


def _install_components(settings: BaseSettings, *, is_built_in: bool) -> None:
    for name, path in _DONE_BY_THE_FRONTIER.items():
        _component_dict(settings, name)[path] = None
    handlers = _component_dict(settings, "DOWNLOAD_HANDLERS")
    for scheme in ("http", "https"):
        handlers.setdefault(scheme, "longline_crawler.http.handler.HttpHandler")
    middlewares = _component_dict(settings, "DOWNLOADER_MIDDLEWARES")
    place = _replace(middlewares, CookiesMiddleware, "cookies.SharedCookiesMiddleware")
    middlewares["longline_crawler.middlewares.headers.CrawlHeadersMiddleware"] = (place or 700) + 1
    if not is_built_in:  # Those name their own.
        _replace(
            middlewares, HttpCompressionMiddleware, "compression.BudgetedCompressionMiddleware"
        )
        _replace(middlewares, MetaRefreshMiddleware, "refresh.TolerantRefreshMiddleware")
    pipelines = _component_dict(settings, "ITEM_PIPELINES")
    pipelines["longline_crawler.pipeline.PublishingPipeline"] = 10**6


def _install_extensions(settings: BaseSettings, *, is_job: bool) -> None:
    extensions, feeds = _component_dict(settings, "EXTENSIONS"), f"{_STOCK}.feedexport.FeedExporter"
    if not is_job:
        settings.set("MEDIA_CACHE_SIZE", 10_000, "addon")
        own_feeds = _component_dict(settings, "FEEDS")
        for uri, options in own_feeds.items():  # A job may have written the same file.
            own_feeds[uri] = {**options, "store_empty": False}
        if not os.environ.get("LONGLINE_LOCAL_CRAWL"):  # It would count over all crawls.
            extensions[f"{_STOCK}.closespider.CloseSpider"] = None
    elif (place := extensions.get(feeds, 0)) is not None:
        extensions[feeds], extensions["longline_crawler.jobs.feeds.JobFeeds"] = None, place


def _replace(middlewares: dict[Any, Any], stock: type, own: str) -> int | None:
    """Put Longline's where the project has Scrapy's, and return that place."""
    path = f"{stock.__module__}.{stock.__name__}"
    usual = default_settings.DOWNLOADER_MIDDLEWARES_BASE[path]
    place: int | None = middlewares.pop(stock, middlewares.get(path, usual))
    middlewares[path], middlewares[f"longline_crawler.middlewares.{own}"] = None, place
    return place


def _component_dict(settings: BaseSettings, name: str) -> dict[Any, Any]:
    """The setting as a plain dict that can be changed in place, whoever set it and however."""
    own = settings.getdict(name)
    settings.delete(name, "cmdline")
    settings.set(name, own, "cmdline")
    return own


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (_MAX_FILES, hard, 10_240):  # The last is macOS's limit.
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return None
