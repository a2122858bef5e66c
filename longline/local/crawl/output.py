"""The files that a local crawl writes, which keep an earlier result until a good page comes."""

import asyncio
import fcntl
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from longline.local.crawl.conversion import Conversion, forget_records
from longline.local.crawl.plan import Plan, regular_files
from longline.writers import is_stream
from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError

RECORD_ID = re.compile(rb'\{"record_id":"(([0-9a-f]{32})(?:-(\w+))?)"')
"""Matches a record's id, and in it its request's id and the part of that request's output."""


class Output:
    """The `-o` and `--failures` files. No worker writes before `begin`.

    If `-o` holds an earlier result, records are held in the crawl's own folder until `release`.
    A saved state keeps them there, for a resumption or a retry. With a `conversion`, all of that
    happens to its file of records, and `-o` changes only in `deliver`.
    """

    def __init__(
        self, plan: Plan, directory: Path, scratch: Path, conversion: Conversion | None
    ) -> None:
        self._plan, self._directory, self._scratch = plan, directory, scratch
        self._conversion = conversion
        self._held = held_file(directory).absolute()
        self._lock = (scratch / "output.lock").open("w")
        fcntl.lockf(self._lock, fcntl.LOCK_EX)  # A spider may make requests as soon as it opens.
        self.environment = {
            "LONGLINE_OUTPUT_LOCK": self._lock.name,
            "LONGLINE_OUTPUT_HELD": str(self._held),
        }
        """For the workers."""

    @property
    def is_holding(self) -> bool:
        return self._held.exists() and bool(regular_files(self._plan.records))

    @property
    def files(self) -> list[Path]:
        """The regular files that records go to now."""
        names = dict.fromkeys(self._plan.files)
        is_holding, output = self.is_holding, self._plan.records
        return regular_files(*(str(self._held) if is_holding and n == output else n for n in names))

    @property
    def is_empty(self) -> bool:
        """Whether the records go to a file, and neither that nor the held ones have any."""
        files = regular_files(self._plan.records, str(self._held))
        return not is_stream(self._plan.records) and not any(f.stat().st_size for f in files)

    def prepare(self, *, fresh: bool, keep: bool) -> None:
        """Check that the files can be written, and empty them unless they are to `keep` lines."""
        from longline_shared.sinks.file import LinesFile

        for name in self._plan.files:
            LinesFile(name).close()
        try:
            if self._conversion:
                self._conversion.prepare(fresh=fresh, keep=keep)
            elif fresh:
                forget_records(self._directory)
            if fresh:
                self._held.unlink(missing_ok=True)
            if keep:
                return
            records = regular_files(self._plan.records)
            if self._plan.is_tracked:  # Its records are changes that have yet to be delivered.
                emptied = regular_files(self._plan.failures)
            else:
                if any(path.stat().st_size for path in records):
                    self._held.touch()
                emptied = self.files
            for path in emptied:
                path.write_bytes(b"")
        except OSError as error:
            raise LonglineError(f"Cannot write to {error.filename}: {error.strerror}.") from None

    def begin(self) -> None:
        fcntl.lockf(self._lock, fcntl.LOCK_UN)

    def release(self) -> None:
        """Put the held records in the place of the earlier result. Workers may be running."""
        fcntl.lockf(self._lock, fcntl.LOCK_EX)
        try:
            target = Path(self._plan.records)
            with replacing(target, self._scratch) as new, self._held.open("rb") as held:
                shutil.copyfileobj(held, new)
            self._held.unlink()
        finally:
            fcntl.lockf(self._lock, fcntl.LOCK_UN)

    async def deliver(self, is_good: bool, stop: asyncio.Event) -> bool:
        """Once the records are final. Returns False if an earlier result stays as it was."""
        if self.is_holding:
            return False
        if self._conversion:
            return await asyncio.to_thread(self._conversion.deliver, is_good, stop.is_set)
        return True

    def drop_half_lines(self) -> None:
        """Those that killed workers have left."""
        from longline_shared.sinks.file import LinesFile

        for path in self.files:
            file = LinesFile(str(path))
            file.append([])
            file.close()

    def drop_repeats(self) -> None:
        """Keep the first of each record that was written again after a crash."""
        seen: set[bytes] = set()

        def is_repeat(line: bytes) -> bool:
            if not (match := RECORD_ID.match(line)):
                return False
            is_seen = match[1] in seen
            seen.add(match[1])
            return is_seen

        for path in self.files:
            seen.clear()
            self.drop(path, is_repeat)

    def drop(self, path: Path, is_unwanted: Callable[[bytes], bool]) -> None:
        with replacing(path, self._scratch) as kept, path.open("rb") as lines:
            kept.writelines(line for line in lines if not is_unwanted(line))

    def close(self) -> None:
        self._lock.close()


def pending_file(directory: Path) -> Path:
    """A tracked crawl's changes that `-o` may not have yet."""
    return (directory / "pending-changes.jsonl").resolve()


def held_file(directory: Path) -> Path:
    return directory / "held.jsonl"
