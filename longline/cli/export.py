"""`longline export`: writing one crawl's results to a file."""

from typing import Annotated

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.cli.outcomes import refuse_bad_outcomes
from longline.terminal import note
from longline_shared.errors import LonglineError

_KINDS = ".jsonl, .jsonl.gz, .csv, .parquet, .warc.gz, or .zip or a folder/ for Markdown."


def export(
    crawlid: Annotated[str, typer.Argument(metavar="CRAWLID")],
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help=_KINDS)] = "-",
    appid: Annotated[str, typer.Option(help="The crawl's app.")] = "default",
    spider: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several spiders have that id.")
    ] = None,
    run: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="That run, in place of the latest.")
    ] = None,
    since: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="All runs after that one, in order.")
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
    """Write a crawl's results to a file, or keep a folder in step with a tracked crawl.

    It waits for a crawl that is running.
    """
    from longline import writers
    from longline.cli.exports.exporter import Exporter
    from longline.cli.exports.runs import export_runs
    from longline.client.client import Client

    if run is not None and since is not None:
        raise LonglineError("Give --run or --since, not both.")
    writers.check(kind := writers.kind_of(output))
    if failures and kind.needs:
        raise LonglineError("Failure records go in .jsonl, .jsonl.gz, .csv or .parquet.")
    with Client(appid, settings=settings_from(overrides), timeout=timeout) as client:
        exporter = Exporter(
            client, crawlid, spider, run, output, kind, "failed" if failures else "crawled", partial
        )
        last = export_runs(exporter, since)
        finished = None if partial or failures or not last else last.wait()
    if finished:
        if finished.reason != "done" or finished.failed or finished.retryable or finished.unchecked:
            ending = "finished" if finished.reason == "done" else f"was {finished.reason}"
            counts = {"dropped": finished.purged, "failed (see --failures)": finished.failed}
            counts |= {"retryable": finished.retryable, "unchecked": finished.unchecked}
            said = [f"{count:,} {name}" for name, count in counts.items() if count]
            subject = f"Run {finished.run}" if finished.run else "The crawl"
            note(f"{subject} {', '.join([ending, *said])}.")
        refuse_bad_outcomes([{"action": "finished"} | finished.model_dump()])
