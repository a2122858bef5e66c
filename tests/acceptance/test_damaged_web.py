"""Cut, spliced and mislabelled answers through the real worker. Each gives a page or a record.

LONGLINE_TEST_SEEDS=2,3,4 makes other cases. LONGLINE_TEST_PAGES names a folder of `.html` files to
damage in place of the samples. Each case has a host of its own, whose sound front page leads to it,
so that the crawl's scope holds for wherever a damaged answer points.
"""

import base64
import gzip
import os
import re
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil
import pytest
from w3lib.encoding import html_to_unicode

from tests.damage import samples
from tests.damage.samples import damaged
from tests.odd_web.cases import HTML, sized
from tests.support.name_server import NameServer
from tests.support.site import html

SEEDS = os.environ.get("LONGLINE_TEST_SEEDS", "1").split(",")
FOLDER = os.environ.get("LONGLINE_TEST_PAGES")
PAGES = [f.read_bytes() for f in sorted(Path(FOLDER).glob("*.html"))] if FOLDER else samples.PAGES
MOST_BYTES = 500_000_000
OUR_FAULTS = {"worker_crash", "callback_error", "pipeline_error", "parse_error"}
SPIDER = """
import scrapy
from longline import LinkExtractor


class Own(scrapy.Spider):
    name = "own"
    links = LinkExtractor()

    def parse(self, response):
        is_html = isinstance(response, scrapy.http.HtmlResponse)
        links = self.links.extract_links(response) if is_html else []
        title = response.css("title::text").get() if is_html else None
        yield {"url": response.url, "title": title, "body_size": len(response.body)}
        if response.url.endswith("/start"):
            yield from response.follow_all(links, errback=self.failed)

    def failed(self, failure):
        self.logger.debug("With no errback, Scrapy would log a traceback.")
"""


class Case(NamedTuple):
    path: str
    answer: bytes
    """As it is sent."""
    body: bytes | None = None
    """What a page of it must hold, if the answer is a sound 200."""


def page(random, host):
    body = damaged(random, random.choice([PAGES] * 5 + [samples.FILES, samples.SITEMAPS]))
    body = _on(host, body)
    kind = b"Content-Type: " + random.choice(samples.TYPES)
    if random.random() < 0.2:
        return Case("/case", sized(kind, b"Content-Encoding: gzip", body=gzip.compress(body)), body)
    return Case("/case", sized(kind, body=body), body)


def response(random, host):
    return Case("/case", _on(host, damaged(random, samples.RESPONSES)))


def oddly_packed(random, host):
    """Markup with a null in it, under an encoding that is partly or wholly unknown."""
    body, unknown = b"<p>\0" + random.randbytes(9), random.choice([b"none", b"\xff"])
    name, sent = random.choice([(unknown, body), (unknown + b", deflate", zlib.compress(body))])
    return Case("/case", sized(HTML, b"Content-Encoding: " + name, body=sent), body)


def robots(random, host):
    return Case("/robots.txt", _mislabelled(random, host, samples.ROBOTS))


def sitemap(random, host):
    return Case("/map.xml", _mislabelled(random, host, samples.SITEMAPS))


def _mislabelled(random, host, kind):
    body = _on(host, damaged(random, random.choice([kind] * 9 + [samples.PAGES])))
    return sized(b"Content-Type: " + random.choice(samples.TYPES), body=body)


def _on(host, data):
    """The slash keeps whatever follows from changing the port."""
    return data.replace(b"HOST", host.encode() + b"/")


def _answer(cases, hit):
    if (case := cases[hit.headers["Host"]]).path == hit.path:
        hit.stream.write(case.answer)
        return None
    if hit.path == "/robots.txt":
        return "Sitemap: /map.xml"
    return html("/case") if hit.path == "/start" else "other"


def _with_peaks(run, folder):
    """Its result, and the most memory that each process in the folder was seen to hold."""
    peaks = Counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        while wait([running], 0.1).not_done:
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if Path(process.cwd()) == folder:
                        peaks[process.pid] = max(peaks[process.pid], process.memory_info().rss)
    return running.result(), peaks


@pytest.fixture(params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def crawl_cases(crawl, make_site, tmp_path, seed):
    """Checks what holds of any crawl. Gives each case with its pages and its failure records."""

    def run(counts, *arguments):
        cases = {}
        site = make_site(default=lambda hit: _answer(cases, hit))
        site.pages["/robots.txt"] = site.default
        with closing(NameServer()) as dns:
            for make, count in counts.items():
                for name in (f"{make.__name__}-{n}.test" for n in range(count)):
                    host = dns.name(name, site).removeprefix("http://")
                    cases[host] = make(Random(f"{seed} {name} {arguments[:1]}"), host)
            rows = "".join(f"http://{host}/start,{host}\n" for host in cases)
            (tmp_path / "seeds.csv").write_text("url,case\n" + rows)
            options = ("--from-file", "seeds.csv", "--scope", "host", "--patience", 0, *arguments)
            settings = {"DNS_SERVERS": dns.address, "RETRY_TIMES": 0, "CRAWL_DELAY_MAX": 0.1}
            result, peaks = _with_peaks(lambda: crawl(*options, **settings), tmp_path)
            assert dns.asked <= dns.names.keys()

        assert result.status == 0
        assert not re.search(r"Traceback|panicked|ended with status", result.stderr)
        assert 0 < max(peaks.values()) < MOST_BYTES
        assert [f for f in result.failures if f["reason"] in OUR_FAULTS] == []
        outcomes = Counter(failure["outcome"] for failure in result.failures)
        totals = f"{len(result.pages):,} pages, {outcomes['failed']:,} failed, "
        assert f"{totals}{outcomes['skipped']:,} skipped" in result.stderr
        found = defaultdict(lambda: ([], []))
        for column, records in enumerate((result.pages, result.failures)):
            for record in records:
                found[record["attrs"]["case"]][column].append(record)
        for failure in result.failures:
            if failure["reason"] == "download_error":  # Scrapy's own redirects refuse some targets.
                answer = cases[failure["attrs"]["case"]].answer
                assert "--spider" in arguments and b"Location" in answer, failure
        return [(case, *found[host]) for host, case in cases.items()]

    return run


def _is_at(path, url):
    return url.split("/", 3)[3] == path[1:]


def _check_body(case, record):
    assert (record["body_size"], record["truncated"]) == (len(case.body), False)
    if record["body_encoding"] == "base64":
        assert base64.b64decode(record["body"]) == case.body
    else:
        assert record["body"] == html_to_unicode(f"charset={record['encoding']}", case.body)[1]


def test_each_damaged_page_response_and_robots_file_gives_a_page_or_a_record(crawl_cases):
    forms = Counter()

    for case, pages, failures in crawl_cases({page: 300, response: 300, robots: 80}, "--depth", 2):
        own = [one for one in pages if _is_at("/case", one["requested_url"])]
        assert len(own) == 1 or (failures and not own), case
        if case.body is not None and not (own and own[0]["redirects"]):
            if own:
                _check_body(case, own[0])
                forms[own[0]["body_encoding"]] += 1
            else:  # Only a refresh takes a sound answer's place.
                assert {one["outcome"] for one in failures} == {"skipped"}, case
                assert b"refresh" in case.body.lower(), case
        elif case.path == "/robots.txt":
            assert {one["reason"] for one in failures} <= {"robots"}, case

    assert min(forms["text"], forms["base64"]) > 30


def test_each_damaged_sitemap_gives_its_urls_or_a_record_and_costs_no_page(crawl_cases):
    results = crawl_cases({sitemap: 150}, "--sitemaps")

    for case, pages, failures in results:
        assert {"start", "case"} <= {one["url"].rpartition("/")[2] for one in pages}, case
        assert {one["reason"] for one in failures} <= {"bad_sitemap"}, case
    assert sum(len(pages) > 2 for _, pages, _ in results) > 15
    assert sum(bool(failures) for _, _, failures in results) > 15


def test_a_spider_of_ones_own_gets_each_damaged_answer_or_there_is_a_record(crawl_cases, tmp_path):
    (tmp_path / "own.py").write_text(SPIDER)
    counts = {page: 120, response: 120, oddly_packed: 20}

    for case, items, failures in crawl_cases(counts, "--spider", "own.py"):
        assert len(items) + len(failures) >= 2, case
        if case.body is not None and b"refresh" not in case.body.lower():
            assert len(case.body) in [i["body_size"] for i in items if _is_at("/case", i["url"])]
