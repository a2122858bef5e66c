"""The URLs in a sitemap: XML, RSS, Atom or text, gzipped or not.

Many sitemaps are not well-formed, and an XML parser that recovers from an error garbles what
follows it. So each entry is read on its own. No document type is read, and no entity that one
declares is expanded. The file stays in UTF-8, since as text one emoji would quadruple its size.
"""

import codecs
import html
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from typing import NamedTuple
from urllib.parse import urljoin

from w3lib.encoding import resolve_encoding

from longline_crawler.internals import gunzip
from longline_shared.urls import MAX_URL_LENGTH

MAX_BYTES = 50 * 1024 * 1024
"""The sitemap protocol's own limit."""

_START_BYTES = 65_536
_LONGEST_LOCATION, _LONGEST_BASE = 4 * MAX_URL_LENGTH, 500
"""In bytes. A base is repeated in every entry's URL."""
_ENTRY_TAGS = {
    b"urlset": b"url",
    b"sitemapindex": b"sitemap",
    b"rss": b"item",
    b"RDF": b"item",
    b"feed": b"entry",
}
_ENCODING = re.compile(rb"""\s*<\?xml[^<>]*encoding=["']([\w-]+)""")
_COMMENT_OR_CDATA = re.compile(rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_HIDE, _SHOW = bytes.maketrans(b"&<>", b"\1\2\3"), str.maketrans("\1\2\3", "&<>")
"""For CDATA's signs. XML allows none of these stand-ins, and they take no more room."""
_ROOT = re.compile(rb"<([\w.-]+:)?([\w.-]+)[\s/>]")
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9A-Fa-f]{1,6});")
_ATTRIBUTE = re.compile(rb"""\s(href|rel|xml:base)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_TEXT_START = re.compile(rb"\s*https?://", re.IGNORECASE)
_WORD = re.compile(rb"\S+")


class Listing(NamedTuple):
    """What a sitemap holds."""

    is_index: bool
    locations: list[str]
    """One for each entry. It is empty where the entry has none that can be read."""
    is_cut_short: bool = False


def _in_utf8(body: bytes) -> bytes:
    """Only the web's encodings count. Python has others, such as punycode, which takes hours."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace").encode()
    declared = _ENCODING.match(body, 0, _START_BYTES)
    if (name := declared and resolve_encoding(declared[1].decode())) and not name.startswith("utf"):
        return body.decode(name, "replace").encode()
    return body.removeprefix(codecs.BOM_UTF8)


def _markup(body: bytes) -> bytes:
    """Without comments, and with CDATA as ordinary text."""
    kept, view, start = io.BytesIO(), memoryview(body), 0
    for found in _COMMENT_OR_CDATA.finditer(body):
        kept.write(view[start : found.start()])
        kept.write((found[1] or b"").translate(_HIDE))
        start = found.end()
    if not start:
        return body
    kept.write(view[start:])
    return kept.getvalue()


def _text(location: bytes) -> str:
    return location.decode(errors="replace") if len(location) <= _LONGEST_LOCATION else ""


def _unescaped(text: str) -> str:
    """Any other `&` stands for itself."""
    text = _REFERENCE.sub(lambda match: html.unescape(match[0]), text)
    return text.translate(_SHOW).strip()


def _entries(markup: bytes, tag: bytes) -> Iterator[bytes]:
    """One that is never closed ends where the next begins."""
    starts = (found.span() for found in re.finditer(rb"<%b(?=[\s/>])" % re.escape(tag), markup))
    for (_, start), (stop, _) in pairwise(chain(starts, [(len(markup), 0)])):
        end = markup.find(b"</%b>" % tag, start, stop)
        yield markup[start : stop if end < 0 else end]


def _atom_link(entry: bytes, prefix: bytes) -> str:
    """A `source` describes the feed that the entry was copied from."""
    pattern = rb"(?s)<%bsource[\s>].*?(?:</%bsource>|\Z)|<%blink(\s[^<>]*)>" % ((prefix,) * 3)
    for link in filter(None, (found[1] for found in re.finditer(pattern, entry))):
        attributes = _attributes(link)
        if attributes.get(b"rel", b"alternate") == b"alternate":
            own = _under(_base_of(link), _text(attributes.get(b"href", b"")))
            return _under(_base_of(entry), own)
    return ""


def _attributes(tag: bytes) -> dict[bytes, bytes]:
    found = _ATTRIBUTE.findall(tag, 0, _START_BYTES)
    return {name: double or single for name, double, single in found}


def _base_of(element: bytes) -> bytes:
    """The `xml:base` of the tag that `element` starts in."""
    return _attributes(element[:_START_BYTES].partition(b">")[0]).get(b"xml:base", b"")


def _under(base: bytes, reference: str) -> str:
    if len(base) > _LONGEST_BASE:
        return reference if reference.startswith(("http://", "https://")) else ""
    with suppress(ValueError):
        return urljoin(_text(base), reference) if base and reference else reference
    return ""


def _location(entry: bytes, kind: bytes, prefix: bytes) -> str:
    if kind == b"entry":
        return _atom_link(entry, prefix)
    for tag in (b"link", b"guid") if kind == b"item" else (prefix + b"loc",):
        found = re.search(rb"<%b(?:\s[^<>]*+)?>([^<]++)</%b\s*>" % (tag, tag), entry)
        if found and (tag != b"guid" or _TEXT_START.match(found[1])):
            return _text(found[1])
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
    start = _markup(_in_utf8(body[:_START_BYTES]))
    if _TEXT_START.match(start):
        words = islice(_WORD.finditer(_in_utf8(body)), most + 1)
        return Listing(False, [_text(word[0]) for word in words])
    if not (root := _ROOT.search(start)) or not (kind := _ENTRY_TAGS.get(root[2])):
        raise ValueError("the file is not a sitemap")
    markup, prefix = _markup(_in_utf8(body)), b"" if kind == b"item" else root[1] or b""
    entries, pattern = islice(_entries(markup, prefix + kind), most + 1), re.escape(prefix)
    base = _base_of(start[root.start() :]) if kind == b"entry" else b""
    locations = [_unescaped(_under(base, _location(entry, kind, pattern))) for entry in entries]
    is_closed = b"</" + (root[1] or b"") + root[2] in markup
    return Listing(kind == b"sitemap", locations, bool(locations) and not is_closed)
