"""The URLs in a sitemap: XML, RSS, Atom or text, gzipped or not.

Many sitemaps are not well-formed, and an XML parser that recovers from an error garbles what
follows it. So each entry is read on its own. No document type is read, and no entity that one
declares is expanded.
"""

import codecs
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from longline_crawler.internals import gunzip

MAX_BYTES = 50 * 1024 * 1024
"""The sitemap protocol's own limit."""

_START_BYTES = 65_536
_ENTRY_TAGS = {
    "urlset": "url",
    "sitemapindex": "sitemap",
    "rss": "item",
    "RDF": "item",
    "feed": "entry",
}
_ENCODING = re.compile(rb"""\s*<\?xml[^<>]*encoding=["']([\w-]+)""")
_COMMENT_OR_CDATA = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_ROOT = re.compile(r"<([\w.-]+:)?([\w.-]+)[\s/>]")
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9A-Fa-f]{1,6});")
_ATTRIBUTE = re.compile(r"""\s(href|rel|xml:base)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_TEXT_START = re.compile(r"\s*https?://", re.IGNORECASE)


class Listing(NamedTuple):
    """What a sitemap holds."""

    is_index: bool
    locations: list[str]
    """One for each entry. It is empty where the entry has none that can be read."""
    is_cut_short: bool = False


def _decoded(body: bytes) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace")
    if (declared := _ENCODING.match(body)) and not declared[1].lower().startswith(b"utf"):
        with suppress(LookupError, UnicodeError):
            return body.decode(declared[1].decode(), "replace")
    return body.decode("utf-8-sig", "replace")


def _markup(body: bytes) -> str:
    """Without comments, and with CDATA as ordinary text."""
    return _COMMENT_OR_CDATA.sub(lambda match: html.escape(match[1] or ""), _decoded(body))


def _unescaped(text: str) -> str:
    """Any other `&` stands for itself."""
    return _REFERENCE.sub(lambda match: html.unescape(match[0]), text).strip()


def _entries(markup: str, tag: str, most: int) -> Iterator[str]:
    """One that is never closed ends where the next begins."""
    for rest in re.split(rf"<{re.escape(tag)}(?=[\s/>])", markup, maxsplit=most + 2)[1 : most + 2]:
        yield rest.partition(f"</{tag}>")[0]


def _atom_link(entry: str, prefix: str) -> str:
    """A `source` describes the feed that the entry was copied from."""
    own = re.sub(rf"<{prefix}source[\s>].*?(?:</{prefix}source>|\Z)", "", entry, flags=re.DOTALL)
    for link in re.findall(rf"<{prefix}link(\s[^<>]*)>", own):
        attributes = _attributes(link)
        if attributes.get("rel", "alternate") == "alternate":
            return _under(entry, _under(link, attributes.get("href", "")))
    return ""


def _attributes(tag: str) -> dict[str, str]:
    return {name: double or single for name, double, single in _ATTRIBUTE.findall(tag)}


def _under(element: str, reference: str) -> str:
    """Apply the `xml:base` of the tag that `element` starts in."""
    base = _attributes(element[:_START_BYTES].partition(">")[0]).get("xml:base")
    with suppress(ValueError):
        return urljoin(base, reference) if base and reference else reference
    return ""


def _location(entry: str, kind: str, prefix: str) -> str:
    if kind == "entry":
        return _atom_link(entry, prefix)
    for tag in ("link", "guid") if kind == "item" else (f"{prefix}loc",):
        found = re.search(rf"<{tag}(?:\s[^<>]*)?>([^<]+)</{tag}\s*>", entry)
        if found and (tag != "guid" or _TEXT_START.match(found[1])):
            return found[1]
    return ""


def is_packed(body: bytes) -> bool:
    return body.startswith(b"\x1f\x8b")


def read_sitemap(body: bytes, most: int = 100_000) -> Listing:
    """Of more than `most` entries it gives one more. Raises ValueError if it is no sitemap."""
    if is_packed(body):
        try:
            body = gunzip(body, max_size=MAX_BYTES)
        except Exception as error:  # Each layer of the decoder has its own.
            raise ValueError(f"the sitemap cannot be read: {error}") from None
    start = _markup(body[:_START_BYTES])
    if _TEXT_START.match(start):
        return Listing(False, _decoded(body).split(maxsplit=most + 1)[: most + 1])
    if not (root := _ROOT.search(start)) or not (kind := _ENTRY_TAGS.get(root[2])):
        raise ValueError("the file is not a sitemap")
    markup, prefix = _markup(body), "" if kind == "item" else root[1] or ""
    entries, pattern = _entries(markup, prefix + kind, most), re.escape(prefix)
    locations = [_location(entry, kind, pattern) for entry in entries]
    if kind == "entry":
        feed = start[root.start() :].partition(">")[0]
        locations = [_under(feed, location) for location in locations]
    locations = list(map(_unescaped, locations))
    is_closed = f"</{root[1] or ''}{root[2]}" in markup
    return Listing(kind == "sitemap", locations, bool(locations) and not is_closed)
