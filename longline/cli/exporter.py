"""Which of a crawl's runs `longline export` writes, and what it says about them."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from longline import writers
from longline.client.client import Client
from longline.client.crawl import Crawl
from longline.results import folder_sync
from longline.results.export import ExportedRecords
from longline.results.history import UnknownRun
from longline.results.readers import ResultBatch
from longline.terminal import counted, note, printable
from longline_shared.errors import LonglineError, ResultsExpired, Unreachable
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.records import ResultStream
from longline_shared.status.run_history import CrawlQuery, RunSummary


class Exporter:
    """One export. `crawl` is the run that was asked for, or else the latest."""

    def __init__(
        self,
        client: Client,
        crawl: Crawl,
        output: str,
        kind: writers.FileKind,
        *,
        failures: bool,
        partial: bool,
    ) -> None:
        self._client, self._crawl, self._output, self._kind = client, crawl, output, kind
        self._stream: ResultStream = "failed" if failures else "crawled"
        self._is_partial = partial

    def write(self, *, is_one_run: bool, since: int | None) -> Crawl | None:
        """Returns the last run that it covers, if any."""
        if self._kind.name == "markdown":
            marker = folder_sync.read_marker(folder := Path(self._output))
            if is_one_run or since is not None:
                if marker:
                    raise folder_sync.kept_for_another(folder, marker)
            elif marker or self._is_tracked():
                with folder_sync.locked(folder):
                    return self._keep_in_step(folder)
        if since is not None:
            return self._write_since(since)
        run = self._crawl.run
        self._report(*self._write([self._crawl]), f" of run {run}" if run else "")
        return self._crawl

    def _is_tracked(self) -> bool:
        run = self._crawl.run
        return bool(run and any(each.memory for each in self._runs(after=run - 1)))

    def _write_since(self, since: int) -> Crawl | None:
        crawl, kept = self._crawl, {run.run: run for run in self._runs(after=max(since - 1, 0))}
        query = CrawlQuery(appid=crawl.appid, crawlid=crawl.crawlid)
        if since > (latest := max(kept, default=crawl.run or 0)):
            raise UnknownRun(query, since, latest)
        if is_again := since in kept and kept[since].retries > 0:
            note(f"Run {since} comes again, since a retry may have added to it.")
        numbers = range(since + 1 - is_again, latest + 1)
        if gone := [number for number in numbers if number not in kept]:
            self._put_up_with(str(UnknownRun(query, gone[0], latest)), "--partial writes the rest.")
        wanted = (n for n in numbers if n in kept and self._may_have_results(kept[n]))
        self._report(
            *self._write(map(self._run, wanted)), f" since run {since}, up to run {latest},"
        )
        return self._run(latest) if numbers else None

    def _may_have_results(self, run: RunSummary) -> bool:
        count = run.items if self._stream == "crawled" else run.failed + run.skipped
        return bool(count) or not run.finished_at

    def _keep_in_step(self, folder: Path) -> Crawl:
        def write(number: int) -> tuple[int, Finished | None]:
            crawl = self._run(number)
            is_whole = crawl.has_finished or not self._is_partial
            try:
                records, _ = self._write([crawl])
            except Unreachable:
                raise
            except LonglineError as error:
                advice = f"If it cannot be applied, {folder_sync.AFRESH}."
                raise LonglineError(f"Run {number}: {error} {advice}") from None
            changes.append(records.count)
            if records.expired:
                note(ResultsExpired(crawl.crawlid, records.expired))
            return records.count + records.expired, crawl.wait() if is_whole else None

        key = CrawlKey(self._crawl.appid, self._crawl.crawlid, self._crawl.spiderid)
        if (marker := folder_sync.read_marker(folder)) and marker.crawl != key:
            raise folder_sync.kept_for_another(folder, marker)
        kept = self._runs(after=max(marker.run - 1, 0)) if marker else []
        if not any(run.memory for run in kept):
            kept = self._runs(after=0)
        update, changes = folder_sync.plan_update(folder, marker, key, kept), list[int]()
        files = folder_sync.count_files(folder)
        if marker and (lost := marker.files - files) > 0:
            update = folder_sync.plan_repair(folder, update, lost, self._runs(after=0))
        if update.gaps:
            advice = f"To have every page, {folder_sync.AFRESH}. --partial goes on with the gap."
            self._put_up_with(" ".join(update.gaps), advice)
        marker = folder_sync.apply_update(folder, update, files, write)
        applied = f"Applied {counted(sum(changes), 'change')}"
        note(f"{applied} to {printable(self._output)}, which is at run {marker.run}.")
        return self._run(marker.run) if update.runs else self._crawl

    def _put_up_with(self, gap: str, advice: str) -> None:
        if not self._is_partial:
            raise LonglineError(f"{gap} {advice}")
        note(gap)

    def _runs(self, *, after: int) -> list[RunSummary]:
        return self._client.runs(self._crawl.crawlid, spiderid=self._crawl.spiderid, after=after)

    def _run(self, number: int) -> Crawl:
        crawl = self._crawl
        return self._client.get(crawl.crawlid, spiderid=crawl.spiderid, run=number)

    def _write(self, crawls: Iterable[Crawl]) -> tuple[ExportedRecords, int]:
        """Also returns how many of the records the output holds."""
        batches = (batch for crawl in crawls for batch in self._batches(crawl))
        records = ExportedRecords(self._crawl.crawlid, batches, is_partial=self._is_partial)
        try:
            return records, writers.write_target(self._output, records, self._kind)
        except ResultsExpired as error:
            raise LonglineError(f"{error} --partial writes the rest.") from None

    def _batches(self, crawl: Crawl) -> Iterator[ResultBatch]:
        if not crawl.has_finished and not self._is_partial:
            note("The crawl has not finished, so this waits. --partial takes what there is now.")
        return crawl.batches(self._stream, follow=not self._is_partial)

    def _report(self, records: ExportedRecords, written: int, of_runs: str) -> None:
        if self._output != "-" or sys.stderr.isatty() or of_runs:
            note(f"Wrote {counted(written, 'record')}{of_runs} to {printable(self._output)}.")
        if left_out := writers.shortfall(self._output, records.count, written):
            note(left_out)
        if records.expired:
            note(ResultsExpired(self._crawl.crawlid, records.expired))
