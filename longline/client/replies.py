"""Matching replies to commands, and telling when a crawl has really ended."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from longline.client.watches import Expected, Outstanding, Watch, has_totals_of, is_final, key_of
from longline.inputs.command_spool import encode
from longline.transport.base import Transport, object_in
from longline_shared.errors import LonglineError, Rejected, Unreachable
from longline_shared.frontier.replies import RepliesLost
from longline_shared.kafka.topic_tail import TopicPlace
from longline_shared.protocol.commands import MAX_COMMAND_BYTES, CrawlKey
from longline_shared.protocol.messages import Finished, Info
from longline_shared.service.tasks import Alarm, keeping_cancellation

log = logging.getLogger("longline")

_PROBE_INTERVAL = 15
_CLOSED = ("stopped", "expired")
_SLOWEST_INTAKE = 200_000
"""Bytes a second. A reply may take this much longer behind a long run of commands."""


@dataclass
class _UnansweredRetry:
    """A `retry`, whose reply will say which spiders' crawls finish again."""

    outstanding: Outstanding
    events: list[dict[str, Any]] = field(default_factory=list)
    """With several monitors, a `finished` can overtake that reply."""


def _needs_reply(message: dict[str, Any]) -> bool:
    """Whether it has a numbered run, or is a part of a list that could be rejected by itself."""
    is_part = message.get("more") and message.get("urls")
    return bool(message.get("track") or message.get("schedule") or is_part)


class ReplyTracker:
    """Takes in replies as they come, and keeps those that are expected for however slow a caller.

    A `finished` may be an old one that was slow to be published, so each is checked with an
    `info`, which the cluster applies after our seeds. That of a numbered run is checked with
    `results`, since `info` may describe a later run by then. A silent crawl is asked now and then
    too, so that a cluster that has gone is noticed. Any coroutine may raise Unreachable.
    """

    def __init__(self, transport: Transport, timeout: float) -> None:
        self._transport, self._timeout = transport, timeout
        self._expected: dict[tuple[str, str], deque[Expected]] = {}
        self._watches: dict[CrawlKey, list[Watch]] = {}
        self._probes: dict[str, Watch] = {}
        self._retries: dict[Expected, _UnansweredRetry] = {}
        self._seeding: dict[Expected, Watch] = {}
        self._unsent: list[bytes] = []
        self._receiving: asyncio.Task[None] | None = None
        self._outage: Unreachable | None = None
        self._news, self._starting = Alarm(), asyncio.Lock()
        self._backlog, self._silent_since = 0, time.monotonic()

    async def open(self) -> None:
        with self._transport.explained():
            await self._transport.open()

    async def close(self) -> None:
        if self._receiving:
            self._receiving.cancel()
            await asyncio.wait([self._receiving])
            self._news.ring()
        await self._transport.close()

    async def listen(self, *streams: str) -> dict[str, TopicPlace]:
        """Call this before sending what is waited for. Returns the ends of those result streams."""
        with self._transport.explained():
            async with self._starting:
                if not self._receiving:
                    await self._transport.listen()
                    self._receiving = asyncio.create_task(self._receive())
            return await self._transport.ends(*streams)

    async def send(self, commands: Sequence[bytes], outstanding: Outstanding | None = None) -> None:
        """Send checked commands, adding what they will bring to `outstanding`."""
        messages = [from_json(command) for command in commands]
        if outstanding:
            pairs = zip(commands, messages, strict=True)
            commands = [self._await(command, message, outstanding) for command, message in pairs]
        self._backlog += sum(map(len, commands))
        with self._transport.explained():
            appids = [message["appid"] for message in messages]
            await self._transport.send(list(zip(appids, commands, strict=True)))
        self._silent_since = time.monotonic()

    def _await(self, command: bytes, message: dict[str, Any], outstanding: Outstanding) -> bytes:
        """Returns the command to send, which has a `uuid` if its crawl's watch needs the reply."""
        uuid, watch = message.get("uuid"), None
        if message.get("crawlid") and message.get("action") is None:
            watch = self._watch(key_of(message), outstanding)
            if not uuid and _needs_reply(message):
                named = encode(message | {"uuid": (own := secrets.token_hex(16))})
                if len(named) <= MAX_COMMAND_BYTES:
                    command, uuid = named, own
        if uuid:
            outstanding.replies.append(expected := Expected())
            if not message.get("uuid"):
                outstanding.unasked.add(expected)
            self._expected.setdefault((message["appid"], uuid), deque()).append(expected)
            if message.get("action") == "retry":
                self._retries[expected] = _UnansweredRetry(outstanding)
            elif watch:
                self._seeding[expected] = watch
                watch.unanswered += 1
        return command

    def _watch(self, key: CrawlKey, outstanding: Outstanding) -> Watch:
        if key not in outstanding.watches:
            outstanding.watches[key] = self.watch(key)
        return outstanding.watches[key]

    def watch(self, key: CrawlKey, run: int | None = None) -> Watch:
        self._watches.setdefault(key, []).append(watch := Watch(key, run))
        return watch

    def settle(self, watch: Watch, finished: Finished) -> None:
        watch.finished = finished
        self._forget(watch)

    async def reply(self, expected: Expected) -> dict[str, Any]:
        """Wait for a reply, which may be a rejection."""
        try:
            while not expected.done():
                await self._wait(1, is_owed=True)
        except BaseException:
            self._expected = {k: v for k, v in self._expected.items() if expected not in v}
            self._retries.pop(expected, None)
            if watch := self._seeding.pop(expected, None):
                self._note_answer(watch, {})
            raise
        return expected.result()

    def _forget(self, watch: Watch) -> None:
        if others := [other for other in self._watches.pop(watch.key, []) if other is not watch]:
            self._watches[watch.key] = others

    async def check(self, watch: Watch, wait: float) -> None:
        """Ask after the crawl if that is due, and wait up to `wait` seconds for any news."""
        if not (watch.finished or watch.error):
            if watch.probe is None and time.monotonic() >= watch.next_probe:
                self._probe(watch)
            try:
                await self._wait(wait, is_owed=watch.probe is not None)
            except Unreachable:
                watch.probe, watch.next_probe = None, 0  # The question itself may be lost.
                raise

    def _probe(self, watch: Watch) -> None:
        self._probes.pop(watch.probe or "", None)
        watch.probe = uuid = secrets.token_hex(16)
        self._probes[uuid] = watch
        question: dict[str, Any] = {"action": "info", "max_domains": 1}
        if watch.latest and watch.latest.run:
            question = {"action": "results", "run": watch.run, "stops": []}
        self._unsent.append(encode({**question, "uuid": uuid, **watch.key._asdict()}))

    async def _wait(self, seconds: float, *, is_owed: bool) -> None:
        if self._receiving and self._receiving.cancelled():
            raise LonglineError("The client is closed: another task has closed it.")
        if self._receiving and self._receiving.done():
            self._receiving.result()
        if probes := self._unsent[:1_000]:
            del self._unsent[: len(probes)]
            try:
                await self.send(probes)
            except BaseException:
                self._unsent[:0] = probes
                raise
        silence = time.monotonic() - self._silent_since
        if is_owed and silence > self._timeout + self._backlog / _SLOWEST_INTAKE:
            self._silent_since = time.monotonic()
            raise self._outage or Unreachable(
                f"No reply to a command in {silence:.0f} s. {self._transport.silence}"
            )
        if seconds:
            await self._news.sleep(seconds)

    async def _receive(self) -> None:
        while True:
            try:
                with self._transport.explained(), keeping_cancellation():
                    replies, self._outage = await self._transport.receive(), None
            except RepliesLost as error:
                while self._watches:
                    for watch in self._watches.popitem()[1]:
                        watch.error = error
            except Unreachable as error:
                self._outage = error
                await asyncio.sleep(0.2)
            else:
                for reply in replies:
                    with suppress(ValueError, KeyError):  # Anyone may write to a topic.
                        self._dispatch(object_in(reply.value))
            self._news.ring()

    def _dispatch(self, reply: dict[str, Any]) -> None:
        appid, uuid = str(reply.get("appid")), str(reply.get("uuid"))
        if waiting := self._expected.get((appid, uuid)):
            if retry := self._retries.pop(waiting[0], None):
                for spiderid in reply.get("spiderids", ()):
                    self._watch(key_of(reply)._replace(spiderid=spiderid), retry.outstanding)
                for event in retry.events:
                    self._note_finished(event)
            if seeded := self._seeding.pop(waiting[0], None):
                self._note_answer(seeded, reply)
            waiting.popleft().set_result(reply)
            if not waiting:
                del self._expected[appid, uuid]
            if not self._expected:
                self._backlog = 0
            self._silent_since = time.monotonic()
        elif watch := self._probes.pop(uuid, None):
            self._backlog, self._silent_since = 0, time.monotonic()
            self._judge(watch, reply)
        elif reply.get("action") == "finished":
            self._note_finished(reply)
            for retry in self._retries.values():
                retry.events.append(reply)

    def _note_answer(self, watch: Watch, reply: dict[str, Any]) -> None:
        """The watch is of the run that took its last command."""
        watch.unanswered -= 1
        if reply.get("action") == "accepted":
            self.name_run(watch, reply.get("run"))
            if (notice := reply.get("notice")) and notice != watch.notice:
                watch.notice = notice
                log.warning("The crawl %s: %s", watch.key.crawlid, notice)
        while watch.early and not watch.unanswered:
            self._note_run_finished(watch, watch.early.pop())

    def name_run(self, watch: Watch, run: int | None) -> None:
        """From now on, the ends of other runs mean nothing to the watch."""
        watch.run = run
        if watch.latest and watch.latest.run != run:
            watch.latest = None

    def _note_run_finished(self, watch: Watch, event: Finished) -> None:
        if watch.unanswered:
            watch.early.append(event)
        elif watch.run == event.run and event.reason in _CLOSED:
            self.settle(watch, event)
        elif watch.run in (None, event.run):
            events = filter(None, (watch.latest, event))
            watch.latest = max(events, key=lambda e: (e.started_at, e.finished_at))
            self._probe(watch)

    def _note_finished(self, event: dict[str, Any]) -> None:
        for watch in self._watches.get(key_of(event), []):
            own, new, old = watch.started_at, Finished(**event), watch.latest
            if watch.run or (new.run and own in (None, new.started_at)):
                self._note_run_finished(watch, new)
            elif new.started_at == own and new.reason in _CLOSED:
                self.settle(watch, new)
            elif own in (None, new.started_at):
                events = filter(None, (old, new))
                watch.latest = max(events, key=lambda e: (e.started_at, e.finished_at))
                self._probe(watch)
            elif own and old and old.started_at == own < new.started_at:
                self.settle(watch, old)  # A later run has taken the ids.

    def _judge(self, watch: Watch, reply: dict[str, Any]) -> None:
        watch.probe, watch.next_probe = None, time.monotonic() + _PROBE_INTERVAL
        if watch.finished:
            return None
        if reply.get("action") == "rejected":
            watch.error = Rejected(reply["error"], reply)
            return self._forget(watch)
        if reply.get("action") == "results":
            return self._judge_run(watch, reply)
        info, crawlid = Info(**reply), watch.key.crawlid
        if watch.latest and is_final(watch.latest, info):
            self.settle(watch, watch.latest)
        elif info.state == "unknown" and watch.was_unknown:
            watch.error = LonglineError(
                f"The cluster does not know the crawl {crawlid}: the Kafka monitor refused it "
                "(see its log), or Redis has lost its data."
            )
            self._forget(watch)
        elif info.spiders_without_workers and not watch.has_warned:
            watch.has_warned = True
            log.warning(
                "The crawl %s is waiting for a worker of the spider %s: run `longline crawler`.",
                crawlid,
                ", ".join(info.spiders_without_workers),
            )
        watch.was_unknown = info.state == "unknown"
        return None

    def _judge_run(self, watch: Watch, reply: dict[str, Any]) -> None:
        """A watch whose commands had no reply takes the run that is the latest now."""
        if "run_id" in reply and not watch.run:
            self.name_run(watch, reply.get("run"))
        if reply.get("run", watch.run) != watch.run:  # It has learnt its run since it asked.
            self._probe(watch)
        elif event := watch.latest:
            end = reply.get("finished")
            if "run_id" not in reply or (end and has_totals_of(event, Finished(**end))):
                self.settle(watch, event)
