"""Where a request that a lease leads to goes in the frontier, and under which identity."""

import math
import random
import time
from dataclasses import dataclass, field
from functools import lru_cache

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.misc import load_object
from scrapy.utils.request import RequestFingerprinter

from longline_crawler import internals
from longline_crawler.download.backoff import retry_delay
from longline_crawler.failures import Declined, Unserialisable
from longline_crawler.http import raw
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.detours import is_move
from longline_crawler.requests.links import (
    FoundLink,
    add_new_links,
    add_unfiltered_links,
    refingerprinted,
)
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.worker.lease_state import LeaseState
from longline_crawler.worker.seen_cache import matters_below
from longline_shared.frontier.entries import (
    ID_SIZE,
    Kind,
    Profile,
    id_of,
    request_payload,
)
from longline_shared.frontier.leases import Cause
from longline_shared.urls import FINGERPRINT_SIZE, Url, digest, fingerprint, resolve

HOP_PENALTY = 10
_MAX_CACHED_URL = 300


def _dedupes(crawler: Crawler) -> bool:
    return load_object(crawler.settings["DUPEFILTER_CLASS"]) is not BaseDupeFilter


def link_options(state: LeaseState) -> CrawlOptions:
    """The options of the lease's children: a seed's page fixes their scope."""
    options = state.options
    if options.anchor or state.is_start:
        return options
    return options.with_lineage(state.seed_url, state.ending.landed_url or state.url)


def _profile(
    state: LeaseState, options: CrawlOptions, kind: Kind, depth: int, rank: int = 0
) -> Profile:
    settings, lease = state.context.settings, state.lease
    limit = None if state.context.spider == "wandering" else options.command.maxdepth
    front = options.command.order == "depth" or settings.queue_order == "lifo"
    return Profile(
        lease.run,
        state.context.queue,
        lease.priority,
        options.text,
        state.entry.seed_time,
        kind,
        options.dedupe_timeout(settings.dupefilter_timeout),
        depth,
        rank=rank if settings.queue_order == "priority" and not front else 0,
        front=front,
        lineage=options.lineage,
        limited=bool(limit),
        at_limit=limit is not None and depth >= limit,
        remembered=options.command.track,
    )


def _identify(text: str) -> tuple[Url, bytes]:
    """The URL, and the fingerprint of a plain GET of it. Raises ValueError."""
    url = resolve(text)
    return url, fingerprint(url)


_identify_again = lru_cache(maxsize=8192)(_identify)


@dataclass(slots=True)
class _Siblings:
    """What the requests of one callback have in common, worked out for the first of them."""

    state: LeaseState
    landed_url: str | None
    options: CrawlOptions
    depth: int
    profiles: dict[tuple[object, ...], Profile] = field(default_factory=dict)


class Children:
    """Queues the links and requests that leases lead to."""

    def __init__(self, crawler: Crawler, codec: RequestCodec, *, is_built_in: bool) -> None:
        self._crawler, self._codec, self._is_built_in = crawler, codec, is_built_in
        self._dedupes = _dedupes(crawler)
        own = crawler.request_fingerprinter
        self._fingerprinter = None if type(own) is RequestFingerprinter else own
        self._latest: _Siblings | None = None

    def add_links(
        self,
        state: LeaseState,
        options: CrawlOptions,
        links: list[FoundLink],
        depth: int,
        penalty: int = HOP_PENALTY,
    ) -> None:
        profile = _profile(state, options, Kind.LINK, depth, penalty * depth)
        if not self._dedupes:
            return add_unfiltered_links(state, profile, links)
        if self._fingerprinter:
            links = [refingerprinted(link, self._fingerprinter) for link in links]
        if profile.remembered:
            profile = profile._replace(is_found=True)
        return add_new_links(state, profile, links)

    def add_known(
        self,
        state: LeaseState,
        options: CrawlOptions,
        links: list[FoundLink],
        depth: int,
        rank: int,
    ) -> None:
        """For URLs from a tracked crawl's memory. The seen cache may have those left to it."""
        profile = _profile(state, options, Kind.LINK, depth, rank)
        profile = profile._replace(priority=options.command.priority)
        for link in links:
            state.writes.add_child(profile, link.origin, link.payload, None)

    def add_revisits(
        self, state: LeaseState, options: CrawlOptions, links: list[FoundLink], depth: int
    ) -> None:
        profile = _profile(state, options, Kind.LINK, depth, HOP_PENALTY * depth)
        profile = profile._replace(tracked=False, filtered=False, is_revisit=True)
        for link in links:
            state.writes.add_child(profile, link.origin, link.payload, None)

    def add_request(self, state: LeaseState, request: Request, *, continues: bool) -> bool:
        """Queue a request that a callback made or, if it `continues`, a redirect or a retry.

        Returns False if it is left out. A failure record says why, unless it is an ordinary link
        that is out of scope or a duplicate.
        """
        number = state.next_output()
        try:
            return self._add(state, request, number, continues)
        except Declined as error:
            cause = Cause(error.reason, str(error))
        except Unserialisable as error:
            cause = Cause("unserialisable", f"the request cannot be queued: {error}")
        except TimeoutError:
            cause = Cause("slow_pattern", "the crawl's patterns took too long on this URL")
        if continues:
            state.ending.fail(*cause)
        else:
            state.report(*cause, part=number, url=request.url)
        return False

    def _add(self, state: LeaseState, request: Request, number: int, continues: bool) -> bool:
        text, meta = request.url, request.meta
        if "#" in text and (page := text.partition("#")[0])[-1:] > " ":
            text = page
        try:
            url, key = (_identify_again if len(text) <= _MAX_CACHED_URL else _identify)(text)
        except ValueError as error:
            raise Declined("bad_url", f"{request.url[:200]}: {error}") from None
        is_retry = bool(meta.pop("skip_dupefilter_once", False))
        siblings = self._siblings(state, continues)
        options, depth = siblings.options, siblings.depth
        if not is_retry and not self._is_wanted(options, request, url, depth):
            if continues:
                raise Declined("out_of_scope", f"it redirects to {url}, which is out of scope")
            return False

        delay = internals.pop_delay(request)
        if continues or is_retry or delay or not isinstance(meta.get("spiderid", ""), str):
            profile = self._profile_of(siblings, request, delay, continues, is_retry)
        else:
            profile = self._shared_profile(siblings, request)
        if continues and is_retry:
            key = state.entry.payload[:FINGERPRINT_SIZE]
        else:
            is_own = profile.spider == state.context.queue
            spider = state.context.spider if is_own else profile.spider
            key = self._fingerprint(options, request, url, key, spider)
        known = state.context.seen.known(profile).get(key, math.inf)
        if profile.filtered and not continues and known <= matters_below(profile):
            state.writes.count_duplicate(request.url)
            return False
        if continues:
            salt = b"%d" % depth if state.entry.is_revisit else b""
            request_id, once = state.id, digest(state.id + state.entry.payload + salt)
        elif profile.filtered:
            request_id, once = id_of(state.lease.run, Kind.LINK, state.entry.seed_time, key), None
        else:
            request_id = digest(b"%b%b%d" % (state.id, key, number), ID_SIZE)
            once = request_id[:FINGERPRINT_SIZE]
        if raw.LATEST in meta:
            raw.prepare_for_queue(request)
        payload = request_payload(
            key,
            request_id,
            request.url,
            self._codec.pack(request, state.entry, state.options, state.url),
        )
        state.writes.add_child(profile, url.origin, payload, once)
        if continues:
            state.ending.continue_as("retry" if is_retry else "redirect")
        return True

    def _siblings(self, state: LeaseState, continues: bool) -> _Siblings:
        latest, landed_url = self._latest, state.ending.landed_url
        if not continues and latest and latest.state is state and latest.landed_url == landed_url:
            return latest
        siblings = _Siblings(state, landed_url, *self._lineage(state, continues))
        self._latest = None if continues else siblings
        return siblings

    def _lineage(self, state: LeaseState, continues: bool) -> tuple[CrawlOptions, int]:
        options, depth = state.options, state.entry.depth
        if continues:
            return options if options.seed_url else options.with_lineage(state.url), depth
        if state.is_start:
            return options, 0
        return link_options(state), depth + 1

    def _is_wanted(self, options: CrawlOptions, request: Request, url: Url, depth: int) -> bool:
        if not options.anchor or (self._is_built_in and "sitemap" in request.meta):
            return True
        limit = options.command.maxdepth
        if limit is not None and depth > limit and not self._is_built_in:
            return False
        return options.allows(url, skip_media=self._is_built_in)

    def _shared_profile(self, siblings: _Siblings, request: Request) -> Profile:
        """The profile of a new request with no delay. `traits` is all that is read of it."""
        meta, dont_filter = request.meta, bool(request.dont_filter)
        traits = (
            dont_filter,
            request.priority,
            request.method,
            meta.get("spiderid"),
            "sitemap" in meta,
        )
        if (profile := siblings.profiles.get(traits)) is None:
            profile = siblings.profiles[traits] = self._profile_of(
                siblings, request, 0.0, False, False
            )
        return profile

    def _profile_of(
        self, siblings: _Siblings, request: Request, delay: float, continues: bool, is_retry: bool
    ) -> Profile:
        state = siblings.state
        profile = _profile(state, siblings.options, Kind.REQUEST, siblings.depth)
        filtered = self._dedupes and not request.dont_filter and not is_retry
        tracked = state.entry.tracked if continues else filtered
        if state.context.settings.queue_order != "priority":
            rank = 0
        elif self._is_built_in:
            rank = state.lease.rank + HOP_PENALTY * (is_retry and not profile.front)
        else:
            rank = -request.priority
        if not isinstance(spider := request.meta.get("spiderid") or profile.spider, str):
            raise Unserialisable(f"meta 'spiderid' is a {type(spider).__name__}, and not a name")
        if is_retry:
            judged_for = time.monotonic() - (state.fetch.failed_at or time.monotonic())
            wait = retry_delay(request.meta.get("retry_times", 1), random.random())
            delay = max(delay, wait - judged_for * continues)
        return profile._replace(
            spider=profile.spider if spider == state.context.spider else spider,
            rank=rank,
            tracked=tracked,
            filtered=filtered and tracked and (not continues or _may_be_duplicate(state, request)),
            front=profile.front or (continues and not is_retry),
            delay=delay,
            continues=continues,
            limited=profile.limited and request.method == "GET" and "sitemap" not in request.meta,
            is_revisit=continues and state.entry.is_revisit,
            remembered=profile.remembered and "sitemap" not in request.meta,
        )

    def _fingerprint(
        self, options: CrawlOptions, request: Request, url: Url, key: bytes, spider: str
    ) -> bytes:
        """`key` is that of a plain GET of the URL."""
        if self._fingerprinter:
            key = digest(self._fingerprinter.fingerprint(request))
        elif request.method != "GET" or request.body:
            key = fingerprint(url, request.method, request.body)
        if self._is_built_in and "sitemap" in request.meta:  # A page may link to it as well.
            key = digest(key + b"sitemap")
        # Handing a fetched URL to another spider is no duplicate.
        return key if spider == options.command.spiderid else digest(key + spider.encode())


def _may_be_duplicate(state: LeaseState, request: Request) -> bool:
    """Only a permanent redirect can be. A tracked seed must land, or its sitemaps go unread."""
    options = state.options
    if state.check and options.command.sitemaps and not options.anchor:
        return False
    previous = request.meta.get("redirect_urls", [None])[-1]
    return previous == (state.request and state.request.url) and is_move(request)
