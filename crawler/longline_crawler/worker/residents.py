"""The instances that serve seeds outside any job: one for each spider, opened when first needed."""

import asyncio
from functools import partial

import structlog
from scrapy import signals

from longline_crawler.project.checks import report_needs_of_a_job
from longline_crawler.project.recipes import Recipe
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.instance import Instance
from longline_shared.frontier.backlog import spiders_with_work

log = structlog.get_logger(__name__)

_LOOK_EVERY, _RETRY_AFTER = 0.25, 30


class Residents:
    """A spider that only gets jobs never has one, so its pipelines open only for those."""

    def __init__(self, commons: Commons, recipes: dict[str, Recipe]) -> None:
        self._commons, self._recipes = commons, recipes
        self.instances: dict[str, Instance] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, recipe: Recipe, *, is_needed: bool) -> None:
        """If one that `is_needed` cannot be opened, the worker ends. Others are tried again."""
        instance = self.instances[recipe.name] = Instance.of(recipe.make_crawler(is_job=False))
        instance.join(self._commons)
        self._tasks.add(task := asyncio.create_task(self._run(recipe, instance, is_needed)))
        task.add_done_callback(self._tasks.discard)

    async def _run(self, recipe: Recipe, instance: Instance, is_needed: bool) -> None:
        def report() -> None:
            report_needs_of_a_job(instance.crawler)

        instance.crawler.signals.connect(report, signals.engine_started)
        try:
            await instance.crawler.crawl_async(**recipe.arguments)
        except Exception as error:
            if is_needed:
                self._commons.fail(error)
            else:
                log.error("spider_failed_to_open", spider=recipe.name, exc_info=error)
                asyncio.get_running_loop().call_later(_RETRY_AFTER, self.instances.pop, recipe.name)
        else:
            self._commons.leaving.set()

    async def run(self, *, are_needed: bool) -> None:
        """Returns once the worker is leaving."""
        process, leaving = self._commons.process, self._commons.leaving
        while not leaving.is_set():
            if closed := [name for name in self._recipes if name not in self.instances]:
                wanted = await process.persist(partial(spiders_with_work, process.store, closed))
                for name in () if leaving.is_set() else wanted:
                    self.open(self._recipes[name], is_needed=are_needed)
            await asyncio.sleep(_LOOK_EVERY)

    async def close(self) -> None:
        await asyncio.sleep(0)  # Their crawlers begin.
        await asyncio.gather(*(each.crawler.stop_async() for each in self.instances.values()))
        if self._tasks:
            await asyncio.wait(self._tasks)
