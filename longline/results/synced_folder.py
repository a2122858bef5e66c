"""Applying a tracked crawl's runs to a folder, and finding what it has lost or should not have."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from longline.results.folder_sync import MARKER, FolderMarker, read_marker
from longline.writers.markdown.folder import other_pages, prune_left_out
from longline.writers.markdown.names import page_name
from longline.writers.records import change_of, fields_of
from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError
from longline_shared.protocol.messages import Counts
from longline_shared.status.run_history import RunSummary

RecordFilter = Callable[[bytes], bool]
WriteRun = Callable[[int, RecordFilter], tuple[int, Counts | None]]
"""Applies the chosen records of a run. Returns how many it has in all, and how it has ended."""


class SyncedFolder:
    """The marker moves on only after the files, and applying a run again does no harm.

    So whatever ends an update early, the next one leaves the folder right.
    """

    def __init__(self, path: Path, marker: FolderMarker, write: WriteRun) -> None:
        self._path, self._write = path, write
        self.marker, self._saved = marker.model_copy(), read_marker(path) or marker
        self._written: dict[str, tuple[int, str, bool]] = {}
        """By page, the run and time of the newest record since the last survey, and if it stays."""
        self.lost: set[str] = set()
        """The pages that the marker has and the folder lacks."""
        self.strays: set[str] = set()
        """The files that Longline has written for pages that the marker lacks."""

    def apply(self, runs: Sequence[RunSummary]) -> None:
        """Oldest first."""
        marker = self.marker
        try:
            for run in runs:
                items = marker.items if run.run == marker.run else 0
                end: Counts | None = run
                if run.items > items or not run.finished_at:
                    items, end = self._write(run.run, self._choosing(run.run, None))
                is_last = run is runs[-1]  # No other can be retried.
                marker.may_grow = not end or (is_last and bool(end.retryable or end.items > items))
                marker.run, marker.items, marker.started_at = run.run, items, run.started_at
                if not end:
                    break
        finally:
            self._survey()

    def restore(self, kept: Sequence[RunSummary]) -> int:
        """Write each lost page from its newest record, and return how many are back.

        A page stays lost if a run that is no longer kept may have had a newer record.
        """
        by_number, wanted = {run.run: run for run in kept}, set(self.lost)
        number, lost = self.marker.run, self.lost
        while wanted and (run := by_number.get(number)):
            if run.memory == self.marker.memory:
                if run.items:
                    self._write(number, self._choosing(number, wanted))
                    wanted -= self._written.keys()
                if number == run.tracked_since:
                    self._written |= dict.fromkeys(wanted, (0, "", False))  # It never had them.
                    break
            number -= 1
        self._survey()
        return len(lost.intersection(self.marker.pages) - self.lost)

    def accept(self) -> None:
        """From now on, the lost pages are not missed and the strays belong."""
        self.marker.pages = sorted({*self.marker.pages, *self.strays} - self.lost)
        self._save()

    def _choosing(self, run: int, wanted: set[str] | None) -> RecordFilter:
        def is_chosen(record: bytes) -> bool:
            name = page_name((page := fields_of(record))["url"])
            if wanted is not None and name not in wanted:
                return False
            own = run, page["timestamp"], change_of(page) != "removed"
            self._written[name] = max(own, self._written.get(name, own))
            return True

        return is_chosen

    def _survey(self) -> None:
        staying = {name for name, (_, _, stays) in self._written.items() if stays}
        pages = set(self.marker.pages) - self._written.keys() | staying
        try:
            files = set(other_pages(self._path, ()))
            present = files | prune_left_out(self._path, pages)
        except OSError as error:
            raise LonglineError(f"Cannot check {self._path}: {error.strerror}.") from None
        self.lost, self.strays, self.marker.pages = pages - present, files - pages, sorted(pages)
        if self._written:
            os.sync()  # A power cut must not leave the marker ahead of the files.
            self._written.clear()
        self._save()

    def _save(self) -> None:
        if self.marker != self._saved:
            with replacing(self._path / MARKER) as file:
                file.write(self.marker.model_dump_json(indent=1).encode() + b"\n")
            self._saved = self.marker.model_copy()
