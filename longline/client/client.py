"""`longline.Client`: starting and controlling crawls from Python."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

from longline.client.crawl import Crawl, Retried
from longline.client.replies import Outstanding, key_of, log
from longline.client.session import Session
from longline.inputs.command_spool import CommandSpool, encode
from longline.terminal import forgotten
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError, Rejected, Unreachable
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
        self._opened: Session | None = None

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
        ids = {"appid": self.appid, "crawlid": crawlid, "uuid": secrets.token_hex(16)}
        with self.batch() as batch:
            message = fields | ids | {"spiderid": fields.get("spiderid") or "link"}
            if urls is None or isinstance(urls, str):
                batch.add({"url": urls} | message)
            else:
                batch.add_seeds(message, urls)
            session, outstanding = self._session, Outstanding()
            starts = session.run(session.tracker.listen, "crawled", "failed")
            self._reply_to(batch, outstanding)
        return Crawl(self.ask, self.retry, session, outstanding.watches[key_of(message)], starts)

    def info(
        self, crawlid: str | None = None, *, spiderid: str | None = None, max_domains: int = 1_000
    ) -> Info:
        """The backlog and progress of one crawl, or of all of this app's."""
        return Info(**self.ask("info", crawlid=crawlid, spiderid=spiderid, max_domains=max_domains))

    def stats(self, kind: str = "all") -> dict[str, Any]:
        """Figures for the whole cluster, in the shape of the `stats` reply."""
        return self.ask("stats", stats=kind)

    def spiders(self) -> dict[str, int]:
        """The spiders that are running, each with its number of workers."""
        known = self.stats("spider")["spiders"].items()
        return {name: own["count"] for name, own in known if isinstance(own, dict) and own["count"]}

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

    def retry(
        self, crawlid: str, *, spiderid: str | None = None, patience: float | None = None
    ) -> Retried:
        """Queue again the URLs of a crawl that ended in a way that may pass, and no others.

        Raises LonglineError if the cluster does not know the crawl, or no longer does.
        """
        command = self._action("retry", crawlid=crawlid, spiderid=spiderid, patience=patience)
        session, outstanding = self._session, Outstanding()
        starts = session.run(session.tracker.listen, "crawled", "failed")
        reply = self._reply_to([command], outstanding)
        if lost := reply["total_forgotten"]:
            log.warning("%s", forgotten(lost))
        elif not outstanding.watches and self.info(crawlid, spiderid=spiderid).state == "unknown":
            raise LonglineError(
                f"The app {self.appid} has no crawl {crawlid}, or it ended more than "
                "CRAWL_RETENTION ago. `longline status` lists the crawls and their apps."
            )
        crawls = [
            Crawl(self.ask, self.retry, session, w, starts) for w in outstanding.watches.values()
        ]
        return Retried(reply["total_retried"], lost, crawls)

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
        command = self._action(action, **fields)
        self._session.run(self._session.tracker.listen)
        return self._reply_to([command], Outstanding())

    def batch(self) -> CommandSpool:
        """An empty batch of raw commands, for `send`."""
        return CommandSpool(self._parse)

    def send(self, commands: Iterable[bytes], *, wait: bool = False) -> Iterator[dict[str, Any]]:
        """Send a batch's commands, which may be any app's.

        With `wait`, the result yields each reply and then each crawl's `finished`.
        """
        session, outstanding = self._session, Outstanding()
        starts = session.run(session.tracker.listen, "failed") if wait else {}
        try:
            session.send(commands, outstanding if wait else None)
        except Unreachable as error:
            raise Unreachable(f"{error} Some of the commands may have been sent.") from None

        def outcomes() -> Iterator[dict[str, Any]]:
            for reply in map(session.reply, outstanding.replies):
                yield reply
                if reply.get("action") == "rejected":
                    outstanding.watches.pop(key_of(reply), None)
            for watch in outstanding.watches.values():
                finished = Crawl(self.ask, self.retry, session, watch, starts).wait()
                yield {"action": "finished"} | finished.model_dump()

        return outcomes()

    def close(self) -> None:
        """Crawls go on. The client connects again if it is used again."""
        if self._opened:
            self._opened.close()
            self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _session(self) -> Session:
        self._opened = self._opened or Session(self.settings, self._actions, self.timeout)
        return self._opened

    def _action(self, action: str, **fields: Any) -> bytes:
        if fields.get("appid", self.appid) != self.appid:
            raise Rejected(
                f"appid: this client acts for {self.appid!r}; open one for the other app"
            )
        uuid = fields.get("uuid") or secrets.token_hex(16)
        command = encode(fields | {"action": action, "appid": self.appid, "uuid": uuid})
        if action in self._actions:  # The cluster may have plugins that this process lacks.
            self._parse(command)
        return command

    def _reply_to(self, commands: Iterable[bytes], outstanding: Outstanding) -> dict[str, Any]:
        """Send the commands, of which one has a `uuid`."""
        self._session.send(commands, outstanding)
        if (reply := self._session.reply(*outstanding.replies)).get("action") == "rejected":
            raise Rejected(reply["error"], reply)
        return reply
