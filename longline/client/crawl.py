"""A crawl that a client has started."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from longline.client.replies import Watch, log
from longline.client.session import Session
from longline.terminal import printable
from longline.transport.base import object_in
from longline.transport.kafka import reaching_kafka
from longline_shared.errors import LonglineError, Unreachable
from longline_shared.kafka.parts_reader import PartsMissing, PartsReader
from longline_shared.kafka.topic_tail import TopicPlace, TopicTail
from longline_shared.kafka.topics import ANY_RECORD
from longline_shared.protocol.messages import Failure, Finished, Info, Page
from longline_shared.protocol.parts import parts_of


class Crawl:
    """A handle on one crawl: its results, its end and its controls.

    Results stay in Kafka: each iteration starts at the crawl's first, whenever it begins, and ends
    once the crawl has finished and its last has been read. Leaving one stops nothing.
    """

    def __init__(
        self,
        ask: Callable[..., Any],
        retry: Callable[..., "Retried"],
        session: Session,
        watch: Watch,
        starts: dict[str, TopicPlace],
    ) -> None:
        self.appid, self.crawlid, self.spiderid = watch.key
        self._ask = partial(ask, crawlid=self.crawlid, spiderid=self.spiderid)
        self._retry = partial(retry, self.crawlid, spiderid=self.spiderid)
        self._session, self._watch, self._starts = session, watch, starts
        self._ends: dict[str, TopicPlace] = {}
        self._is_explained = False

    def __repr__(self) -> str:
        return f"Crawl({self.appid!r}, {self.crawlid!r}, {self.spiderid!r})"

    def __iter__(self) -> Iterator[Page]:
        return self.pages()

    def pages(self) -> Iterator[Page]:
        """The pages of a built-in spider, each once."""
        for record in self.items():
            try:
                page = Page.model_validate(record)
            except ValidationError:
                raise LonglineError(
                    f"The spider {self.spiderid} yields items of its own: read them with items()."
                ) from None
            yield page

    def items(self) -> Iterator[dict[str, Any]]:
        """Any spider's records as they were published, each once and whole."""
        yield from self._read("crawled")
        self._explain_if_empty()

    def failures(self) -> Iterator[Failure]:
        """Why each request that gave no page did not."""
        return map(Failure.model_validate, self._read("failed"))

    def wait(self, timeout: float | None = None) -> Finished:
        """The crawl's totals, once it has finished. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        while not self._has_ended(0.1):
            if timeout is not None and time.monotonic() > started + timeout:
                raise TimeoutError(f"The crawl {self.crawlid} has not finished in {timeout:g} s.")
        assert self._watch.finished
        self._explain_if_empty()
        return self._watch.finished

    def _has_ended(self, wait: float) -> bool:
        if not (self._watch.finished or self._watch.error):
            self._session.run(self._session.tracker.check, self._watch, wait)
        if self._watch.error:
            raise self._watch.error
        return self._watch.finished is not None

    def _explain_if_empty(self) -> None:
        """Log once why a finished crawl gave nothing."""
        ended = self._watch.finished
        if self._is_explained or not ended or ended.pages or ended.items:
            return
        self._is_explained = True
        if ended.failed or ended.skipped:
            counts = f"{ended.failed:,} failed, {ended.skipped:,} skipped"
            example = printable(self._a_failure())[:500]
            log.warning("The crawl %s gave no page (%s). %s", self.crawlid, counts, example)

    def _a_failure(self) -> str:
        if "failed" in self._starts:
            with suppress(LonglineError):
                for failure in self.failures():
                    return ": ".join(filter(None, (failure.reason, failure.url, failure.detail)))
        return "`longline status --why` lists recent failures."

    def info(self) -> Info:
        return Info(**self._ask("info"))

    def pause(self) -> None:
        self._ask("pause")

    def resume(self) -> None:
        self._ask("resume")

    def stop(self) -> int:
        """Returns how many queued requests were dropped."""
        return int(self._ask("stop")["total_purged"])

    def retry(self, *, patience: float | None = None) -> "Retried":
        """Queue the retryable URLs again. `wait` and iteration then go on to the crawl's new end.

        An iteration still starts at the first result. The handle in `Retried` gives only new ones.
        """
        retried = self._retry(patience=patience)
        for again in retried.crawls:
            self._session, self._watch = again._session, again._watch
            self._ends, self._is_explained = {}, False
        return retried

    def _read(self, stream: str) -> Iterator[dict[str, Any]]:
        settings, timeout = self._session.settings, self._session.timeout
        if stream not in self._starts:
            raise LonglineError("Without Kafka, results are in the Redis list of REDIS_ITEMS_KEY.")
        seen: set[bytes] = set()
        start, stalled = self._starts[stream], 0.0
        options = {"fetch_max_wait_ms": 100, **ANY_RECORD}
        with (
            reaching_kafka(settings),
            closing(TopicTail(settings, start.name, timeout, **options)) as tail,
            closing(PartsReader(settings, timeout)) as parts_reader,
        ):
            tail.follow(start)
            end = None
            while True:
                if not self._ends and self._has_ended(0):
                    ends = tail.ends_of(*(place.name for place in self._starts.values()))
                    self._ends = dict(zip(self._starts, ends, strict=True))
                if end is not self._ends.get(stream) and (end := self._ends.get(stream)):
                    tail.stop_at(end)
                if end and tail.is_at_end():
                    break
                started = time.monotonic()
                records = tail.poll(0.05)
                waited = time.monotonic() - started
                stalled = stalled + waited if self._ends and not records else 0
                if stalled > timeout:
                    raise Unreachable(f"Kafka has not given the last results in {timeout:g} s.")
                for record in records:
                    message = object_in(record.value)
                    ids = message.get("appid"), message.get("crawlid")
                    # The key is the `record_id`, even if an item has its own field of that name.
                    if ids == (self.appid, self.crawlid) and record.key not in seen:
                        seen.add(record.key)
                        yield _whole(message, parts_reader)
            if tail.topic_id != start.id:
                self._check_count(stream, len(seen))

    def _check_count(self, stream: str, count: int) -> None:
        """Raise unless all of the crawl's records were read, though their topic was deleted."""
        totals = self._watch.finished
        assert totals
        total = totals.items if stream == "crawled" else totals.failed + totals.skipped
        if count < total:
            raise LonglineError(
                f"The topic {self._starts[stream].name} was deleted after the crawl "
                f"{self.crawlid} began, and only {count:,} of its {total:,} records were read. "
                "Crawl again with a new crawlid."
            )


def _whole(message: dict[str, Any], reader: PartsReader) -> dict[str, Any]:
    if parts := parts_of(message):
        try:
            return object_in(reader.whole(parts))
        except PartsMissing as why:
            name = printable(str(message.get("url") or message.get("record_id")))
            log.warning("The record of %s stays truncated: %s.", name, why)
    return message


@dataclass(frozen=True)
class Retried:
    """What a `retry` did."""

    queued: int
    """How many URLs will be fetched again."""
    forgotten: int
    """How many retryable URLs the cluster no longer has. Only a new crawl gets these."""
    crawls: list[Crawl]
    """One for each spider whose crawl will finish again. Its results start at the retry."""
