"""Queueing the URLs that a tracked crawl knows, since a page that answers 304 shows no links.

A URL is only ever fetched under a seed that it descends from, since that gives it its login. One
whose seed is not in the run may still be linked from the pages of a seed that is. So those pages
have their links read again, unless that has been done since the URL was last queued.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from functools import partial

from longline_crawler.requests.children import HOP_PENALTY, Children
from longline_crawler.requests.links import FoundLink
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.tracking.owners import Owner, Owners
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier import memory, runs
from longline_shared.frontier.entries import RecallStage
from longline_shared.frontier.memory import KnownUrl, Selection
from longline_shared.urls import Url, host_of, site_of

_MOST_RANKS = 100
_LEAD, _SHORTEST_PAUSE = 5, 0.005
"""Seconds for which URLs wait at most for those that may set their cookie."""


class _WorkerClosing(Exception):
    """The recall must be left to another worker."""


def _scopes_of(url: Url) -> Iterator[str]:
    """Each value of `CrawlOptions.scope` that has the URL in it."""
    folder = url.origin.partition("//")[2] + url.path.partition("?")[0]
    while "/" in folder:
        folder = folder[: folder.rindex("/")]
        yield folder + "/"
    yield from (host_of(url.origin), site_of(url.origin), "")


def _link(known: KnownUrl, url: Url) -> FoundLink:
    return FoundLink(str(url), url.origin, known.fingerprint, known.fingerprint + url.path.encode())


def _depth(known: KnownUrl, options: CrawlOptions) -> int:
    """What has been a seed is now at best a link."""
    return max(known.depth, min(1, options.command.maxdepth or 0))


def _rank(known: KnownUrl, options: CrawlOptions) -> int:
    """Under a page cap, the URLs that have been asked for take turns, whatever they answered."""
    command = options.command
    if known.asked and (command.max_pages or command.domain_max_pages):
        return max(known.asked - (command.run or 0), -_MOST_RANKS)
    return HOP_PENALTY * _depth(known, options)


class Recall:
    """The work of one lease. If it is run again, the frontier drops what it has queued before."""

    def __init__(self, state: LeaseState, children: Children) -> None:
        self._state, self._children, self._stage = state, children, state.entry.payload[-1]
        self._owners = Owners({})
        self._by_scope: dict[str, dict[bytes, Owner]] = defaultdict(dict)
        self._left_since: dict[tuple[str, bytes], int] = {}
        """By reach, the last run that queued a URL in it for a seed that this run does not have."""

    async def run(self) -> bool:
        """Returns False if the worker is closing, and another must do it."""
        try:
            with self._state.progress:
                await self._wait_for_others()
                await self._state.context.process.persist(self._read_owners)
                await self._open_doors()
                async for urls in self._read(
                    "all" if self._stage == RecallStage.FIRST else "unseen"
                ):
                    self._queue(urls)
                if self._left_since:
                    async for urls in self._read("all"):
                        self._queue_revisits(urls)
        except _WorkerClosing:
            return False
        self._state.writes.counts.pop("duplicates", None)
        return True

    async def _open_doors(self) -> None:
        """After the seeds, and one depth at a time, since a door may need another's cookie."""
        by_depth = defaultdict(list)
        async for urls in self._read("doors"):
            for known, url in urls:
                by_depth[known.depth].append((known, url))
        for depth in sorted(by_depth):
            self._queue(by_depth[depth], are_doors=True)
            await self._state.settle()
            await self._wait_for_others()

    async def _wait_for_others(self) -> None:
        context, began = self._state.context, time.monotonic()
        read = partial(runs.read_run_shards, context.store, [self._state.lease.run])
        while (waited := time.monotonic() - began) < _LEAD and not context.is_closing():
            (first,), (second,) = [await context.process.persist(read) for _ in range(2)]
            if sum(s.admitted for s in second) - sum(s.ended for s in first) <= 1:
                return
            await asyncio.sleep(_SHORTEST_PAUSE + waited / 10)

    async def _read_owners(self) -> None:
        state, is_last = self._state, self._stage == RecallStage.LAST
        self._owners = await Owners.read(
            state.context.store, state.lease.run, state.options, is_last=is_last
        )
        for owner in self._owners.active if is_last else ():
            scope, rules = owner.reach
            self._by_scope[scope][rules] = owner

    async def _read(self, which: Selection) -> AsyncIterator[list[tuple[KnownUrl, Url]]]:
        state, context = self._state, self._state.context
        for shard in context.store.shards:
            read, start = partial(memory.read_urls, context.store, shard, state.lease.run, which), 0
            while True:
                if context.is_closing():
                    raise _WorkerClosing
                found, start = await context.process.persist(partial(read, start))
                yield [(known, url) for known in found if (url := self._owners.url_of(known))]
                await state.settle()
                if not start:
                    break

    def _owner_of(self, known: KnownUrl, url: Url) -> Owner | None:
        heirs = self._owners.heirs_of(known, url)
        for owner in heirs:
            if owner is heirs[-1] or self._allows(owner.options, known, url):
                return owner
        return None

    def _queue(self, urls: list[tuple[KnownUrl, Url]], *, are_doors: bool = False) -> None:
        groups: dict[tuple[CrawlOptions, int, int], list[FoundLink]] = defaultdict(list)
        for known, url in urls:
            owner = self._owner_of(known, url)
            if owner and self._allows(options := owner.options, known, url):
                rank = -_MOST_RANKS - 1 if are_doors else _rank(known, options)
                groups[options, _depth(known, options), rank].append(_link(known, url))
            elif not (owner and self._owners.has_kept(known, owner)):
                self._note_left(known, url)
        for (options, depth, rank), links in groups.items():
            self._children.add_known(self._state, options, links, depth, rank)

    def _note_left(self, known: KnownUrl, url: Url) -> None:
        for scope in _scopes_of(url) if self._by_scope else ():
            for rules, owner in self._by_scope.get(scope, {}).items():
                is_later = known.queued > self._left_since.get((scope, rules), 0)
                if is_later and self._allows(owner.options, known, url):
                    self._left_since[scope, rules] = known.queued

    def _queue_revisits(self, urls: list[tuple[KnownUrl, Url]]) -> None:
        groups: dict[tuple[CrawlOptions, int], list[FoundLink]] = defaultdict(list)
        for known, url in urls:
            owner = self._owner_of(known, url)
            if owner and known.is_page and known.read <= self._left_since.get(owner.reach, -1):
                is_in_run = known.queued == owner.options.command.run
                if is_in_run and known.depth < (owner.options.command.maxdepth or 0):
                    groups[owner.options, known.depth].append(_link(known, url))
        for (options, depth), links in groups.items():
            self._children.add_revisits(self._state, options, links, depth)

    def _allows(self, options: CrawlOptions, known: KnownUrl, url: Url) -> bool:
        try:
            is_near = known.depth <= (options.command.maxdepth or 0)
            return is_near and options.allows(url, skip_media=True)
        except TimeoutError:
            if self._stage == RecallStage.LAST:
                detail = "the crawl's patterns took too long on this URL"
                self._state.report("slow_pattern", detail, known.fingerprint.hex(), url=str(url))
            return False
