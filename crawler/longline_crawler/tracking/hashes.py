"""The hash of what a crawl's formats ask of a page."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

HASH_SIZE = 16

_BITS = {"body": 1, "raw": 1, "text": 2, "markdown": 4}
"""An exchange's head has the time in it, so `raw` changes when the body does."""
_TEXTS = ("text", "markdown")
_METADATA = ("title", "description", "language", "canonical")


def basis_of(formats: Iterable[str]) -> int:
    """What a hash is made from, as one small number."""
    return sum({_BITS[name] for name in formats})


def texts_of(basis: int) -> list[str]:
    return [name for name in _TEXTS if basis & _BITS[name]]


def content_hash(basis: int, fields: Mapping[str, Any], body: bytes) -> bytes:
    """`fields` has those of a page record that `texts_of` the basis give."""
    hasher, texts = blake2b(digest_size=HASH_SIZE), [fields[name] for name in texts_of(basis)]
    if texts:
        hasher.update(to_json([texts, [fields[name] for name in _METADATA]]))
    if basis & _BITS["body"] or all(text is None for text in texts):
        hasher.update(body)
    return hasher.digest()
