"""What a lease's own request comes to."""

from typing import Literal

from longline_shared.frontier.leases import Cause, Seen


class Ending:
    """A page, a failure, a successor that goes on under its id, or nothing of its own."""

    __slots__ = ("_is_page", "failure", "landed_url", "stops_crawl", "successor")

    def __init__(self) -> None:
        self._is_page = self.stops_crawl = False
        self.landed_url: str | None = None
        self.failure: Cause | None = None
        self.successor: Literal["redirect", "retry"] | None = None

    def reach_spider(self, url: str) -> None:
        self._is_page, self.landed_url = True, url

    def drop_page(self) -> None:
        """The response is no page after all: it was a sitemap, or its record was refused."""
        self._is_page = False

    def fail(self, reason: str, detail: str) -> None:
        """The first cause stands, since any later one follows from it."""
        self.failure = self.failure or Cause(reason, detail)

    def continue_as(self, successor: Literal["redirect", "retry"]) -> None:
        self.successor = successor

    def stop_crawl(self) -> None:
        self.stops_crawl = True

    @property
    def is_page(self) -> bool:
        return self._is_page and not self.failure

    @property
    def seen(self) -> Seen:
        return "failed" if self.failure else "waiting" if self.successor == "retry" else "fetched"
