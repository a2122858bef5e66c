"""A Markdown corpus that a tracked crawl keeps whole.

The state folder has a copy of every page that the memory knows. So a corpus that was deleted,
damaged or has missed a run is mended without a fetch, and a zip can be made anew.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path

from pydantic_core import to_json

from longline.local.crawl.state import KeptCorpus
from longline.local.crawl.tracked.delivery import (
    ChangeDelivery,
    RunEnding,
    records_in,
    until_stopped,
)
from longline.terminal import counted, note, printable
from longline.writers import write_target
from longline.writers.markdown.corpus import LEFT_OUT, USED_FIELDS
from longline.writers.markdown.folder import other_pages, remove_files
from longline.writers.markdown.names import page_name
from longline.writers.records import Fields, change_of, fields_of
from longline.writers.rewriting import replacing
from longline.writers.spools import DiskMap
from longline_shared.errors import LonglineError
from longline_shared.frontier.series import Series


class CorpusCopy(ChangeDelivery):
    """Writes the corpus from the copy and the pending changes."""

    def can_go_on(self, names: Collection[str], series: list[Series]) -> bool:
        after = self._kept().after
        since = {each.name: each.memory.since for each in series if each.memory}
        is_same = after.keys() == since.keys() == set(names)
        return is_same and all(since[name] > after[name] for name in names) and self._pages.exists()

    def restart(self, latest: dict[str, int]) -> None:
        for path in (self._pending, self._pages):
            path.write_bytes(b"")  # In place: a worker may have the first one open.
        kept = self._kept()
        kept.after = latest
        kept.save(self._directory)

    def _kept(self) -> KeptCorpus:
        return KeptCorpus.load(self._directory) or KeptCorpus()

    def _newest(self) -> Iterator[Fields]:
        """Each URL's last record. That may be a removal, if it is pending."""
        with closing(DiskMap()) as last:
            for place, record in enumerate(records_in(self._pending), 1):
                last.put(fields_of(record)["url"], place)
            for page in map(fields_of, records_in(self._pages)):
                if not last.get(page["url"]):
                    yield page
            for place, page in enumerate(map(fields_of, records_in(self._pending)), 1):
                if last.get(page["url"]) == place:
                    yield page

    def _write(self, ending: RunEnding, is_stopped: Callable[[], bool]) -> None:
        is_folder = self._kind.name == "markdown"
        if not (is_folder or ending.is_over):
            return
        if (kept := self._kept()).folder not in (None, self._target):
            kept.leave_folder()
            kept.save(self._directory)
        has_file: dict[str, bool] = {}
        has_page = False

        def pages() -> Iterator[bytes]:
            nonlocal has_page
            for page in self._newest():
                is_removed = change_of(page) == "removed"
                has_file[page_name(page["url"])] = not is_removed and page["markdown"] is not None
                if not is_removed:
                    has_page = True
                    yield _as_copied(page)

        write_target(self._target, until_stopped(pages(), is_stopped), self._kind)
        if not is_folder:
            return
        try:
            unwanted = [name for name, is_wanted in has_file.items() if not is_wanted]
            remove_files(Path(self._target), unwanted if has_page else [*unwanted, LEFT_OUT])
            if ending.is_over:
                self._sweep(has_file, kept, ending)
        except OSError as error:
            raise LonglineError(f"Cannot write to {self._target}: {error.strerror}.") from None

    def _sweep(self, known: Collection[str], kept: KeptCorpus, ending: RunEnding) -> None:
        """Deal with the files of pages that the memory does not know.

        No removal will ever come for them. But they may be another crawl's, or lie behind a page
        that is down, so they go only after a whole run, and unasked only from the crawl's folder.
        """
        folder, sites = Path(self._target), {_site_of(name) for name in known}
        others = sorted(other_pages(folder, known))
        strays = [name for name in others if _site_of(name) in sites]
        if foreign := [name for name in others if _site_of(name) not in sites]:
            note(f"{self._having(foreign)} of other sites, which this crawl does not keep fresh.")
        is_own = ending.is_afresh or self._target in kept.folders_behind
        if strays and not (is_own and ending.has_reached_all):
            advice = "To fetch every page again and delete the others' files, add --afresh once."
            if is_own:
                advice = (
                    "They will be deleted after a run with no cap reached and no failure. To be "
                    "rid of them now, delete them or the whole folder, which is written anew."
                )
                kept.folder = self._target
                kept.leave_folder()
                kept.save(self._directory)
            self.warning = (
                f"{self._having(strays)} of pages that this crawl has not found, so they may be "
                f"stale. {advice}"
            )
            return
        remove_files(folder, strays)
        if strays:
            note(f"Deleted {counted(len(strays), 'file')} of pages that the crawl no longer finds.")
        if kept.folder != self._target:
            kept.folder = self._target
            kept.folders_behind = [name for name in kept.folders_behind if name != self._target]
            kept.save(self._directory)

    def _having(self, names: list[str]) -> str:
        return printable(f"{self._target} has {counted(len(names), 'file')}, such as {names[0]},")

    def settle(self) -> None:
        if self._pending.stat().st_size:
            with replacing(self._pages) as file:
                pages = (page for page in self._newest() if change_of(page) != "removed")
                file.writelines(_as_copied(page) + b"\n" for page in pages)
        self._pending.unlink()


def _as_copied(page: Fields) -> bytes:
    return to_json({name: page.get(name) for name in USED_FIELDS})


def _site_of(name: str) -> str:
    return name.partition("/")[0]
