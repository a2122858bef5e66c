"""The files that a local crawl writes."""

import re
import shutil
from pathlib import Path

from shared.errors import LonglineError
from shared.sinks.file import LinesFile

_RECORD_ID = re.compile(rb'\{"record_id":"([0-9a-f]{32}(?:-\w+)?)"')


def regular_files(*names: str | None) -> list[Path]:
    return [Path(name) for name in names if name and name != "-" and Path(name).is_file()]


def prepare(name: str, *, keep: bool) -> None:
    """Check that the file can be written, then empty it, or `keep` its whole lines."""
    file = LinesFile(name)
    try:
        if keep:
            file.append([])
        else:
            for path in regular_files(name):
                path.write_bytes(b"")
    finally:
        file.close()


def drop_repeats(path: Path) -> None:
    """Keep the first of each record that was written again after a crash."""
    seen: set[bytes] = set()
    draft = path.resolve().with_name(f".{path.name}.longline")
    try:
        with path.open("rb") as lines, draft.open("wb") as kept:
            for line in lines:
                match = _RECORD_ID.match(line)
                if not match or match[1] not in seen:
                    kept.write(line)
                    seen.add(match[1] if match else b"")
        shutil.copymode(path, draft)
        draft.replace(path.resolve())
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise LonglineError(f"Cannot remove repeats from {path}: {error.strerror}.") from None
