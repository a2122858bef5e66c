"""A real site, through Kafka and through `longline crawl`.

To check a cluster that is already running, set LONGLINE_TEST_KAFKA_HOSTS, and
LONGLINE_TEST_SITE_HOST to the name by which its crawlers reach this machine.
"""

import os
import secrets
from contextlib import closing
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin

import pytest

from tests.support.cluster import Topics
from tests.support.site import DOCS

SITE_HOST = os.environ.get("LONGLINE_TEST_SITE_HOST")


class _Hrefs(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        if tag in ("a", "area") and (href := dict(attrs).get("href")):
            self.found.append(href)


@pytest.fixture(scope="module")
def manual():
    """The PostgreSQL manual's folder, and the paths that a walk of its files reaches."""
    folder = sorted(DOCS.glob("postgresql-doc*/html"))[-1]
    reached, waiting = {"/index.html"}, ["/index.html"]
    while waiting:
        path = waiting.pop()
        if (file := folder / path[1:]).is_file():
            links = {urldefrag(urljoin(path, href)).url for href in _Hrefs(file.read_text()).found}
            new = {link for link in links - reached if link.startswith("/")}
            reached |= new
            waiting += new
    assert len(reached) > 1_000
    return folder, sorted(reached)


@pytest.fixture
def topics(request):
    if hosts := os.environ.get("LONGLINE_TEST_KAFKA_HOSTS"):
        with closing(Topics(hosts, os.environ.get("KAFKA_TOPIC_PREFIX", "demo"))) as running:
            yield running
    else:
        yield request.getfixturevalue("cluster").start(workers=2)


def test_two_workers_deliver_each_page_of_a_manual_once_and_then_finish(topics, make_site, manual):
    folder, paths = manual
    site = make_site(folder=folder, address="0.0.0.0" if SITE_HOST else None)
    host, crawlid = SITE_HOST or site.address, secrets.token_hex(8)
    origin = f"http://{host}:{site.port}"
    topics.ask(action="domain-update", domain=host, hits=0, window=0)

    topics.crawl(f"{origin}/index.html", crawlid=crawlid, maxdepth=10**6, scope="host")
    finished = topics.finished(crawlid, timeout=110)
    topics.ask(action="domain-remove", domain=host)

    assert topics.page_urls(crawlid=crawlid) == [origin + path for path in paths]
    assert sorted(site.paths()) == paths
    counts = {key: finished[key] for key in ("reason", "seeds", "pages", "failed", "skipped")}
    assert counts == {"reason": "done", "seeds": 1, "pages": len(paths), "failed": 0, "skipped": 0}
    assert topics.replies_with(action="finished", crawlid=crawlid) == [finished]
    (index,) = (p for p in topics.pages if (p["crawlid"], p["depth"]) == (crawlid, 0))
    assert index["body"] == (folder / "index.html").read_text()


def test_a_local_crawl_gives_the_same_pages(crawl, make_site, manual):
    folder, paths = manual
    site = make_site(folder=folder)

    result = crawl(site.url("/index.html"), "--depth", 10**6, "--workers", 2)

    assert result.status == 0
    assert result.page_urls() == [site.url(path) for path in paths]
    assert result.stderr.startswith(f"{len(paths):,} pages, 0 failed, 0 skipped")
