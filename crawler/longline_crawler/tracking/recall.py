"""Queueing the URLs that a tracked crawl knows, since a page that answers 304 shows no links.

A run's first recall takes what descends from its seeds, with those seeds' options. Its last one
takes what is left: a page of a seed that is gone may still be linked from a page of another.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from pydantic_core import from_json

from longline_crawler.requests.children import Children
from longline_crawler.requests.links import FoundLink
from longline_crawler.requests.options import CrawlOptions, options_from
from longline_crawler.tracking.page_check import rules_digest
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier import memory
from longline_shared.frontier.memory import LAST_RECALL, KnownUrl
from longline_shared.urls import Url, host_of, resolve, site_of

_Rules = tuple[bytes, bytes]
"""A command's options and a lineage, as `options_from` takes them."""


def _scopes_of(url: Url) -> Iterator[str]:
    """Each value of `CrawlOptions.scope` that has the URL in it, the narrowest first."""
    folder = url.origin.partition("//")[2] + url.path.partition("?")[0]
    while "/" in folder:
        folder = folder[: folder.rindex("/")]
        yield folder + "/"
    yield from (host_of(url.origin), site_of(url.origin), "")


class Recall:
    """The work of one lease. If it is run again, the frontier drops what it has queued before."""

    def __init__(self, state: LeaseState, children: Children) -> None:
        self._state, self._children = state, children
        self._is_last = state.entry.payload == LAST_RECALL
        self._anchors: dict[bytes, bytes] = {b"": b""}
        self._by_owner: dict[bytes, _Rules] = {}
        self._by_scope: dict[str, dict[bytes, _Rules]] = defaultdict(dict)

    async def run(self) -> bool:
        """Returns False if the worker is closing, and another must do it."""
        state, context = self._state, self._state.context
        with state.progress:
            await context.process.persist(self._read_owners)
            for shard in context.store.shards:
                read = partial(memory.read_urls, context.store, shard, state.lease.run)
                start: int | None = 0
                while start is not None:
                    if context.is_closing():
                        return False
                    urls, next = await context.process.persist(
                        partial(read, start, unseen=self._is_last)
                    )
                    self._queue(urls)
                    await state.settle()
                    start = next or None
        state.writes.counts.pop("duplicates", None)
        return True

    async def _read_owners(self) -> None:
        store, command = self._state.context.store, self._state.options.command
        owners = await memory.read_owners(store, str(command.memory))
        seed_urls = {}
        for owner, lineage in owners.items():
            seed_urls[owner], anchor = from_json(lineage)
            self._anchors[owner] = anchor.encode()
        seeds = await memory.read_seed_options(store, self._state.lease.run, [*seed_urls.values()])
        for owner, lineage in owners.items():
            if text := seeds.get(seed_urls[owner]):
                self._by_owner[owner] = rules = text, lineage
                if self._is_last:
                    self._by_scope[options_from(*rules).scope].setdefault(rules_digest(text), rules)

    def _queue(self, urls: list[KnownUrl]) -> None:
        groups: dict[tuple[CrawlOptions, int, bool], list[FoundLink]] = defaultdict(list)
        for known in urls:
            # An owner that is not known here is one that this run has just queued the URL for.
            if (anchor := self._anchors.get(known.owner)) is None:
                continue
            url, key = resolve((anchor[: known.shared] + known.rest).decode()), known.fingerprint
            if options := self._options_for(known, url):
                depth = max(known.depth, min(1, options.command.maxdepth or 0))
                link = FoundLink(str(url), url.origin, key, key + url.path.encode())
                groups[options, depth, known.is_page].append(link)
        for (options, depth, are_pages), links in groups.items():
            self._children.add_known(self._state, options, links, depth, are_pages=are_pages)

    def _options_for(self, known: KnownUrl, url: Url) -> CrawlOptions | None:
        candidates = [own] if (own := self._by_owner.get(known.owner)) else []
        for scope in _scopes_of(url) if self._is_last else ():
            candidates += self._by_scope.get(scope, {}).values()
        try:
            for rules in candidates:
                options = options_from(*rules)
                is_near = known.depth <= (options.command.maxdepth or 0)
                if is_near and options.allows(url, skip_media=True):
                    return options
        except TimeoutError:
            if self._is_last:
                detail = "the crawl's patterns took too long on this URL"
                self._state.report("slow_pattern", detail, known.fingerprint.hex(), url=str(url))
        return None
