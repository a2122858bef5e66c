"""Running spiders as a worker, for `longline crawler`."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings as ScrapySettings

from longline_crawler.addon import (
    apply_environment,
    install_last,
    longline_settings,
    scrapy_setting_names,
)
from longline_crawler.project.checks import refuse_log_settings, refuse_other_cluster
from longline_crawler.project.loader import (
    all_spiders,
    find_spider,
    importing_users_code,
    project_settings,
)
from longline_crawler.project.recipes import Recipe
from longline_crawler.spiders.link import LinkSpider
from longline_crawler.spiders.wandering import WanderingSpider
from longline_crawler.worker.worker import Worker
from longline_shared.errors import LonglineError
from longline_shared.migration.imports import explaining_old_imports
from longline_shared.migration.settings import ADVICE
from longline_shared.service.logs import configure_logging
from longline_shared.settings import Settings, refuse_unknown_settings

BUILT_IN = {spider.name: spider for spider in (LinkSpider, WanderingSpider)}

_START_UP_LOGGERS = (
    *("scrapy.addons", "scrapy.crawler", "scrapy.middleware", "scrapy.utils.log"),
    "scrapy.core.engine",
)
_FOR_BUILT_IN_TOO = ("TWISTED_REACTOR_ENABLED", "ASYNCIO_EVENT_LOOP", "USER_AGENT")


class WorkerProcess(AsyncCrawlerProcess):
    """Scrapy's event loop and signal handling, around a worker that makes its own crawlers."""

    worker: Worker

    async def join(self) -> None:
        await self.worker.join()

    async def stop(self, *, mode: Any = "graceful") -> None:
        self.worker.leave()
        if mode != "graceful":
            await asyncio.gather(
                *(i.crawler.stop_async(mode=mode) for i in self.worker.instances())
            )


@explaining_old_imports()
def run_crawler(
    spiders: Sequence[str] | None, arguments: Mapping[str, str], overrides: Mapping[str, str]
) -> bool:
    """Run until a signal or a spider closes the worker. Returns whether all went well.

    None stands for all of a project's spiders and the built-in ones.
    """
    custom = None if spiders is None else [name for name in spiders if name not in BUILT_IN]
    # A built-in spider takes a project's settings only when told to, not by the folder it runs in.
    is_told = bool(os.environ.get("SCRAPY_SETTINGS_MODULE"))
    has_project = custom != [] or is_told
    with importing_users_code():
        settings = (
            project_settings(custom[0] if custom else "") if has_project else ScrapySettings()
        )
    if not has_project:
        known = [*Settings.names(), *scrapy_setting_names()]
        refuse_unknown_settings(overrides.keys() - ADVICE, known)
        settings.set("TWISTED_REACTOR_ENABLED", False, "addon")
    process = _start_process(settings, overrides)
    built_in = [spider for name, spider in BUILT_IN.items() if name in (spiders or BUILT_IN)]
    if built_in:  # They send no Referer, which the redirect middlewares would warn about.
        logging.getLogger("scrapy.downloadermiddlewares.redirect").setLevel(logging.ERROR)
    plain = settings if is_told or not has_project else _without_project(settings, overrides)
    with importing_users_code():
        found = (
            all_spiders(settings) if custom is None else [find_spider(n, settings) for n in custom]
        )
        recipes = [Recipe(spider, settings, arguments) for spider in dict.fromkeys(found)]
        recipes += [Recipe(spider, plain, {} if found else arguments) for spider in built_in]
        for index, recipe in enumerate(recipes):
            if recipe.name in (earlier.name for earlier in recipes[:index]):
                raise LonglineError(f"Two of the spiders are named {recipe.name}.")
            refuse_other_cluster(recipe.name, recipe.own_settings, recipes[0].own_settings)
    process.worker = Worker(recipes)
    process.start()
    return process.worker.commons.error is None


def _start_process(settings: ScrapySettings, overrides: Mapping[str, str]) -> WorkerProcess:
    own = _complete(settings, overrides)
    with importing_users_code():  # It loads every spider of a project.
        process = WorkerProcess(settings)
    configure_logging(own, file=settings["LOG_FILE"])
    refuse_log_settings(settings)
    for name in ("scrapy", *_START_UP_LOGGERS):
        is_noise = name != "scrapy" and own.log_level == "INFO"
        logging.getLogger(name).setLevel("WARNING" if is_noise else own.log_level)
    return process


def _complete(settings: ScrapySettings, overrides: Mapping[str, str]) -> Settings:
    settings.setdict(dict(overrides), "cmdline")
    apply_environment(settings)
    own = longline_settings(settings)
    install_last(settings)
    settings.setdict({"LOG_LEVEL": own.log_level, "LOG_INSTALL_ROOT_HANDLER": False}, "cmdline")
    return own


def _without_project(project: ScrapySettings, overrides: Mapping[str, str]) -> ScrapySettings:
    """For the built-in spiders beside a project's: its cluster, and none of its components."""
    names = [*Settings.names(), *_FOR_BUILT_IN_TOO]
    settings = ScrapySettings({name: project[name] for name in names if project.getpriority(name)})
    _complete(settings, overrides)
    return settings
