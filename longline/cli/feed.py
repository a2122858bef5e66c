"""`longline feed`: checking commands or seeds, and sending them."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from longline.cli.crawl_fields import Formats, formats_field
from longline.cli.options import (
    Overrides,
    SpiderArguments,
    Timeout,
    fields_from,
    pairs,
    settings_from,
)
from longline.cli.outcomes import refuse_bad_outcomes
from longline.terminal import counted, emit, note
from longline_shared.errors import LonglineError

if TYPE_CHECKING:
    from longline.client.client import Client


def _list_spiders(client: "Client") -> None:
    with client:
        for name in sorted(client.spiders()):
            emit(name.encode())


def _timing_from(text: str | None) -> int | float | str | None:
    """The value of `--schedule`. It is checked here, so that a file gets one error and not many."""
    from longline_shared.protocol.timing import checked_timing

    if text is None:
        return None
    timing: int | float | str = text.strip()
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", text.strip()):
        timing = float(text) if "." in text else int(text)
    try:
        checked_timing(timing)
    except ValueError as error:
        raise LonglineError(
            f"--schedule {error}. Put a cron line in quotes, with no command after it. It is in "
            "UTC, and @hourly, @daily, @weekly, @monthly and @yearly work too."
        ) from None
    return timing


def feed(
    source: Annotated[str | None, typer.Argument(metavar="[JSON|FILE|-]")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Print the replies, and wait for the crawls to finish.")
    ] = False,
    appid: Annotated[str | None, typer.Option(help="For seeds, or commands without one.")] = None,
    crawlid: Annotated[str | None, typer.Option(help="For seeds, or crawls without one.")] = None,
    fields: Annotated[
        str, typer.Option(metavar="JSON", help='More such fields, like {"maxdepth": 1}.')
    ] = "{}",
    formats: Formats = None,
    spider: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For crawls without one. Alone, starts a job."),
    ] = None,
    arguments: SpiderArguments = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Gets each crawl's `finished` by POST.")
    ] = None,
    track: Annotated[
        bool, typer.Option("--track", help="Publish only what has changed since the last run.")
    ] = False,
    schedule: Annotated[
        str | None,
        typer.Option(
            metavar="SECONDS|CRON", help="Repeat each crawl until `stop`. Cron is in UTC."
        ),
    ] = None,
    spiders: Annotated[bool, typer.Option("--spiders", help="List the running spiders.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Print the commands; send none.")] = False,
    timeout: Timeout = 30,
    overrides: Overrides = None,
) -> None:
    """Check commands or a list of seeds, then send them to the cluster."""
    from pydantic_core import to_json
    from rich.console import Console
    from rich.progress import Progress

    from longline.client.client import Client
    from longline.inputs.files import read_lines
    from longline.inputs.json_commands import is_json
    from longline.inputs.lines import BadLines, name_of, numbered

    if spiders:
        _list_spiders(Client(settings=settings_from(overrides), timeout=timeout))
        return
    if source is None and not spider:
        raise LonglineError("Give a command, a file or -. For a job, give --spider.")
    source = "{}" if source is None else source
    given = pairs(arguments, "-a") or None
    ids: dict[str, object] = {"appid": appid, "crawlid": crawlid, "spiderid": spider, "args": given}
    ids |= {"webhook": webhook, **formats_field(formats)}
    ids |= {"track": track or None, "schedule": _timing_from(schedule)}
    defaults = fields_from(fields) | {
        name: value for name, value in ids.items() if value is not None
    }
    is_text = is_json(source) or source.startswith(("http://", "https://"))
    bad, heard = BadLines("the argument" if is_text else name_of(source)), []
    lines = numbered(io.StringIO(source, newline=None), bad.name) if is_text else read_lines(source)
    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("Checking", total=None)

    def checking() -> Iterator[tuple[int, str]]:
        for line in lines:
            if not line[0] % 10_000:
                bar.update(task, description=f"Checking line {line[0]:,}")
            yield line

    def sending(commands: Iterable[bytes]) -> Iterator[bytes]:
        bar.update(task, description="Sending", total=batch.size)
        for command in commands:
            yield command
            bar.advance(task, len(command) + 1)

    client = Client(settings=settings_from(overrides), timeout=timeout)
    with client, client.batch() as batch:
        with bar:
            batch.fill(checking(), defaults, bad)
            bad.report()
            replies = () if check else client.send(sending(iter(batch)), wait=wait)
        if check:
            for command in batch:
                emit(command)
        elif sys.stderr.isatty():
            sent = [counted(batch.commands, "command")] * bool(batch.commands)
            note(f"Sent {', '.join([*sent, counted(batch.seeds, 'seed')])}.")
        for reply in replies:
            emit(to_json(reply))
            heard.append(reply)
    if bad.causes:
        note(bad.summary)
    refuse_bad_outcomes(heard)
    if bad.causes:
        raise typer.Exit(1)
