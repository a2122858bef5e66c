"""Records as JSON Lines, in files that several processes append to."""

import asyncio
import errno
import fcntl
import os
import stat
import sys
from pathlib import Path

from longline_shared.errors import LonglineError
from longline_shared.frontier import replies
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks.base import BatchingSink

OUTPUT_FAILED = 74
"""The exit status of a process that could not write its output (EX_IOERR)."""


class LinesFile:
    """A file of whole lines, or standard output for `-`. Appends by different processes never mix,
    and the half line that a killed one left is removed.

    For as long as the file `held` exists, lines go there instead. Whoever then puts another file
    at `path` and removes `held` must do both under the lock of LONGLINE_OUTPUT_LOCK.
    """

    def __init__(self, path: str, *, durable: bool = False, held: str | None = None) -> None:
        self.name = "standard output" if path == "-" else path
        self._durable = durable
        self._is_regular = path != "-" and (Path(path).is_file() or not Path(path).exists())
        mode = os.O_RDWR if self._is_regular else os.O_WRONLY
        try:
            self._file = (
                os.dup(1) if path == "-" else os.open(path, mode | os.O_CREAT | os.O_APPEND, 0o666)
            )
        except OSError as error:
            raise LonglineError(f"Cannot write to {path}: {error.strerror}.") from None
        self._path, self._held = Path(path).absolute(), held if self._is_regular else None
        # A pipe cannot be locked, so the workers of a local crawl lock a file of their parent's.
        parents = os.environ.get("LONGLINE_OUTPUT_LOCK")
        self._locks = [os.open(parents, os.O_RDWR)] if parents else []
        if stat.S_ISREG(os.fstat(self._file).st_mode):
            self._locks.append(self._file)

    def append(self, lines: list[bytes]) -> None:
        try:
            for lock in self._locks:
                if lock == self._file and self._held:
                    self._reopen(self._held)
                fcntl.lockf(lock, fcntl.LOCK_EX)
            self._drop_half_line()
            data = memoryview(b"\n".join([*lines, b""]))
            try:
                while data:
                    data = data[os.write(self._file, data) :]
            except OSError:
                self._drop_half_line()
                raise
            if self._durable and self._is_regular:
                os.fsync(self._file)
        finally:
            for lock in self._locks:
                fcntl.lockf(lock, fcntl.LOCK_UN)

    def _reopen(self, held: str) -> None:
        try:
            current = os.open(held, os.O_RDWR | os.O_APPEND)
        except FileNotFoundError:
            current, self._held = (
                os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666),
                None,
            )
        os.dup2(current, self._file, inheritable=False)
        os.close(current)

    def _drop_half_line(self) -> None:
        end = size = os.fstat(self._file).st_size if self._is_regular else 0
        step = 1
        while end:
            start = max(0, end - step)
            newline = os.pread(self._file, end - start, start).rfind(b"\n")
            end, step = start + newline + 1, 65_536
            if newline >= 0:
                break
        if end < size:
            os.ftruncate(self._file, end)

    def close(self) -> None:
        for descriptor in {self._file, *self._locks}:
            os.close(descriptor)


class FileSink(BatchingSink):
    """Writes results to files. Replies have none, and go to whoever listens in Redis."""

    def __init__(self, process: ServiceProcess, linger: float) -> None:
        super().__init__(process, linger)
        settings = process.settings
        self._paths = {"crawled": settings.result_file, "failed": settings.failure_file}
        self._durable = settings.result_file_sync
        self._files: dict[str, LinesFile] = {}

    async def open(self) -> None:
        for stream, path in self._paths.items():
            if path:
                is_result = path == self._paths["crawled"]
                held = os.environ.get("LONGLINE_OUTPUT_HELD") if is_result else None
                self._files[stream] = LinesFile(path, durable=self._durable, held=held)

    async def write(self, records: list[Record]) -> None:
        for stream, file in self._files.items():
            if lines := [record.value for record in records if record.stream == stream]:
                try:
                    # In a thread, because a pipe blocks for as long as its reader likes.
                    await asyncio.to_thread(file.append, lines)
                except OSError as error:
                    why = "its reader has gone" if error.errno == errno.EPIPE else error.strerror
                    print(
                        f"Error: Cannot write to {file.name}: {why}.", file=sys.stderr, flush=True
                    )
                    # Nothing unconfirmed has been acknowledged, so ending at once loses nothing.
                    os._exit(OUTPUT_FAILED)
        if values := [record.value for record in records if record.stream == "outbound"]:
            store = self._process.store
            await self._process.persist(lambda: replies.keep(store, enumerate(values)))

    async def close(self) -> None:
        await super().close()
        for file in self._files.values():
            file.close()
