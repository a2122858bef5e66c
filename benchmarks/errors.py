"""The error that ends one run and lets the others go on."""

from pathlib import Path
from typing import Self


class RunError(Exception):
    """A program did not start, died, or ran out of time."""

    @classmethod
    def with_log(cls, message: str, log: Path) -> Self:
        """Quote the end of `log`, which is deleted when the benchmark ends."""
        lines = log.read_text(errors="replace").splitlines()[-25:]
        return cls("\n    ".join([message, *lines]))
