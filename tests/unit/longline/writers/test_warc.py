"""WARC files as warcio reads them."""

import base64
import gzip
import json

import pytest
from warcio.archiveiterator import ArchiveIterator

from longline.writers import write_target
from tests.support.written import TIME, exchange, item, page, warc_records

LOOKS_CHUNKED = b"2\r\nab\r\n0\r\n\r\n"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "a.warc.gz"


def test_a_page_is_its_exchanges_as_they_came_and_then_its_other_fields(archive):
    packed = gzip.compress(b"Hello")
    moved = b"HTTP/1.0 301 Gone away\r\nlocation:/\r\nX-Odd: \xff\r\n more\r\n\r\n"
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    raw = [
        exchange(moved, b"mov", "http://example.com/é <a>\r\nX: 1", truncated=True),
        exchange(head, packed, ip_address="192.0.2.1"),
    ]

    assert write_target(str(archive), [page(raw=raw, body="Hello", attrs={"n": 2**70})]) == 1

    info, redirect, response, about = warc_records(archive)
    assert (info.rec_type, about.rec_type) == ("warcinfo", "metadata")
    assert redirect.uri == "http://example.com/%C3%A9%20%3Ca%3E%0D%0AX:%201"
    assert redirect.rec_headers["WARC-Truncated"] == "unspecified"
    assert (redirect.payload, response.payload) == (b"mov", packed)
    assert all(part in gzip.decompress(archive.read_bytes()) for part in (moved, head))
    assert response.rec_headers["WARC-IP-Address"] == "192.0.2.1"
    assert response.rec_headers["WARC-Date"] == f"{TIME}Z"
    assert about.rec_headers["WARC-Concurrent-To"] == response.rec_headers["WARC-Record-ID"]
    fields = json.loads(about.payload)
    assert fields["attrs"] == {"n": 2**70}
    assert "body" not in fields | fields["raw"][1]


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200 OK\r\nA: b\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding : chunked\r\nContent-Length: 3\r\nA: b\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 12, 12\r\nA: b\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\nA: b\r\n\r\n",
        b"HTTP/2 200 \r\na: b\r\n\r\n",
        b"HTTP/1.1 200\nA: b\n\n",
        b"HTTP/1.1 200 OK\r\nX: y\r\n \r\n \xa0\r\nA: b\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\nA: c\r\n\r\nHTTP/1.1 200 OK\r\nA: b\r\n\r\n",
    ],
)
def test_any_head_leads_a_reader_to_the_payload_and_is_kept_as_it_came(archive, head):
    write_target(str(archive), [page(raw=[exchange(head, LOOKS_CHUNKED)])])

    _, response, about = warc_records(archive)
    headers = response.http_headers
    assert (headers.protocol, headers.get_statuscode(), headers["A"]) == ("HTTP/1.1", "200", "b")
    assert headers["Content-Length"] in (None, str(len(LOOKS_CHUNKED)))
    assert response.rec_headers["WARC-Protocol"] == ("h2" if b"HTTP/2" in head else "http/1.1")
    assert base64.b64decode(json.loads(about.payload)["raw"][0]["head"]) == head
    with archive.open("rb") as file:
        assert [r.content_stream().read() for r in ArchiveIterator(file)][1] == LOOKS_CHUNKED
    assert b"\r\n\r\n" + LOOKS_CHUNKED in gzip.decompress(archive.read_bytes())


def test_an_item_is_a_resource_even_if_it_has_a_pages_fields(archive):
    record = item(url="https://example.com/", status_code=200, record_id="a b\r\n")

    write_target(str(archive), [record])

    _, found = warc_records(archive)
    assert (found.rec_type, found.content_type) == ("resource", "application/json")
    assert (found.uri, found.payload) == ("urn:longline:item:a%20b%0D%0A", record)


def test_a_page_that_no_server_sent_keeps_its_body(archive):
    write_target(str(archive), [page(raw=[], body="cached")])

    assert json.loads(warc_records(archive)[1].payload)["body"] == "cached"
