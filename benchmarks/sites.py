"""The real HTML that the test web serves, and the address of each domain."""

import os
from pathlib import Path

from longline_shared.errors import LonglineError

_FOLDERS = ("postgresql-doc-*/html", "python3-doc/html", "sqlite3")


def documentation_sites() -> list[Path]:
    """Return the folders of the PostgreSQL, Python and SQLite manuals, in that order."""
    root = Path(os.environ.get("LONGLINE_TEST_DOCS", "/usr/share/doc"))
    sites = []
    for folder in _FOLDERS:
        indexes = sorted(root.glob(f"{folder}/index.html"))
        if not indexes:
            raise LonglineError(f"{root / folder} is missing. scripts/bench installs it.")
        sites.append(indexes[-1].parent.resolve())
    return sites


def addresses(count: int) -> list[str]:
    """Return a loopback address for each of `count` domains. No manual links to any of them."""
    return [f"127.{1 + n // 62_500}.{n // 250 % 250}.{1 + n % 250}" for n in range(count)]
