"""The two things that a local crawl can be: a pass from the seeds, or a retry of what that lost."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from longline.local.crawl import superseded
from longline.local.crawl.output import Output
from longline.local.crawl.plan import Plan, real_name
from longline.local.crawl.retry_plan import another_crawl, finished_in
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.state import Attempt, FinishedCrawl, RetryAttempt, signature_of
from longline.local.crawl.tally import counts_by_run, counts_since, read_statuses
from longline.terminal import counted, forgotten, note, printable
from longline_shared.errors import LonglineError
from longline_shared.frontier import processes, runs
from longline_shared.frontier.entries import id_of
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import CrawlKey, default_crawl
from longline_shared.protocol.messages import Counts
from longline_shared.status.retryable import read_retryable


class CrawlPass(ABC):
    """What a local crawl queues, and what it keeps so that it can be resumed."""

    attempt: Attempt
    """The crawl's, which a retry belongs to as well."""
    source: str
    """The name under which Redis knows how many of the pass's commands it has."""
    before: dict[str, Counts]
    """By run, what had been counted when the pass began."""
    keys: set[CrawlKey]
    """The crawls that it counts."""
    fed: set[CrawlKey]
    """Those of them that its commands are for."""
    may_repeat: bool
    """Whether an earlier process may have written records that will be written again."""
    forgotten = 0
    """How many retryable URLs it could not retry."""

    def __init__(
        self, plan: Plan, directory: Path, seeds: LocalSeeds, output: Output, is_incremental: bool
    ) -> None:
        self._plan, self._directory, self._seeds, self._output = plan, directory, seeds, output
        self._is_incremental = is_incremental
        identity = seeds.identity, plan.options, Path(plan.spider).name, plan.arguments
        self._load(signature_of(*identity))
        self.fields: dict[str, Any] = {} if plan.patience is None else {"patience": plan.patience}
        """Of every command."""

    @abstractmethod
    def _load(self, signature: str) -> None: ...

    @abstractmethod
    async def take_over(self, store: Store) -> bool:
        """Go on from a saved state, before any worker runs. False if there is nothing to do."""

    @abstractmethod
    def begin(self, spider: str) -> None:
        """Get the files ready and save the state, now that the spider is known to load."""

    @abstractmethod
    def commands(self) -> Iterable[bytes]:
        """The same ones in the same order each time."""

    def drop_superseded(self, counts: Counts) -> None:  # noqa: B027
        """Called once the pass has finished, with its own counts."""

    @abstractmethod
    def complete(self) -> None:
        """From now on the same command no longer resumes it."""


class SeedPass(CrawlPass):
    """A crawl from its seeds."""

    def _load(self, signature: str) -> None:
        self._go_on_from(Attempt.load(self._directory), signature)

    def _go_on_from(self, saved: Attempt | None, signature: str) -> None:
        if saved and saved.signature != signature:
            raise LonglineError(
                f"{self._directory} holds an interrupted crawl with other seeds or options. Repeat "
                "its command to resume it, or give --state another folder."
            )
        self.attempt = saved or Attempt(
            signature=signature, is_tracked=self._plan.is_tracked, is_afresh=self._plan.is_afresh
        )
        self.source, self.before = self.attempt.source, self.attempt.before
        self._is_resumed = self.may_repeat = saved is not None
        self._published = 0

    async def take_over(self, store: Store) -> bool:
        if self._is_resumed:
            note("Resuming the interrupted crawl.")
            self._published = counts_since(self.before, await read_statuses(store)).items
            return True
        if self._is_incremental and (finished := FinishedCrawl.load(self._directory)):
            self.may_repeat = finished.retry is not None
        FinishedCrawl.remove(self._directory)
        await processes.forget_failures(store)
        statuses = await read_statuses(store)
        self.before.update(counts_by_run(statuses))
        for run, _, _ in statuses:
            # A cap that has been reached would admit nothing more.
            if not self._is_incremental or run.full:
                await runs.stop_run(store, run.id)
        return True

    def begin(self, spider: str) -> None:
        ids = default_crawl(spider)
        self._seeds.keep_those_of(spider)
        self._seeds.bad.report()
        is_resumed = self._is_resumed
        self._output.prepare(fresh=not is_resumed, keep=is_resumed or self._is_incremental)
        output, earlier = real_name(self._plan.records), self.attempt.outputs
        if earlier == [output] and self._published and self._output.is_empty:
            raise LonglineError(
                f"{printable(output)} had the crawl's first {counted(self._published, 'record')}, "
                "and they are gone. Put it back, or give --state another folder to start afresh."
            )
        if output not in earlier:
            if earlier and not self._output.is_holding:
                note(f"Its earlier pages stay in {printable(', '.join(earlier))}.")
            earlier.append(output)
        self.attempt.save(self._directory)
        self.keys = self.fed = self._seeds.crawls(ids)
        self.fields |= ids | self._plan.options | {"dont_filter": self._is_incremental}
        if not self._plan.is_built_in:  # Its own `-a` values go to the workers.
            self.fields = {"args": {}, "spread": self._plan.workers > 1} | self.fields

    def commands(self) -> Iterable[bytes]:
        return self._seeds.commands(self.fields)

    def complete(self) -> None:
        plan = self._plan
        if plan.state:
            FinishedCrawl(
                attempt=self.attempt,
                keys=self.keys,
                options=plan.options,
                spider=plan.spider if plan.is_built_in else _absolute_if_file(plan.spider),
                arguments=plan.arguments,
                settings=plan.settings,
                output=real_name(plan.output),
                kind=plan.kind,
                failures=real_name(plan.failures or ""),
            ).save(self._directory)
        Attempt.remove(self._directory)


def _absolute_if_file(spider: str) -> str:
    return str(Path(spider).absolute()) if Path(spider).is_file() else spider


class RetryPass(CrawlPass):
    """Another try for a finished crawl's retryable URLs."""

    def _load(self, signature: str) -> None:
        self._finished = finished_in(self._directory)
        self.attempt, self.keys = self._finished.attempt, self._finished.keys
        if self._plan.has_seeds and signature != self.attempt.signature:
            raise another_crawl(self._directory)
        self.may_repeat = self._finished.retry is not None

    async def take_over(self, store: Store) -> bool:
        retry = self._retry = self._finished.retry or await self._survey(store)
        self.source, self.before, self.fed = retry.source, retry.before, retry.keys
        self.forgotten = retry.forgotten
        if retry.ids:
            verb = "Resuming the retry of" if self._finished.retry else "Retrying"
            where = "" if self._plan.output == "-" else f" for {printable(self._plan.output)}"
            note(f"{verb} {counted(len(retry.ids), 'URL')}{where}.")
        elif retry.forgotten:
            raise LonglineError(forgotten(retry.forgotten))
        else:
            note("Nothing to retry.")
        return bool(retry.ids)

    async def _survey(self, store: Store) -> RetryAttempt:
        statuses = await read_statuses(store, self.keys)
        if len(statuses) < len(self.keys):
            raise LonglineError(f"The Redis in {self._directory} has lost the crawl. Run it anew.")
        await processes.forget_failures(store)
        retry = RetryAttempt(before=counts_by_run(statuses))
        for run, _, _ in statuses:
            async for entry in read_retryable(store, run):
                retry.keys.add(run.key)
                retry.ids.add(
                    own := id_of(run.id, entry.kind, entry.seed_time, entry.payload).hex()
                )
                if entry.is_revisit:
                    retry.revisits.add(own)
        retry.forgotten = max(0, sum(s.totals.retryable for s in statuses) - len(retry.ids))
        return retry

    def begin(self, spider: str) -> None:
        if {key.spiderid for key in self.keys} != {spider}:
            raise another_crawl(self._directory)
        self._output.prepare(fresh=False, keep=True)
        self._save(self._retry)

    def commands(self) -> Iterable[bytes]:
        action = self.fields | {"action": "retry", "uuid": "retry"}
        return [to_json(action | key._asdict()) for key in sorted(self.fed)]

    def drop_superseded(self, counts: Counts) -> None:
        ids = self._retry.ids
        if counts.purged:  # Some of them may never have been fetched.
            ids = ids & superseded.ids_in(self._output)
            # Another spider's page need not leave a record, nor one that has not changed.
            if self._plan.is_built_in and not self._plan.is_tracked:
                self.forgotten += len(self._retry.ids - ids - self._retry.revisits)
        superseded.drop_retried(self._output, ids, self._retry.revisits)
        if self._is_incremental:
            superseded.drop_outdated_errors(self._output)

    def complete(self) -> None:
        self._save(None)

    def _save(self, retry: RetryAttempt | None) -> None:
        finished, plan = self._finished, self._plan
        finished.retry, finished.kind = retry, plan.kind
        finished.output, finished.failures = real_name(plan.output), real_name(plan.failures or "")
        finished.save(self._directory)
