"""An `-o` of another kind than JSON Lines, which is made from the records when the crawl ends."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from longline.local.crawl.plan import Plan
from longline.terminal import note, printable
from longline.writers import KINDS, shortfall, write_target
from longline_shared.errors import LonglineError

INTERRUPTED = 130


class Conversion:
    """Owns the file of JSON Lines that takes the place of `-o` while the crawl runs.

    A saved state keeps that file, so that the result can be made anew after a resumption, a retry
    or an incremental crawl. Otherwise it lies beside the result, and goes once that is written.
    """

    def __init__(self, plan: Plan, directory: Path) -> None:
        self._target, self._kind = Path(plan.output), KINDS[plan.kind]
        self._is_saved = plan.state is not None
        self._had_result = _has_content(self._target)
        self.records = records_file(directory) if self._is_saved else _new_file_by(self._target)
        self._owner = _owner_file(directory)
        if not self.records.exists():  # Before a worker makes an empty one.
            self._owner.unlink(missing_ok=True)
        self._is_owed = not self._is_saved

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_owed and _has_content(self.records):
            again = f" Run the same command to write {self._target}." * self._is_saved
            note(printable(f"The fetched records are in {self.records}, as JSON Lines.{again}"))
        elif not self._is_saved:
            self.records.unlink(missing_ok=True)

    def prepare(self, *, fresh: bool, keep: bool) -> None:
        """If the result is to `keep` what it has, see to it that the records have that too."""
        name = os.fsencode(self._target)
        is_known = self._owner.exists() and (not fresh or self._owner.read_bytes() == name)
        if keep and not is_known and self._had_result and self._target.is_file():
            self._adopt_result()
        elif keep and not (is_known and (self._had_result or not fresh)):
            self.records.write_bytes(b"")
        self._owner.write_bytes(name)

    def _adopt_result(self) -> None:
        """A crawl that began when this name still meant JSON Lines can go on."""
        with self._target.open("rb") as result:
            if result.read(2) != b'{"':
                raise LonglineError(
                    f"Cannot add to {self._target}: the --state folder does not have its records. "
                    "Move it away, or give -o another name."
                )
        shutil.copyfile(self._target, self.records)

    def deliver(self, is_good: bool, is_stopped: Callable[[], bool]) -> bool:
        """Write the result, unless that would put no good page in the place of an earlier one."""
        if self._had_result and not is_good:
            self._is_owed = False
            return False
        self._is_owed, given = True, 0

        def read() -> Iterator[bytes]:
            nonlocal given
            with self.records.open("rb", 1 << 18) as lines:
                for line in lines:
                    if is_stopped():
                        raise SystemExit(INTERRUPTED)
                    given += 1
                    yield line[:-1]

        written = write_target(str(self._target), read(), self._kind)
        self._is_owed = False
        if words := shortfall(str(self._target), given, written):
            note(words)
        return True


def records_file(directory: Path) -> Path:
    return (directory / "fetched-records.jsonl").resolve()


def forget_records(directory: Path) -> None:
    """Those of an earlier crawl, when one begins that needs none."""
    if _owner_file(directory).exists():
        records_file(directory).unlink(missing_ok=True)
        _owner_file(directory).unlink()


def _owner_file(directory: Path) -> Path:
    """It holds the name of the result that the records are for."""
    return directory / "fetched-records.for"


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0


def _new_file_by(target: Path) -> Path:
    """The system's temporary folder is the last resort: it may be small, or in memory."""
    near = target if target.is_dir() else target.parent
    folder = near if os.access(near, os.W_OK) else None
    descriptor, name = tempfile.mkstemp(".jsonl", f"{target.name[:40]}.fetched-", folder)
    os.close(descriptor)
    return Path(name)
