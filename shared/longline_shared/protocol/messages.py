"""The messages that Longline publishes, as its services build them and its client reads them."""

import base64
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from longline_shared.errors import LonglineError

SKIPPED_REASONS = frozenset(
    {"robots", "out_of_scope", "duplicate", "forbidden_address", "ignored", "stopped"}
)
"""Longline chose not to fetch these. Every other reason is a failure."""


STATUS_CLASSES = ("2xx", "3xx", "4xx", "5xx")
CHANGES = ("new", "changed", "removed", "same")

Change = Literal["new", "changed", "removed"]


def _only_if_set(default: Any = None) -> Any:
    """A field that only tracked or scheduled crawls have, and that others' messages leave out."""
    return Field(default=default, exclude_if=lambda value: not value)


def class_of_status(status: int) -> str:
    """A status outside the four classes counts in the nearest."""
    return STATUS_CLASSES[min(max(status // 100, 2), 5) - 2]


class Message(BaseModel):
    """The base of all messages. Fields that a newer cluster adds are kept as attributes too."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class _OfCrawl(Message):
    """A message about one crawl."""

    appid: str
    crawlid: str
    spiderid: str
    run: int | None = _only_if_set()
    """Which run of a tracked or scheduled crawl, counted from 1."""


class Link(Message):
    """A link on a page."""

    url: str
    text: str


class RawExchange(Message):
    """One response as it came. `head` and `body` are base64."""

    url: str
    timestamp: str
    method: str
    head: str = Field(repr=False)
    body: str = Field(repr=False)
    ip_address: str | None
    truncated: bool = False


class Page(_OfCrawl):
    """A page that a built-in spider fetched. What its crawl's `formats` leave out is None."""

    record_id: str
    attrs: dict[str, Any] | None
    url: str
    requested_url: str
    redirects: list[str]
    seed_url: str | None = None
    depth: int = 0
    fingerprint: str = ""
    status_code: int
    status_msg: str
    response_headers: dict[str, list[str]] = Field(repr=False)
    request_headers: dict[str, list[str]] = Field(repr=False)
    encoding: str
    body: str | None = Field(default=None, repr=False)
    body_encoding: Literal["text", "base64"] | None = None
    body_size: int
    truncated: bool
    links: list[Link] = Field(repr=False)
    timestamp: str
    markdown: str | None = Field(default=None, repr=False)
    title: str | None = None
    description: str | None = None
    language: str | None = None
    canonical: str | None = None
    raw: list[RawExchange] | None = Field(default=None, repr=False)
    change: Change | None = _only_if_set()
    content_hash: str | None = _only_if_set()

    @property
    def content(self) -> bytes:
        """The exact bytes of a base64 body, or a text body as UTF-8."""
        if self.body is None:
            raise LonglineError(f"the page {self.url} has no body: add `body` to `formats`")
        return base64.b64decode(self.body) if self.body_encoding == "base64" else self.body.encode()

    @property
    def text(self) -> str:
        """The main text if the record has one, and the decoded body otherwise."""
        extra = self.model_extra or {}  # A field cannot share this property's name.
        if "text" in extra and (extra["text"] is not None or self.body is None):
            return extra["text"] or ""
        if self.body is not None and self.body_encoding == "text":
            return self.body
        return self.content.decode(self.encoding, errors="replace")

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return [(name, value) for name, value in super().__repr_args__() if name != "text"]


class Failure(_OfCrawl):
    """Why a request gave no page."""

    record_id: str
    attrs: dict[str, Any] | None
    url: str
    outcome: Literal["failed", "skipped"]
    reason: str
    detail: str
    attempts: int
    timestamp: str


class Counts(BaseModel):
    """What has become of a crawl's requests. They run on over all commands with the same ids."""

    model_config = ConfigDict(defer_build=True)

    seeds: int
    pages: int
    items: int
    failed: int
    skipped: int
    duplicates: int
    purged: int
    statuses: dict[str, int] = {}
    """How many requests ended with an answer of each class, from `2xx` to `5xx`."""
    retryable: int = 0
    """How many ended in a way that may pass, and have not been retried since."""
    changes: dict[str, int] = _only_if_set({})
    """For a tracked crawl, how many pages are `new`, `changed`, `removed` and the `same`."""
    unchecked: int = _only_if_set(0)
    """How many of the pages that it knew before this run are in none of those counts."""

    def has_good_result(self, *, is_built_in: bool) -> bool:
        """Whether anything came of the crawl, beyond error pages and failures."""
        has_unclassed_pages = self.pages > sum(self.statuses.values())  # Counted by format 1.
        if self.statuses.get("2xx") or has_unclassed_pages or any(self.changes.values()):
            return True
        has_errors = self.failed or self.statuses.get("4xx") or self.statuses.get("5xx")
        return bool(self.items) and not is_built_in and not has_errors

    def counts(self) -> dict[str, Any]:
        """These fields alone, without a subclass's."""
        return {name: getattr(self, name) for name in Counts.model_fields}


class Finished(Counts, _OfCrawl):
    """The end of a crawl: all of its results have been published."""

    reason: str
    started_at: float
    finished_at: float
    stats: dict[str, Any] | None = None
    """A job's Scrapy stats."""
    tracked_since: int | None = _only_if_set()
    """The run with which a tracked crawl began to remember, and in which every page was new."""
    notice: str | None = _only_if_set()
    """What a tracked run did because its options were not those of the run before."""


class Backlog(Message):
    """What a crawl has queued for one domain."""

    total: int
    high_priority: int
    low_priority: int


class LastRun(Counts, Message):
    """The latest run of a tracked or scheduled crawl that has finished."""

    number: int
    reason: str
    started_at: float
    finished_at: float


class SeriesFacts(BaseModel):
    """What is said only of a tracked or scheduled crawl. Times are Unix seconds."""

    model_config = ConfigDict(defer_build=True)

    run: int | None = _only_if_set()
    """The number of its latest run, to which `changes` and `notice` belong."""
    changes: dict[str, int] = _only_if_set({})
    notice: str | None = _only_if_set()
    schedule: int | float | str | None = _only_if_set()
    next_run_at: float | None = _only_if_set()
    """Past while the turn waits for a run. None if it is paused, or its deadline comes first."""
    last_run: LastRun | None = _only_if_set()
    tracked_pages: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """How many pages it remembers, as of its last run."""


class StandingCrawl(SeriesFacts, Message):
    """A crawl with a schedule or a memory, in an app's `info`."""

    crawlid: str
    spiderid: str
    state: str


class _Progress(SeriesFacts, Message):
    """How far one crawl, or all of an app's, have got."""

    state: str
    """running, paused, finished, stopped, expired or unknown."""
    in_flight: int
    pages: int
    failed: int
    skipped: int
    statuses: dict[str, int] = {}
    retryable: int = 0
    domains: dict[str, Backlog] = {}
    expires: int | None = None


class CrawlInfo(_Progress):
    """One crawl in an app's `info`."""

    total: int
    distinct_domains: int


class Info(_Progress):
    """The reply to `info`. An app's has `crawlids`, and a crawl's has `domains`."""

    total_pending: int
    total_domains: int
    crawlids: dict[str, CrawlInfo] = {}
    schedules: list[StandingCrawl] = _only_if_set([])
    """An app's, by their next turn, and then the paused ones."""
    total_schedules: int = _only_if_set(0)
    memories: list[StandingCrawl] = _only_if_set([])
    """An app's tracked crawls that have no schedule, the largest first."""
    total_memories: int = _only_if_set(0)
    spiders_without_workers: list[str]
    truncated: bool = False
    """The smallest crawls or domains, or the last of a list, are left out. Totals count them."""
