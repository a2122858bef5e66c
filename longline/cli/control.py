"""`longline stop`, `reset`, `pause` and `resume`: controlling a crawl."""

from typing import Annotated

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.terminal import counted
from longline_shared.errors import LonglineError

_HELP = {
    "stop": "Drop what a crawl has queued, and end it and its schedule.",
    "reset": "Stop a crawl, and forget the pages that it tracks.",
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
        if (action := context.info_name) in ("stop", "reset"):
            # What a crawl remembers outlasts its runs, and `info` may know only those.
            may_remember = action == "reset" and (
                every or client.ask("runs", crawlid=crawlid, spiderid=spider, limit=0)["spiderids"]
            )
            reply = client.ask(action, crawlid=crawlid, spiderid=spider, all=every)
            purged, ended = reply["total_purged"], reply.get("total_schedules", 0)
            count = purged + ended + bool(may_remember)
            outcome = f"Stopped, and dropped {counted(purged, 'queued request')}."
            outcome += f" Ended {counted(ended, 'schedule')}." * bool(ended)
            outcome += " Any tracked pages are forgotten." * (action == "reset")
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
