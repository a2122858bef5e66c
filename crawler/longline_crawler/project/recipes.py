"""How a worker makes a crawler for each of its spiders."""

import argparse
import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings as ScrapySettings
from scrapy.utils.misc import load_object

from longline_crawler.addon import Addon
from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

_COMPONENTS = ("DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES", "ITEM_PIPELINES", "EXTENSIONS")


class Recipe:
    """A spider's class, its project's settings, and the worker's `-a` values."""

    def __init__(
        self, spider: type[Spider], settings: ScrapySettings, arguments: Mapping[str, str]
    ) -> None:
        self.spider, self._settings, self.arguments = spider, settings, dict(arguments)
        self.name: str = spider.name
        self.is_built_in = bool(getattr(spider, "is_built_in", False))

    @classmethod
    def of_scrapy_command(cls, spider: type[Spider]) -> Self:
        """For a process that `scrapy crawl` has started."""
        parser = argparse.ArgumentParser(add_help=False)
        parser.add_argument("-a", action="append", default=[])
        pairs = (text.partition("=") for text in parser.parse_known_args()[0].a)
        return cls(spider, Addon.process_settings, {name: value for name, _, value in pairs})

    def make_crawler(self, *, is_job: bool) -> Crawler:
        crawler = Crawler(self.spider, self._settings)
        crawler.settings.set("LONGLINE_INSTANCE", "job" if is_job else "resident", "cmdline")
        return crawler

    @cached_property
    def settings(self) -> ScrapySettings:
        """With the spider's own and the add-ons'. Raises for what no instance could start with."""
        crawler = Crawler(self.spider, self._settings)
        crawler.addons.load_settings(crawler.settings)
        for name in _COMPONENTS:
            for path, place in crawler.settings.getdict(name).items():
                if place is not None:
                    load_object(path)
        return crawler.settings

    @property
    def own_settings(self) -> Settings:
        own: Settings = self.settings["LONGLINE"]
        return own

    def start_urls_key(self, spider: Spider | None) -> str:
        """Where its seeds are pushed. `redis_key` is scrapy-redis's attribute for that."""
        given = self.arguments.get("redis_key") if spider is None else None
        key = given or getattr(spider or self.spider, "redis_key", None)
        return str(key or self.own_settings.redis_start_urls_key).replace("%(name)s", self.name)

    @property
    def makes_its_key(self) -> bool:
        """Whether only an instance can say what its `redis_key` is."""
        members = dict(inspect.getmembers_static(self.spider))
        functions = [getattr(member, "__func__", member) for member in members.values()]
        codes = [function.__code__ for function in functions if inspect.isfunction(function)]
        is_assigned = any("redis_key" in code.co_names for code in codes)
        return is_assigned or isinstance(members.get("redis_key"), property)

    def check_job_arguments(self, arguments: Mapping[str, str]) -> None:
        for name in arguments:
            member = inspect.getattr_static(self.spider, name, None)
            if callable(member) or hasattr(member, "__get__"):
                raise LonglineError(f"args: {name} is part of the spider's code")
