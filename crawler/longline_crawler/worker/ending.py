"""What a lease's own request comes to."""

from typing import Literal

from longline_crawler.download.setbacks import is_retryable
from longline_shared.frontier.leases import Cause, Seen
from longline_shared.protocol.messages import class_of_status


class Ending:
    """A page, a failure, a successor that goes on under its id, or nothing of its own."""

    __slots__ = (
        "_counts_status",
        "_is_page",
        "_may_pass",
        "failure",
        "landed_url",
        "status",
        "stops_crawl",
        "successor",
    )

    def __init__(self) -> None:
        self._is_page = self._counts_status = self._may_pass = self.stops_crawl = False
        self.landed_url: str | None = None
        self.status: int | None = None
        self.failure: Cause | None = None
        self.successor: Literal["redirect", "retry"] | None = None

    def answer(self, status: int) -> None:
        self.status = status

    def reach_spider(self, url: str) -> None:
        self._is_page, self.landed_url = True, url

    def drop_page(self, *, counts_status: bool = False) -> None:
        """The response is no page after all, as when it was a sitemap or its record was refused."""
        self._is_page, self._counts_status = False, counts_status

    def fail(self, reason: str, detail: str) -> None:
        """The first cause stands, since any later one follows from it."""
        self.failure = self.failure or Cause(reason, detail)

    def fail_for_now(self, reason: str, detail: str) -> None:
        """It is retryable, whatever its status."""
        self.fail(reason, detail)
        self._may_pass = True

    def fail_instead(self, reason: str, detail: str) -> None:
        self.failure = Cause(reason, detail)

    def continue_as(self, successor: Literal["redirect", "retry"]) -> None:
        self.successor = successor

    def stop_crawl(self) -> None:
        self.stops_crawl = True

    @property
    def is_page(self) -> bool:
        return self._is_page and not self.failure

    @property
    def is_retryable(self) -> bool:
        reason = self.failure.reason if self.failure else None
        return self._may_pass or is_retryable(self.status, reason)

    @property
    def status_class(self) -> str | None:
        """That of a page, or of an answer that the spider does not handle."""
        is_unhandled = self.failure and self.failure.reason == "http_status"
        if self.status is None or not (self.is_page or is_unhandled or self._counts_status):
            return None
        return class_of_status(self.status)

    @property
    def seen(self) -> Seen:
        if self.failure or self.is_retryable:
            return "failed"
        return "waiting" if self.successor == "retry" else "fetched"
