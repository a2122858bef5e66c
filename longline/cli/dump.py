"""`longline dump`: printing a topic."""

import signal
import sys
from typing import Annotated, Any

import typer

from longline.cli.options import Overrides, settings_from
from longline.terminal import counted, emit, note
from longline_shared.errors import LonglineError


def _switch(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help)


def dump(
    topic: Annotated[
        str, typer.Option("-t", "--topic", help="A topic, or crawled, failed, outbound, incoming.")
    ] = "crawled",
    list_topics: Annotated[bool, _switch("List the topics instead.", "--list")] = False,
    from_beginning: Annotated[bool, _switch("Old records too.", "-b", "--from-beginning")] = False,
    to_end: Annotated[bool, _switch("Stop at the topic's present end.", "-e", "--to-end")] = False,
    limit: Annotated[int | None, typer.Option("-n", "--limit", min=1, help="Stop after N.")] = None,
    group: Annotated[
        str | None, typer.Option("-c", "--consumer", metavar="GROUP", help="Go on where it was.")
    ] = None,
    appid: Annotated[str | None, typer.Option(help="Only this app's records.")] = None,
    crawlid: Annotated[str | None, typer.Option(help="Only this crawl's records.")] = None,
    no_body: Annotated[bool, _switch("Leave out `body`.", "-nb", "--no-body")] = False,
    just_body: Annotated[bool, _switch("Print `body` alone.", "-jb", "--just-body")] = False,
    pretty: Annotated[bool, _switch("Indent the JSON.", "-p", "--pretty")] = False,
    decode: Annotated[bool, _switch("Turn base64 into text.", "-d", "--decode-base64")] = False,
    hosts: Annotated[str | None, typer.Option("-kh", "--kafka-host", help="KAFKA_HOSTS.")] = None,
    overrides: Overrides = None,
) -> None:
    """Print a topic's records as JSON Lines, and follow it until Ctrl-C."""
    from longline.cli.topic_dump import Dump, Format, topic_names

    if no_body and just_body:
        raise LonglineError("Give --no-body or --just-body, not both.")
    settings = settings_from([*(overrides or []), *([f"KAFKA_HOSTS={hosts}"] if hosts else [])])
    if list_topics:
        for name in topic_names(settings):
            print(name)
        return
    ids = {"appid": appid, "crawlid": crawlid}
    wanted = {name: value for name, value in ids.items() if value is not None}
    shape = Format(wanted, no_body, just_body, pretty, decode)
    # Without a group, new records and a stop at the present end would always give nothing.
    reading = Dump(settings, topic, group, from_beginning=from_beginning or (to_end and not group))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: reading.stop())
    if sys.stderr.isatty() and not to_end:
        note(f"Following {reading.topic}. Ctrl-C stops.")
    count = reading.run(shape, emit, limit=limit, to_end=to_end)
    if sys.stderr.isatty():
        note(f"{counted(count, 'record')}.")
