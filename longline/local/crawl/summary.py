"""What a local crawl tells its user, on standard error."""

import os
import shlex
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from longline.terminal import by_status, counted, note, printable
from longline_shared.frontier.backlog import Awaited
from longline_shared.protocol.messages import Counts
from longline_shared.protocol.tracking import notice_of
from longline_shared.status.waiting import describe_awaited

_ENDINGS = {"done": "", "capped": " (page cap reached)", "stopped": " (closed by the spider)"}
_WORTH_SAYING, _SAID_EVERY = 3, 60
"""Seconds: how long a site's trouble has lasted when it gets a line, and until the next line."""


def _totals(counts: Counts) -> str:
    has_items = counts.items != counts.pages and not counts.changes
    items = f" {counts.items:,} items," if has_items else ""
    pages = counted(counts.pages, "page")
    return f"{pages},{items} {counts.failed:,} failed, {counts.skipped:,} skipped"


def describe(counts: Counts, seconds: float, reason: str, failures: list[dict[str, Any]]) -> str:
    """The totals, the statuses, then an example of each recent reason for a missing page."""
    lines = [f"{_totals(counts)} in {seconds:.1f} s{_ENDINGS.get(reason, f', {reason}')}"]
    if counts.changes:
        lines.append("  " + ", ".join(f"{n:,} {name}" for name, n in counts.changes.items()))
    lines.append(
        f"  statuses: {by_status(counts.statuses) or 'none'}; retryable: {counts.retryable:,}"
    )
    examples = {
        failure["reason"]: failure for failure in failures[: counts.failed + counts.skipped]
    }
    for word, failure in examples.items():
        text = printable(": ".join(filter(None, (failure["url"], failure["detail"]))))
        lines.append(f"  {word}: {text[:300]}")
    return "\n".join(lines)


def unchecked(count: int) -> str:
    return (
        f"{counted(count, 'known page')} could not be checked, or lay outside this run's limits. "
        "Nothing has changed for those."
    )


def notices(differing: Iterable[list[str]]) -> list[str]:
    """What the runs will do whose rules of these names are not those of the run before."""
    said = dict.fromkeys(filter(None, map(notice_of, differing)))
    return [notice.replace("reset the crawl", "add --afresh once") for notice in said]


def how_to_retry(count: int, state: Path | None) -> str:
    urls = counted(count, "URL")
    if state is None:
        return f"{urls} may do better later. With --state DIR, --retry would fetch only those."
    return f"To fetch {urls} again: longline crawl --state {shlex.quote(str(state))} --retry"


class ProgressLine:
    """One line that is rewritten in place, and now and then a plain one about a site in trouble."""

    def __init__(self, output: str) -> None:
        self._started, self._is_visible, self._next_notice = time.monotonic(), False, 0.0
        # Only on a terminal, and not between pages that are printed on the same one.
        self._is_shown = sys.stderr.isatty() and not (output == "-" and sys.stdout.isatty())

    def show(self, counts: Counts, to_go: int, sites: int, awaited: Awaited | None) -> None:
        now, seconds = time.time(), time.monotonic() - self._started
        text = f"{_totals(counts)}, {to_go:,} to go, {seconds:.0f} s"
        if awaited:
            text += f", {printable(describe_awaited(awaited, sites, now))}"
            if now - awaited.since >= _WORTH_SAYING and seconds >= self._next_notice:
                self._next_notice = seconds + _SAID_EVERY
                note(text)
        if self._is_shown:
            self._is_visible = True
            # A line that wraps cannot be rewritten.
            note(text[: (os.get_terminal_size(sys.stderr.fileno()).columns or 200) - 1], end="")

    def clear(self) -> None:
        if self._is_visible:
            note("", end="")
