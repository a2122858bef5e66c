"""A record that is larger than its topic takes: its head, which says where its parts are."""

import json
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

_IDS = ("record_id", "appid", "crawlid", "spiderid")
_TEXTS = ("body", "text", "markdown")
_BULKY: dict[str, Any] = {
    "attrs": None,
    "redirects": [],
    "request_headers": {},
    "response_headers": {},
    **dict.fromkeys(("title", "description", "language", "canonical")),
}
"""What else can crowd out a page's head, and what stands in for each."""

_Position = Annotated[int, Field(ge=0, lt=2**63)]


class Parts(BaseModel):
    """Where a record is: the values at these offsets, joined in this order, are its bytes."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    topic: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,249}$")]
    partition: _Position
    offsets: Annotated[list[_Position], Field(min_length=1)]
    size: int
    sha256: str


def parts_of(message: dict[str, Any]) -> Parts | None:
    """None unless the message is a head. An item may have fields of its own by these names."""
    if message.get("truncated") is not True:
        return None
    try:
        return Parts.model_validate(message.get("parts"))
    except ValidationError:
        return None


def head_of(record: bytes, parts: Parts, limit: int) -> bytes | None:
    """What stands for the record, in at most `limit` bytes, or None if not even its ids fit.

    A page keeps as much of its body, text, Markdown and links as fits, and nothing of `raw`, whose
    worth is in being whole. An item keeps its ids and `attrs`.
    """
    try:
        message = from_json(record)
    except ValueError:  # Its encoder nests deeper than its parser.
        message = json.loads(record)
    mark = {"truncated": True, "parts": parts.model_dump()}
    if "body_size" in message and message.keys() & {*_TEXTS, "raw"}:
        if message.get("raw"):
            message["raw"] = []
        stand_ins = {name: value for name, value in _BULKY.items() if name in message}
        for page in (message | mark, message | stand_ins | mark):
            if head := _shortened(page, limit):
                return head
    for names in ((*_IDS, "attrs"), _IDS):
        if len(head := to_json({name: message.get(name) for name in names} | mark)) <= limit:
            return head
    return None


def _shortened(page: dict[str, Any], limit: int) -> bytes | None:
    """Links may take up to half of the room that the other fields leave. Texts share the rest."""
    texts = {name: page[name][:limit] for name in _TEXTS if isinstance(page.get(name), str)}
    page |= dict.fromkeys(texts, "")
    if isinstance(links := page.get("links"), list):
        share = max(0, limit - len(to_json(page | {"links": []}))) // 2
        while links and (size := len(to_json(links))) > share:
            page["links"] = links = links[: len(links) * share // size]
    room = limit - len(to_json(page))
    if room < 0:
        return None
    for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        text, share = texts[name], room // (len(texts) - done)
        while (size := len(orjson.dumps(text)) - 2) > share:
            text = text[: len(text) * share // size // 4 * 4]  # Whole groups, in case it is base64.
        page[name], room = text, room - size
    return to_json(page)
