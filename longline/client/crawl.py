"""`longline.Crawl`: an `AsyncCrawl` for a caller who blocks."""

import itertools
from collections.abc import Iterator
from typing import Any

from longline.client.async_crawl import AsyncCrawl, Retried, page_in
from longline.client.loop_thread import LoopThread, blocking
from longline.results.readers import ResultBatch
from longline.transport.base import object_in
from longline_shared.protocol.messages import Failure, Page
from longline_shared.protocol.records import ResultStream


class Crawl:
    """A handle on one crawl: its results, its end and its controls. See `AsyncCrawl`."""

    def __init__(self, inner: AsyncCrawl, thread: LoopThread) -> None:
        self._inner, self._thread = inner, thread
        self.appid, self.crawlid, self.spiderid = inner.appid, inner.crawlid, inner.spiderid

    def __repr__(self) -> str:
        return repr(self._inner).removeprefix("Async")

    @property
    def run(self) -> int | None:
        return self._inner.run

    @property
    def has_finished(self) -> bool:
        return self._inner.has_finished

    def __iter__(self) -> Iterator[Page]:
        return self.pages()

    def pages(self) -> Iterator[Page]:
        """The pages of a built-in spider, each once."""
        yield from map(page_in, self._records("crawled"))

    def items(self) -> Iterator[dict[str, Any]]:
        """Any spider's records as they were published, each once and whole."""
        yield from map(object_in, self._records("crawled"))

    def failures(self) -> Iterator[Failure]:
        """Why each request that gave no page did not."""
        yield from map(Failure.model_validate_json, self._records("failed"))

    def _records(self, stream: ResultStream) -> Iterator[bytes]:
        return itertools.chain.from_iterable(self._thread.iterate(self._inner.records(stream)))

    def batches(self, stream: ResultStream, *, follow: bool = True) -> Iterator[ResultBatch]:
        return self._thread.iterate(self._inner.batches(stream, follow=follow))

    def follow(self) -> Iterator["Crawl"]:
        """This run, and each later one once it has begun, until the crawl has no schedule."""
        return (Crawl(run, self._thread) for run in self._thread.iterate(self._inner.follow()))

    wait = blocking(AsyncCrawl.wait)
    info = blocking(AsyncCrawl.info)
    pause = blocking(AsyncCrawl.pause)
    resume = blocking(AsyncCrawl.resume)
    stop = blocking(AsyncCrawl.stop)
    reset = blocking(AsyncCrawl.reset)

    def retry(self, *, patience: float | None = None) -> Retried["Crawl"]:
        return wrapped(self._thread.run(self._inner.retry(patience=patience)), self._thread)


def wrapped(retried: Retried[AsyncCrawl], thread: LoopThread) -> Retried[Crawl]:
    return Retried(retried.queued, retried.forgotten, [Crawl(c, thread) for c in retried.crawls])
