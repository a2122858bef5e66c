"""What a local crawl tells its user, on standard error."""

import sys
import time
from typing import Any

from longline.terminal import note, printable

_ENDINGS = {"done": "", "capped": " (page cap reached)", "stopped": " (closed by the spider)"}


def _counts(totals: dict[str, int]) -> str:
    names = ["pages", "items", "failed", "skipped"]
    if totals["items"] == totals["pages"]:
        names.remove("items")
    return ", ".join(f"{totals[name]:,} {name}" for name in names).replace(
        "1 pages", "1 page", totals["pages"] == 1
    )


def describe(
    totals: dict[str, int], seconds: float, reason: str, failures: list[dict[str, Any]]
) -> str:
    """One line of totals, then an example of each recent reason for a missing page."""
    lines = [f"{_counts(totals)} in {seconds:.1f} s{_ENDINGS.get(reason, f', {reason}')}"]
    examples = {
        failure["reason"]: failure for failure in failures[: totals["failed"] + totals["skipped"]]
    }
    for word, failure in examples.items():
        text = printable(f"{failure['url']}: {failure['detail']}")
        lines.append(f"  {word}: {text[:300]}")
    return "\n".join(lines)


class ProgressLine:
    """One line that is rewritten in place."""

    def __init__(self) -> None:
        self._started, self._is_visible = time.monotonic(), False

    def is_shown(self, output: str) -> bool:
        """Only on a terminal, and not between pages that are printed on the same one."""
        return sys.stderr.isatty() and not (output == "-" and sys.stdout.isatty())

    def show(self, totals: dict[str, int]) -> None:
        waiting, seconds = totals["queued"] + totals["in_flight"], time.monotonic() - self._started
        self._is_visible = True
        note(f"{_counts(totals)}, {waiting:,} to go, {seconds:.0f} s", end="")

    def clear(self) -> None:
        if self._is_visible:
            note("", end="")
