"""Keeping a response's `encoding`, and so its text and selectors, from failing."""

from collections.abc import Callable
from typing import Any

import frostwork.encoding
import w3lib.encoding


def _tolerant(find: Callable[..., Any]) -> Callable[..., Any]:
    def find_anyway(body: bytes, *arguments: Any, **keywords: Any) -> Any:
        if body[-5:].lower() == b"<meta":  # A panic that is caught still prints its message.
            body = body[:-5]
        try:
            return find(body, *arguments, **keywords)
        except BaseException:  # A Rust panic is no Exception.
            return find(body.replace(b"<", b" "), *arguments, **keywords)

    return find_anyway


def tolerate_broken_meta_tags() -> None:
    """frostwork panics on a page that ends in `<meta`. Such a page declares no encoding."""
    for name in ("declared_encoding", "detect_encoding"):
        setattr(w3lib.encoding, name, _tolerant(getattr(frostwork.encoding, name)))
