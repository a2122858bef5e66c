"""A crawl as `AsyncClient` gives it: its results, its end and its controls."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from pydantic import ValidationError

from longline.client.replies import log
from longline.client.session import Session
from longline.client.watches import Expected, Watch
from longline.results.history import UnknownRun
from longline.results.pager import Pager, ResultCursor, require_kafka
from longline.results.readers import ResultBatch
from longline.terminal import printable
from longline.transport.base import object_in
from longline_shared.errors import LonglineError, Rejected, ResultsExpired
from longline_shared.kafka.topic_tail import TopicPlace
from longline_shared.protocol.messages import Failure, Finished, Info, Page
from longline_shared.protocol.records import ResultStream
from longline_shared.status.result_index import Window, WindowQuery
from longline_shared.status.run_history import CrawlQuery, RunHistory

C = TypeVar("C")

_AT_ONCE = 2_000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_LONGEST_PAUSE_BETWEEN_RUNS = 5


@dataclass(frozen=True)
class Retried(Generic[C]):
    """What a `retry` did."""

    queued: int
    """How many URLs will be fetched again."""
    forgotten: int
    """How many retryable URLs the cluster no longer has. Only a new crawl gets these."""
    crawls: list[C]
    """One for each spider whose crawl will finish again. Its results start at the retry."""


class _Owner(Protocol):
    """The client that has made a handle."""

    async def session(self) -> Session: ...

    async def ask(self, action: str, **fields: Any) -> dict[str, Any]: ...

    async def get(self, crawlid: str, *, spiderid: str | None, run: int | None) -> "AsyncCrawl": ...

    async def history(
        self, crawlid: str, spiderid: str | None, **page: int | None
    ) -> RunHistory: ...

    async def retry(
        self, crawlid: str, *, spiderid: str | None, patience: float | None
    ) -> Retried["AsyncCrawl"]: ...


def page_in(record: bytes) -> Page:
    try:
        return Page.model_validate(object_in(record))
    except ValidationError:
        raise LonglineError("The spider yields items of its own: read them with items().") from None


class AsyncCrawl:
    """A handle on one crawl, or on one run of a tracked or scheduled crawl.

    Results stay in Kafka: each iteration starts at the handle's first, whenever it begins, and ends
    once the crawl has finished and its last has been read. Leaving one stops nothing.
    """

    def __init__(
        self,
        client: _Owner,
        session: Session,
        watch: Watch,
        starts: dict[str, TopicPlace],
        asked: Expected | None,
    ) -> None:
        """`starts` has where its results begin, and the reply to `asked` names its run."""
        self.appid, self.crawlid, self.spiderid = watch.key
        self._client, self._session, self._watch = client, session, watch
        self._starts, self._asked, self._is_explained = starts, asked, False
        watch.asked = asked

    def __repr__(self) -> str:
        run = f", run={self.run}" if self.run else ""
        return f"AsyncCrawl({self.appid!r}, {self.crawlid!r}, {self.spiderid!r}{run})"

    @property
    def run(self) -> int | None:
        """The number of its run, if the crawl is tracked or scheduled."""
        return self._watch.run

    @property
    def has_finished(self) -> bool:
        """As far as the handle has heard."""
        return self._watch.finished is not None

    def __aiter__(self) -> AsyncIterator[Page]:
        return self.pages()

    def pages(self) -> AsyncIterator[Page]:
        """The pages of a built-in spider, each once."""
        return (page_in(r) async for records in self.records("crawled") for r in records)

    def items(self) -> AsyncIterator[dict[str, Any]]:
        """Any spider's records as they were published, each once and whole."""
        return (object_in(r) async for records in self.records("crawled") for r in records)

    def failures(self) -> AsyncIterator[Failure]:
        """Why each request that gave no page did not."""
        parse = Failure.model_validate_json
        return (parse(r) async for records in self.records("failed") for r in records)

    async def records(self, stream: ResultStream) -> AsyncIterator[list[bytes]]:
        """The results as JSON, some at a time. Raises ResultsExpired after the last one left."""
        expired = count = 0
        async for batch in self.batches(stream):
            expired, count = expired + batch.expired, count + len(batch.records)
            for sentence in batch.cuts:
                log.warning("%s", sentence)
            yield batch.records
        if expired:
            raise ResultsExpired(self.crawlid, expired)
        if stream == "crawled" and not count:
            await self.wait()  # Which says why.

    async def batches(
        self, stream: ResultStream, *, follow: bool = True
    ) -> AsyncIterator[ResultBatch]:
        """The same with what is missing. Unless it is to `follow`, it ends at the latest result."""
        require_kafka(self._session.settings)
        if (end := self._watch.finished) and not (
            end.items if stream == "crawled" else end.failed + end.skipped
        ):
            return
        await self._has_ended(0)
        pager, pause = await self._pager(stream), _SHORTEST_PAUSE
        while True:
            with self._session.transport.explained():
                batch = await pager.next(_AT_ONCE)
            yield batch
            if pager.is_done or (pager.is_up_to_date and not follow):
                return
            if pager.is_up_to_date:
                pause = _SHORTEST_PAUSE if batch.records else min(2 * pause, _LONGEST_PAUSE)
                await self._pause(pause)

    async def _pager(self, stream: ResultStream) -> Pager:
        async def ask(query: WindowQuery) -> Window:
            command = {"action": "results", **query.model_dump(exclude_none=True)}
            return Window(**await session.accepted(await session.post(command)))

        cursor = ResultCursor(**self._watch.key._asdict(), run=self.run, stream=stream)
        asked, self._asked = self._asked, None  # A wait that fails has given the reply up.
        if asked:
            cursor.run_id = Window(**await self._session.accepted(asked)).run_id
            self._asked = asked
        session, since = await self._client.session(), None
        if start := self._starts.get(stream):
            now = (await session.tracker.listen(stream))[stream]
            if now.id == start.id:
                since = {place.partition: offset for place, offset in start.offsets.items()}
        return Pager(cursor, ask, session.readers, since)

    async def _pause(self, seconds: float) -> None:
        """It ends early as the crawl does. One that has ended before has been given new seeds."""
        if self._watch.finished:
            return await asyncio.sleep(seconds)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not await self._has_ended(left):
            pass
        return None

    async def wait(self, timeout: float | None = None) -> Finished:
        """The crawl's totals, once it has finished. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        while not await self._has_ended(0.1):
            if timeout is not None and time.monotonic() > started + timeout:
                raise TimeoutError(f"The crawl {self.crawlid} has not finished in {timeout:g} s.")
        assert self._watch.finished
        await self._explain_if_empty(self._watch.finished)
        return self._watch.finished

    async def _has_ended(self, wait: float) -> bool:
        if not (self._watch.finished or self._watch.error):
            await self._session.tracker.check(self._watch, wait)
        if self._watch.error:
            raise self._watch.error
        return self._watch.finished is not None

    async def _explain_if_empty(self, ended: Finished) -> None:
        """Log once why a finished crawl gave nothing."""
        if self._is_explained or ended.pages or ended.items:
            return
        self._is_explained = True
        if ended.failed or ended.skipped:
            counts = f"{ended.failed:,} failed, {ended.skipped:,} skipped"
            example = printable(await self._a_failure())[:500]
            log.warning("The crawl %s gave no page (%s). %s", self.crawlid, counts, example)

    async def _a_failure(self) -> str:
        with suppress(LonglineError):
            async for failure in self.failures():
                return ": ".join(filter(None, (failure.reason, failure.url, failure.detail)))
        return "`longline status --why` lists recent failures."

    async def follow(self) -> AsyncIterator["AsyncCrawl"]:
        """This run, and each later one once it has begun, until the crawl has no schedule.

        None is left out, however slow the caller: one that is no longer kept raises UnknownRun.
        A run comes once more if a `retry` has added to it since it was waited for.
        """
        crawl: AsyncCrawl | None = self
        while crawl:
            yield crawl
            crawl = await crawl._next_run()

    async def _if_grown(self) -> "AsyncCrawl | None":
        if (seen := self._watch.finished) and seen.retryable:
            with suppress(UnknownRun):
                again = await self._client.get(self.crawlid, spiderid=self.spiderid, run=self.run)
                return again if (await again.wait()).items > seen.items else None
        return None

    async def _next_run(self) -> "AsyncCrawl | None":
        pause = _SHORTEST_PAUSE
        while self.run:
            history = await self._client.history(self.crawlid, self.spiderid, limit=0)
            if history.latest > self.run:
                return await self._if_grown() or await self._client.get(
                    self.crawlid, spiderid=self.spiderid, run=self.run + 1
                )
            if history.latest < self.run:  # All of it was gone, and its numbers have begun again.
                query = CrawlQuery(appid=self.appid, crawlid=self.crawlid)
                raise UnknownRun(query, self.run, self.run)
            if not history.is_scheduled:
                break
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_BETWEEN_RUNS))
        return None

    async def _ask(self, action: str) -> dict[str, Any]:
        return await self._client.ask(action, crawlid=self.crawlid, spiderid=self.spiderid)

    async def info(self) -> Info:
        """Of the crawl as it is now, which may be in a later run."""
        return Info(**await self._ask("info"))

    async def pause(self) -> None:
        await self._ask("pause")

    async def resume(self) -> None:
        await self._ask("resume")

    async def stop(self) -> int:
        """End the crawl, in whichever run, and its schedule. Returns how many requests it drops."""
        return int((await self._ask("stop"))["total_purged"])

    async def reset(self) -> int:
        """As `stop`, and a tracked crawl forgets its pages."""
        return int((await self._ask("reset"))["total_purged"])

    async def retry(self, *, patience: float | None = None) -> Retried["AsyncCrawl"]:
        """Queue the retryable URLs again. `wait` and iteration then go on to the crawl's new end.

        An iteration still starts at the first result. The handle in `Retried` gives only new ones.
        """
        if self.run:
            latest = (await self._client.history(self.crawlid, self.spiderid, limit=0)).latest
            if latest != self.run:
                raise Rejected(
                    f"run: only the latest, {latest}, can be retried, and not {self.run}"
                )
        retried = await self._client.retry(self.crawlid, spiderid=self.spiderid, patience=patience)
        for again in retried.crawls:
            if self.run in (None, again.run):
                self._session, self._watch, self._is_explained = again._session, again._watch, False
        return retried
