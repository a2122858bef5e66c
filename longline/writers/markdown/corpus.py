"""Which files a corpus has, and what is in them."""

from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import chain

from pydantic_core import to_json

from longline.writers.markdown.front_matter import MARK, as_yaml, front_matter
from longline.writers.markdown.names import item_stem, page_name
from longline.writers.records import Fields, fields_of, is_page, require
from longline.writers.spools import DiskMap

LEFT_OUT = "_left-out.yaml"
_PAGE_FIELDS = ("url", "title", "description", "language", "canonical", "timestamp", "attrs")
_RUN_FIELDS = ("record_id", "appid", "crawlid")

Save = Callable[[str, Iterable[bytes]], None]
"""Given a file's name and its content in pieces. A later file of that name takes its place."""


def write_corpus(records: Iterable[bytes], save: Save) -> int:
    """Returns how many Markdown files there are: one for each item, and for each URL's newest page.

    Error pages and documents without text get none. The last file, `LEFT_OUT`, lists them.
    """
    count = 0
    with closing(DiskMap()) as saved, closing(DiskMap()) as left_out:
        for fields in map(fields_of, records):
            if not is_page(fields):
                save(*_item_file(fields, saved))
                count += 1
                continue
            require(fields, "markdown", "A Markdown corpus")
            name, time = page_name(fields["url"]), str(fields.get("timestamp"))
            if why := _why_left_out(fields):
                left_out.put(name, as_yaml({"url": fields["url"], "why": why}))
            elif (earlier := saved.get(name)) is None or earlier <= time:
                head = {key: fields[key] for key in _PAGE_FIELDS if fields.get(key) is not None}
                save(name, [_document(head, fields["markdown"])])
                saved.put(name, time)
                count += earlier is None
        lines = (f"- {line}\n".encode() for name, line in left_out.items() if not saved.get(name))
        if first := next(lines, None):
            save(LEFT_OUT, chain([MARK, b"left_out:\n", first], lines))
    return count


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
