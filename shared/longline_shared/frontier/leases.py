"""What a worker gets from the frontier, and what it gives back."""

import math
import struct
from typing import Any, Literal, NamedTuple, Self, TypedDict

from longline_shared.frontier.entries import OPTIONS_ID, options_of

_SHORTEST_LIFE, _LONGEST_LIFE = 0.25, 2
_TOKEN = struct.Struct(">d")


class Cause(NamedTuple):
    """Why a request gives no page."""

    reason: str
    """One of the fixed words of a failure record."""
    detail: str


class RobotsRedirect(NamedTuple):
    """Where the fetch of a robots.txt goes on."""

    url: str
    hops: int
    tries: int = 0
    """How often the domain that it leads to has had no turn for it."""
    wait: float = 0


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
    wants_witness: bool = False
    """If the fetch gives a good page, the report is to name it."""
    witness: str | None = None
    """The path of a page that was good. This permit may be used to see whether it still is."""
    witness_first: bool = False
    """It is to be used for that."""
    redirect: RobotsRedirect | None = None
    is_probe: bool = False
    recovered_at: float = 0
    """When the origin's last trouble ended, in milliseconds on Redis's clock."""
    use_by: float = 0
    """On the monotonic clock. A later fetch would bunch up with the budget's next ones."""

    @classmethod
    def decode(cls, token: bytes, shard: int, terms: Any, asked_at: float) -> Self:
        get = dict(terms).get
        life = min(max(get(b"interval", math.inf) / 1000, _SHORTEST_LIFE), _LONGEST_LIFE)
        failure, pace = get(b"failure"), get(b"pace")
        witness, step = get(b"witness"), get(b"redirect")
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
            wants_witness=bool(get(b"wants_witness")),
            witness=witness and witness.decode(),
            witness_first=bool(get(b"witness_first")),
            redirect=step and RobotsRedirect(step[b"url"].decode(), step[b"hops"], step[b"tries"]),
            is_probe=b"probe" in terms,
            recovered_at=get(b"troubled") or 0,
            use_by=asked_at + life,
        )

    @property
    def issued_at(self) -> float:
        return issue_time(self.token)


def issue_time(token: bytes) -> float:
    """In whole milliseconds on Redis's clock."""
    return float(_TOKEN.unpack(token)[0] // 1000)


class Wait(NamedTuple):
    """The frontier's answer when it has no permit to give yet."""

    seconds: float
    in_trouble: bool
    """The origin is, so the wait may be long."""


class Known(NamedTuple):
    """What a tracked crawl remembers of a URL."""

    hash: bytes = b""
    """Of its content, if it is a page."""
    is_pending: bool = False
    """A change may have been published that was never acknowledged."""
    read_depth: int = 0
    """The depth from which its links were last followed."""
    terms: bytes = b""
    """The worker's own note of how it was read."""
    door: bytes = b""
    """If it has given a run a new cookie, or a new value for one, the worker's note of which."""
    has_moved: bool = False
    """It has redirected for good or gone missing, which is yet to be confirmed."""
    was_asked: bool = False


class Announcement(NamedTuple):
    """The frontier's answer to a worker that has found a change."""

    verdict: Literal["publish", "wait", "outdated", "said", "later", "doubtful", "lost"]
    """Publish it; wait, as another lease is publishing one; compare again, with `known`; the run
    has counted the page already; ask again at the end of the run; a door that it may
    need is shut; or the lease, or the URL, is no longer this run's."""
    url: str = ""
    """The spelling under which the page is known."""
    known: Known | None = None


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
    known: Known | None = None


def decode_leases(shard: int, taken: dict[bytes, Any], asked_at: float) -> list[Lease]:
    """The leases in a result of take.lua."""
    leases = []
    options: dict[bytes, tuple[bytes, bytes]] = {}
    last_terms = None
    shared: tuple[Any, ...] = ()
    new = tuple.__new__  # A NamedTuple's own constructor takes three times as long.
    for lane, entries, first_token, terms, known in taken[b"batches"]:
        run, _, priority, rank, _, origin = lane.decode().split(" ")
        place = run, int(priority), int(rank), origin
        if terms != last_terms:
            last_terms, shared = terms, Permit.decode(b"", shard, terms, asked_at)[1:]
        (token,) = _TOKEN.unpack(first_token)
        for data in entries:
            if (own := options.get(options_id := data[OPTIONS_ID])) is None:
                own = options[options_id] = options_of(options_id, taken[b"options"])
            permit = new(Permit, (_TOKEN.pack(token), *shared))
            leases.append(new(Lease, (permit, *place, data, *own, None)))
            token += 1
        for at, row in enumerate(known, -len(known)) if known else ():
            leases[at] = leases[at]._replace(known=Known(*row))
    return leases


class Setback(NamedTuple):
    """A failed fetch that may be the whole site's trouble. Times are in milliseconds."""

    reason: str
    """For the requests that fail without a fetch, if the origin is given up."""
    detail: str
    jitter: float
    retry_after: float | None = None
    backs_off: bool = False
    """The origin is to be left alone for a moment."""
    pushes_back: bool = False
    """It asks for less traffic, so its whole budget backs off."""
    retry: bool = False
    begun: bool = False
    """The response had begun."""
    hopeless: bool = False
    """Of an origin that has never given a page, it suggests that nothing is there."""
    final: bool = False
    """Waiting cannot help."""
    redirects: bool = False
    """It is only a temporary redirect, which may lead to a good page."""


FetchResult = Literal["page", "answered", "detour", "setback", "unused", "excused"]
"""How a fetch went: a good page; some other answer; a temporary redirect; a setback;
there was no fetch after all; or it failed in a way that says nothing of the site."""


class Report(TypedDict, total=False):
    """What a worker says of a fetch as it releases the permit. Times are in milliseconds."""

    result: FetchResult
    setback: dict[str, Any]
    """The fields of a `Setback`."""
    witness: str
    """The path of the good page, if the permit asked for that."""
    weak: bool
    """The request was no GET, so a GET of that path may fail on a healthy site."""
    leaves: bool
    """It was a temporary redirect to another origin."""
    by_witness: bool
    """The permit was used for the witness."""
    recovered: bool
    """The request had failed before."""
    pace: float
    """AutoThrottle's new delay."""
    delay: float
    """A Crawl-delay that is longer for this spider's user agent than the one on record."""


class Judgement(NamedTuple):
    """Whose fault a setback is."""

    verdict: Literal["own", "site", "final"]
    """The URL's, which uses up one of its retries; the site's, which it waits for; or the site's,
    which it has waited for long enough."""
    doubts: int = 0
    """What to add to the entry's, if the site has not been shown to be at fault."""


class Again(TypedDict):
    """A request as `retry` is to queue it."""

    payload: bytes
    has_links: bool
    is_detour: bool
    """It stands for the URL that was redirected to it, whatever the crawl knows of its own."""


class CheckResult(TypedDict, total=False):
    """What a lease has shown of a tracked URL. Keys that are left out stay as they are."""

    change: str
    """One of `CHANGES`. A revisit has none."""
    was: bytes
    """The hash that it was compared with."""
    hash: bytes
    read_depth: int
    terms: bytes
    door: bytes
    is_shut: bool
    """It is a door that has failed, and the run lacks a cookie of its."""
    has_moved: bool
    landing: tuple[dict[str, bytes], bool]
    """If a seed has led to it, the owner of its links, and whether by a temporary redirect."""


Places = list[tuple[str, bytes]]
"""The stream and the place of each result that Kafka has confirmed."""

Seen = Literal["fetched", "waiting", "failed"]


class Outcome(TypedDict, total=False):
    """What a worker says of a lease as it acknowledges it."""

    token: bytes
    seen: Seen
    """What the duplicate filter should now know of the request."""
    counts: dict[str, int]
    """What to add to the run shard's counters, by the names of `RunShard`. None is zero."""
    places: Places
    overflow_offset: int
    """The overflow topic's offset after the children that went there."""
    again: Again
    """If the request ended in a way that may pass."""
    finding: CheckResult
    postponed: bool
    """The request has not ended, and goes back to its lane. Only `doubts` goes with this."""
    doubts: int


def acknowledge_arguments(outcomes: list[Outcome]) -> dict[str, Any]:
    """Those of acknowledge.lua. Neighbours that ended alike share one outcome."""
    tokens = []
    places: dict[str, list[int | bytes]] = {}
    distinct: list[dict[str, Any]] = []
    last = None
    for outcome in outcomes:
        ending: dict[str, Any] = {**outcome}
        tokens.append(ending.pop("token"))
        for stream, place in ending.pop("places", ()):
            places.setdefault(stream, []).extend((len(tokens), place))
        if ending == last:
            distinct[-1]["leases"] += 1
        else:
            last = ending
            distinct.append({**ending, "leases": 1})
    return {"tokens": tokens, "outcomes": distinct, "places": places}
