"""Keeping the start of a slow body on disk, so that quicker ones can have its memory."""

import os
from tempfile import TemporaryFile
from typing import IO


class Spool:
    """A temporary file without a name."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self.size = 0

    def take(self, chunks: list[bytes]) -> bool:
        """Move the chunks to the file's end. If the disk has no room, they stay."""
        data = b"".join(chunks)
        try:
            self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115
            if os.pwrite(self._file.fileno(), data, self.size) < len(data):
                return False
        except OSError:
            return False
        self.size += len(data)
        chunks.clear()
        return True

    def read(self) -> bytes:
        return os.pread(self._file.fileno(), self.size, 0) if self._file else b""

    def close(self) -> None:
        if self._file:
            self._file.close()
