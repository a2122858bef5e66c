"""Which bodies are published as text. Decoding can lose bytes, so any doubt means base64."""

import re

from scrapy.http import TextResponse

from longline_crawler.byte_budget import MODEST
from longline_crawler.internals import media_type_in
from longline_crawler.short_keys import cached_if_short

_SIGNATURES = (
    *(b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b\x08"),
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"),
)
"""How documents, archives and images start."""
_MARKUP_TYPE = re.compile(r"text/html|.*[/+](xml|json)")
_OTHER_TEXT_TYPE = re.compile(r"text/.*|application/(x-)?(javascript|ecmascript|ndjson|jsonl|yaml)")
_BINARY_BYTES = bytes(sorted(set(range(32)) - set(b"\t\n\f\r\x1b")))
"""Those by which a browser knows that a body is no text."""


@cached_if_short
def _kind_of(content_type: bytes) -> str:
    media_type, _ = media_type_in(content_type)
    if _MARKUP_TYPE.fullmatch(media_type):
        return "markup"
    return "maybe text" if not media_type or _OTHER_TEXT_TYPE.fullmatch(media_type) else "binary"


def is_text(response: TextResponse) -> bool:
    """Its type says so, or it has none. Servers give `text/plain` to whatever they do not know."""
    body, kind = response.body, _kind_of(b", ".join(response.headers.getlist(b"Content-Type")))
    if kind == "binary" or body.startswith(_SIGNATURES):
        return False
    if (kind == "markup" and len(body) <= MODEST) or response.encoding.startswith("utf-16"):
        return True
    binary_bytes = len(body) - len(body.translate(None, _BINARY_BYTES))
    # A page may have a few, but JSON takes six bytes for each.
    return binary_bytes <= (len(body) // 100 if kind == "markup" else 0)
