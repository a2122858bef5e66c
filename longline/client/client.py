"""`longline.Client`"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

from pydantic_core import from_json

from longline.client.channel import Channel
from longline.client.crawl import Crawl
from longline.client.replies import IDS, ReplyTracker, Watch
from longline.client.topics import KafkaChannel, Offsets
from longline.inputs.command_spool import CommandSpool, encode
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import Rejected, Unreachable
from longline_shared.protocol.messages import Info
from longline_shared.protocol.parsing import parse_for_intake
from longline_shared.settings import Settings, refuse_unknown_settings


class Client:
    """One app's connection to a cluster, for one thread. It connects on first use.

    `settings` override the environment, as `-s` does. `timeout` is how many seconds a server or a
    monitor may stay silent before Unreachable is raised. A bad command raises Rejected.
    """

    def __init__(
        self,
        appid: str = "default",
        *,
        settings: Mapping[str, Any] | Settings | None = None,
        timeout: float = 30,
    ) -> None:
        if not isinstance(settings, Settings):
            refuse_unknown_settings(settings or (), Settings.names())
            settings = Settings.load(settings)
        self.appid, self.settings, self.timeout = appid, settings, timeout
        self._actions = load_actions(settings)
        self._parse = partial(parse_for_intake, actions=self._actions, settings=settings)
        self._opened: ReplyTracker | None = None

    def crawl(
        self, urls: str | Iterable[str] | None = None, *, crawlid: str | None = None, **fields: Any
    ) -> Crawl:
        """Start a crawl, or add seeds to one, and return once the cluster has accepted them.

        `fields` are those of a crawl command. Every URL is checked before any is sent. Without
        `urls`, a custom spider runs its own `start()`. `crawlid` defaults to a new one.
        """
        for name in fields.keys() & {"appid", "uuid", "action", "stats"}:
            raise Rejected(f"{name}: not a field that crawl() takes")
        if urls is not None and "url" in fields:
            raise Rejected("url: give it among the `urls`")
        crawlid = secrets.token_hex(8) if crawlid is None else crawlid
        ids = {
            "appid": self.appid,
            "crawlid": crawlid,
            "spiderid": fields.get("spiderid") or "link",
        }
        uuid = secrets.token_hex(16)
        with self.batch() as batch:
            message = fields | ids | {"uuid": uuid}
            if urls is None or isinstance(urls, str):
                batch.add({"url": urls} | message)
            else:
                batch.add_seeds(message, urls)
            exchange = self._exchange
            starts = self._ends_of("crawled", "failed")
            watch = exchange.watch(ids)
            try:
                self._exchange_for_reply(uuid, batch)
            except BaseException:
                exchange.forget(watch)
                raise
        return Crawl(self, exchange, watch, starts)

    def info(
        self, crawlid: str | None = None, *, spiderid: str | None = None, max_domains: int = 1_000
    ) -> Info:
        """The backlog and progress of one crawl, or of all of this app's."""
        return Info(**self.ask("info", crawlid=crawlid, spiderid=spiderid, max_domains=max_domains))

    def stats(self, kind: str = "all") -> dict[str, Any]:
        """Figures for the whole cluster, in the shape of the `stats` reply."""
        return self.ask("stats", stats=kind)

    def pause(self, crawlid: str | None = None, *, spiderid: str | None = None) -> int:
        """Returns how many crawls were paused. No `crawlid` means all of this app's."""
        return int(self.ask("pause", crawlid=crawlid, spiderid=spiderid)["total_crawls"])

    def resume(self, crawlid: str | None = None, *, spiderid: str | None = None) -> int:
        """Returns how many crawls were resumed. No `crawlid` means all of this app's."""
        return int(self.ask("resume", crawlid=crawlid, spiderid=spiderid)["total_crawls"])

    def stop(
        self, crawlid: str | None = None, *, spiderid: str | None = None, all: bool = False
    ) -> int:
        """Returns how many queued requests were dropped. It takes a `crawlid` or `all=True`."""
        return int(self.ask("stop", crawlid=crawlid, spiderid=spiderid, all=all)["total_purged"])

    def set_rule(
        self,
        domain: str,
        *,
        hits: int | None = None,
        window: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Allow `hits` fetches in `window` seconds, and `concurrency` at once, for every app."""
        self.ask("domain-update", domain=domain, hits=hits, window=window, concurrency=concurrency)

    def remove_rule(self, domain: str) -> None:
        self.ask("domain-remove", domain=domain)

    def ban(self, domain: str) -> None:
        """Hold every app's requests for the domain. They stay queued."""
        self.ask("blacklist-update", domain=domain)

    def unban(self, domain: str) -> None:
        self.ask("blacklist-remove", domain=domain)

    def ask(self, action: str, **fields: Any) -> dict[str, Any]:
        """Send any action, a plugin's too, and return its reply."""
        uuid = secrets.token_hex(16)
        command = encode(fields | {"action": action, "appid": self.appid, "uuid": uuid})
        if action in self._actions:  # The cluster may have plugins that this process lacks.
            self._parse(command)
        return self._exchange_for_reply(uuid, [command])

    def batch(self) -> CommandSpool:
        """An empty batch of raw commands, for `send`."""
        return CommandSpool(self._parse)

    def send(
        self,
        batch: CommandSpool,
        *,
        wait: bool = False,
        progress: Callable[[int], None] | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Send commands of any app, telling `progress` the size of each.

        With `wait`, the result yields each reply and then each crawl's `finished`.
        """
        exchange, uuids, watches = self._exchange, dict[str, None](), dict[Any, Watch]()
        starts = self._ends_of("failed") if wait else {}
        try:
            for command in batch:
                message = from_json(command)
                if wait and (uuid := message.get("uuid")):
                    uuids[uuid] = None
                    exchange.expect(uuid)
                if wait and message.get("crawlid") and message.get("action") is None:
                    key = message["appid"], message["crawlid"], message.get("spiderid") or "link"
                    watches[key] = watches.get(key) or exchange.watch(
                        dict(zip(IDS, key, strict=True))
                    )
                exchange.send(message["appid"], command)
                if progress:
                    progress(len(command) + 1)
            exchange.channel.flush()
        except Unreachable as error:
            raise Unreachable(f"{error} Some of the commands may have been sent.") from None
        return self._outcomes(uuids, watches, starts)

    def _ends_of(self, *streams: str) -> dict[str, Offsets]:
        """Where the next results will be. Nothing without Kafka."""
        channel = self._exchange.channel
        return {s: channel.ends(s) for s in streams} if isinstance(channel, KafkaChannel) else {}

    def _outcomes(
        self, uuids: Iterable[str], watches: dict[Any, Watch], starts: dict[str, Offsets]
    ) -> Iterator[dict[str, Any]]:
        for uuid in uuids:
            yield (reply := self._exchange.reply(uuid))
            if reply.get("action") == "rejected":
                key = reply.get("appid"), reply.get("crawlid"), reply.get("spiderid", "link")
                watches.pop(key, None)
        for watch in watches.values():
            yield {"action": "finished"} | Crawl(
                self, self._exchange, watch, starts
            ).wait().model_dump()

    def close(self) -> None:
        """Crawls go on. The client connects again if it is used again."""
        if self._opened:
            self._opened.is_closed = True
            self._opened.channel.close()
            self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _exchange(self) -> ReplyTracker:
        if self._opened is None:
            channel: Channel
            if self.settings.kafka_hosts:
                channel = KafkaChannel(self.settings, self.timeout)
            else:
                from longline.client.direct import RedisChannel

                channel = RedisChannel(self.settings, self.timeout)
            self._opened = ReplyTracker(channel, self.timeout)
        return self._opened

    def _exchange_for_reply(self, uuid: str, commands: Iterable[bytes]) -> dict[str, Any]:
        exchange = self._exchange
        exchange.expect(uuid)
        for command in commands:
            exchange.send(self.appid, command)
        if (reply := exchange.reply(uuid)).get("action") == "rejected":
            raise Rejected(reply["error"], reply)
        return reply
