"""The formats of a page record, through a real worker."""

import base64
import gzip
import random

import pytest

from longline_shared.protocol.messages import Page
from tests.support.fetching import raw
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, redirect

ARTICLE = "<title>T</title><nav><a href=/pdf>Menu</a></nav><h1>Été</h1><p>Un <code>mot</code>."
PDF = Reply(b"%PDF-1.7\0", headers={"Content-Type": "application/pdf"})
OK = b"HTTP/1.1 200 Fine\r\ncontent-TYPE:   text/html\r\n"


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("formats")) as cluster:
        yield cluster.start()


def exchanges_of(page):
    return [(base64.b64decode(one["head"]), base64.b64decode(one["body"])) for one in page["raw"]]


@side_by_side
def test_text_and_markdown_take_the_place_of_a_body_that_they_can_stand_for(case):
    latin = Reply(ARTICLE.encode("cp1252"), headers={"Content-Type": "text/html; charset=latin1"})
    site = case.site({"/": latin, "/pdf": PDF, "/long": "<p>word " * 80_000})
    case.crawl(site.url(), site.url("/long"), formats=["text", "markdown"], maxdepth=1)
    case.crawl(site.url(), name="both", formats=["body", "text"])
    case.crawl(site.url(), name="usual")
    yield
    page, pdf, long = (case.pages()[site.url(path)] for path in ("/", "/pdf", "/long"))
    assert (page["text"], page["markdown"]) == ("Été\n\nUn mot.", "# Été\n\nUn `mot`.")
    assert (page["title"], page["canonical"], page["body_size"]) == ("T", None, len(ARTICLE))
    assert not page.keys() & {"body", "body_encoding", "raw"}
    assert (pdf["text"], pdf["markdown"], Page(**pdf).content) == (None, None, PDF.body)
    assert long["text"] == long["markdown"] == "\n\n".join(["word"] * 80_000)
    both, usual = case.pages("both")[site.url()], case.pages("usual")[site.url()]
    assert (both["body"], Page(**both).text) == (ARTICLE, page["text"])
    assert both.keys() - usual.keys() == {"text", "title", "description", "language", "canonical"}


@side_by_side
def test_a_page_whose_content_cannot_be_read_keeps_its_body_beside_a_failure(case):
    site = case.site({"/": (crowded := "<p>x" * 300_001)})
    case.crawl(site.url(), formats=["markdown"])
    yield
    (page,) = case.pages().values()
    assert (page["markdown"], page["body"]) == (None, crowded)
    assert case.reasons() == {site.url(): "parse_error"}


@side_by_side
def test_raw_has_each_redirect_and_the_last_try_as_they_came(case):
    packed, refresh = gzip.compress(ARTICLE.encode()), b"<meta http-equiv=refresh content=0;/end>"
    moved = b"HTTP/1.0 301 Gone Away\nlocation: /sloppy\nSet-Cookie: a=b\n\n"
    sloppy = OK + b"no colon\r\nX: 1\r\n\t2\r\n\r\n"
    last = OK + b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunks = b"5\r\n%b\r\n%x\r\n%b\r\n0\r\nX: y\r\n\r\n" % (packed[:5], len(packed) - 5, packed[5:])
    early = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
    tries = iter([Reply("busy", 500)])
    end = case.site({"/end": lambda hit: next(tries, None) or raw(early, last, chunks)(hit)})
    refresh = refresh.replace(b"/end", end.url("/end").encode())
    site = case.site({"/": raw(moved, b"bye"), "/sloppy": raw(early, sloppy, refresh)})
    case.crawl(site.url(), formats=["raw"], method="POST")
    yield
    page = case.pages()[site.url()]
    assert exchanges_of(page) == [(moved, b"bye"), (sloppy, refresh), (last, packed)]
    assert [(one["url"], one["method"], one["ip_address"]) for one in page["raw"]] == [
        (site.url(), "POST", site.address),
        (site.url("/sloppy"), "GET", site.address),
        (end.url("/end"), "GET", end.address),
    ]
    assert page["raw"][0]["timestamp"] <= page["raw"][-1]["timestamp"] == page["timestamp"]
    assert "body" not in page and not any("truncated" in one for one in page["raw"])


@side_by_side
def test_a_retry_leaves_no_exchange_of_its_own(case):
    tries = iter([Reply("busy", 500)] * 2)
    site = case.site({"/": redirect("/end"), "/end": lambda _: next(tries, "at last")})
    case.crawl(site.url(), formats=["raw"], patience=0)
    yield
    assert [body for _, body in exchanges_of(case.pages()[site.url()])] == [b"", b"at last"]


@side_by_side
def test_a_huge_redirect_is_cut_and_marked_and_a_huge_page_is_whole(case):
    data = random.Random(1).randbytes(600_000)
    end = Reply(data, headers=PDF.headers)
    site = case.site({"/": Reply(data, 302, {"Location": "/end"}), "/end": end})
    case.crawl(site.url(), formats=["raw", "text"])
    yield
    page = case.pages()[site.url()]
    assert [body for _, body in exchanges_of(page)] == [data[:65_536], data]
    assert [one.get("truncated") for one in page["raw"]] == [True, None]
    assert page["text"] is None and "body" not in page


@side_by_side
def test_a_login_masks_in_raw_heads_what_it_masks_in_the_headers(case):
    secrets = b"set-cookie : a=b;\r\n c\r\nX-Own:s\r\nX-Other: 1\r\n\r\n"
    moved = Reply(status=302, headers={"Location": "/end", "Set-Cookie": "a=s"})
    site = case.site({"/": moved, "/end": raw(OK, secrets)})
    case.crawl(site.url(), formats=["raw"], headers={"x-own": "mine"})
    yield
    (first, _), (last, _) = exchanges_of(case.pages()[site.url()])
    assert first.endswith(b"Location: /end\r\nSet-Cookie: ***\r\n\r\n")
    assert last == OK + b"set-cookie : ***\r\nX-Own: ***\r\nX-Other: 1\r\n\r\n"
