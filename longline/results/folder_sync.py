"""Keeping a folder in step with a tracked crawl, by applying in order the runs that it lacks."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from longline.terminal import counted, note, printable
from longline.writers.markdown.folder import other_pages
from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Counts
from longline_shared.status.run_history import RunSummary

MARKER = ".longline-export.json"
AFRESH = "`longline reset` the crawl, run it again, and export it to an empty folder"


class FolderMarker(BaseModel):
    """What a folder has had: the runs of one memory, up to some of the records of `run`."""

    crawl: CrawlKey
    memory: str
    run: int
    items: int = 0
    may_grow: bool = False
    """That run was under way, or a `retry` could add to it."""
    files: int = 0
    """How many pages' files it has at least."""


@dataclass
class FolderUpdate:
    """What a folder needs."""

    marker: FolderMarker
    runs: list[RunSummary]
    """Oldest first."""
    gaps: list[str] = field(default_factory=list)
    """A sentence on each reason why it may lack changes even then."""


def read_marker(folder: Path) -> FolderMarker | None:
    path = folder / MARKER
    if not os.path.lexists(path):
        return None
    try:
        if path.is_file() and not path.is_symlink():
            return FolderMarker.model_validate_json(path.read_bytes())
    except ValidationError:
        pass
    raise LonglineError(f"{path} is damaged. Delete it, and all runs will be applied again.")


def plan_update(
    folder: Path, marker: FolderMarker | None, key: CrawlKey, kept: Sequence[RunSummary]
) -> FolderUpdate:
    """`kept` has the crawl's runs, newest first, back to the marker's at least.

    The marker must be this crawl's. Without one, some run must be tracked.
    """
    newest = next((run for run in kept if run.memory), None)
    if not marker:
        assert newest
        assert newest.memory
        marker = FolderMarker(crawl=key, memory=newest.memory, run=(newest.tracked_since or 1) - 1)
    elif newest and newest.memory != marker.memory:
        raise LonglineError(
            f"The crawl has been reset since {folder} was written, so no run says which of those "
            f"pages have gone. Name an empty folder, or delete {folder / MARKER} to write over "
            "this one, which then keeps the files of such pages."
        )
    by_number = {run.run: run for run in kept}
    later = range(marker.run + 1, max(by_number, default=0) + 1)
    wanted = [by_number[number] for number in later if number in by_number]
    update = FolderUpdate(marker, [run for run in wanted if run.memory == marker.memory])
    if gone := [number for number in later if number not in by_number]:
        update.gaps.append(
            f"{folder} needs {counted(len(gone), 'run')} that the cluster no longer keeps, from "
            f"run {gone[0]} on."
        )
    if marker.may_grow and marker.run in by_number:
        update.runs.insert(0, by_number[marker.run])
    elif marker.may_grow and not (wanted and wanted[0].items_before == marker.items):
        update.gaps.append(
            f"Run {marker.run} is no longer kept. When {folder} was written, it was under way or "
            "could be retried, so it may have had more changes since."
        )
    return update


def count_files(folder: Path) -> int:
    try:
        return sum(1 for _ in other_pages(folder, ()))
    except OSError as error:
        raise LonglineError(f"Cannot read {folder}: {error.strerror}.") from None


def plan_repair(
    folder: Path, update: FolderUpdate, lost: int, kept: Sequence[RunSummary]
) -> FolderUpdate:
    """For a folder that has lost files. `kept` has all of the crawl's runs."""
    lack = f"{folder} has lost {counted(lost, 'file')} since the last export"
    if any(run.memory for run in kept):
        anew = plan_update(folder, None, update.marker.crawl, kept)
        if not anew.gaps:
            note(f"{printable(lack)}, so all runs are applied again.")
            return anew
    update.gaps.append(f"{lack}, and the cluster no longer keeps all runs.")
    return update


def kept_for_another(folder: Path, marker: FolderMarker) -> LonglineError:
    appid, crawlid, _ = map(printable, marker.crawl)
    return LonglineError(
        f"{folder} is kept in step with all runs of the crawl {crawlid} of the app {appid}. Name "
        f"another folder, or delete {folder / MARKER}."
    )


def apply_update(
    folder: Path,
    update: FolderUpdate,
    files: int,
    write: Callable[[int], tuple[int, Counts | None]],
) -> FolderMarker:
    """Apply the update's runs to a folder that now has this many `files`.

    `write` applies one run, and returns how many records that had and how it has ended. The marker
    moves on only after the files, and applying a run again does no harm. So whatever ends this
    early, the next update leaves the folder right.
    """
    marker, has_written = update.marker.model_copy(update={"files": 0}), False
    if update.runs and (folder / MARKER).exists():
        _save(folder, marker)  # A run may delete files.
    try:
        for run in update.runs:
            items = marker.items if run.run == marker.run else 0
            end: Counts | None = run
            if run.items > items or not run.finished_at:
                has_written = True
                items, end = write(run.run)
            is_last = run is update.runs[-1]  # No other can be retried.
            may_grow = not end or (is_last and bool(end.retryable or end.items > items))
            moved = {"run": run.run, "items": items, "may_grow": may_grow}
            marker = marker.model_copy(update=moved)
            if not end:
                break
    finally:
        marker.files = count_files(folder) if has_written else files
        if marker != update.marker or (update.runs and (folder / MARKER).exists()):
            if has_written:
                os.sync()  # A power cut must not leave the marker ahead of the files.
            _save(folder, marker)
    return marker


def _save(folder: Path, marker: FolderMarker) -> None:
    with replacing(folder / MARKER) as file:
        file.write(marker.model_dump_json().encode() + b"\n")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other exports out: one could undo the other's later run."""
    try:
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise LonglineError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LonglineError(f"Another export is writing to {folder}.") from None
        yield
    finally:
        os.close(descriptor)
