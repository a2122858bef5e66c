"""Keeping a folder in step with a tracked crawl, and saying where that has fallen short."""

from pathlib import Path

from longline.cli.exports.exporter import Exporter
from longline.client.crawl import Crawl
from longline.results import folder_sync
from longline.results.synced_folder import RecordFilter, SyncedFolder
from longline.terminal import counted, note, printable
from longline_shared.errors import LonglineError, ResultsExpired, Unreachable
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Finished

_AFRESH = "`longline reset` the crawl, run it again, and export it to an empty folder"
_GAP_ADVICE = f"To have every page, {_AFRESH}. --partial goes on with the gap."


class FolderExport:
    """One update of a folder, which the caller has locked."""

    def __init__(self, exporter: Exporter) -> None:
        self._exporter, self._path = exporter, Path(exporter.output)
        self._name, self._changes = printable(exporter.output), 0

    def keep_in_step(self) -> Crawl | None:
        """Returns the run that the folder is at, if that is still kept."""
        exporter, (update, is_latest_kept) = self._exporter, self._plan()
        if update.gaps:
            exporter.put_up_with(" ".join(update.gaps), _GAP_ADVICE)
        folder = SyncedFolder(self._path, update.marker, self._write_run)
        folder.apply(update.runs)
        applied = f"Applied {counted(self._changes, 'change')}"
        note(f"{applied} to {self._name}, which is at run {folder.marker.run}.")
        self._mend(folder)
        if update.runs:
            return exporter.run(folder.marker.run)
        return exporter.crawl if is_latest_kept else None

    def _plan(self) -> tuple[folder_sync.FolderUpdate, bool]:
        """A folder with a marker needs no run to be kept: a schedule's next may be a month away."""
        exporter, marker = self._exporter, folder_sync.read_marker(self._path)
        exporter.spiderid = exporter.spiderid or (marker or exporter).crawl.spiderid
        key = CrawlKey(exporter.client.appid, exporter.crawlid, exporter.spiderid)
        if marker and marker.crawl != key:
            raise folder_sync.kept_for_another(self._path, marker)
        history = exporter.client.history(key.crawlid, key.spiderid, limit=0)
        kept = exporter.runs(after=max(marker.run - 1, 0)) if marker else []
        history.runs = kept if any(run.memory for run in kept) else exporter.runs(after=0)
        newest = max((run.run for run in history.runs), default=0)
        history.latest = max(history.latest, newest)  # One may have begun meanwhile.
        return folder_sync.plan_update(self._path, marker, key, history), newest == history.latest

    def _mend(self, folder: SyncedFolder) -> None:
        if folder.lost and (restored := folder.restore(self._exporter.runs(after=0))):
            note(f"Restored {counted(restored, 'page')} that {self._name} had lost.")
        if folder.lost:
            self._exporter.put_up_with(
                f"{self._name} has lost {_some(folder.lost, 'page')} and the cluster no longer "
                "keeps all runs.",
                _GAP_ADVICE,
            )
        if folder.strays:
            self._exporter.put_up_with(
                f"{self._name} has {_some(folder.strays, 'file')} of pages that the crawl does "
                "not have, so they may be stale.",
                "Delete them, or name an empty folder. --partial keeps them.",
            )
        folder.accept()

    def _write_run(self, number: int, is_chosen: RecordFilter) -> tuple[int, Finished | None]:
        crawl = self._exporter.run(number)
        is_whole = crawl.has_finished or not self._exporter.is_partial
        try:
            records, _ = self._exporter.write([crawl], is_chosen)
        except Unreachable:
            raise
        except LonglineError as error:
            advice = f"If it cannot be applied, {_AFRESH}."
            raise LonglineError(f"Run {number}: {error} {advice}") from None
        self._changes += records.count
        if records.expired:
            note(ResultsExpired(crawl.crawlid, records.expired))
        return records.count + records.expired, crawl.wait() if is_whole else None


def _some(names: set[str], noun: str) -> str:
    return f"{counted(len(names), noun)}, such as {printable(min(names))},"
