"""Which of a crawl's runs `longline export` writes, and what it says about them."""

import sys
from collections.abc import Iterable
from pathlib import Path

from longline import writers
from longline.cli.exports.exporter import Exporter
from longline.cli.exports.folder import FolderExport
from longline.client.crawl import Crawl
from longline.results import folder_sync
from longline.results.history import UnknownRun
from longline.terminal import counted, note, printable
from longline_shared.errors import ResultsExpired
from longline_shared.status.run_history import CrawlQuery, RunSummary


def export_runs(exporter: Exporter, since: int | None) -> Crawl | None:
    """Returns the last run that it covers, if any."""
    if exporter.kind.name == "markdown":
        marker = folder_sync.read_marker(folder := Path(exporter.output))
        if exporter.number is not None or since is not None:
            if marker:
                raise folder_sync.kept_for_another(folder, marker)
        elif marker or _is_tracked(exporter):
            with folder_sync.locked(folder):
                return FolderExport(exporter).keep_in_step()
    if since is not None:
        return _write_since(exporter, since)
    crawl = exporter.crawl
    _write(exporter, [crawl], f" of run {crawl.run}" if crawl.run else "")
    return crawl


def _is_tracked(exporter: Exporter) -> bool:
    run = exporter.crawl.run
    return bool(run and any(each.memory for each in exporter.runs(after=run - 1)))


def _write_since(exporter: Exporter, since: int) -> Crawl | None:
    crawl, kept = exporter.crawl, {run.run: run for run in exporter.runs(after=max(since - 1, 0))}
    query = CrawlQuery(appid=crawl.appid, crawlid=crawl.crawlid)
    if since > (latest := max(kept, default=crawl.run or 0)):
        raise UnknownRun(query, since, latest)
    if is_again := since in kept and kept[since].retries > 0:
        note(f"Run {since} comes again, since a retry may have added to it.")
    numbers = range(since + 1 - is_again, latest + 1)
    if gone := [number for number in numbers if number not in kept]:
        exporter.put_up_with(str(UnknownRun(query, gone[0], latest)), "--partial writes the rest.")
    wanted = (n for n in numbers if n in kept and _may_have_results(exporter, kept[n]))
    _write(exporter, map(exporter.run, wanted), f" since run {since}, up to run {latest},")
    return exporter.run(latest) if numbers else None


def _may_have_results(exporter: Exporter, run: RunSummary) -> bool:
    count = run.items if exporter.stream == "crawled" else run.failed + run.skipped
    return bool(count) or not run.finished_at


def _write(exporter: Exporter, crawls: Iterable[Crawl], of_runs: str) -> None:
    (records, written), output = exporter.write(crawls), exporter.output
    if output != "-" or sys.stderr.isatty() or of_runs:
        note(f"Wrote {counted(written, 'record')}{of_runs} to {printable(output)}.")
    if left_out := writers.shortfall(output, records.count, written):
        note(left_out)
    if records.expired:
        note(ResultsExpired(exporter.crawlid, records.expired))
