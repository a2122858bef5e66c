"""Rewriting a file so that a kill at any moment leaves the old one or the new one."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from longline_shared.errors import LonglineError

_CANNOT_RENAME = (errno.EBUSY, errno.EPERM)
"""Over a file that is a mount point, or another user's in a sticky folder."""


@contextmanager
def replacing(path: Path, spare: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is whole and on disk.

    A file that can be written but not replaced is copied over, from a draft in the folder `spare`
    if its own is read-only. Only then can a kill leave half of it.
    """
    target = path.resolve()
    folder = spare if spare and not os.access(target.parent, os.W_OK) else target.parent
    draft = folder / f".{target.name[:60]}.longline"
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file)
        if not (folder == target.parent and _rename(draft, target)):
            shutil.copyfile(draft, target)
    except OSError as error:
        raise LonglineError(f"Cannot write to {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> bool:
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME:
            raise
        return False
    return True
