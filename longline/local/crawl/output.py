"""The files that a local crawl writes."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from longline.local.crawl.plan import regular_files
from longline_shared.errors import LonglineError
from longline_shared.sinks.file import LinesFile

_RECORD_ID = re.compile(rb'\{"record_id":"([0-9a-f]{32}(?:-\w+)?)"')


def prepare(name: str, *, keep: bool) -> None:
    """Check that the file can be written, then empty it, or `keep` its whole lines."""
    file = LinesFile(name)
    try:
        if keep:
            file.append([])
        else:
            for path in regular_files(name):
                path.write_bytes(b"")
    except OSError as error:
        raise LonglineError(f"Cannot write to {name}: {error.strerror}.") from None
    finally:
        file.close()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is whole and on disk."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.longline")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise LonglineError(f"Cannot write to {draft}: {error.strerror}.") from None


def drop_repeats(path: Path) -> None:
    """Keep the first of each record that was written again after a crash."""
    seen: set[bytes] = set()
    with replacing(path) as kept, path.open("rb") as lines:
        for line in lines:
            match = _RECORD_ID.match(line)
            if not match or match[1] not in seen:
                kept.write(line)
                seen.add(match[1] if match else b"")
