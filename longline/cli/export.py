"""`longline export`: writing one crawl's results to a file."""

import sys
from typing import Annotated

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.cli.outcomes import refuse_bad_outcomes
from longline.terminal import counted, note, printable
from longline_shared.errors import LonglineError, ResultsExpired

_KINDS = ".jsonl, .jsonl.gz, .csv, .parquet, .warc.gz, or .zip or a folder/ for Markdown."


def export(
    crawlid: Annotated[str, typer.Argument(metavar="CRAWLID")],
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help=_KINDS)] = "-",
    appid: Annotated[str, typer.Option(help="The crawl's app.")] = "default",
    spider: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several spiders have that id.")
    ] = None,
    failures: Annotated[
        bool, typer.Option("--failures", help="Its failure records, in place of its pages.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="What there is now, though it runs or has expired.")
    ] = False,
    timeout: Timeout = 30,
    overrides: Overrides = None,
) -> None:
    """Write a crawl's results to a file. It waits for a crawl that is running."""
    from longline import writers
    from longline.client.client import Client
    from longline.results.export import ExportedRecords

    writers.check(kind := writers.kind_of(output))
    if failures and kind.needs:
        raise LonglineError("Failure records go in .jsonl, .jsonl.gz, .csv or .parquet.")
    with Client(appid, settings=settings_from(overrides), timeout=timeout) as client:
        crawl = client.get(crawlid, spiderid=spider)
        if not crawl.has_finished and not partial:
            note("The crawl has not finished, so this waits. --partial takes what there is now.")
        batches = crawl.batches("failed" if failures else "crawled", follow=not partial)
        records = ExportedRecords(crawlid, batches, is_partial=partial)
        try:
            written = writers.write_target(output, records, kind)
        except ResultsExpired as error:
            raise LonglineError(f"{error} --partial writes the rest.") from None
        finished = None if partial or failures else crawl.wait()
    if output != "-" or sys.stderr.isatty():
        note(f"Wrote {counted(written, 'record')} to {printable(output)}.")
    if left_out := writers.shortfall(output, records.count, written):
        note(left_out)
    if records.expired:
        note(ResultsExpired(crawlid, records.expired))
    if finished:
        if finished.reason != "done" or finished.failed or finished.retryable:
            ending = "finished" if finished.reason == "done" else f"was {finished.reason}"
            counts = {"dropped": finished.purged, "failed (see --failures)": finished.failed}
            counts["retryable"] = finished.retryable
            said = [f"{count:,} {name}" for name, count in counts.items() if count]
            note(f"The crawl {', '.join([ending, *said])}.")
        refuse_bad_outcomes([{"action": "finished"} | finished.model_dump()])
