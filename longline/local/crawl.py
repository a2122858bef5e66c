"""A crawl on one machine: the cluster's own intake and Redis monitor, with files as the sink."""

import asyncio
import secrets
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvloop
from pydantic_core import from_json, to_json

from kafka_monitor.intake import Intake
from longline.inputs import read_seeds, seed_commands
from longline.local import output, summary
from longline.local.launch import Plan
from longline.local.state import Attempt
from longline.local.workers import Workers
from longline.servers.redis import RedisServer
from redis_monitor.service import monitor
from shared.actions import load_actions
from shared.actions.info import read_totals
from shared.commands import default_crawl
from shared.errors import LonglineError
from shared.frontier import crawls, nodes, reviews
from shared.logs import configure_logging
from shared.node import Node, run_together
from shared.parsing import Rejected, parse_message
from shared.records import Record
from shared.settings import Settings
from shared.sinks.file import OUTPUT_FAILED, FileSink

INTERRUPTED = 130
_FLAGS = {"allow_regex": "--allow", "deny_regex": "--deny", "sitemaps": "--sitemaps"}


class _LocalSink(FileSink):
    """Replies have no topic to go to: they are for this process."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 0)
        self.replies: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def write(self, records: list[Record]) -> None:
        await super().write(records)
        for record in records:
            if record.stream == "outbound":
                self.replies.put_nowait(from_json(record.value))


class LocalCrawl:
    def __init__(
        self,
        plan: Plan,
        settings: dict[str, str],
        directory: Path,
        redis: RedisServer,
        workers: Workers,
    ) -> None:
        self._plan, self._directory, self._redis, self._workers = plan, directory, redis, workers
        self._settings = Settings.load(settings)
        self._actions = load_actions(self._settings)
        self._is_incremental = self._settings.dupefilter_timeout == 0 and plan.state is not None
        self._may_have_repeats = False
        self._ids: dict[str, Any] = {}
        self._reason: str | None = None

    def run(self) -> int:
        plan = self._plan
        configure_logging(self._settings)
        self._check_options()
        self._seeds = read_seeds(plan.urls, plan.seed_file)
        if plan.seed_file is not None and not self._seeds:
            raise LonglineError(f"{plan.seed_file} has no URL in it.")
        read = output.regular_files(plan.seed_file)
        written = [Path(n).resolve() for n in (plan.output, plan.failures) if n and n != "-"]
        if any(path.resolve() in written for path in read):
            raise LonglineError(f"{plan.seed_file} holds the seeds, and would be overwritten.")
        return uvloop.run(self._main())

    def _check_options(self) -> None:
        name = self._plan.spider if self._plan.spider in ("link", "wandering") else "own"
        try:
            parse_message({**default_crawl(name), **self._plan.options, "urls": []}, self._actions)
        except Rejected as error:
            field, _, rule = str(error).partition(": ")
            raise LonglineError(f"{_FLAGS.get(field.partition('[')[0], field)}: {rule}") from None

    async def _main(self) -> int:
        self._node, stop = Node("crawl", self._settings), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await self._node.start()
        try:
            started = time.monotonic()
            await run_together(self._crawl(), self._supervise(), self._show_progress(), stop.wait())
            stop.clear()
            if self._reason is None:
                summary.say("Stopping. Press Ctrl-C again to stop at once.")
            await run_together(asyncio.to_thread(self._workers.stop), self._kill_on(stop))
            return await self._conclude(time.monotonic() - started)
        finally:
            await self._node.close()

    async def _kill_on(self, stop: asyncio.Event) -> None:
        await stop.wait()
        for child in self._workers.children:
            child.send_signal(signal.SIGKILL)
        await asyncio.Future()

    async def _crawl(self) -> None:
        plan, store = self._plan, self._node.store
        attempt = Attempt.of(self._seeds, plan.options, Path(plan.spider).name, plan.arguments)
        saved = attempt.interrupted(self._directory)
        if plan.state is not None:
            await reviews.reclaim(store, all_dead=True, blame=False)
        if saved:
            summary.say("Resuming the interrupted crawl.")
        elif self._is_incremental:
            attempt.before = await self._totals()
        else:
            for run in await crawls.find_runs(store):
                await crawls.stop_run(store, run)
        self._attempt, self._may_have_repeats = saved or attempt, saved is not None
        spider = plan.spider if plan.spider in ("link", "wandering") else None
        if plan.state is not None:
            await nodes.forget_nodes(store)
            self._workers.start()
        # A mistake in a spider or a setting must stop the workers before a file is emptied.
        self._ids = default_crawl(
            await self._spider_name() if plan.output != "-" or not spider else spider
        )
        for name in filter(None, (plan.output, plan.failures)):
            output.prepare(name, keep=saved is not None or self._is_incremental)
        self._attempt.save(self._directory)
        sink = _LocalSink(self._settings)
        await sink.open()
        try:
            await run_together(monitor(self._node, sink, self._actions), self._feed_and_wait(sink))
        finally:
            await sink.close()

    async def _spider_name(self) -> str:
        while not (running := await nodes.live_nodes(self._node.store)):
            await asyncio.sleep(0.01)
        return str(running[0]["spider"])

    def _commands(self, fields: dict[str, Any]) -> Iterator[bytes]:
        if not self._seeds:
            yield to_json(fields)
        yield from seed_commands(fields, self._seeds)

    async def _feed_and_wait(self, sink: _LocalSink) -> None:
        store, intake = self._node.store, Intake(self._node, sink, self._actions)
        fields = {**self._ids, **self._plan.options, "dont_filter": self._is_incremental}
        cursor = await crawls.cursor_of(store, self._attempt.source)
        await intake.apply(cursor, enumerate(self._commands(fields | {"more": True})))
        # A command of this process's own, so that `finished` comes even if it came once before.
        last, since = crawls.Cursor(f"end {secrets.token_hex(6)}", None), time.time() - 0.002
        if any(crawl.state == "closed" for crawl, _ in await self._parts()):
            self._reason = "stopped"
        else:
            await intake.apply(last, [(0, to_json(fields | {"urls": []}))])
            await crawls.forget_source(store, last.source)
        while self._reason is None:
            reply = await sink.replies.get()
            if reply["action"] == "rejected":
                raise LonglineError(reply["error"])
            if (
                reply["action"] == "finished"
                and reply["finished_at"] >= since
                and not await self._is_busy()
            ):
                self._reason = reply["reason"]

    async def _parts(self) -> list[tuple[crawls.Crawl, crawls.Totals]]:
        store = self._node.store
        return await read_totals(store, await crawls.find_runs(store, *self._ids.values()))

    async def _is_busy(self) -> bool:
        return any(totals.queued or totals.in_flight for _, totals in await self._parts())

    async def _totals(self) -> dict[str, int]:
        parts = [totals for _, totals in await self._parts()]
        return {name: sum(getattr(part, name) for part in parts) for name in crawls.Totals._fields}

    async def _own_totals(self) -> dict[str, int]:
        return {
            n: total - self._attempt.before.get(n, 0) for n, total in (await self._totals()).items()
        }

    async def _supervise(self) -> None:
        """Restart workers that a request has killed. Returns if the spider closes them."""
        while True:
            await asyncio.sleep(0.1)
            if self._redis.poll() is not None:
                raise LonglineError(f"Redis has stopped. Its log is {self._redis.log}.")
            if (status := self._workers.exit_status()) is None:
                continue
            if status == 0:
                self._reason = "closed by the spider"
                return
            self._workers.kill()
            is_blamed = status != OUTPUT_FAILED
            held = await reviews.reclaim(self._node.store, all_dead=True, blame=is_blamed)
            if not is_blamed or (status > 0 and not any(held.values())):
                raise SystemExit(1)  # The worker has said why.
            summary.say(f"A worker ended with status {status}. Starting again where it was.")
            self._may_have_repeats = True
            self._workers.start()

    async def _show_progress(self) -> None:
        progress = summary.Progress()
        try:
            while True:
                await asyncio.sleep(0.5)
                if self._ids and progress.is_shown(self._plan.output):
                    progress.show(await self._own_totals())
        finally:
            progress.clear()

    async def _conclude(self, seconds: float) -> int:
        if not self._ids:
            return INTERRUPTED
        plan, totals = self._plan, await self._own_totals()
        failures = await nodes.recent_failures(self._node.store)
        if self._reason is None:
            hint = (
                "Run the same command to resume." if plan.state else "With --state it could resume."
            )
            summary.say(summary.describe(totals, seconds, f"interrupted. {hint}", failures))
            return INTERRUPTED
        if self._may_have_repeats:
            for path in output.regular_files(plan.output, plan.failures):
                output.drop_repeats(path)
        self._attempt.complete(self._directory)
        await crawls.forget_source(self._node.store, self._attempt.source)
        summary.say(summary.describe(totals, seconds, self._reason, failures))
        return 0 if totals["pages"] or totals["items"] else 1
