"""What the subcommands that talk to a cluster share: their options and their way of printing."""

import sys
from typing import Annotated

import typer

from longline_shared.errors import LonglineError

Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0.1, max=86_400, help="How long to wait for an answer."),
]


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def emit(line: bytes) -> None:
    try:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LonglineError(f"Cannot write the output: {error.strerror}.") from None


def printable(text: str) -> str:
    """Ids and URLs are other people's text, and could hold escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
