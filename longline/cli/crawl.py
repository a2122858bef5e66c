"""`longline crawl`: its options, and the slips that it catches early."""

import math
import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from longline.cli.crawl_fields import Formats, command_fields, depth_from, formats_field
from longline.cli.crawl_files import output_kind
from longline.cli.options import (
    Overrides,
    Patience,
    SpiderArguments,
    SpiderName,
    fields_from,
    pairs,
)
from longline.terminal import printable
from longline_shared.errors import LonglineError


class Scope(StrEnum):
    """Where links may lead."""

    all = "all"
    domain = "domain"
    host = "host"
    prefix = "prefix"


def _option(help: str, metavar: str = "N", minimum: int | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, min=minimum)


def crawl(
    urls: Annotated[list[str] | None, typer.Argument(metavar="[URL]...")] = None,
    from_file: Annotated[
        str | None, _option("A list or table of seeds; - is stdin.", "FILE")
    ] = None,
    depth: Annotated[
        int | None,
        typer.Option(
            metavar="N|all", parser=depth_from, help="Link hops from a seed [default: 1]."
        ),
    ] = None,
    scope: Annotated[Scope | None, typer.Option(help="Where links lead [default: domain].")] = None,
    allow: Annotated[list[str] | None, _option("Follow only links that match.", "REGEX")] = None,
    deny: Annotated[list[str] | None, _option("Follow no link that matches.", "REGEX")] = None,
    sitemaps: Annotated[bool, typer.Option("--sitemaps", help="Add sitemaps' URLs.")] = False,
    documents: Annotated[
        bool, typer.Option("--documents", help="Follow links to PDFs and office files too.")
    ] = False,
    formats: Formats = None,
    headers: Annotated[
        list[str] | None,
        typer.Option("-H", "--header", metavar="'NAME: VALUE'", help="For the seeds' own sites."),
    ] = None,
    cookie: Annotated[list[str] | None, _option("For the seeds' own sites.", "'A=1; B=2'")] = None,
    fields: Annotated[str, _option('Command fields, like {"order": "depth"}.', "JSON")] = "{}",
    max_pages: Annotated[int | None, _option("Stop after this many pages.", minimum=1)] = None,
    domain_max_pages: Annotated[int | None, _option("The same, by domain.", minimum=1)] = None,
    rate: Annotated[
        float | None,
        _option("Fetches a second for each domain; 0 is no limit [default: 1].", minimum=0),
    ] = None,
    patience: Patience = None,
    spider: SpiderName = "link",
    arguments: SpiderArguments = None,
    workers: Annotated[int, _option("Worker processes; one uses one core.", minimum=1)] = 1,
    state: Annotated[Path | None, _option("Keep the queue here, to resume from.", "DIR")] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Fetch the retryable URLs of the crawl in --state.")
    ] = False,
    track: Annotated[
        bool, typer.Option("--track", help="Give only what has changed since --state's last run.")
    ] = False,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="With --track: forget the pages, and get them all.")
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Where pages go [default: stdout]: JSON Lines, or by the name .jsonl.gz, .csv, "
            ".parquet, .warc.gz, or Markdown files in a FOLDER/ or a .zip.",
        ),
    ] = None,
    failures: Annotated[str | None, _option("Where failure records go.", "FILE")] = None,
    overrides: Overrides = None,
) -> None:
    """Crawl on this machine, without Kafka, and write the pages to a file or a folder."""
    from longline.local.crawl.launch import run_crawl
    from longline.local.crawl.plan import Plan

    flags = {
        "maxdepth": depth,
        "scope": scope.value if scope else None,
        "allow_regex": allow or None,
        "deny_regex": deny or None,
        "sitemaps": sitemaps,
        "max_pages": max_pages,
        "domain_max_pages": domain_max_pages,
    }
    if from_file == "-" and "@-" in (headers or ()):
        raise LonglineError("Standard input can hold the seeds or the headers, but not both.")
    # Before the URLs: the value of a header without its quotes is among them, and may be secret.
    others = fields_from(fields) | formats_field(formats)
    if track:  # Not among the flags, each of which is in a saved state's signature.
        others["track"] = True
    options = command_fields(flags, others, headers or [], cookie or [])
    own_patience = options.pop("patience", None)
    for url in urls or ():
        _check_argument(url)
    kind = output_kind(output, failures, state)
    settings = pairs(overrides, "-s")
    if rate is not None:
        if not math.isfinite(rate):
            raise LonglineError("--rate takes a number of fetches a second, or 0 for no limit.")
        hits = math.ceil(rate) or 1
        settings |= {"QUEUE_HITS": str(hits), "QUEUE_WINDOW": str(rate and hits / rate)}
    given = pairs(arguments, "-a")
    plan = Plan(
        urls=urls or [],
        seed_file=from_file,
        fields=options,
        spider=spider,
        arguments=given,
        settings=settings,
        workers=workers,
        state=state,
        output=output or ("" if retry else "-"),
        failures=failures,
        patience=own_patience if patience is None else patience,
        is_retry=retry,
        is_afresh=afresh,
        documents=documents,
        kind=kind,
    )
    raise typer.Exit(run_crawl(plan))


def _check_argument(url: str) -> None:
    """A file's or a spider's name would pass for a host's."""
    if "://" in url:
        return
    if os.path.isfile(url):  # noqa: PTH113  (Path.is_file raises for a long name.)
        advice = f"is a file. Use {'--spider' if url.endswith('.py') else '--from-file'} {url}"
    elif re.fullmatch(r"[\w-]+", url) and url.lower() != "localhost":
        advice = f"is not a URL. For a spider, use --spider {url}"
    else:
        return
    raise LonglineError(printable(f"{url} {advice}, or write http://{url} for a host."))
