"""How far a folder has got with a tracked crawl, and which runs it lacks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from longline.terminal import counted, printable
from longline_shared.errors import LonglineError
from longline_shared.protocol.commands import CrawlKey
from longline_shared.status.run_history import RunHistory, RunSummary

MARKER = ".longline-export.json"


class FolderMarker(BaseModel):
    """What a folder has had: the runs of one memory, up to some of the records of `run`."""

    crawl: CrawlKey
    memory: str
    run: int
    items: int = 0
    may_grow: bool = False
    """That run was under way, or a `retry` could add to it."""
    started_at: float | None = None
    """Of that run. A Redis that has gone back gives its number to another."""
    pages: list[str] = []
    """The name of each page that has a file, or a line in the list of those left out."""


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
    folder: Path, marker: FolderMarker | None, key: CrawlKey, history: RunHistory
) -> FolderUpdate:
    """`history` has the crawl's runs that are kept, back to the marker's at least.

    The marker must be this crawl's. Without one, some run must be tracked.
    """
    kept, ended = history.runs, history.finished
    newest = next((run for run in kept if run.memory), None)
    if not marker:
        assert newest
        assert newest.memory
        marker = FolderMarker(crawl=key, memory=newest.memory, run=(newest.tracked_since or 1) - 1)
    elif newest and newest.memory != marker.memory:
        raise _parted(folder)
    if ended and ended.run != marker.run:
        ended = None
    by_number = {run.run: run for run in kept}
    own, following = by_number.get(marker.run) or ended, by_number.get(marker.run + 1)
    started_at = own.started_at if own else following and following.started_before
    is_another = started_at and marker.started_at not in (None, started_at)
    if is_another or history.latest < marker.run:
        raise _parted(folder)
    later = range(marker.run + 1, history.latest + 1)
    wanted = [by_number[number] for number in later if number in by_number]
    update = FolderUpdate(marker, [run for run in wanted if run.memory == marker.memory])
    if gone := [number for number in later if number not in by_number]:
        update.gaps.append(
            f"{folder} needs {counted(len(gone), 'run')} that the cluster no longer keeps, from "
            f"run {gone[0]} on."
        )
    items_in_the_end = wanted[0].items_before if wanted else ended and ended.items
    if marker.may_grow and marker.run in by_number:
        update.runs.insert(0, by_number[marker.run])
    elif marker.may_grow and items_in_the_end != marker.items:
        update.gaps.append(
            f"Run {marker.run} is no longer kept. When {folder} was written, it was under way or "
            "could be retried, so it may have had more changes since."
        )
    if update.gaps and marker.run not in by_number:  # Once put up with, they must not come again.
        last_gone = min((number for number in later if number in by_number), default=later.stop) - 1
        moved = {"run": last_gone, "items": 0, "may_grow": False, "started_at": None}
        update.marker = marker.model_copy(update=moved)
    return update


def _parted(folder: Path) -> LonglineError:
    return LonglineError(
        f"Since {folder} was written, the crawl has been reset or Redis has gone back, so no run "
        f"says what has become of those pages. Name an empty folder, or delete {folder / MARKER} "
        "to write over this one."
    )


def kept_for_another(folder: Path, marker: FolderMarker) -> LonglineError:
    appid, crawlid, _ = map(printable, marker.crawl)
    return LonglineError(
        f"{folder} is kept in step with all runs of the crawl {crawlid} of the app {appid}. Name "
        f"another folder, or delete {folder / MARKER}."
    )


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
