"""Crawls a site and prints the start of each page's Markdown, with nothing but HTTP."""

import json
import os
import secrets
import sys
import time
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

SERVICE = os.environ.get("LONGLINE_URL", "http://localhost:5343")
HEADERS = {
    "Authorization": f"Bearer {os.environ.get('LONGLINE_TOKEN', '')}",
    "Content-Type": "application/json",
}


def call(path: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(SERVICE + path, data, HEADERS), timeout=60) as answer:
        return json.load(answer)["data"]


crawl = {"appid": os.environ.get("LONGLINE_APP", "shop"), "crawlid": secrets.token_hex(8)}
options = {"url": sys.argv[1], "maxdepth": 2, "scope": "host", "formats": ["markdown"]}
reply = call("/feed", {**crawl, **options, "uuid": crawl["crawlid"]})
if reply.get("action") != "accepted":
    sys.exit(f"The crawl has not been accepted: {reply}")

for route in ("pages", "failures"):
    cursor = ""
    while cursor is not None:
        found = call(f"/crawl/{route}?{urlencode({**crawl, 'cursor': cursor})}")
        for record in found["records"]:
            text = record.get("markdown") or record.get("reason") or ""
            print(record["url"], " ".join(text.split())[:60])
        if found["expired"]:
            print(f"{found['expired']} results have expired.", file=sys.stderr)
        cursor = found["cursor"]
        if cursor and not found["records"]:
            time.sleep(0.5)
