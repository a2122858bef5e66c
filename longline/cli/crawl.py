"""`longline crawl`"""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from longline.cli.options import Overrides, SpiderArguments, SpiderName, pairs
from shared.errors import LonglineError


class Scope(StrEnum):
    all = "all"
    domain = "domain"
    host = "host"
    prefix = "prefix"


def _option(help: str, metavar: str = "N", minimum: int | None = None) -> typer.models.OptionInfo:
    info: typer.models.OptionInfo = typer.Option(metavar=metavar, help=help, min=minimum)
    return info


def crawl(
    urls: Annotated[list[str] | None, typer.Argument(metavar="[URL]...")] = None,
    from_file: Annotated[str | None, _option("Seeds, one a line; - is stdin.", "FILE")] = None,
    depth: Annotated[int | None, _option("Link hops from a seed [default: 1].", minimum=0)] = None,
    scope: Annotated[Scope | None, typer.Option(help="Where links lead [default: domain].")] = None,
    allow: Annotated[list[str] | None, _option("Follow only links that match.", "REGEX")] = None,
    deny: Annotated[list[str] | None, _option("Follow no link that matches.", "REGEX")] = None,
    sitemaps: Annotated[bool, typer.Option("--sitemaps", help="Add sitemaps' URLs.")] = False,
    max_pages: Annotated[int | None, _option("Stop after this many pages.", minimum=1)] = None,
    domain_max_pages: Annotated[int | None, _option("The same, by domain.", minimum=1)] = None,
    rate: Annotated[
        float | None,
        _option("Fetches a second for each domain; 0 is no limit [default: 1].", minimum=0),
    ] = None,
    spider: SpiderName = "link",
    arguments: SpiderArguments = None,
    workers: Annotated[int, _option("Worker processes; one uses one core.", minimum=1)] = 1,
    state: Annotated[Path | None, _option("Keep the queue here, to resume from.", "DIR")] = None,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="Where pages go; - is stdout.")
    ] = "-",
    failures: Annotated[str | None, _option("Where failure records go.", "FILE")] = None,
    overrides: Overrides = None,
) -> None:
    """Crawl on this machine, without Kafka, and write JSON Lines."""
    from longline.local.launch import Plan, run_crawl

    is_built_in = spider in ("link", "wandering")
    if is_built_in and not urls and from_file is None:
        raise LonglineError("Give a URL to crawl, or --from-file, or --spider.")
    settings = pairs(overrides, "-s")
    if rate is not None:
        if not math.isfinite(rate):
            raise LonglineError("--rate takes a number of fetches a second, or 0 for no limit.")
        hits = math.ceil(rate) or 1
        settings |= {"QUEUE_HITS": str(hits), "QUEUE_WINDOW": str(rate and hits / rate)}
    options = {
        "maxdepth": 1 if depth is None and is_built_in else depth,
        "scope": scope.value if scope else "domain" if is_built_in else None,
        "allow_regex": allow or None,
        "deny_regex": deny or None,
        "sitemaps": sitemaps,
        "max_pages": max_pages,
        "domain_max_pages": domain_max_pages,
    }
    plan = Plan(
        urls or [],
        from_file,
        options,
        spider,
        pairs(arguments, "-a"),
        settings,
        workers,
        state,
        output,
        failures,
    )
    raise typer.Exit(run_crawl(plan))
