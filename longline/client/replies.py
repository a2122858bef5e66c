"""Matching replies to commands, and telling when a crawl has really ended."""

import logging
import secrets
import time
from dataclasses import dataclass
from typing import Any

from longline.client.channel import Channel
from longline.inputs.command_spool import encode
from longline_shared.errors import LonglineError, Rejected, Unreachable
from longline_shared.protocol.messages import Finished, Info

log = logging.getLogger("longline")

IDS = ("appid", "crawlid", "spiderid")

_POLL = 0.1
_FIRST_PROBE, _PROBE_INTERVAL = 3, 15
_SLOWEST_INTAKE = 200_000
"""Bytes a second. A reply may take this much longer behind a long run of commands."""


@dataclass
class Watch:
    """A crawl that is waited for."""

    ids: dict[str, str]
    next_probe: float
    probe: str | None = None
    """The `uuid` of an `info` that is not answered yet."""
    latest: Finished | None = None
    finished: Finished | None = None
    error: LonglineError | None = None
    has_warned: bool = False
    was_unknown: bool = False


def is_final(event: Finished, info: Info) -> bool:
    """Whether the event describes the crawl as it now is, and not as earlier seeds left it."""
    is_idle = info.state != "running" and not (info.total_pending or info.in_flight)
    counts = ("pages", "failed", "skipped")
    is_same = all(getattr(event, name) == getattr(info, name) for name in counts)
    return info.state == "unknown" or (is_idle and is_same)


class ReplyTracker:
    """A `finished` may be an old one that was slow to be published, so each is checked with an
    `info`, which the cluster applies after our seeds. A silent crawl is asked now and then too,
    so that a cluster that has gone is noticed.
    """

    def __init__(self, channel: Channel, timeout: float) -> None:
        self.channel, self._timeout = channel, timeout
        self._replies: dict[str, dict[str, Any] | None] = {}
        self._watches: dict[tuple[Any, ...], list[Watch]] = {}
        self._probes: dict[str, Watch] = {}
        self._backlog = 0
        self.is_closed = False
        self._silence = 0.0
        """Seconds spent waiting for a reply since the last one. The caller's own don't count."""

    def send(self, appid: str, command: bytes) -> None:
        self._backlog += len(command)
        self.channel.send(appid, command)

    def expect(self, uuid: str) -> None:
        """Call this before sending the command."""
        self.channel.listen()
        self._replies[uuid] = None

    def reply(self, uuid: str) -> dict[str, Any]:
        """Wait for an expected reply, which may be a rejection."""
        try:
            while (reply := self._replies[uuid]) is None:
                self._receive(_POLL, is_owed=True)
        finally:
            del self._replies[uuid]
        if not self._replies:
            self._backlog = 0
        return reply

    def watch(self, ids: dict[str, str]) -> Watch:
        """Call this before sending the crawl's seeds."""
        self.channel.listen()
        watch = Watch(ids, time.monotonic() + _FIRST_PROBE)
        self._watches.setdefault(tuple(ids[name] for name in IDS), []).append(watch)
        return watch

    def forget(self, watch: Watch) -> None:
        key = tuple(watch.ids[name] for name in IDS)
        if others := [other for other in self._watches.pop(key, []) if other is not watch]:
            self._watches[key] = others

    def has_ended(self, watch: Watch, wait: float = _POLL) -> bool:
        """Take in what has arrived, waiting up to `wait` seconds for it."""
        if not (watch.finished or watch.error):
            if watch.probe is None and time.monotonic() >= watch.next_probe:
                self._probe(watch)
            self._receive(wait, is_owed=watch.probe is not None)
        if watch.error:
            raise watch.error
        return watch.finished is not None

    def waited(self, watch: Watch, seconds: float) -> None:
        """For a caller who does its waiting elsewhere."""
        self._silence += seconds * (watch.probe is not None)

    def _probe(self, watch: Watch) -> None:
        self._probes.pop(watch.probe or "", None)
        watch.probe = uuid = secrets.token_hex(16)
        self._probes[uuid] = watch
        command = {"action": "info", "uuid": uuid, "max_domains": 1, **watch.ids}
        self.channel.send(watch.ids["appid"], encode(command))

    def _receive(self, wait: float, *, is_owed: bool) -> None:
        if self.is_closed:
            raise LonglineError("The client is closed: wait for a crawl inside its `with` block.")
        self.channel.flush()
        started = time.monotonic()
        replies = self.channel.replies(wait)
        self._silence += (time.monotonic() - started) * is_owed
        for reply in replies:
            self._dispatch(reply)
        if is_owed and self._silence > self._timeout + self._backlog / _SLOWEST_INTAKE:
            waited, self._silence = self._silence, 0
            raise Unreachable(f"No reply to a command in {waited:.0f} s. {self.channel.silence}")

    def _dispatch(self, reply: dict[str, Any]) -> None:
        uuid, action = str(reply.get("uuid")), reply.get("action")
        if uuid in self._replies:
            self._replies[uuid], self._silence = reply, 0
        elif watch := self._probes.pop(uuid, None):
            self._silence = self._backlog = 0
            self._judge(watch, reply)
        elif action == "finished":
            for watch in self._watches.get(tuple(str(reply.get(name)) for name in IDS), []):
                events = filter(None, (watch.latest, Finished(**reply)))
                watch.latest = max(events, key=lambda e: (e.started_at, e.finished_at))
                self._probe(watch)

    def _judge(self, watch: Watch, reply: dict[str, Any]) -> None:
        watch.probe, watch.next_probe = None, time.monotonic() + _PROBE_INTERVAL
        if reply.get("action") == "rejected":
            watch.error = Rejected(reply["error"], reply)
            return self.forget(watch)
        info, crawlid = Info(**reply), watch.ids["crawlid"]
        if watch.latest and is_final(watch.latest, info):
            watch.finished = watch.latest
            self.forget(watch)
        elif info.state == "unknown" and watch.was_unknown:
            watch.error = LonglineError(
                f"The cluster does not know the crawl {crawlid}: the Kafka monitor refused it "
                "(see its log), or Redis has lost its data."
            )
            self.forget(watch)
        elif info.spiders_without_workers and not watch.has_warned:
            watch.has_warned = True
            log.warning(
                "The crawl %s is waiting for a worker of the spider %s: run `longline crawler`.",
                crawlid,
                ", ".join(info.spiders_without_workers),
            )
        watch.was_unknown = info.state == "unknown"
        return None
