"""The `wandering` spider: publishes each page, then follows one of its links at random."""

import random
from collections.abc import Iterator
from typing import Any

from scrapy.http import Response

from crawler.children import link_options
from crawler.pages import Page
from crawler.spiders.link import LinkSpider
from crawler.worker import Worker


class WanderingSpider(LinkSpider):
    name = "wandering"

    def parse(self, response: Response, **_: Any) -> Iterator[Page]:
        worker = Worker.of(self.crawler)
        work = worker.work_in_hand()
        options, step = link_options(work), work.entry.depth
        links, may_follow = self.links_of(work, response, options)
        if links and may_follow:
            # Seeded by the request, so that a replay picks the same link and the walk cannot fork.
            chosen = random.Random(work.id).choice(list(links))
            worker.children.add_links(work, options, [chosen[1:]], step + 1, penalty=0)
        page = self.page(work, response, [])
        page["attrs"] = {**(options.values["attrs"] or {}), "step": step}
        yield page
