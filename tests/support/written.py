"""Records for the file writers, and reading their files back with other people's readers."""

import base64
import csv
import io
import json
from types import SimpleNamespace

import yaml
from warcio.archiveiterator import ArchiveIterator
from warcio.checker import Checker

IDS = {"record_id": "0" * 32, "appid": "shop", "crawlid": "c1", "attrs": None}
TIME = "2027-01-01T09:30:05.123456"


def item(fields=(), **more):
    return json.dumps({**IDS, "spiderid": "own", **dict(fields), **more}).encode()


def page(url="https://example.com/", **more):
    return item({"spiderid": "link", "url": url, "status_code": 200, "timestamp": TIME}, **more)


def exchange(head=b"HTTP/1.1 200 OK\r\n\r\n", body=b"", url="https://example.com/", **more):
    encoded = {"head": base64.b64encode(head).decode(), "body": base64.b64encode(body).decode()}
    return {"url": url, "timestamp": TIME, "method": "GET", "ip_address": None, **encoded, **more}


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, strict=True))


def warc_records(path):
    """Each with its `payload` as stored, once warcio's checker has accepted the file."""
    assert Checker(SimpleNamespace(inputs=[str(path)], verbose=False)).process_all() == 0
    records = []
    for record in ArchiveIterator(
        io.BytesIO(path.read_bytes()), verify_http=True, check_digests=True
    ):
        record.payload = record.raw_stream.read()
        record.uri = record.rec_headers["WARC-Target-URI"]
        assert record.digest_checker.passed is True
        records.append(record)
    return records


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def document(content):
    """The front matter and the text of a Markdown file."""
    head, _, text = content.decode().partition("\n---\n")
    return yaml.safe_load(head), text.strip("\n")
