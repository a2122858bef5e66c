"""Queueing a page's links as plain GET requests, without making a Request of any."""

import math
from dataclasses import dataclass, replace

from scrapy import Request
from scrapy.utils.request import RequestFingerprinterProtocol

from longline_crawler.worker.lease_state import LeaseState
from longline_crawler.worker.seen_cache import matters_below
from longline_shared.frontier.entries import TAG_SIZE, Kind, Profile
from longline_shared.urls import FINGERPRINT_SIZE, digest


@dataclass(slots=True)
class FoundLink:
    """A link that the crawl allows, resolved."""

    url: str
    origin: str
    fingerprint: bytes
    payload: bytes
    """As the frontier queues it."""


def refingerprinted(link: FoundLink, fingerprinter: RequestFingerprinterProtocol) -> FoundLink:
    key = digest(fingerprinter.fingerprint(Request(link.url)))
    return replace(link, fingerprint=key, payload=key + link.payload[FINGERPRINT_SIZE:])


def add_new_links(state: LeaseState, profile: Profile, links: list[FoundLink]) -> None:
    """Those that this worker knows for duplicates are only counted."""
    known, own, never = state.context.seen.known(profile).get, matters_below(profile), math.inf
    new = [link for link in links if known(link.fingerprint, never) > own]
    add_child = state.writes.add_child
    for link in new:
        add_child(profile, link.origin, link.payload, None)
    if not state.context.logs_duplicates:
        return state.writes.count("duplicates", len(links) - len(new))
    for link in links:
        if known(link.fingerprint, never) <= own:
            state.writes.count_duplicate(link.url)
    return None


def add_unfiltered_links(state: LeaseState, profile: Profile, links: list[FoundLink]) -> None:
    """They are written as seeds are, with a tag that tells each from the others to its URL."""
    profile = profile._replace(kind=Kind.SEED, tracked=False, filtered=False)
    tag = digest(state.id, TAG_SIZE)
    for link in links:
        key, path = link.fingerprint, link.payload[FINGERPRINT_SIZE:]
        state.writes.add_child(profile, link.origin, key + tag + path, digest(key + tag))
