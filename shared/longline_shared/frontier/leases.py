"""What a worker gets from the frontier, and what it gives back."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypedDict

from longline_shared.frontier.entries import options_of


class Cause(NamedTuple):
    """Why a request gives no page."""

    reason: str
    """One of the fixed words of a failure record."""
    detail: str


class Permit(NamedTuple):
    """What the frontier says about one fetch."""

    token: bytes
    shard: int
    charged: bool = False
    """The fetch counts against its budget until the worker releases it."""
    tight: bool = False
    """The budget has no other permit to give, so the release should not wait."""
    fetch_robots: bool = False
    """This is not leave to fetch a page, but the task of fetching the origin's robots.txt."""
    failure: Cause | None = None
    """Why the request must fail without a fetch."""
    robots_stamp: bytes | None = None
    """Names the origin's robots.txt; empty if that allows everything."""
    crawl_delay: float = 0
    pace: float | None = None
    cookies: bytes | None = None

    @classmethod
    def decode(cls, token: bytes, shard: int, terms: Any) -> Self:
        get = dict(terms).get
        failure, pace = get(b"failure"), get(b"pace")
        return cls(
            token,
            shard,
            charged=b"charged" in terms,
            tight=bool(get(b"tight")),
            fetch_robots=b"fetch_robots" in terms,
            failure=failure and Cause(*(text.decode(errors="replace") for text in failure)),
            robots_stamp=get(b"stamp"),
            crawl_delay=(get(b"delay") or 0) / 1000,
            pace=None if pace is None else pace / 1000,
            cookies=get(b"cookies") or None,
        )


class Lease(NamedTuple):
    """A worker's hold on an entry."""

    permit: Permit
    run: str
    priority: int
    rank: int
    origin: str
    data: bytes
    """The entry, still encoded."""
    options: bytes
    lineage: bytes = b""


def decode_leases(shard: int, taken: dict[bytes, Any]) -> list[Lease]:
    """The leases in a result of take.lua."""
    leases = []
    for batch in taken[b"batches"]:
        run, _, priority, rank, _, origin = batch[b"lane"].decode().split(" ")
        terms = Permit.decode(b"", shard, batch[b"terms"])[1:]
        for data, token in zip(batch[b"entries"], batch[b"tokens"], strict=True):
            options = options_of(data, taken[b"options"])
            permit = Permit(token, *terms)
            leases.append(Lease(permit, run, int(priority), int(rank), origin, data, *options))
    return leases


FetchResult = Literal["answered", "refused", "silent", "unused", "excused"]
"""How a fetch went: the site answered; it asked for less traffic; it gave no answer; there was
no fetch after all; or it failed in a way that says nothing about the site's health."""


@dataclass(slots=True)
class Report:
    """What a worker says of a fetch as it releases the permit. Times are in milliseconds."""

    result: FetchResult = "answered"
    retry: bool = False
    jitter: float = 1
    retry_after: float | None = None
    detail: str = ""
    pace: float | None = None
    """AutoThrottle's new delay."""
    delay: float | None = None
    """A Crawl-delay that is longer for this spider's user agent than the one on record."""


Seen = Literal["fetched", "waiting", "failed"]


class Outcome(TypedDict, total=False):
    """What a worker says of a lease as it acknowledges it."""

    token: bytes
    seen: Seen
    """What the duplicate filter should now know of the request."""
    counts: dict[str, int]
    """What to add to the run shard's counters, by the names of `RunShard`. None is zero."""
    overflow_offset: int
    """The overflow topic's offset after the children that went there."""
