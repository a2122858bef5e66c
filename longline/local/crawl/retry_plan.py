"""Filling in `crawl --retry` from the finished crawl. Nothing here changes a file."""

from dataclasses import replace
from pathlib import Path

from longline.local.crawl.conversion import records_file
from longline.local.crawl.output import held_file
from longline.local.crawl.plan import Plan
from longline.local.crawl.state import Attempt, FinishedCrawl
from longline_shared.errors import LonglineError


def finished_in(directory: Path | None) -> FinishedCrawl:
    if directory is None:
        raise LonglineError("--retry needs the --state DIR that the crawl was run with.")
    if Attempt.load(directory):
        raise LonglineError(
            f"The crawl in {directory} has not finished. Repeat its command without --retry first."
        )
    if not (finished := FinishedCrawl.load(directory)):
        raise LonglineError(f"{directory} holds no finished crawl to retry.")
    return finished


def another_crawl(directory: Path | None) -> LonglineError:
    return LonglineError(
        f"The crawl in {directory} had other seeds or options. Leave them out: --retry uses the "
        "crawl's own."
    )


def completed(given: Plan) -> Plan:
    """The crawl's spider, settings and files, where the command names none."""
    finished = finished_in(given.state)
    assert given.state
    asked = {name: value for name, value in given.fields.items() if value is not None}
    if not asked.get("sitemaps"):  # A flag that is left out is False.
        asked.pop("sitemaps", None)
    plan = replace(
        given,
        fields=finished.options | asked,
        spider=finished.spider if given.spider == "link" else given.spider,
        arguments=finished.arguments | given.arguments,
        settings=finished.settings | given.settings,
        output=given.output or finished.output,
        kind=given.kind if given.output else finished.kind,
        failures=given.failures or finished.failures,
    )
    saved = finished.options, Path(finished.spider).name, finished.arguments
    if (plan.options, Path(plan.spider).name, plan.arguments) != saved:
        raise another_crawl(given.state)
    is_named = given.output or plan.output == "-" or plan.is_tracked
    pages = Path(plan.output) if plan.kind == "jsonl" else records_file(given.state)
    if not (is_named or pages.exists() or held_file(given.state).exists()):
        raise LonglineError(f"The crawl's pages are no longer in {pages}. Say where with -o.")
    return plan
