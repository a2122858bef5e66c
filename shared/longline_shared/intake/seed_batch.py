"""Writing the seeds of consecutive crawl commands to the frontier together."""

import asyncio
from collections import defaultdict

import structlog
from pydantic_core import to_json
from redis import exceptions

from longline_shared.errors import IDS, Rejected
from longline_shared.frontier import admission, cursors, memory, runs
from longline_shared.frontier.admission import AdmitBatch, Span
from longline_shared.frontier.cursors import Cursor, Seeded
from longline_shared.frontier.entries import (
    NO_ORIGIN,
    TAG_SIZE,
    Kind,
    Profile,
    job_queue,
)
from longline_shared.frontier.runs import Run
from longline_shared.intake.openings import Openings, dedupe_timeout, explain
from longline_shared.intake.overflow import overflow
from longline_shared.protocol import records
from longline_shared.protocol.commands import CrawlCommand
from longline_shared.protocol.parsing import Seeds
from longline_shared.protocol.records import Record
from longline_shared.protocol.tracking import notice_of
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import FINGERPRINT_SIZE, digest, domain_of, fingerprint

log = structlog.get_logger(__name__)

_SEEDS_PER_POSITION = 1 << 16
_MAX_SEEDS = 20_000
_BYTES_A_SEED = 100
_IDS = set(IDS)

_Placed = tuple[int, Profile, str, bytes]
"""A seed's position, profile, origin and payload."""


class SeedBatch:
    """Consecutive commands that are not actions. `flush` applies them and empties the batch.

    Unless it `takes_late_caps`, it rejects a command that would cap a crawl that is under way.
    `turn_of` is the id of the schedule that repeats its commands, if one does.
    """

    def __init__(
        self,
        process: ServiceProcess,
        sink: Sink,
        cursor: Cursor,
        *,
        takes_late_caps: bool = False,
        turn_of: str | None = None,
    ) -> None:
        self._process, self._sink, self._store = process, sink, process.store
        self.cursor = cursor
        self._takes_late_caps, self._turn_of = takes_late_caps, turn_of
        self._outages = 0
        self._clear()

    def _clear(self) -> None:
        self._commands: list[tuple[int, Seeds, int]] = []
        """Each with its position before it, and the index of its opening after it."""
        self._openings = Openings(
            self._process.settings, takes_late_caps=self._takes_late_caps, turn_of=self._turn_of
        )
        self._replies: dict[int, Record] = {}
        self._size = self._refused = 0
        self._last: int | None = None

    @property
    def is_full(self) -> bool:
        return self._size >= _MAX_SEEDS or len(self._openings.all) >= runs.CHUNK

    def add(self, position: int, seeds: Seeds, text: bytes = b"") -> None:
        """`text` is the command as it came, which a schedule keeps."""
        self._commands.append((position, seeds, self._openings.add(position, seeds, text)))
        self._size += len(seeds.seeds)
        if seeds.command.schedule:
            self._size += len(text) // _BYTES_A_SEED
        self._last = position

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
        if self._openings.has_schedules:
            self._openings.set_first_turns((await runs.read_runs(self._store, [])).now)
        now, opened = await cursors.open_or_refuse(self._store, self.cursor, self._openings.all)
        seeded_runs = {r.id: Seeded(r.id, r.version) for r in opened if isinstance(r, Run)}
        tag_base = int.from_bytes(digest(self.cursor.epoch_source.encode(), TAG_SIZE)) >> 1
        by_shard: dict[int, list[_Placed]] = defaultdict(list)
        recalls: dict[str, tuple[Profile, dict[str, bytes]]] = {}
        profile, profiled, given = None, None, None
        for position, (command, seeds), index in self._commands:
            if isinstance(run := opened[index], str):
                self._refused += 1
                ids = command.model_dump(include=_IDS)
                self.reject(position, Rejected(explain(run, command), ids))
                continue
            if command.uuid:
                self._accept(position, command, run, len(seeds))
            seeded, body = seeded_runs[run.id], command.body.encode()
            seeded.more, seeded.seeds = command.more, seeded.seeds + len(seeds)
            has_known_links = run.memory and (command.maxdepth or command.sitemaps)
            for place, (url, options) in enumerate(seeds, position * _SEEDS_PER_POSITION):
                if not profile or given is not options or profiled is not command:
                    profile = self._profile(command, run, options, now)
                    profiled, given = command, options
                tag = (tag_base + place).to_bytes(TAG_SIZE)
                if url is None:
                    start = profile._replace(kind=Kind.START, tracked=False, filtered=False)
                    seed = (place, start, NO_ORIGIN, bytes(FINGERPRINT_SIZE) + tag)
                    by_shard[self._store.shard_of(NO_ORIGIN)].append(seed)
                    continue
                payload = fingerprint(url, command.method, body) + tag + url.path.encode()
                shard = self._store.shard_of(domain_of(url.origin))
                by_shard[shard].append((place, profile, url.origin, payload))
                if has_known_links and run.tracked_since != run.number:
                    recalls.setdefault(run.id, (profile, {}))[1][str(url)] = profile.options
        for shard, placed in by_shard.items():
            await self._admit(shard, placed)
        # After the seeds, which must not be taken for duplicates of the URLs that are recalled.
        for like, own_seeds in recalls.values():
            await memory.plan_recalls(self._store, self.cursor, like, own_seeds)
        return seeded_runs

    def _accept(self, position: int, command: CrawlCommand, run: Run, seeds: int) -> None:
        accepted = {"action": "accepted", **command.model_dump(include=_IDS), "seeds": seeds}
        serial = {"run": run.number, "notice": notice_of(run.differs)}
        self.reply(
            position, records.reply_record(accepted | {k: v for k, v in serial.items() if v})
        )

    def _profile(self, command: CrawlCommand, run: Run, options: bytes, now: int) -> Profile:
        settings = self._process.settings
        if run.number:
            own = {"run": run.number} | (
                {"memory": run.memory, "epoch": run.epoch} if run.memory else {}
            )
            options = options[:-1] + b"," + to_json(own)[1:]
        return Profile(
            run.id,
            command.spiderid if command.args is None else job_queue(command.spiderid, run.id),
            command.priority,
            options,
            now,
            Kind.SEED,
            dedupe_timeout(command, settings),
            filtered=not command.dont_filter,
            front=settings.queue_order == "lifo",
            limited=bool(command.maxdepth) and command.method == "GET",
            remembered=command.track,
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
