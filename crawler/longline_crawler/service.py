"""Running a spider as a worker, for `longline crawler`."""

import logging
import os
from collections.abc import Mapping

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings as ScrapySettings

from longline_crawler.addon import (
    apply_environment,
    install_last,
    longline_settings,
    scrapy_setting_names,
)
from longline_crawler.project.loader import find_spider, importing_users_code, project_settings
from longline_crawler.spiders.link import LinkSpider
from longline_crawler.spiders.wandering import WanderingSpider
from longline_crawler.worker.worker import Worker
from longline_shared.migration.imports import explaining_old_imports
from longline_shared.migration.settings import ADVICE
from longline_shared.service.logs import configure_logging
from longline_shared.settings import Settings, refuse_unknown_settings

BUILT_IN = {spider.name: spider for spider in (LinkSpider, WanderingSpider)}

_START_UP_LOGGERS = (
    *("scrapy.addons", "scrapy.crawler", "scrapy.middleware", "scrapy.utils.log"),
    "scrapy.core.engine",
)


@explaining_old_imports()
def run_crawler(spider: str, arguments: Mapping[str, str], overrides: Mapping[str, str]) -> bool:
    """Run until a signal or the spider closes the worker. Returns whether all went well."""
    is_built_in = spider in BUILT_IN
    # A built-in spider takes a project's settings only when told to, not by the folder it runs in.
    has_project = not is_built_in or bool(os.environ.get("SCRAPY_SETTINGS_MODULE"))
    with importing_users_code():
        settings = project_settings(spider) if has_project else ScrapySettings()
    if not has_project:
        known = [*Settings.names(), *scrapy_setting_names()]
        refuse_unknown_settings(overrides.keys() - ADVICE, known)
        settings.set("TWISTED_REACTOR_ENABLED", False, "addon")
    settings.setdict(dict(overrides), "cmdline")
    apply_environment(settings)
    own = longline_settings(settings)
    install_last(settings)
    settings.setdict({"LOG_LEVEL": own.log_level, "LOG_INSTALL_ROOT_HANDLER": False}, "cmdline")
    with importing_users_code():  # It loads every spider of a project.
        process = AsyncCrawlerProcess(settings)
    configure_logging(own, file=settings["LOG_FILE"])
    for name in ("scrapy", *_START_UP_LOGGERS):
        is_noise = name != "scrapy" and own.log_level == "INFO"
        logging.getLogger(name).setLevel("WARNING" if is_noise else own.log_level)
    if is_built_in:  # It sends no Referer, which the redirect middlewares would warn about.
        logging.getLogger("scrapy.downloadermiddlewares.redirect").setLevel(logging.ERROR)
    with importing_users_code():
        found = BUILT_IN.get(spider) or find_spider(spider, settings)
    crawler = process.create_crawler(found)
    crawling = process.crawl(crawler, **arguments)
    process.start()
    if crawling.done() and not crawling.cancelled() and (error := crawling.exception()):
        raise error
    return Worker.of(crawler).error is None
