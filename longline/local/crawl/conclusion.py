"""What follows a local crawl's last fetch: its output, its summary and its exit status."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from longline.local.crawl import summary, tally
from longline.local.crawl.conversion import INTERRUPTED
from longline.local.crawl.output import Output
from longline.local.crawl.passes import CrawlPass
from longline.local.crawl.plan import Plan
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.tracked.delivery import ChangeDelivery, RunEnding
from longline.terminal import forgotten, note, printable
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors, processes
from longline_shared.frontier.store import Store
from longline_shared.status.retryable import can_retry
from longline_shared.status.snapshot import RunStatus


class CrawlEnd(NamedTuple):
    """How the fetching has ended."""

    reason: str | None
    """That of `finished`, if it came."""
    has_worker_left: bool
    """The spider has closed by itself."""
    has_restarted: bool
    """A worker died on the way, so records may repeat."""

    @property
    def is_over(self) -> bool:
        return bool(self.reason or self.has_worker_left)


@dataclass(frozen=True)
class Conclusion:
    """Decides whether a pass has succeeded, delivers its results and tells the user."""

    plan: Plan
    crawl_pass: CrawlPass
    seeds: LocalSeeds
    output: Output
    delivery: ChangeDelivery | None

    def is_good(self, statuses: list[RunStatus], *, is_over: bool) -> bool:
        """Whether the crawl has a good page. Items alone tell only once nothing can fail."""
        counts = tally.counts_since(self.crawl_pass.attempt.before, statuses)
        if is_over or self.delivery:
            return counts.has_good_result(is_built_in=self.plan.is_built_in)
        return counts.statuses["2xx"] > 0 and counts.items > 0

    async def draw(self, store: Store, end: CrawlEnd, seconds: float, stop: asyncio.Event) -> int:
        """Returns the exit status. Each step is safe to repeat, until the pass is complete."""
        crawl_pass, output, delivery = self.crawl_pass, self.output, self.delivery
        statuses = await tally.read_statuses(store, crawl_pass.keys)
        counts = tally.counts_since(crawl_pass.before, statuses)
        whole = tally.counts_since(crawl_pass.attempt.before, statuses)
        is_good = self.is_good(statuses, is_over=end.is_over)

        output.drop_half_lines()
        if crawl_pass.may_repeat or end.has_restarted:
            output.drop_repeats()
        if is_good and output.is_holding:
            output.release()
        if end.reason:
            crawl_pass.drop_superseded(counts)
        if delivery and is_good:
            has_reached_all = end.reason == "done" and not (whole.retryable or whole.failed)
            ending = RunEnding(end.is_over, has_reached_all, crawl_pass.attempt.is_afresh)
            try:
                await asyncio.to_thread(delivery.deliver, ending, stop.is_set)
            except LonglineError:
                # The changes stay pending. Resuming this run tomorrow would report today's site.
                if end.reason and not self.plan.is_retry:
                    await self._complete_pass(store)
                raise
        is_delivered = is_good if delivery else await output.deliver(is_good, stop)
        if end.reason:
            await self._complete_pass(store)

        failures = await processes.recent_failures(store)
        note(summary.describe(counts, seconds, end.reason or self._why_unfinished(end), failures))
        if self.seeds.bad.causes:
            note(self.seeds.bad.summary)
        if end.reason and counts.unchecked:
            note(summary.unchecked(counts.unchecked))
        if end.is_over and not is_good:
            is_kept = not is_delivered and self.plan.output != "-"
            kept = f" {printable(self.plan.output)} is unchanged." * is_kept
            note(f"The crawl got no good page.{kept}")
        if end.reason and (count := sum(s.totals.retryable for s in statuses if can_retry(s.run))):
            note(summary.how_to_retry(count, self.plan.state))
        if crawl_pass.forgotten:
            note(forgotten(crawl_pass.forgotten))
        if warning := delivery and delivery.warning:
            note(warning)

        if delivery and end.reason and is_good:
            delivery.settle()  # Last: after a kill before this, the next run has the changes too.
        if not end.is_over:
            return INTERRUPTED
        return 0 if is_good and not (crawl_pass.forgotten or warning) else 1

    async def _complete_pass(self, store: Store) -> None:
        self.crawl_pass.complete()
        await cursors.forget_source(store, self.crawl_pass.source)

    def _why_unfinished(self, end: CrawlEnd) -> str:
        reason = "closed by the spider" if end.has_worker_left else "interrupted"
        if self.plan.state:
            return f"{reason}. Run the same command to resume."
        return reason if end.has_worker_left else f"{reason}. With --state it could resume."
