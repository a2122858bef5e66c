"""Printing for a user: data on standard output, and messages on standard error."""

import sys

from longline_shared.errors import LonglineError

_CLEAR_LINE = "\r\x1b[K"


def note(text: object, end: str = "\n") -> None:
    """On a terminal, this takes the place of a line that was left without its `end`."""
    print(_CLEAR_LINE * sys.stderr.isatty() + str(text), end=end, file=sys.stderr, flush=True)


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


def by_status(statuses: dict[str, int]) -> str:
    """Such as `2xx: 48, 5xx: 2`, without the classes that have none."""
    return ", ".join(f"{name}: {count:,}" for name, count in statuses.items() if count)


def forgotten(count: int) -> str:
    return (
        f"{counted(count, 'retryable URL')} can no longer be retried: the crawl was stopped, "
        "expired or reached a page cap, or Redis ran short of memory. Start a new crawl."
    )
