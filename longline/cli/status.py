"""`longline status`: showing crawls and processes."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from longline.cli.options import Overrides, settings_from
from longline.terminal import emit


def status(
    crawlid: Annotated[str | None, typer.Argument(metavar="[CRAWLID]")] = None,
    appid: Annotated[str | None, typer.Option(help="Only this app's crawls.")] = None,
    why: Annotated[bool, typer.Option("--why", help="Say what each crawl waits for.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Don't refresh on a terminal.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="List this many crawls at most.")] = 50,
    overrides: Overrides = None,
) -> None:
    """Show the crawls and the workers. Needs only Redis."""
    import asyncio

    from pydantic_core import to_json
    from rich.console import Console
    from rich.live import Live

    from longline.cli.status_tables import render
    from longline.transport.redis import with_store
    from longline_shared.frontier.store import Store
    from longline_shared.status.overview import Overview, read_overview

    async def read(store: Store) -> Overview:
        return await read_overview(store, appid, crawlid, max_crawls=limit, leases=why or as_json)

    async def show(store: Store) -> None:
        overview, is_terminal = await read(store), sys.stdout.isatty()
        if as_json:
            return emit(to_json(overview))
        console = Console(width=None if is_terminal else 1_000, highlight=False)
        if once or why or not is_terminal:
            return console.print(render(overview, why=why))
        with Live(render(overview), console=console, auto_refresh=False) as live:
            while True:
                await asyncio.sleep(2)
                earlier, overview = overview, await read(store)
                live.update(render(overview, earlier), refresh=True)

    with suppress(KeyboardInterrupt):
        with_store(settings_from(overrides), show)
