"""A depth limit gives the pages that a breadth-first walk of the site does, whatever the timing."""

import random
from collections import Counter

import pytest

from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html, redirect

SPIDER = """
import scrapy


class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        yield {"url": response.url, "requested_url": response.url}
        yield from response.follow_all(css="a")
"""
DIAMOND = {"/": ["/a", "/b"], "/a": ["/d"], "/b": ["/c"], "/c": ["/d"], "/d": ["/e"], "/e": ["/f"]}


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("depth")) as cluster:
        (spider := cluster.directory / "own.py").write_text(SPIDER)
        cluster.start(2).add_worker("--spider", spider)
        yield cluster


def within(links, start, depth):
    found = level = {start}
    for _ in range(depth):
        level = {link for page in level for link in links.get(page, ())} - found
        found = found | level
    return found


def published(case, name=""):
    finished, crawlid = case.finished(name), case.finished(name)["crawlid"]
    urls = Counter(page["url"] for page in case.cluster.pages if page["crawlid"] == crawlid)
    assert (finished["pages"], finished["items"], finished["failed"]) == (
        urls.total(),
        urls.total(),
        0,
    )
    return urls


def diamond(case, **changes):
    pages = {path: html(*links) for path, links in DIAMOND.items()}
    return case.site(pages | {"/a": Reply(html("/d"), delay=2)} | changes, default="leaf")


@side_by_side
def test_a_page_found_again_by_a_shorter_path_has_its_links_followed_from_there(case):
    sites = {spider: diamond(case) for spider in ("link", "own")}
    for spider, site in sites.items():
        case.crawl(site.url(), name=spider, spiderid=spider, maxdepth=3)
    yield
    for spider, site in sites.items():
        assert published(case, spider) == Counter(map(site.url, within(DIAMOND, "/", 3)))
        assert Counter(site.paths()) == Counter(within(DIAMOND, "/", 3)) + Counter(["/d"])


@side_by_side
def test_so_has_one_that_redirects(case):
    sites = [diamond(case, **{"/d": redirect("/t", s), "/t": html("/e")}) for s in (301, 302)]
    for number, site in enumerate(sites):
        case.crawl(site.url(), name=str(number), maxdepth=3)
    yield
    for number, site in enumerate(sites):
        paths = ("/", "/a", "/b", "/c", "/t", "/e")
        assert published(case, str(number)) == Counter(map(site.url, paths))
        assert case.failures(str(number)) == {}


@side_by_side
def test_nothing_is_fetched_twice_if_the_limit_cut_no_path_short(case):
    site = diamond(case)
    case.crawl(site.url(), maxdepth=20)
    yield
    assert published(case) == Counter(map(site.url, within(DIAMOND, "/", 20)))
    assert max(Counter(site.paths()).values()) == 1


@side_by_side
def test_links_that_could_not_be_had_on_the_second_fetch_are_reported(case):
    answers = iter([html("/e")])
    site = diamond(case, **{"/d": lambda _: next(answers, Reply("bad", 500))})
    case.crawl(site.url(), maxdepth=3)
    yield
    assert case.reasons() == {site.url("/d"): "http_status"}
    assert (case.finished()["pages"], case.finished()["retryable"]) == (5, 1)


@side_by_side
def test_random_webs_with_slow_pages_give_what_a_breadth_first_walk_does(case):
    webs = {}
    for seed in range(8):
        chance, sites = random.Random(seed), [case.site() for _ in range(3)]
        places = [(chance.choice(sites), f"/{n}") for n in range(300)]
        urls = [site.url(path) for site, path in places]
        links = {url: chance.sample(urls, chance.choice((1, 2, 3))) for url in urls}
        links[urls[0]] = urls[1:5]
        for site, path in places:
            delay = chance.choice((0, 0, 0, 0.05, 0.8))
            site.pages[path] = Reply(html(*links[site.url(path)]), delay=delay)
        fields = {"spiderid": ("link", "own")[seed % 2], "order": ("breadth", "depth")[seed // 4]}
        case.crawl(urls[0], name=str(seed), maxdepth=6, **fields)
        webs[str(seed)] = within(links, urls[0], 6)
    yield
    for name, expected in webs.items():
        assert published(case, name) == Counter(expected)
        assert 50 < len(expected) < 290
