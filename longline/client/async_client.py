"""`longline.AsyncClient`: starting and controlling crawls from asyncio. `Client` wraps it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from longline.client.async_crawl import AsyncCrawl, Retried
from longline.client.replies import log
from longline.client.session import Session
from longline.client.watches import Expected, Outstanding, Watch, key_of
from longline.inputs.command_spool import CommandSpool, encode
from longline.results.history import checked_history
from longline.results.pager import checked
from longline.terminal import forgotten
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import Rejected, UnknownCrawl, Unreachable
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Info
from longline_shared.protocol.parsing import parse_for_intake
from longline_shared.protocol.timing import Timing
from longline_shared.settings import Settings, refuse_unknown_settings
from longline_shared.status.result_index import Window, WindowQuery
from longline_shared.status.run_history import MOST_RUNS_AT_ONCE, CrawlQuery, RunHistory, RunSummary


class AsyncClient:
    """One app's connection to a cluster, for one event loop. It connects on first use.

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
        self._opening = asyncio.Lock()

    async def crawl(
        self,
        urls: str | Iterable[str] | None = None,
        *,
        crawlid: str | None = None,
        track: bool = False,
        schedule: Timing | None = None,
        **fields: Any,
    ) -> AsyncCrawl:
        """Start a crawl, or add seeds to one, and return once the cluster has accepted them.

        `fields` are those of a crawl command. Every URL is checked before any is sent. Without
        `urls`, a custom spider runs its own `start()`. `crawlid` defaults to a new one.

        With `track`, the crawl publishes only what has changed since its last run. A `schedule`,
        in seconds or as a cron line in UTC, repeats it until `stop`. With either, the handle is of
        the one run that took these seeds, and its `follow` gives the later ones.
        """
        with self.checked_seeds(urls, crawlid, track=track, schedule=schedule, **fields) as batch:
            return await self.start(batch)

    @contextmanager
    def checked_seeds(
        self,
        urls: str | Iterable[str] | None,
        crawlid: str | None,
        /,
        *,
        track: bool,
        schedule: Timing | None,
        **fields: Any,
    ) -> Iterator[CommandSpool]:
        """The first half of `crawl`, which needs no connection."""
        for name in fields.keys() & {"appid", "uuid", "action", "stats"}:
            raise Rejected(f"{name}: not a field that crawl() takes")
        if urls is not None and "url" in fields:
            raise Rejected("url: give it among the `urls`")
        if track is not False:
            fields["track"] = track
        if schedule is not None:
            fields["schedule"] = schedule
        crawlid = secrets.token_hex(8) if crawlid is None else crawlid
        ids = {"appid": self.appid, "crawlid": crawlid, "uuid": secrets.token_hex(16)}
        with self.batch() as batch:
            message = fields | ids | {"spiderid": fields.get("spiderid") or "link"}
            if urls is None or isinstance(urls, str):
                batch.add({"url": urls} | message)
            else:
                batch.add_seeds(message, urls)
            yield batch

    async def start(self, batch: CommandSpool) -> AsyncCrawl:
        """The second half of `crawl`."""
        session, outstanding = await self.session(), Outstanding()
        starts = await session.tracker.listen("crawled", "failed")
        await self._reply_to(batch, outstanding)
        (watch,) = outstanding.watches.values()
        asked = await _ask_for_run(session, watch)
        return AsyncCrawl(self, session, watch, {} if watch.run else starts, asked)

    async def get(
        self, crawlid: str, *, spiderid: str | None = None, run: int | None = None
    ) -> AsyncCrawl:
        """A crawl that any process has started, with all of its results.

        Of a tracked or scheduled crawl it is one run: number `run`, or else the latest. Raises
        UnknownCrawl, or Rejected if several spiders have that id and `spiderid` is missing.
        """
        wanted: dict[str, Any] = {"crawlid": crawlid, "spiderid": spiderid, "run": run}
        found = Window(**await self.ask("results", **wanted, stops=[]))
        checked(found, WindowQuery(appid=self.appid, **wanted))
        session, key = await self.session(), CrawlKey(self.appid, crawlid, found.spiderids[0])
        watch = session.tracker.watch(key, found.run)
        # Asked again, in case it has finished before it was watched.
        asked = await _ask_for_run(session, watch)
        again = Window(**await session.accepted(asked))
        if finished := again.finished if again.run_id else found.finished:
            session.tracker.settle(watch, finished)
        return AsyncCrawl(self, session, watch, {}, asked)

    async def runs(
        self, crawlid: str, *, spiderid: str | None = None, after: int = 0
    ) -> list[RunSummary]:
        """The runs of a tracked or scheduled crawl that are still kept, newest first.

        `after` leaves out that run and earlier ones. Raises UnknownRun for any other crawl.
        """
        found, before = list[RunSummary](), None
        limit = 20 if after else MOST_RUNS_AT_ONCE
        while True:
            page = await self.history(crawlid, spiderid, before=before, limit=limit)
            found += [summary for summary in page.runs if summary.run > after]
            if not (before := page.before) or before <= after + 1:
                return found
            limit = min(before - after - 1, MOST_RUNS_AT_ONCE)

    async def history(
        self, /, crawlid: str, spiderid: str | None, **page: int | None
    ) -> RunHistory:
        """One page of `runs`."""
        reply = await self.ask("runs", crawlid=crawlid, spiderid=spiderid, **page)
        return checked_history(RunHistory(**reply), CrawlQuery(appid=self.appid, crawlid=crawlid))

    async def info(
        self, crawlid: str | None = None, *, spiderid: str | None = None, max_domains: int = 1_000
    ) -> Info:
        """The backlog and progress of one crawl, or of all of this app's."""
        return Info(
            **await self.ask("info", crawlid=crawlid, spiderid=spiderid, max_domains=max_domains)
        )

    async def stats(self, kind: str = "all") -> dict[str, Any]:
        """Figures for the whole cluster, in the shape of the `stats` reply."""
        return await self.ask("stats", stats=kind)

    async def spiders(self) -> dict[str, int]:
        """The spiders that are running, each with its number of workers."""
        known = (await self.stats("spider"))["spiders"].items()
        return {name: own["count"] for name, own in known if isinstance(own, dict) and own["count"]}

    async def pause(self, crawlid: str | None = None, *, spiderid: str | None = None) -> int:
        """Returns how many crawls were paused. No `crawlid` means all of this app's."""
        return int((await self.ask("pause", crawlid=crawlid, spiderid=spiderid))["total_crawls"])

    async def resume(self, crawlid: str | None = None, *, spiderid: str | None = None) -> int:
        """Returns how many crawls were resumed. No `crawlid` means all of this app's."""
        return int((await self.ask("resume", crawlid=crawlid, spiderid=spiderid))["total_crawls"])

    async def stop(
        self, crawlid: str | None = None, *, spiderid: str | None = None, all: bool = False
    ) -> int:
        """End a crawl and its schedule. It takes a `crawlid` or `all=True`.

        Returns how many queued requests were dropped.
        """
        return int(
            (await self.ask("stop", crawlid=crawlid, spiderid=spiderid, all=all))["total_purged"]
        )

    async def reset(
        self, crawlid: str | None = None, *, spiderid: str | None = None, all: bool = False
    ) -> int:
        """As `stop`, and a tracked crawl forgets its pages: in its next run, all are new."""
        reply = await self.ask("reset", crawlid=crawlid, spiderid=spiderid, all=all)
        return int(reply["total_purged"])

    async def retry(
        self, crawlid: str, *, spiderid: str | None = None, patience: float | None = None
    ) -> Retried[AsyncCrawl]:
        """Queue again the URLs of a crawl that ended in a way that may pass, and no others.

        Raises UnknownCrawl if the cluster does not know the crawl, or no longer does.
        """
        command = self._action("retry", crawlid=crawlid, spiderid=spiderid, patience=patience)
        session, outstanding = await self.session(), Outstanding()
        starts = await session.tracker.listen("crawled", "failed")
        reply = await self._reply_to([command], outstanding)
        if lost := reply["total_forgotten"]:
            log.warning("%s", forgotten(lost))
        elif not outstanding.watches:
            info = await self.info(crawlid, spiderid=spiderid)
            if info.state == "unknown":
                raise UnknownCrawl(self.appid, crawlid)
        crawls = []
        for watch in outstanding.watches.values():
            asked = await _ask_for_run(session, watch)
            session.tracker.name_run(watch, (await session.accepted(asked)).get("run"))
            crawls.append(AsyncCrawl(self, session, watch, starts, asked))
        return Retried(reply["total_retried"], lost, crawls)

    async def set_rule(
        self,
        domain: str,
        *,
        hits: int | None = None,
        window: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Allow `hits` fetches in `window` seconds, and `concurrency` at once, for every app."""
        await self.ask(
            "domain-update", domain=domain, hits=hits, window=window, concurrency=concurrency
        )

    async def remove_rule(self, domain: str) -> None:
        await self.ask("domain-remove", domain=domain)

    async def ban(self, domain: str) -> None:
        """Hold every app's requests for the domain. They stay queued."""
        await self.ask("blacklist-update", domain=domain)

    async def unban(self, domain: str) -> None:
        await self.ask("blacklist-remove", domain=domain)

    async def ask(self, /, action: str, **fields: Any) -> dict[str, Any]:
        """Send any action, a plugin's too, and return its reply."""
        command = self._action(action, **fields)
        await (await self.session()).tracker.listen()
        return await self._reply_to([command], Outstanding())

    def batch(self) -> CommandSpool:
        """An empty batch of raw commands, for `send`."""
        return CommandSpool(self._parse)

    async def send(
        self, commands: Iterable[bytes], *, wait: bool = False
    ) -> AsyncIterator[dict[str, Any]]:
        """Send a batch's commands, which may be any app's.

        With `wait`, the result yields each reply and then each crawl's `finished`.
        """
        session, outstanding = await self.session(), Outstanding()
        starts = await session.tracker.listen("failed") if wait else {}
        try:
            await session.send(commands, outstanding if wait else None)
        except Unreachable as error:
            raise Unreachable(f"{error} Some of the commands may have been sent.") from None

        async def outcomes() -> AsyncIterator[dict[str, Any]]:
            for expected in outstanding.replies:
                is_rejected = (reply := await session.reply(expected)).get("action") == "rejected"
                was_watched = is_rejected and outstanding.watches.pop(key_of(reply), None)
                if was_watched or expected not in outstanding.unasked:
                    yield reply
            for watch in outstanding.watches.values():
                finished = await AsyncCrawl(self, session, watch, starts, None).wait()
                yield {"action": "finished"} | finished.model_dump()

        return outcomes()

    async def close(self) -> None:
        """Crawls go on. The client connects again if it is used again."""
        session, self._opened, self._opening = self._opened, None, asyncio.Lock()
        if session:
            await session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def session(self) -> Session:
        """Its connection, which is opened if need be."""
        async with self._opening:
            if not self._opened:
                session = Session(self.settings, self._actions, self.timeout)
                await session.open()
                self._opened = session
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

    async def _reply_to(
        self, commands: Iterable[bytes], outstanding: Outstanding
    ) -> dict[str, Any]:
        """Send the commands, of which the last has a `uuid`. Raises if any is rejected."""
        session = await self.session()
        await session.send(commands, outstanding)
        return [await session.accepted(expected) for expected in outstanding.replies][-1]


async def _ask_for_run(session: Session, watch: Watch) -> Expected:
    """A handle's run is asked for at once, since a later one may take the crawl's ids."""
    ids = watch.key._asdict()
    return await session.post({"action": "results", **ids, "run": watch.run, "stops": []})
