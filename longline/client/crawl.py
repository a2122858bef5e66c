"""A crawl that a client has started."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from longline.client.replies import ReplyTracker, Watch, log
from longline.client.topics import KafkaChannel, Offsets, Reader, object_in
from longline_shared.errors import LonglineError, Unreachable
from longline_shared.protocol.messages import Failure, Finished, Info, Page

if TYPE_CHECKING:
    from longline.client.client import Client


class Crawl:
    """Results stay in Kafka: each iteration starts at the crawl's first, whenever it begins, and
    ends once the crawl has finished and its last has been read. Leaving one stops nothing.
    """

    def __init__(
        self, client: "Client", exchange: ReplyTracker, watch: Watch, starts: dict[str, Offsets]
    ) -> None:
        self._client, self._exchange, self._watch, self._starts = client, exchange, watch, starts
        self._ends: dict[str, Offsets] = {}
        self._is_explained = False
        self.appid = watch.ids["appid"]
        self.crawlid = watch.ids["crawlid"]
        self.spiderid = watch.ids["spiderid"]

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
        """Any spider's records as they were published, each once."""
        yield from self._read("crawled")
        self._explain_if_empty()

    def failures(self) -> Iterator[Failure]:
        """Why each request that gave no page did not."""
        return map(Failure.model_validate, self._read("failed"))

    def wait(self, timeout: float | None = None) -> Finished:
        """The crawl's totals, once it has finished. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        while not self._exchange.has_ended(self._watch):
            if timeout is not None and time.monotonic() > started + timeout:
                raise TimeoutError(f"The crawl {self.crawlid} has not finished in {timeout:g} s.")
        assert self._watch.finished
        self._explain_if_empty()
        return self._watch.finished

    def _explain_if_empty(self) -> None:
        """Log once why a finished crawl gave nothing."""
        ended = self._watch.finished
        if self._is_explained or not ended or ended.pages or ended.items:
            return
        self._is_explained = True
        if ended.failed or ended.skipped:
            counts = f"{ended.failed:,} failed, {ended.skipped:,} skipped"
            example = "".join(filter(str.isprintable, self._a_failure()))[:500]
            log.warning("The crawl %s gave no page (%s). %s", self.crawlid, counts, example)

    def _a_failure(self) -> str:
        if "failed" in self._starts:
            with suppress(Unreachable):
                for failure in self.failures():
                    return f"{failure.reason}: {failure.url}: {failure.detail}"
        return "`longline status --why` lists recent failures."

    def info(self) -> Info:
        return self._client.info(self.crawlid, spiderid=self.spiderid)

    def pause(self) -> None:
        self._client.pause(self.crawlid, spiderid=self.spiderid)

    def resume(self) -> None:
        self._client.resume(self.crawlid, spiderid=self.spiderid)

    def stop(self) -> int:
        """Returns how many queued requests were dropped."""
        return self._client.stop(self.crawlid, spiderid=self.spiderid)

    def _read(self, stream: str) -> Iterator[dict[str, Any]]:
        channel, timeout = self._exchange.channel, self._client.timeout
        if not isinstance(channel, KafkaChannel):
            raise LonglineError("Without Kafka, results are in the Redis list of REDIS_ITEMS_KEY.")
        seen: set[bytes] = set()
        stalled = 0.0
        with closing(Reader(self._client.settings, timeout)) as reader:
            reader.start_at(self._starts[stream])
            while not (stream in self._ends and reader.has_reached(self._ends[stream])):
                if not self._ends and self._exchange.has_ended(self._watch, 0):
                    self._ends = {name: reader.ends(list(o)) for name, o in self._starts.items()}
                    continue
                started = time.monotonic()
                records = reader.poll(0.05)
                waited = time.monotonic() - started
                self._exchange.waited(self._watch, waited)
                stalled = stalled + waited if self._ends and not records else 0
                if stalled > timeout:
                    raise Unreachable(f"Kafka has not given the last results in {timeout:g} s.")
                for record in records:
                    message = object_in(record.value)
                    ids = message.get("appid"), message.get("crawlid")
                    # The key is the `record_id`, even if an item has its own field of that name.
                    if ids == (self.appid, self.crawlid) and record.key not in seen:
                        seen.add(record.key)
                        yield message
