"""Which bodies are published as text."""

import pytest
from scrapy.http import Headers, TextResponse

from longline_crawler.internals import build_response
from longline_crawler.spiders.text_bodies import is_text

PLAIN = b"plain words\n" * 500
NOISE = bytes(range(256))


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("application/pdf", PLAIN + NOISE, False),
        ("application/pdf", PLAIN, False),
        ("application/octet-stream", PLAIN, False),
        ("application/postscript", PLAIN, False),
        ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", PLAIN, False),
        ("image/png; charset=utf-8", PLAIN, False),
        ("text/plain", PLAIN + NOISE, False),
        (None, PLAIN + NOISE, False),
        ("text/html", b"<p>" + b"\x01" * 3_000_000, False),
        ("text/html", b"<p>stray \x00 and \x08", True),
        ("text/html", b"<p>\x00" + PLAIN * 500, True),
        ("text/csv", b"caf\xe9;1\r\n", True),
        ("text/plain", "wide".encode("utf-16"), True),
        ("text/plain; charset=utf-16le", "wide".encode("utf-16le"), True),
        ("application/json", b"{}", True),
        ("application/ld+json", b"{}", True),
        ("application/javascript", b"let a", True),
        ("image/svg+xml", b"<svg/>", True),
        ("unknown/unknown", PLAIN, True),
        (None, PLAIN, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_is_text_by_its_type_or_else_by_its_bytes(kind, body, expected):
    headers = Headers({"Content-Type": kind} if kind else {})
    response = build_response("http://example.org/a", 200, headers, body)

    assert (isinstance(response, TextResponse) and is_text(response)) is expected
