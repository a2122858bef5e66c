"""Temporary files for what would otherwise make a writer's memory grow with the crawl."""

import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from longline_shared.errors import LonglineError

_LENGTH = struct.Struct("<Q")


def _unusable(why: object) -> LonglineError:
    return LonglineError(
        f"Cannot keep a temporary file in {tempfile.gettempdir()}: {why}. "
        "Set TMPDIR to a folder with more room."
    )


class DiskList:
    """Values that are read back once, in their order, after the last was added."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=1 << 18)  # noqa: SIM115
        self.count = 0

    def add(self, value: bytes) -> None:
        try:
            self._file.write(_LENGTH.pack(len(value)))
            self._file.write(value)
        except OSError as error:
            raise _unusable(error.strerror) from None
        self.count += 1

    def __iter__(self) -> Iterator[bytes]:
        try:
            self._file.seek(0)
            while length := self._file.read(_LENGTH.size):
                yield self._file.read(*_LENGTH.unpack(length))
        except OSError as error:
            raise _unusable(error.strerror) from None

    def close(self) -> None:
        with suppress(OSError):  # It tries again to write what did not fit.
            self._file.close()


class DiskMap:
    """Strings, numbers or bytes by name."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A file that goes when it is closed.
        self._run("CREATE TABLE map (name TEXT PRIMARY KEY, value) WITHOUT ROWID")

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise _unusable(error) from None

    def get(self, name: str) -> Any:
        row = self._run("SELECT value FROM map WHERE name = ?", name).fetchone()
        return row and row[0]

    def put(self, name: str, value: str | int | bytes) -> None:
        self._run("INSERT OR REPLACE INTO map VALUES (?, ?)", name, value)

    def remove(self, name: str) -> None:
        self._run("DELETE FROM map WHERE name = ?", name)

    def items(self) -> Iterator[tuple[str, Any]]:
        return self._run("SELECT name, value FROM map ORDER BY name")

    def close(self) -> None:
        self._database.close()
