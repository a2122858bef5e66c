"""One lease in a worker: the request that it stands for, and the parts that follow its course."""

from contextvars import ContextVar

from scrapy import Request
from scrapy.http import Response, TextResponse

from longline_crawler.byte_budget import MODEST, RECORD_WEIGHT, Share, Stage
from longline_crawler.download.lease_fetch import LeaseFetch
from longline_crawler.requests import detours
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.requests.own_meta import MANNER
from longline_crawler.tracking.page_check import PageCheck
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.ending import Ending
from longline_crawler.worker.pending_writes import PendingWrites
from longline_crawler.worker.progress import Progress
from longline_shared.frontier.entries import (
    Entry,
    Kind,
    id_of,
    id_on_retry,
    request_payload,
    split_payload,
)
from longline_shared.frontier.leases import Again, CheckResult, Lease, Outcome
from longline_shared.protocol import records
from longline_shared.protocol.messages import SKIPPED_REASONS
from longline_shared.urls import FINGERPRINT_SIZE, digest

current_lease: ContextVar["LeaseState | None"] = ContextVar("current_lease", default=None)
"""Set in a lease's task, so callbacks, middlewares and pipelines all run under it."""

output_number: ContextVar[int] = ContextVar("output_number", default=0)
"""Which of a callback's outputs a pipeline is working on."""

_WEIGHT, _TEXT_WEIGHT = 1 + RECORD_WEIGHT, 10
"""What a body costs beside its record. Decoded and escaped, a text can be three times as long."""
_KNOWN_FROM_FIRST_VISIT = SKIPPED_REASONS | {"http_status"}
_ON_REVISIT = "(on fetching it again for its links, after it was found by a shorter path)"


class LeaseState:
    """A lease, decoded. No other class sets its attributes: each of its parts has its own methods.

    `fetch` belongs to the downloader, `jars` to the cookies middleware, and `check` to the spider.
    """

    def __init__(
        self, context: WorkerContext, lease: Lease, entry: Entry, options: CrawlOptions
    ) -> None:
        """Raises ValueError if the entry cannot be read."""
        self.context, self.lease, self.entry, self.options = context, lease, entry, options
        self.id = id_of(lease.run, entry.kind, entry.seed_time, entry.payload)
        self.url, self.packed = split_payload(lease.origin, entry.kind, entry.payload)
        self.seed_url = options.seed_url or self.url
        self.is_start = entry.kind is Kind.START
        self.request: Request | None = None
        self.continuation: Request | None = None
        """The redirect or retry that the download gave."""
        self.is_over = False
        """It has left Scrapy, and only waits for its writes."""
        self._outputs = 0
        self._codec: RequestCodec | None = None
        self.progress = Progress()
        self.share = Share(context.budget, lease.run)
        self.ending = Ending()
        self.writes = PendingWrites(context, lease.permit, self.id)
        self.fetch = LeaseFetch(lease.permit)
        self.jars: dict[str, bytes] = {}
        known = None if self.is_start else lease.known
        self.check = known and PageCheck(known, entry, options, self.url)
        self._failed_fetches: tuple[str, ...] = ()

    @property
    def has_links(self) -> bool:
        """Whether links may be followed from its page."""
        limit, spider = self.options.command.maxdepth, self.context.spider
        if spider == "wandering" or (limit is None and spider != "link"):
            return True
        return self.entry.depth < (limit or 0)

    def is_leased(self, request: Request, origin: str) -> bool:
        """Whether this is the fetch that the lease was given for."""
        return request is self.request and origin == self.lease.origin

    def rebuild_request(self, codec: RequestCodec) -> None:
        self._codec = codec
        self.request = codec.rebuild(self.entry, self.options, self.url, self.packed)
        if self.check and self.request.callback:  # A sitemap, which is no page.
            self.check = None
        elif self.check:
            self.check.add_condition(self.request)

    def continue_with(self, result: Request) -> Request:
        """Returns what is to be queued for the redirect or retry that the download gave."""
        assert self.request and self._codec
        if self.check:
            self.check.drop_condition(result)
        if result.meta.get("skip_dupefilter_once") and detours.detour_of(result):
            return self.start_over(result, has_recovered=False)
        if detours.begins_detour(self.request, result):
            first = self._codec.rebuild(self.entry, self.options, self.url, self.packed)
            packed = self._codec.pack(first, self.entry, self.options, self.url)
            detours.mark(result, detours.Detour(self.url, packed, self.lease.permit.issued_at))
        self.continuation = result
        return result

    def start_over(self, latest: Request, *, has_recovered: bool) -> Request:
        """Continue with the request whose temporary redirect has led here."""
        detour = detours.detour_of(latest)
        assert self._codec and detour
        first, time = self._codec.unpack(detour.url, detour.packed), self.lease.permit.issued_at
        self.continuation = detours.start_over(first, latest, time, has_recovered=has_recovered)
        return self.continuation

    async def make_room_for(self, response: Response) -> None:
        """Wait until the worker can afford what a callback will make of the body."""
        size = 0 if "body_file" in response.meta else len(response.body)
        is_costly = size > MODEST and isinstance(response, TextResponse)
        with self.progress:
            await self.share.grow(Stage.PROCESSING, size, _TEXT_WEIGHT if is_costly else _WEIGHT)

    def next_output(self) -> int:
        """Number the callback's next request or item, alike on every replay."""
        self._outputs += 1
        self.progress.note()
        return self._outputs

    def is_hung(self) -> bool:
        return not self.is_over and self.progress.has_stalled(
            self.context.settings.callback_timeout
        )

    def report(self, reason: str, detail: str, part: object = None, *, url: str = "") -> None:
        """Write a failure record for the request, or for the `part` of its output that failed."""
        if self.entry.is_revisit and not url:
            if part is None and reason in _KNOWN_FROM_FIRST_VISIT and not self.ending.is_retryable:
                return
            part, detail = f"revisit{self.entry.depth}_{part or ''}", f"{detail} {_ON_REVISIT}"
        meta = self.request.meta if self.request else {}
        record_id = self.id.hex() if part is None else f"{self.id.hex()}-{part}"
        if not url and (url := meta.get("redirect_urls", [self.url])[0]) != self.url:
            detail = f"{detail} (after a redirect to {self.url})"
        attempts = meta.get("retry_times", 0) + self.fetch.was_sent
        self.writes.publish_failure(
            records.failure(record_id, self.options.command, url, reason, detail, attempts)
        )

    def report_fetch(self, url: str, reason: str, detail: str) -> None:
        """The same for a fetch that skipped the queue, once for each URL."""
        if url not in self._failed_fetches:
            self._failed_fetches += (url,)
            self.report(reason, detail, f"f{digest(url.encode()).hex()}", url=url)

    async def settle(self) -> None:
        """Wait until the children so far are in the frontier, and the records in the sink."""
        with self.progress:
            await self.writes.settle(self.report)

    async def finish(self) -> Outcome | None:
        """Settle for the last time. None means that the request must run again."""
        ending, writes = self.ending, self.writes
        if self.entry.is_revisit and ending.is_retryable:
            ending.fail("http_status", f"it answered {ending.status}")
        if ending.failure:
            self.report(*ending.failure)
        self.is_over = True
        self.share.settle_at(RECORD_WEIGHT * writes.unconfirmed_bytes)
        await writes.settle(self.report)
        if not writes.are_children_safe:
            return None
        if self.entry.is_revisit:
            writes.counts.pop("duplicates", None)
        elif not writes.has_lost_page:
            writes.count("pages", int(ending.is_page))
            if status_class := ending.status_class:
                writes.count(status_class)
        outcome = Outcome(token=self.lease.permit.token, seen=ending.seen, counts=writes.counts)
        if writes.places:
            outcome["places"] = writes.places
        if writes.overflow_offset:
            outcome["overflow_offset"] = writes.overflow_offset
        if self.check and (finding := self._finding(self.check)):
            outcome["finding"] = finding
        if ending.is_retryable and self._codec:
            outcome["again"] = self._again(self._codec)
        if self._codec and self._codec.kept:
            self._codec.release(self.packed)
        return outcome

    def _finding(self, check: PageCheck) -> CheckResult | None:
        counts = self.writes.counts
        has_all_links = not (self.writes.has_left_out or counts.get("failed"))
        return check.result(
            is_published=bool(counts.get("items")),
            has_all_links=has_all_links,
            has_failed=bool(self.ending.failure),
        )

    def _again(self, codec: RequestCodec) -> Again:
        """The request as it was leased, with all its retries, and a new id for its records."""
        entry, options = self.entry, self.options
        request = codec.rebuild(entry, options, self.url, self.packed)
        for key in ("retry_times", MANNER):
            request.meta.pop(key, None)
        is_detour = detours.outdate(request)
        packed = codec.pack(request, entry, options, self.url)
        codec.unfinished.discard(packed)
        fingerprint, new_id = entry.payload[:FINGERPRINT_SIZE], id_on_retry(self.id)
        return Again(
            payload=request_payload(fingerprint, new_id, self.url, packed),
            has_links=self.has_links or options.command.sitemaps,
            is_detour=is_detour,
        )
