"""What a worker gets from the frontier, and what it gives back."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from longline_shared.frontier.entries import options_of


class Permit(NamedTuple):
    """What the frontier says about one fetch."""

    token: bytes
    shard: int
    charged: bool
    """The fetch has a place in its budget, which the worker must release."""
    tight: bool
    """The budget has no other place free, so the release should not wait."""
    fetch_robots: bool
    """This is not leave to fetch a page, but the task of fetching the origin's robots.txt."""
    notice: tuple[str, str] | None
    """The reason and the detail for which the request must fail without a fetch."""
    robots_stamp: bytes | None
    """Names the origin's robots.txt; empty if that allows everything."""
    crawl_delay: float
    pace: float | None
    cookies: bytes | None

    @classmethod
    def decode(cls, token: bytes, shard: int, details: Any) -> Self:
        get = dict(details).get
        notice, pace = get(b"notice"), get(b"pace")
        return cls(
            token,
            shard,
            b"slot" in details,
            bool(get(b"tight")),
            b"robots" in details,
            (notice[0].decode(), notice[1].decode(errors="replace")) if notice else None,
            get(b"stamp"),
            (get(b"delay") or 0) / 1000,
            None if pace is None else pace / 1000,
            get(b"cookies") or None,
        )


class Lease(NamedTuple):
    permit: Permit
    run: str
    priority: int
    rank: int
    origin: str
    data: bytes
    """The entry, still encoded."""
    options: bytes
    lineage: bytes = b""


def decode_leases(shard: int, grants: list[Any], options: Any) -> list[Lease]:
    leases = []
    for lane, entries, tokens, details in grants:
        run, _, priority, rank, _, origin = lane.decode().split(" ")
        shared = Permit.decode(b"", shard, details)[1:]
        for data, token in zip(entries, tokens, strict=True):
            text = options_of(data, options)
            permit = Permit(token, *shared)
            leases.append(Lease(permit, run, int(priority), int(rank), origin, data, *text))
    return leases


FetchResult = Literal["answered", "refused", "silent", "unused", "excused"]
"""How a fetch went: the site answered; it asked for less traffic; it gave no answer; there was
no fetch after all; or it failed in a way that says nothing about the site's health."""


@dataclass(slots=True)
class Report:
    """Times are in milliseconds."""

    verdict: FetchResult = "answered"
    retry: bool = False
    jitter: float = 1
    hold: float | None = None
    """From Retry-After."""
    detail: str = ""
    pace: float | None = None
    """AutoThrottle's new delay."""
    delay: float | None = None
    """A Crawl-delay that is longer for this spider's user agent than the one on record."""


FETCHED, STILL_WAITING, FAILED = 1, 0, -1


class Outcome(NamedTuple):
    token: bytes
    pages: int
    seen: int
    """What the duplicate filter should now know: FETCHED, STILL_WAITING or FAILED."""
    items: int = 0
    failed: int = 0
    skipped: int = 0
    duplicates: int = 0
    spilled: int = 0
    spilled_to: int = 0
