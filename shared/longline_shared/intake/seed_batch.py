"""Writing the seeds of consecutive crawl commands to the frontier together."""

import asyncio
from collections import defaultdict

import structlog
from redis import exceptions

from longline_shared.errors import IDS, Rejected
from longline_shared.frontier import admission, cursors, runs
from longline_shared.frontier.admission import AdmitBatch, Span
from longline_shared.frontier.cursors import Cursor, Opening, Seeded
from longline_shared.frontier.entries import (
    NO_ORIGIN,
    TAG_SIZE,
    Kind,
    Profile,
    job_queue,
    spider_key,
)
from longline_shared.intake.overflow import overflow
from longline_shared.protocol import records
from longline_shared.protocol.commands import MAX_WEBHOOKS, CrawlCommand, CrawlKey
from longline_shared.protocol.display import for_display
from longline_shared.protocol.parsing import Seeds, stored_options
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import FINGERPRINT_SIZE, digest, domain_of, fingerprint

log = structlog.get_logger(__name__)

_SEEDS_PER_POSITION = 1 << 16
_MAX_SEEDS = 20_000
_IDS = set(IDS)
_LATE_CAP = (
    "a crawl with these ids is under way, and a new cap could drop what it has queued. Use another "
    "crawlid, leave the cap out, or wait until the crawl has finished"
)

_Placed = tuple[int, Profile, str, bytes]
"""A seed's position, profile, origin and payload."""


def _caps_of(given: CrawlCommand | Opening) -> list[str]:
    return [name for name in ("max_pages", "domain_max_pages") if getattr(given, name)]


class SeedBatch:
    """Consecutive commands that are not actions. `flush` applies them and empties the batch.

    Unless it `takes_late_caps`, it rejects a command that would cap a crawl that is under way.
    """

    def __init__(
        self, process: ServiceProcess, sink: Sink, cursor: Cursor, *, takes_late_caps: bool = False
    ) -> None:
        self._process, self._sink, self._store = process, sink, process.store
        self.cursor = cursor
        self._takes_late_caps = takes_late_caps
        self._outages = 0
        self._clear()

    def _clear(self) -> None:
        self._commands: list[tuple[int, Seeds, int]] = []
        """Each with its position before it, and the index of its opening after it."""
        self._openings: list[Opening] = []
        self._latest: dict[CrawlKey, int] = {}
        self._replies: dict[int, Record] = {}
        self._size = self._refused = 0
        self._last: int | None = None

    @property
    def is_full(self) -> bool:
        return self._size >= _MAX_SEEDS or len(self._openings) >= runs.CHUNK

    def add(self, position: int, seeds: Seeds) -> None:
        command = seeds.command
        if self._commands and self._commands[-1][1].command is command:
            index = self._commands[-1][2]
        else:
            index = self._opening_for(position, seeds)
            self._merge(self._openings[index], command)
        if (opening := self._openings[index]).refusable:
            opening.refusable = opening.refusable[0], position
        self._commands.append((position, seeds, index))
        self._size += len(seeds.seeds)
        self._last = position
        if command.uuid:
            ids = command.model_dump(include=_IDS)
            accepted = {"action": "accepted", **ids, "seeds": len(seeds.seeds)}
            self.reply(position, records.reply_record(accepted))

    def _opening_for(self, position: int, seeds: Seeds) -> int:
        """A crawl's commands share one while they give the same caps, and so have one fate."""
        key, caps = seeds.command.key, _caps_of(seeds.command)
        index = self._latest.get(key)
        if index is None or _caps_of(self._openings[index]) != caps:
            index = self._latest[key] = len(self._openings)
            refusable = (position, position) if caps and not self._takes_late_caps else None
            self._openings.append(Opening(*key, command=for_display(seeds), refusable=refusable))
        return index

    def _merge(self, opening: Opening, command: CrawlCommand) -> None:
        opening.expires = command.expires * 1000 or opening.expires
        opening.max_pages = opening.max_pages or command.max_pages or 0
        opening.domain_max_pages = opening.domain_max_pages or command.domain_max_pages or 0
        if command.patience is not None:
            opening.patience = command.patience * 1000
        if command.webhook:
            others = [url for url in opening.webhooks if url != command.webhook]
            opening.webhooks = [*others, command.webhook][-MAX_WEBHOOKS:]
        if command.args is not None and not opening.job:
            opening.job = {
                "options": stored_options(command),
                "spider": spider_key(command.spiderid),
                "spread": command.spread,
                "remembers": self._dedupe_timeout(command) == 0,
            }

    def reply(self, position: int, record: Record) -> None:
        self._replies[position] = record
        self._last = max(position, self._last or 0)

    def reject(self, position: int, error: Rejected) -> None:
        log.warning("command_rejected", position=position, error=str(error), **error.ids)
        self._process.count("commands_rejected")
        self.reply(position, records.reply_record(error.reply))

    async def flush(self) -> None:
        if self._last is None:
            return
        self._outages = self._store.outages
        seeded_runs = await self._seed() if self._commands else {}
        sent = [self._sink.send(self._replies[position]) for position in sorted(self._replies)]
        # A reply that the broker refuses must not hold up the commands behind it.
        await asyncio.gather(*sent, return_exceptions=True)
        self._check_for_outage()
        self.cursor = await cursors.finish_seeding(
            self._store, self.cursor, self._last + 1, seeded_runs.values()
        )
        applied = len(self._commands) - self._refused
        self._process.count("commands", "ScraperHandler", amount=applied)
        if self._refused:
            await cursors.forget_refusals(self._store, self.cursor)
        self._clear()

    def _check_for_outage(self) -> None:
        """Redis may have lost the seeds so far, and only another task have heard of it."""
        if self._store.outages != self._outages:
            raise exceptions.ConnectionError("Redis was away while seeds were being written")

    async def _seed(self) -> dict[str, Seeded]:
        now, opened = await cursors.open_or_refuse(self._store, self.cursor, self._openings)
        seeded_runs = {run.id: Seeded(run.id, run.version) for run in opened if run}
        tag_base = int.from_bytes(digest(self.cursor.epoch_source.encode(), TAG_SIZE)) >> 1
        by_shard: dict[int, list[_Placed]] = defaultdict(list)
        profile, profiled = None, None
        for position, (command, seeds), index in self._commands:
            if not (found := opened[index]):
                self._refused += 1
                error = f"{', '.join(_caps_of(command))}: {_LATE_CAP}"
                self.reject(position, Rejected(error, command.model_dump(include=_IDS)))
                continue
            run, body = seeded_runs[found.id], command.body.encode()
            run.more, run.seeds = command.more, run.seeds + len(seeds)
            for place, (url, options) in enumerate(seeds, position * _SEEDS_PER_POSITION):
                if not profile or profile.options is not options or profiled is not command:
                    profile, profiled = self._profile(command, run.id, options, now), command
                tag = (tag_base + place).to_bytes(TAG_SIZE)
                if url is None:
                    start = profile._replace(kind=Kind.START, tracked=False, filtered=False)
                    seed = (place, start, NO_ORIGIN, bytes(FINGERPRINT_SIZE) + tag)
                    by_shard[self._store.shard_of(NO_ORIGIN)].append(seed)
                else:
                    payload = fingerprint(url, command.method, body) + tag + url.path.encode()
                    shard = self._store.shard_of(domain_of(url.origin))
                    by_shard[shard].append((place, profile, url.origin, payload))
        for shard, placed in by_shard.items():
            await self._admit(shard, placed)
        return seeded_runs

    def _dedupe_timeout(self, command: CrawlCommand) -> float:
        given = command.dedupe_timeout
        return self._process.settings.dupefilter_timeout if given is None else given

    def _profile(self, command: CrawlCommand, run: str, options: bytes, now: int) -> Profile:
        settings = self._process.settings
        return Profile(
            run,
            command.spiderid if command.args is None else job_queue(command.spiderid, run),
            command.priority,
            options,
            now,
            Kind.SEED,
            self._dedupe_timeout(command),
            filtered=not command.dont_filter,
            front=settings.queue_order == "lifo",
            limited=bool(command.maxdepth) and command.method == "GET",
        )

    async def _admit(self, shard: int, seeds: list[_Placed]) -> None:
        start = 0
        while start < len(seeds):
            batch, end = AdmitBatch(), start
            while end < len(seeds) and not batch.is_full:
                batch.add(*seeds[end][1:])
                end += 1
            span = Span(self.cursor.epoch_source, seeds[start][0], seeds[end - 1][0])
            done, is_full = await admission.admit_once(self._store, shard, span, batch.groups)
            if done is not None:
                seeds, start = [seed for seed in seeds if seed[0] > done], 0
                continue
            if is_full:
                await self._overflow(shard, span, batch)
            start = end

    async def _overflow(self, shard: int, span: Span, batch: AdmitBatch) -> None:
        for group in batch.groups:
            # A crash can write them to the topic twice.
            group.once = [digest(payload) for payload in group.payloads]
        result = await overflow(self._process, self._sink, batch.groups, b"")
        self._check_for_outage()
        await admission.record_overflow(self._store, shard, span, result)
