"""`longline stop`, `pause` and `resume`: controlling a crawl."""

from typing import Annotated

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.terminal import counted
from longline_shared.errors import LonglineError

_HELP = {
    "stop": "Drop what a crawl has queued, and end it.",
    "pause": "Hold a crawl's requests in their queues.",
    "resume": "Let a paused crawl go on.",
}


def add_control_commands(app: typer.Typer) -> None:
    for name, text in _HELP.items():
        app.command(name, help=text)(_control)


def _control(
    context: typer.Context,
    crawlid: Annotated[str | None, typer.Argument(metavar="[CRAWLID]")] = None,
    appid: Annotated[str, typer.Option(help="The crawl's app.")] = "default",
    spider: Annotated[str | None, typer.Option(metavar="NAME", help="Only this spider's.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every crawl of the app.")] = False,
    timeout: Timeout = 30,
    overrides: Overrides = None,
) -> None:
    from longline.client.client import Client

    if (crawlid is None) != every:
        raise LonglineError("Give either a CRAWLID or --all. `longline status` lists the crawls.")
    with Client(appid, settings=settings_from(overrides), timeout=timeout) as client:
        if context.info_name == "stop":
            count = client.stop(crawlid, spiderid=spider, all=every)
            outcome = f"Stopped, and dropped {counted(count, 'queued request')}."
        elif context.info_name == "pause":
            outcome = f"Paused {counted(count := client.pause(crawlid, spiderid=spider), 'crawl')}."
        else:
            count = client.resume(crawlid, spiderid=spider)
            outcome = f"Resumed {counted(count, 'crawl')}."
        if not count and client.info(crawlid, spiderid=spider, max_domains=0).state == "unknown":
            raise LonglineError(
                f"The app {appid} has no crawl{'' if every else f' {crawlid}'}. Name another app "
                "with --appid: `longline status` lists the crawls."
            )
    print(outcome)
