"""The `wandering` spider: publishes each page, then follows one of its links at random."""

import random
from collections.abc import Iterator

from scrapy.http import Response

from longline_crawler.links.scan import Scan
from longline_crawler.requests.children import link_options
from longline_crawler.spiders.link import LinkSpider
from longline_crawler.spiders.page_record import PageItem
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.lease_state import LeaseState


class WanderingSpider(LinkSpider):
    """Walks from each seed by one random link a page."""

    name = "wandering"

    def outputs(
        self, state: LeaseState, response: Response, found: Scan | Exception | None
    ) -> Iterator[PageItem]:
        instance = Instance.of(self.crawler)
        options, step = link_options(state), state.entry.depth
        links, _rows = self.links_of(state, response, found, options)
        if links:
            # Seeded by the request, so that a replay picks the same link and the walk cannot fork.
            chosen = random.Random(state.id).choice(links)
            instance.children.add_links(state, options, [chosen], step + 1, penalty=0)
        page = self.page(state, response, [])
        page["attrs"] = {**(options.command.attrs or {}), "step": step}
        yield page
