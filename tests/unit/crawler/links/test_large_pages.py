"""Pages built, or broken, so that finding their links would take a worker for ever."""

import time

import pytest
from scrapy.http import HtmlResponse

from longline_crawler.links.resolver import LinkResolver
from longline_crawler.links.scan import scan
from longline_crawler.links.slices import scan_large
from longline_crawler.requests.options import options_from

pytestmark = pytest.mark.usefixtures("frozen_heap")


def links_of(body, encoding="utf-8"):
    """The page's links with their texts. Fails if they take over five seconds of CPU."""
    started = time.process_time()
    response = HtmlResponse("http://example.org/", body=body.encode(encoding))
    page, options = scan(response, "Longline"), options_from(b"{}")
    _, rows = LinkResolver(2083).resolve_all(
        page.hrefs, page.texts, page.base_url, "utf-8", options
    )
    assert time.process_time() - started < 5
    return {row["url"]: row["text"] for row in rows}


@pytest.mark.parametrize(("tag", "encoding"), [("a", "utf-8"), ("A", "utf-8"), ("a", "utf-16")])
def test_anchors_that_are_never_closed_each_keep_their_own_text(tag, encoding):
    links = links_of("".join(f"<{tag} href=/{n}>text {n}<div>" for n in range(10_000)), encoding)
    assert links == {f"http://example.org/{n}": f"text {n}" for n in range(10_000)}


def test_a_large_page_with_sound_anchors_keeps_the_text_of_their_children():
    links = links_of("".join(f"<p><a href=/{n}>see <b>this</b> page</a>" for n in range(10_000)))
    assert (len(links), set(links.values())) == (10_000, {"see this page"})


def test_a_huge_base_costs_no_more_than_the_longest_url():
    anchors = "".join(f"<a href={n}></a>" for n in range(20_000))
    body = f'<base href="/{"x/" * 1_000_000}">{anchors}<a href="/kept">kept</a>'
    assert links_of(body) == {"http://example.org/kept": "kept"}


def test_a_page_that_is_scanned_in_slices_gives_the_links_of_one_pass():
    rows = (f"<tr><td><i>a</i><td><a href=/{n}>row <b>{n}</b></a>" for n in range(90_000))
    response = HtmlResponse("http://example.org/", body=f"<base href=/x/>{''.join(rows)}".encode())

    assert scan_large(response, "Longline", 100_000) == scan(response, "Longline")
    assert 10 < len(scan_large(response, "Longline", 10).hrefs) < 90_000
