"""`longline retry`: fetching again what a crawl lost to a site's trouble."""

from typing import Annotated

import typer

from longline.cli.options import Overrides, Patience, Timeout, settings_from
from longline.cli.outcomes import refuse_bad_outcomes
from longline.terminal import counted


def retry(
    crawlid: Annotated[str, typer.Argument(metavar="CRAWLID")],
    appid: Annotated[str, typer.Option(help="The crawl's app.")] = "default",
    spider: Annotated[str | None, typer.Option(metavar="NAME", help="Only this spider's.")] = None,
    patience: Patience = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the crawl to finish.")] = False,
    timeout: Timeout = 30,
    overrides: Overrides = None,
) -> None:
    """Queue a crawl's retryable URLs again."""
    from longline.client.client import Client

    with Client(appid, settings=settings_from(overrides), timeout=timeout) as client:
        retried = client.retry(crawlid, spiderid=spider, patience=patience)
        if retried.queued or retried.forgotten:
            print(f"Queued {counted(retried.queued, 'URL')} again.", flush=True)
        else:
            print("Nothing to retry.", flush=True)
        events = [crawl.wait() for crawl in retried.crawls if wait]
    for event in events:
        print(f"Finished, with {counted(event.retryable, 'URL')} still retryable.")
    refuse_bad_outcomes({"action": "finished"} | event.model_dump() for event in events)
    if retried.forgotten:  # The client has said so.
        raise typer.Exit(1)
