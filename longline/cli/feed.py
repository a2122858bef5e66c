"""`longline feed`: checking commands or seeds, and sending them."""

import io
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.terminal import counted, emit, note
from longline_shared.errors import LonglineError

if TYPE_CHECKING:
    from rich.progress import Progress

    from longline.inputs.lines import Lines


def feed(
    source: Annotated[str, typer.Argument(metavar="JSON|FILE|-")],
    wait: Annotated[
        bool, typer.Option("--wait", help="Print the replies, and wait for the crawls to finish.")
    ] = False,
    appid: Annotated[str | None, typer.Option(help="For seeds, or commands without one.")] = None,
    crawlid: Annotated[str | None, typer.Option(help="For seeds, or crawls without one.")] = None,
    fields: Annotated[
        str, typer.Option(metavar="JSON", help='More such fields, like {"maxdepth": 1}.')
    ] = "{}",
    check: Annotated[bool, typer.Option("--check", help="Print the commands; send none.")] = False,
    timeout: Timeout = 30,
    overrides: Overrides = None,
) -> None:
    """Check commands or a list of seeds, then send them to the cluster."""
    from pydantic_core import to_json

    from longline.client.client import Client
    from longline.inputs.lines import BadLines

    ids = {"appid": appid, "crawlid": crawlid}
    defaults = _object(fields) | {name: value for name, value in ids.items() if value is not None}
    name, lines = _open(source)
    bad, errors = BadLines(name), []
    with (
        Client(settings=settings_from(overrides), timeout=timeout) as client,
        client.batch() as batch,
    ):
        with _progress() as progress:
            task = progress.add_task("Checking", total=None)
            batch.fill(_counting(lines, progress, task), defaults, bad)
            bad.report()
            commands = iter(batch)
            if not check:
                progress.update(task, description="Sending", total=batch.size, completed=0)
                replies = client.send(
                    batch, wait=wait, progress=lambda n: progress.advance(task, n)
                )
        if check:
            for command in commands:
                emit(command)
            replies = iter(())
        elif sys.stderr.isatty():
            sent = [counted(batch.commands, "command")] * bool(batch.commands)
            note(f"Sent {', '.join([*sent, counted(batch.seeds, 'seed')])}.")
        for reply in replies:
            emit(to_json(reply))
            errors += [reply["error"]] if reply.get("action") == "rejected" else []
    if bad.causes:
        note(bad.summary)
    if errors:
        raise LonglineError(f"The cluster rejected {counted(len(errors), 'command')}: {errors[0]}")
    if bad.causes:
        raise typer.Exit(1)


def _object(text: str) -> dict[str, Any]:
    from pydantic_core import from_json

    try:
        value = from_json(text.encode())
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise LonglineError("""--fields takes a JSON object, like '{"maxdepth": 1}'.""")
    return value


def _open(source: str) -> tuple[str, "Lines"]:
    from longline.inputs.json_commands import is_json
    from longline.inputs.lines import name_of, numbered, read_lines

    if is_json(source) or source.startswith(("http://", "https://")):
        return "the argument", numbered(io.StringIO(source, newline=None), "the argument")
    return name_of(source), read_lines(source)


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not sys.stderr.isatty())


def _counting(lines: "Lines", progress: "Progress", task: Any) -> Iterator[tuple[int, str]]:
    for line in lines:
        if not line[0] % 10_000:
            progress.update(task, description=f"Checking line {line[0]:,}")
        yield line
