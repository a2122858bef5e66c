"""WARC 1.1, with each record in a gzip member of its own, as indexes and replay tools need."""

import base64
import hashlib
import re
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import BinaryIO
from urllib.parse import quote

from pydantic_core import to_json
from zlib_ng import zlib_ng

from longline.writers.lines import GZIP
from longline.writers.records import Fields, fields_of, is_page, require

_TRAILER = 8
"""Bytes at the end of a gzip member."""
_STATUS_LINE = re.compile(rb"^HTTP/(\d(?:\.\d)?)[ \t]+(\d{3})[ \t]*([^\r\n]*).*\n?", re.I | re.M)
_FRAMING = re.compile(rb"(?:transfer-encoding|content-length)[ \t]*:", re.I)
_VISIBLE = re.compile(rb"[!-~]")
_NOT_IN_URI = re.compile(r"[^!-;=?-~]+")


def write_warc(records: Iterable[bytes], out: BinaryIO) -> int:
    info = f"software: Longline/{version('longline')}\r\nformat: WARC File Format 1.1\r\n"
    held = _member("warcinfo", {"Content-Type": "application/warc-fields"}, info.encode())
    count = 0
    for record in records:
        fields = fields_of(record)
        for member in _of_page(fields) if is_page(fields) else [_of_item(fields, record)]:
            # A file that ended between two members would look whole.
            out.write(held + member[:-_TRAILER])
            held = member[-_TRAILER:]
        count += 1
    out.write(held)
    return count


def _of_page(page: Fields) -> Iterator[bytes]:
    """A response for each exchange, then the rest of the record, with the heads as they came."""
    require(page, "raw", "A WARC file")
    about = {"WARC-Target-URI": _uri(page["url"]), "Content-Type": "application/json"}
    for exchange in page["raw"] or ():
        payload = base64.b64decode(exchange.pop("body"))
        head, protocol = _readable(base64.b64decode(exchange["head"]), len(payload), page)
        about["WARC-Date"] = date = _date(datetime.fromisoformat(exchange["timestamp"]))
        about["WARC-Concurrent-To"] = own_id = _new_id()
        headers = {
            "WARC-Record-ID": own_id,
            "WARC-Date": date,
            "WARC-Target-URI": _uri(exchange["url"]),
            "WARC-IP-Address": exchange.get("ip_address") or "",
            "WARC-Protocol": protocol,
            "WARC-Truncated": "unspecified" if exchange.get("truncated") else "",
            "WARC-Payload-Digest": _digest(payload),
            "Content-Type": "application/http; msgtype=response",
        }
        yield _member("response", headers, head + payload)
    if page["raw"]:
        page = {name: page[name] for name in page if name not in ("body", "body_encoding")}
    yield _member("metadata", about, to_json(page))


def _of_item(fields: Fields, record: bytes) -> bytes:
    """Not under its `url`, where a replay tool would show it in place of the page."""
    uri = f"urn:longline:item:{quote(str(fields.get('record_id'))[:200], safe='')}"
    return _member("resource", {"WARC-Target-URI": uri, "Content-Type": "application/json"}, record)


def _readable(head: bytes, size: int, page: Fields) -> tuple[bytes, str]:
    """The head as an HTTP/1 reader needs it before `size` unchunked bytes, and its protocol.

    Most heads are unchanged.
    """
    if statuses := list(_STATUS_LINE.finditer(head)):  # Interim answers come first.
        number, code, phrase = statuses[-1].groups()
        head = head[statuses[-1].end() :]
    else:
        number, code, phrase = b"", b"%d" % page["status_code"], b""
    is_http1 = number in (b"1.0", b"1.1")
    status = b"HTTP/%s %s %s" % (number if is_http1 else b"1.1", code, phrase)
    # To some readers, a line of nothing but spaces ends the head.
    lines = [line.rstrip(b"\r") for line in head.split(b"\n") if _VISIBLE.search(line)]
    framing = [b"".join(line.lower().split()) for line in lines if _FRAMING.match(line)]
    if framing not in ([], [b"content-length:%d" % size]):
        lines = [b"X-Crawler-" + line if _FRAMING.match(line) else line for line in lines]
        lines.append(b"Content-Length: %d" % size)
    protocol = f"http/{number.decode()}" if is_http1 else number and f"h{number[:1].decode()}"
    return b"\r\n".join([status, *lines, b"", b""]), protocol or ""


def _member(warc_type: str, headers: dict[str, str], block: bytes) -> bytes:
    """A header with an empty value is left out."""
    fields = {
        "WARC-Type": warc_type,
        "WARC-Record-ID": headers.get("WARC-Record-ID") or _new_id(),
        "WARC-Date": headers.get("WARC-Date") or _date(datetime.now(UTC)),
        **headers,
        "WARC-Block-Digest": _digest(block),
        "Content-Length": str(len(block)),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
    whole = b"".join([f"WARC/1.1\r\n{head}\r\n".encode(), block, b"\r\n\r\n"])
    return zlib_ng.compress(whole, wbits=GZIP)


def _new_id() -> str:
    return f"<{uuid.uuid4().urn}>"


def _date(moment: datetime) -> str:
    """Records' times are in UTC."""
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def _digest(data: bytes) -> str:
    return "sha1:" + base64.b32encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def _uri(url: str) -> str:
    return _NOT_IN_URI.sub(lambda match: quote(match[0]), url)
