"""One lease in a worker: what its request has led to, and whether all of that is safely stored."""

import asyncio
import time
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal

import structlog
from scrapy import Request

from longline_crawler.requests.options import CrawlOptions
from longline_crawler.spiders.page_record import shortened
from longline_crawler.worker.context import WorkerContext
from longline_shared.frontier.admission import ADMITTED, DUPLICATE, NO_ROOM, AdmitBatch
from longline_shared.frontier.entries import Entry, Group, Profile, id_of, split_item
from longline_shared.frontier.leases import FAILED, FETCHED, STILL_WAITING, Lease, Outcome, Permit
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.intake.overflow import overflow
from longline_shared.protocol import records
from longline_shared.protocol.records import Record
from longline_shared.sinks import RecordTooLarge, Refused
from longline_shared.urls import FINGERPRINT_SIZE, domain_of

log = structlog.get_logger(__name__)

current_work: ContextVar["Work | None"] = ContextVar("current_work", default=None)
"""Set in a lease's task, so callbacks, middlewares and pipelines all run under it."""

output_number: ContextVar[int] = ContextVar("output_number", default=0)
"""Which of a callback's outputs a pipeline is working on."""


class Work:
    def __init__(
        self, context: WorkerContext, lease: Lease, entry: Entry, options: CrawlOptions
    ) -> None:
        """Raises ValueError if the entry cannot be read."""
        self.context, self.lease, self.entry, self.options = context, lease, entry, options
        self.id = id_of(lease.run, entry.kind, entry.seed_time, entry.item)
        self.url, self.packed = split_item(lease.origin, entry.kind, entry.item)
        self.seed_url = options.seed_url or self.url
        self.request: Request | None = None
        self.permit: Permit | None = lease.permit
        """Until the request has used it."""
        self.jars: dict[str, bytes] = {}
        if lease.permit.charged:
            self.jars[f"{domain_of(lease.origin)} "] = lease.permit.cookies or b""
        self.leased_at = self._progress = time.monotonic()
        self._waits = 0
        self.continuation: Request | None = None
        self.outputs = 0
        self.landed_url: str | None = None
        self.robots: Any = None
        """The origin's robots.txt, if it has rules."""
        self.was_fetched = self.is_page = False
        self.problem: tuple[str, str] | None = None
        """The reason and the detail, if the request gives no page."""
        self.successor: Literal["redirect", "retry"] | None = None
        """What has taken over from the request, and goes on under its id."""
        self.stops_crawl = False
        self.is_over = False
        self.items = self.failed = self.skipped = self.duplicates = 0
        self._spilled = self._spilled_to = 0
        self._admitted_at: dict[ShardClient, int] = {}
        """How many outages each shard had had when it first confirmed children."""
        self._batches: dict[int, AdmitBatch] = {}
        self._admits: list[tuple[AdmitBatch, asyncio.Future[list[bytes]]]] = []
        self._deliveries: list[tuple[str, asyncio.Future[int]]] = []

    def __enter__(self) -> None:
        """Within `with work:` it waits for the cluster or a site, which is not being hung."""
        self._waits += 1

    def __exit__(self, *_: object) -> None:
        self._waits -= 1
        self._progress = time.monotonic()

    def note_progress(self) -> None:
        self._progress = time.monotonic()

    def is_hung(self) -> bool:
        idle = time.monotonic() - self._progress
        return not (self._waits or self.is_over) and idle > self.context.settings.callback_timeout

    def add_child(self, profile: Profile, origin: str, item: bytes, once: bytes | None) -> None:
        """Children are sent at the loop's next turn, so that a callback's go together."""
        if not self._batches:
            asyncio.get_running_loop().call_soon(self._send_children)
        shard = self.context.store.shard_of(domain_of(origin))
        if (batch := self._batches.get(shard)) is None:
            batch = self._batches[shard] = AdmitBatch()
        group = batch.add(profile, origin, item, once)
        if profile.continues and shard == self.lease.permit.shard:
            group.parent = self.lease.permit.token
        if batch.is_full:
            self._send_children()

    def _send_children(self) -> None:
        for shard, batch in self._batches.items():
            shard_client = self.context.shard_clients[shard]
            verdicts = shard_client.admit(batch)
            verdicts.add_done_callback(partial(self._note_admitted, shard_client))
            self._admits.append((batch, verdicts))
        self._batches = {}

    def _note_admitted(self, shard_client: ShardClient, _: object) -> None:
        self._admitted_at.setdefault(shard_client, shard_client.outages)

    def _children_are_safe(self) -> bool:
        return all(
            shard_client.outages == before for shard_client, before in self._admitted_at.items()
        )

    def publish(self, record_id: str, value: bytes) -> None:
        record = Record(
            "crawled", value, record_id, self.options.values["appid"], self.context.spider
        )
        self._deliveries.append((record_id, self.context.sink.send(record)))
        self.items += 1

    def report(self, reason: str, detail: str, *, part: object = None, url: str = "") -> None:
        """Write a failure record for the request, or for the `part` of its output that failed."""
        meta = self.request.meta if self.request else {}
        record_id = self.id.hex() if part is None else f"{self.id.hex()}-{part}"
        if not url and (url := meta.get("redirect_urls", [self.url])[0]) != self.url:
            detail = f"{detail} (after a redirect to {self.url})"
        attempts = meta.get("retry_times", 0) + self.was_fetched
        message = records.failure(record_id, self.options.values, url, reason, detail, attempts)
        self.context.process.note_failure(message)
        self._deliveries.append(("", self.context.sink.send(records.failure_record(message))))
        if message["outcome"] == "skipped":
            self.skipped += 1
        else:
            self.failed += 1

    async def settle(self) -> None:
        """Wait until the children so far are in the frontier, and the records in the sink."""
        self._send_children()
        with self:
            await self._wait_for_writes()

    async def _wait_for_writes(self) -> None:
        while self._admits or self._deliveries:
            admits, self._admits = self._admits, []
            for batch, verdicts in admits:
                await self._read_verdicts(batch.groups, await verdicts)
            deliveries, self._deliveries = self._deliveries, []
            for record_id, delivery in deliveries:
                try:
                    await delivery
                except Refused as refusal:
                    self._redeliver(record_id, refusal)

    async def _read_verdicts(self, groups: list[Group], verdicts: list[bytes]) -> None:
        left_out = []
        for group, letters in zip(groups, verdicts, strict=True):
            if NO_ROOM in letters:
                left_out.append(group.select([i for i, v in enumerate(letters) if v == NO_ROOM]))
            if DUPLICATE in letters:
                self._note_duplicates(group, letters)
        if left_out:
            result = await overflow(self.context.process, self.context.sink, left_out, self.id)
            self.failed += result.failed.total()
            self._spilled += result.spilled.total()
            self._spilled_to = max(self._spilled_to, result.spilled_to)
        if self._children_are_safe():
            for group, letters in zip(groups, verdicts, strict=True):
                # A request that only overflowed is not safe until this lease has been acknowledged.
                if group.profile.filtered:
                    pairs = zip(group.items, letters, strict=True)
                    known = [i[:FINGERPRINT_SIZE] for i, v in pairs if v in (ADMITTED, DUPLICATE)]
                    self.context.confirm(group.profile, known)

    def _note_duplicates(self, group: Group, letters: bytes) -> None:
        self.duplicates += letters.count(DUPLICATE)
        if group.profile.continues:
            target, _ = split_item(group.origin, group.profile.kind, group.items[0])
            self.report("duplicate", f"it redirects to {target}, which the crawl already has")
        elif self.context.on_duplicate:
            for item, letter in zip(group.items, letters, strict=True):
                if letter == DUPLICATE:
                    url, packed = split_item(group.origin, group.profile.kind, item)
                    self.context.on_duplicate(url, packed)

    def _redeliver(self, record_id: str, refusal: Refused) -> None:
        if not record_id:
            log.error("failure_record_refused", url=self.url, why=str(refusal))
            return self.context.process.count("records_refused")
        self.items -= 1
        is_own_page = record_id == self.id.hex()
        too_large = refusal if is_own_page and isinstance(refusal, RecordTooLarge) else None
        if too_large and (smaller := shortened(too_large.record.value, too_large.limit)):
            return self.publish(record_id, smaller)
        self.context.process.count("records_refused")
        self.is_page &= not is_own_page
        reason = "too_large" if isinstance(refusal, RecordTooLarge) else "refused"
        return self.report(reason, str(refusal), part=record_id.partition("-")[2] or None)

    def outcome(self) -> Outcome | None:
        """None if Redis may have lost the children, so that the request must run again."""
        if self._admitted_at and not self._children_are_safe():
            return None
        seen = FAILED if self.problem else STILL_WAITING if self.successor == "retry" else FETCHED
        counts = (self.items, self.failed, self.skipped, self.duplicates)
        token = self.lease.permit.token
        return Outcome(token, int(self.is_page), seen, *counts, self._spilled, self._spilled_to)
