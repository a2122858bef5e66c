"""The stats and signals of Scrapy's scheduler and dupefilter, from what the frontier answers."""

from scrapy import Request, signals
from scrapy.crawler import Crawler

from longline_crawler import internals
from longline_crawler.requests.codec import RequestCodec
from longline_shared.frontier.entries import AdmitResult, Group, Kind, split_payload


class SchedulerEvents:
    """Redis finds a duplicate after `enqueue_request` has returned, so these come later."""

    def __init__(self, crawler: Crawler, codec: RequestCodec) -> None:
        self._crawler, self._stats, self._codec = crawler, crawler.stats, codec
        self.enqueued = 0

    def note_dequeued(self) -> None:
        self._stats.inc_value("scheduler/dequeued")

    def note_filtered(self, count: int) -> None:
        self._stats.inc_value("dupefilter/filtered", count)

    def note_dropped(self, request: Request) -> None:
        internals.send_signal(self._crawler, signals.request_dropped, request=request)

    def note_answer(self, group: Group, letters: bytes) -> None:
        duplicates = letters.count(AdmitResult.DUPLICATE)
        if new := len(letters) - duplicates:
            self.enqueued += new
            self._stats.inc_value("scheduler/enqueued", new)
        if duplicates:
            self._drop(group, letters)

    def _drop(self, group: Group, letters: bytes) -> None:
        is_heard = internals.has_receivers(self._crawler, signals.request_dropped)
        if group.profile.kind is not Kind.REQUEST or not (is_heard or self._codec.kept):
            return
        for payload, letter in zip(group.payloads, letters, strict=True):
            if letter == AdmitResult.DUPLICATE:
                url, packed = split_payload(group.origin, Kind.REQUEST, payload)
                if is_heard:
                    self.note_dropped(self._codec.unpack(url, packed))
                self._codec.release(packed)
