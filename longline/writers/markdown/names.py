"""The name of each file of a corpus.

A page's name depends on its URL alone. If the URL could not be read back from the name, the name
ends in `~` and a digest of the URL. Names are in lower case, and no folder below a site's ends in
`.md`. So two URLs never meet on any file system, and neither do a file and a folder.
"""

import re
import unicodedata
from hashlib import blake2b
from urllib.parse import unquote

_MAX_PART, _MAX_FOLDERS = 64, 96
"""In bytes. With these, a whole name stays under 260."""
_URL = re.compile(r"(?:(https?)://)?([^/?]*?)(?::([0-9]{1,5}))?(/[^?]*)?(?:\?(.*))?", re.DOTALL)
_PLAIN = re.compile(rf"[a-z0-9_](?:[a-z0-9_.-]{{0,{_MAX_PART - 2}}}[a-z0-9_])?")
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")
"""Windows reserves these, with any extension."""


def page_name(url: str) -> str:
    parts = _URL.fullmatch(url)
    assert parts
    scheme, host, port, path, query = parts.groups()
    *segments, last = (path or "/")[1:].split("/")
    host = _slug(host).lstrip("_.-") or "no-host"  # A first underscore marks the corpus's own.
    folders, room = [], _MAX_FOLDERS
    for segment in segments:
        folder = re.sub(r"\.md$", "_md", _slug(segment))
        if (room := room - len(folder.encode()) - 1) < 0:
            break
        folders.append(folder)
    leaf = _slug(last) if last else ""
    read_back = "/".join([f"{scheme}://{host}{f':{port}' if port else ''}", *folders, leaf])
    if scheme and url == read_back and leaf != "index":
        stem = leaf or "index"
    else:
        stem = _marked(f"{leaf or 'index'}-{query or ''}", url.encode())
    site = "+".join(filter(None, [host, "" if scheme == "https" else "http", port]))
    return "/".join([site, *folders, f"{stem}.md"])


def item_stem(label: str, content: bytes) -> str:
    """Without `.md`. Many items may come from one URL, so they are named by what they hold."""
    return f"_items/{_marked(label, content)}"


def _marked(text: str, identity: bytes) -> str:
    return f"{_slug(text)}~{blake2b(identity, digest_size=8).hexdigest()}"


def _slug(text: str) -> str:
    """Letters of any script, digits and `_.-`."""
    if not _PLAIN.fullmatch(text):
        text = unicodedata.normalize("NFKC", unquote(text[: 16 * _MAX_PART])).lower()
        text = re.sub("--+", "-", re.sub(r"[^\w.-]", _mark_or_dash, text)).lstrip(".-")
        text = text.encode()[:_MAX_PART].decode(errors="ignore").rstrip(".-")
    return _DEVICE.sub(r"\1_", text) or "_"


def _mark_or_dash(match: re.Match[str]) -> str:
    """Many scripts write their vowels as marks, which a pattern does not count as letters."""
    return match[0] if unicodedata.category(match[0]).startswith("M") else "-"
