"""What the client returns. Fields that a newer cluster adds are kept as attributes too."""

import base64
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from shared.errors import LonglineError


class Unreachable(LonglineError):
    """A server could not be reached, or no monitor answered in time."""


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class _OfCrawl(_Result):
    appid: str
    crawlid: str
    spiderid: str


class Link(_Result):
    url: str
    text: str


class Page(_OfCrawl):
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
    body: str = Field(repr=False)
    body_encoding: Literal["text", "base64"]
    body_size: int
    truncated: bool
    links: list[Link] = Field(repr=False)
    timestamp: str

    @property
    def content(self) -> bytes:
        """The exact bytes of a base64 body, or a text body as UTF-8."""
        return base64.b64decode(self.body) if self.body_encoding == "base64" else self.body.encode()

    @property
    def text(self) -> str:
        if self.body_encoding == "text":
            return self.body
        return self.content.decode(self.encoding, errors="replace")


class Failure(_OfCrawl):
    record_id: str
    attrs: dict[str, Any] | None
    url: str
    outcome: Literal["failed", "skipped"]
    reason: str
    detail: str
    attempts: int
    timestamp: str


class Finished(_OfCrawl):
    """The totals run on from earlier commands with the same ids."""

    reason: str
    seeds: int
    pages: int
    items: int
    failed: int
    skipped: int
    duplicates: int
    purged: int
    started_at: float
    finished_at: float


class Backlog(_Result):
    total: int
    high_priority: int
    low_priority: int


class _Progress(_Result):
    state: str
    """running, paused, finished, stopped, expired or unknown."""
    in_flight: int
    pages: int
    failed: int
    skipped: int
    domains: dict[str, Backlog] = {}
    expires: int | None = None


class CrawlInfo(_Progress):
    total: int
    distinct_domains: int


class Info(_Progress):
    """An app's has `crawlids`, for its crawls with a backlog. A crawl's has `domains`."""

    total_pending: int
    total_domains: int
    crawlids: dict[str, CrawlInfo] = {}
    spiders_without_workers: list[str]
