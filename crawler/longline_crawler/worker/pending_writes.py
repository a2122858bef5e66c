"""A lease's children and records, from their making until they are safely stored."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

import structlog

from longline_crawler.worker.context import WorkerContext
from longline_shared.frontier.admission import AdmitBatch
from longline_shared.frontier.entries import AdmitResult, Group, Profile, split_payload
from longline_shared.frontier.leases import Permit, Places
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.intake.overflow import overflow
from longline_shared.protocol.messages import Failure
from longline_shared.protocol.places import as_bytes
from longline_shared.protocol.records import Record, failure_record
from longline_shared.sinks import RecordTooLarge, Refused
from longline_shared.urls import FINGERPRINT_SIZE, domain_of

log = structlog.get_logger(__name__)

_TURNED_AWAY = AdmitResult.TURNED_AWAY.value

Reporter = Callable[[str, str, str | None], None]
"""Writes a failure record, given its reason, its detail and the part of the output that failed."""


class PendingWrites:
    """What one lease has sent to the frontier and the sink, and what it has counted."""

    def __init__(self, context: WorkerContext, permit: Permit, request_id: bytes) -> None:
        self._context, self._permit, self._request_id = context, permit, request_id
        self.counts: dict[str, int] = {}
        """For `Outcome.counts`."""
        self.places: Places = []
        self.overflow_offset = self._filtered = 0
        self.has_lost_page = False
        """The sink has refused the request's own page."""
        self.has_left_out = False
        """Some child that was to be remembered did not get into the frontier."""
        self.is_abandoned = False
        self._admitted_at: dict[ShardClient, int] = {}
        """How many outages each shard had had when it first confirmed children."""
        self._batches: dict[int, AdmitBatch] = {}
        self._admits: list[tuple[AdmitBatch, asyncio.Future[list[bytes]]]] = []
        self._deliveries: list[tuple[Record, asyncio.Future[int]]] = []
        self.journal_entry: asyncio.Future[None] | None = None
        """Done once its job's journal has its latest item."""

    def abandon(self) -> None:
        """Write nothing more: what follows would be wrong, and the request runs again."""
        self.is_abandoned = True

    def count(self, counter: str, amount: int = 1) -> None:
        if amount:
            self.counts[counter] = self.counts.get(counter, 0) + amount

    def count_duplicate(self, url: str) -> None:
        self.count("duplicates")
        if self._context.logs_duplicates:
            logging.getLogger("scrapy.dupefilters").debug("Filtered duplicate request: %s", url)

    def add_child(self, profile: Profile, origin: str, payload: bytes, once: bytes | None) -> None:
        """Children are sent at the loop's next turn, so that a callback's go together."""
        if self.is_abandoned:
            return
        if not self._batches:
            asyncio.get_running_loop().call_soon(self._send_children)
        shard = self._context.store.shard_of(domain_of(origin))
        if (batch := self._batches.get(shard)) is None:
            batch = self._batches[shard] = AdmitBatch()
        group = batch.add(profile, origin, payload, once)
        # A lease that has been continued is not run again, which would lose what it has found.
        if profile.continues and shard == self._permit.shard and not profile.remembered:
            group.parent = self._permit.token
        if batch.is_full:
            self._send_children()

    def _send_children(self) -> None:
        for shard, batch in self._batches.items():
            shard_client = self._context.shard_clients[shard]
            results = shard_client.admit(batch)
            results.add_done_callback(partial(self._note_admitted, shard_client))
            self._admits.append((batch, results))
        self._batches = {}

    def _note_admitted(self, shard_client: ShardClient, _: object) -> None:
        self._admitted_at.setdefault(shard_client, shard_client.outages)

    @property
    def are_children_safe(self) -> bool:
        """False if Redis may have lost them, so that the request must run again."""
        admits = self._admitted_at.items()
        return not self.is_abandoned and all(client.outages == before for client, before in admits)

    @property
    def unconfirmed_bytes(self) -> int:
        return sum([len(record.value) for record, _ in self._deliveries])

    def publish(self, record: Record) -> None:
        self._send(record)
        self.count("items")

    def publish_failure(self, failure: Failure) -> None:
        self._context.process.note_failure(failure)
        self._send(failure_record(failure))
        self.count(failure.outcome)

    def _send(self, record: Record) -> None:
        if not self.is_abandoned:
            self._deliveries.append((record, self._context.sink.send(record)))

    async def settle(self, report: Reporter) -> None:
        """Wait until the children so far are in the frontier, and the records in the sink."""
        self._send_children()
        while self._admits or self._deliveries:
            admits, self._admits = self._admits, []
            for batch, results in admits:
                await self._read_results(batch.groups, await results, report)
            deliveries, self._deliveries = self._deliveries, []
            for record, delivery in deliveries:
                try:
                    if place := await delivery:
                        self.places.append((record.stream, as_bytes(place)))
                except Refused as refusal:
                    self._report_refusal(record, refusal, report)
        if self._context.events and (new := self.counts.get("duplicates", 0) - self._filtered):
            self._filtered += new
            self._context.events.note_filtered(new)
        if self.journal_entry:
            await asyncio.shield(self.journal_entry)

    async def _read_results(
        self, groups: list[Group], results: list[bytes], report: Reporter
    ) -> None:
        left_out, no_room = [], AdmitResult.NO_ROOM.value
        for group, letters in zip(groups, results, strict=True):
            if self._context.events:
                self._context.events.note_answer(group, letters)
            if group.profile.remembered and (no_room in letters or _TURNED_AWAY in letters):
                self.has_left_out = True
            if no_room in letters:
                left_out.append(group.select([i for i, r in enumerate(letters) if r == no_room]))
            if AdmitResult.DUPLICATE in letters:
                self._note_duplicates(group, letters, report)
        if left_out:
            context = self._context
            result = await overflow(context.process, context.sink, left_out, self._request_id)
            self.count("failed", result.failed.total())
            self.count("spilled", result.overflowed.total())
            self.overflow_offset = max(self.overflow_offset, result.offset)
        if self.are_children_safe:
            for group, letters in zip(groups, results, strict=True):
                # A request that only overflowed is not safe until this lease has been acknowledged.
                if group.profile.filtered and _TURNED_AWAY not in letters:
                    pairs = zip(group.payloads, letters, strict=True)
                    known = [payload[:FINGERPRINT_SIZE] for payload, r in pairs if r != no_room]
                    self._context.seen.add(group.profile, known)

    def _note_duplicates(self, group: Group, letters: bytes, report: Reporter) -> None:
        if not (group.profile.continues or self._context.logs_duplicates):
            return self.count("duplicates", letters.count(AdmitResult.DUPLICATE))
        for payload, letter in zip(group.payloads, letters, strict=True):
            if letter == AdmitResult.DUPLICATE:
                url, _ = split_payload(group.origin, group.profile.kind, payload)
                self.count_duplicate(url)
                if group.profile.continues and not group.profile.remembered:
                    report("duplicate", f"it redirects to {url}, which the crawl already has", None)
        return None

    def _report_refusal(self, record: Record, refusal: Refused, report: Reporter) -> None:
        if record.stream == "failed":
            log.error("failure_record_refused", record_id=record.key, why=str(refusal))
            return self._context.process.count("records_refused")
        self.count("items", -1)
        part = str(record.key).partition("-")[2] or None
        is_too_large = isinstance(refusal, RecordTooLarge)
        self._context.process.count("records_refused")
        self.has_lost_page |= not part
        return report("too_large" if is_too_large else "refused", str(refusal), part)
