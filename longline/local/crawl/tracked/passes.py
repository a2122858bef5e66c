"""A tracked crawl's next run and its retry, each of which first checks that `-o` can follow."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json
from redis.exceptions import ResponseError

from longline.local.crawl.output import Output
from longline.local.crawl.passes import RetryPass, SeedPass
from longline.local.crawl.plan import Plan
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.state import Attempt
from longline.local.crawl.tally import read_series_of
from longline.local.crawl.tracked.delivery import ChangeDelivery
from longline.terminal import note, printable
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors
from longline_shared.frontier.runs import index_name
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import CrawlKey, default_crawl

SendCommands = Callable[[Sequence[tuple[str, bytes]]], Awaitable[None]]


async def _can_go_on(delivery: ChangeDelivery, store: Store, keys: Collection[CrawlKey]) -> bool:
    return delivery.can_go_on([index_name(*key) for key in keys], await read_series_of(store, keys))


class TrackedPass(SeedPass):
    """The next run. It may take the place of an interrupted one, whose changes stay pending."""

    def __init__(
        self,
        plan: Plan,
        directory: Path,
        seeds: LocalSeeds,
        output: Output,
        delivery: ChangeDelivery,
        send: SendCommands,
    ) -> None:
        self._delivery, self._send = delivery, send
        super().__init__(plan, directory, seeds, output, is_incremental=False)

    def _load(self, signature: str) -> None:
        self._interrupted = saved = Attempt.load(self._directory)
        if saved and self._plan.is_afresh:
            is_given_up = not saved.is_afresh or saved.signature != signature
        else:
            is_given_up = bool(saved and saved.is_tracked and saved.signature != signature)
        self._go_on_from(None if is_given_up else saved, signature)

    async def take_over(self, store: Store) -> bool:
        self._seeds.keep_those_of(self._plan.spider)
        keys = self._seeds.crawls(default_crawl(self._plan.spider))
        is_asked = self._plan.is_afresh and not self._is_resumed
        must_reset = is_asked or not await _can_go_on(self._delivery, store, keys)
        if must_reset:
            self._go_on_from(None, self.attempt.signature)
        if self._interrupted and not self._is_resumed:
            note("A new run takes the place of the interrupted one.")
            Attempt.remove(self._directory)
            await cursors.forget_source(store, self._interrupted.source)
        await super().take_over(store)
        if must_reset:
            await self._reset(store, keys)
        # Redis itself waits until its log has 64 MB, and replays all of that at each start.
        with suppress(ResponseError):  # It is already at it.
            await store.redis.bgrewriteaof()
        return True

    async def _reset(self, store: Store, keys: set[CrawlKey]) -> None:
        self._delivery.forget()
        if known := [series.key for series in await read_series_of(store, keys) if series.memory]:
            why = printable(f"{self._plan.state} lacks the Markdown of some pages that it tracks. ")
            note(why * (not self._plan.is_afresh) + "Starting afresh: every page is new.")
            reset = {"action": "reset", "uuid": "reset"}
            await self._send([(key.appid, to_json(reset | key._asdict())) for key in known])
        latest = {series.name: series.latest for series in await read_series_of(store, keys)}
        self._delivery.restart({index_name(*key): 0 for key in keys} | latest)

    def begin(self, spider: str) -> None:
        self._delivery.begin(is_new_run=not self._is_resumed)
        super().begin(spider)


class TrackedRetry(RetryPass):
    """Another try for the URLs that the last run could not check."""

    def __init__(
        self,
        plan: Plan,
        directory: Path,
        seeds: LocalSeeds,
        output: Output,
        delivery: ChangeDelivery,
    ) -> None:
        self._delivery = delivery
        super().__init__(plan, directory, seeds, output, is_incremental=False)

    async def take_over(self, store: Store) -> bool:
        if not await _can_go_on(self._delivery, store, self.keys):
            raise LonglineError(
                printable(
                    f"A retry cannot make {self._plan.output} whole. Run the crawl's own command "
                    "with that -o."
                )
            )
        return await super().take_over(store)

    def begin(self, spider: str) -> None:
        self._delivery.begin(is_new_run=False)
        super().begin(spider)
