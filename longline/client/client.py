"""`longline.Client`: an `AsyncClient` for a caller who blocks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from longline.client.async_client import AsyncClient
from longline.client.async_crawl import Retried
from longline.client.crawl import Crawl, wrapped
from longline.client.loop_thread import LoopThread, blocking
from longline_shared.protocol.timing import Timing
from longline_shared.settings import Settings


class Client:
    """One app's connection to a cluster, for one thread. It connects on first use.

    Its arguments and its calls are those of `AsyncClient`.
    """

    def __init__(
        self,
        appid: str = "default",
        *,
        settings: Mapping[str, Any] | Settings | None = None,
        timeout: float = 30,
    ) -> None:
        self._inner = inner = AsyncClient(appid, settings=settings, timeout=timeout)
        self._thread = LoopThread()
        self.appid, self.settings, self.timeout = inner.appid, inner.settings, inner.timeout
        self.batch = inner.batch

    def crawl(
        self,
        urls: str | Iterable[str] | None = None,
        *,
        crawlid: str | None = None,
        track: bool = False,
        schedule: Timing | None = None,
        **fields: Any,
    ) -> Crawl:
        """Start a crawl, or add seeds to one. `urls` is read on the caller's thread."""
        seeds = self._inner.checked_seeds(urls, crawlid, track=track, schedule=schedule, **fields)
        with seeds as batch:
            return Crawl(self._thread.run(self._inner.start(batch)), self._thread)

    def get(self, crawlid: str, *, spiderid: str | None = None, run: int | None = None) -> Crawl:
        """A crawl that any process has started, or one of its runs, with all of its results."""
        getting = self._inner.get(crawlid, spiderid=spiderid, run=run)
        return Crawl(self._thread.run(getting), self._thread)

    def retry(
        self, crawlid: str, *, spiderid: str | None = None, patience: float | None = None
    ) -> Retried[Crawl]:
        """Queue again the URLs of a crawl that ended in a way that may pass, and no others."""
        retrying = self._inner.retry(crawlid, spiderid=spiderid, patience=patience)
        return wrapped(self._thread.run(retrying), self._thread)

    def send(self, commands: Iterable[bytes], *, wait: bool = False) -> Iterator[dict[str, Any]]:
        outcomes = self._thread.run(self._inner.send(commands, wait=wait))
        return self._thread.iterate(outcomes) if wait else iter(())

    runs = blocking(AsyncClient.runs)
    history = blocking(AsyncClient.history)
    info = blocking(AsyncClient.info)
    stats = blocking(AsyncClient.stats)
    spiders = blocking(AsyncClient.spiders)
    pause = blocking(AsyncClient.pause)
    resume = blocking(AsyncClient.resume)
    stop = blocking(AsyncClient.stop)
    reset = blocking(AsyncClient.reset)
    set_rule = blocking(AsyncClient.set_rule)
    remove_rule = blocking(AsyncClient.remove_rule)
    ban = blocking(AsyncClient.ban)
    unban = blocking(AsyncClient.unban)
    ask = blocking(AsyncClient.ask)

    def close(self) -> None:
        """Crawls go on. The client connects again if it is used again."""
        self._thread.close(self._inner.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
