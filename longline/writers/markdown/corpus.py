"""Which files a corpus has, and what is in them."""

from collections.abc import Iterable
from contextlib import closing
from typing import Protocol

from pydantic_core import to_json

from longline.writers.markdown.front_matter import front_matter
from longline.writers.markdown.names import item_stem, page_name
from longline.writers.markdown.page_list import PageList
from longline.writers.records import Fields, change_of, fields_of, is_page, require
from longline.writers.spools import DiskMap

LEFT_OUT, CHANGES = "_left-out.yaml", "_changes.yaml"
_PAGE_FIELDS = ("url", "title", "description", "language", "canonical", "timestamp", "attrs")
_RUN_FIELDS = ("record_id", "appid", "crawlid")
USED_FIELDS = ("spiderid", "status_code", "markdown", *_PAGE_FIELDS)
"""All that a corpus takes from a page record that is no change."""


class CorpusFiles(Protocol):
    """Where a corpus goes."""

    is_lasting: bool
    """Whether it has the files of earlier writings too."""

    def add(self, name: str, content: Iterable[bytes]) -> None:
        """It takes the place of any file of that name. `content` can be read more than once."""

    def remove(self, name: str) -> None:
        """If there is such a file."""

    def earlier_lines(self, name: str) -> Iterable[bytes]:
        """Of the file that an earlier writing has left, if any."""


def write_corpus(records: Iterable[bytes], files: CorpusFiles) -> int:
    """Returns how many records count: each item, and each URL's newest page or removal.

    Error pages and documents without text get no file, and `LEFT_OUT` lists them. A tracked
    crawl's changes amend the files and the list that are there. Where none last, they are listed
    in `CHANGES`, since a removal would otherwise leave no trace.
    """
    items, is_amendment = 0, True
    with closing(DiskMap()) as stems, closing(_Pages(files)) as pages:
        for fields in map(fields_of, records):
            if not is_page(fields):
                files.add(*_item_file(fields, stems))
                items, is_amendment = items + 1, False
            else:
                pages.take(fields)
                is_amendment &= change_of(fields) is not None
        return items + pages.finish(is_amendment=is_amendment)


def drop_left_out(names: Iterable[str], files: CorpusFiles) -> None:
    """Take these pages off the list of those left out."""
    with closing(_Pages(files)) as pages:
        for name in names:
            pages.settle(name)
        pages.finish(is_amendment=True)


class _Pages:
    """Gives each URL the file, or the line in a list, that its newest record calls for."""

    def __init__(self, files: CorpusFiles) -> None:
        self._files, self._count = files, 0
        self._settled = DiskMap()
        """By name, the time of the record that holds, after + if that one counts and - if not."""
        self._left_out, self._changes = PageList("left_out"), PageList("changes")

    def take(self, page: Fields) -> None:
        url, time, change = page["url"], str(page.get("timestamp")), change_of(page)
        name, why = page_name(url), None
        if change != "removed":
            require(page, "markdown", "A Markdown corpus")
            why = _why_left_out(page)
        earlier = self._settled.get(name) or ""
        if why and not change:  # It says nothing against a good page, whenever that came.
            if not earlier:
                self._left_out.put(name, url, why=why)
            return
        if earlier[1:] > time:
            return
        self._settled.put(name, ("-" if why else "+") + time)
        self._count += (not why) - earlier.startswith("+")
        if why or change == "removed":
            self._files.remove(name)
        else:
            head = {key: page[key] for key in _PAGE_FIELDS if page.get(key) is not None}
            self._files.add(name, [_document(head, page["markdown"])])
        if why:
            self._left_out.put(name, url, why=why)
        else:
            self._left_out.remove(name)
        if change and not self._files.is_lasting:
            self._changes.put(name, url, change=change, file=name)

    def settle(self, name: str) -> None:
        """What an earlier list says of this page no longer holds."""
        self._settled.put(name, "-")

    def finish(self, *, is_amendment: bool) -> int:
        """Write the lists, and return how many of the records count."""
        if is_amendment:
            self._left_out.inherit(self._files.earlier_lines(LEFT_OUT), self._settled)
        if self._left_out:
            self._files.add(LEFT_OUT, self._left_out)
        else:
            self._files.remove(LEFT_OUT)
        if self._changes:
            self._files.add(CHANGES, self._changes)
        return self._count

    def close(self) -> None:
        for spool in (self._settled, self._left_out, self._changes):
            spool.close()


def _why_left_out(page: Fields) -> str | None:
    if not 200 <= page["status_code"] < 300:
        return f"status {page['status_code']}"
    return "no text" if page["markdown"] is None else None


def _item_file(item: Fields, saved: DiskMap) -> tuple[str, list[bytes]]:
    """The same item has the same name in every crawl. Equal ones of one crawl are numbered."""
    label = next((item[key] for key in ("title", "name") if isinstance(item.get(key), str)), "")
    own = {key: value for key, value in item.items() if key not in _RUN_FIELDS}
    stem = item_stem(label or "item", to_json(own))
    saved.put(stem, number := (saved.get(stem) or 0) + 1)
    texts = (item.pop(key) for key in ("markdown", "text") if isinstance(item.get(key), str))
    text = next(texts, "")
    return f"{stem}.md" if number == 1 else f"{stem}-{number}.md", [_document(item, text)]


def _document(head: Fields, text: str) -> bytes:
    body = "\n" + text.removesuffix("\n") + "\n" if text else ""
    return front_matter(head) + body.encode()
