"""Sites that fail for a while, with the default patience and retries, at 10 requests a second."""

import itertools
import socket
import ssl
import time

import pytest

from tests.support.faults import tree
from tests.support.name_server import SERVER_FAILURE, dns_fixture  # noqa: F401
from tests.support.outages import Outage, chain, cut_short
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html
from tests.support.timing import numbered, times
from tests.support.tls import Certificates
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(240)

SPIDER = """
import scrapy


class Own(scrapy.Spider):
    name = "own"

    async def parse(self, response):
        meta, extra = response.meta, response.css("img::attr(src)").get()
        item = {"requested_url": response.url, "status_code": response.status}
        if extra:
            request = scrapy.Request(response.urljoin(extra))
            item["extra"] = (await self.crawler.engine.download_async(request)).text
        yield item | {"retries": meta["retry_times"]}
        for request in response.follow_all(css="a"):
            yield request
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory, dns, certificates):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("trouble")) as cluster:
        (spider := cluster.directory / "own.py").write_text(SPIDER)
        reach = {"DNS_SERVERS": dns.address, "SSL_CERT_FILE": certificates.path}
        cluster.start(2, QUEUE_HITS=10, QUEUE_WINDOW=1, **reach).add_worker("--spider", spider)
        yield cluster


def assert_whole(case, urls, name=""):
    finished = case.finished(name, timeout=200)
    assert {url: page["status_code"] for url, page in case.pages(name).items()} == dict.fromkeys(
        urls, 200
    )
    assert (finished["pages"], finished["failed"], finished["retryable"]) == (len(urls), 0, 0)
    assert finished["statuses"] == {"2xx": len(urls), "3xx": 0, "4xx": 0, "5xx": 0}


def seconds_taken(case, name=""):
    finished = case.finished(name, timeout=200)
    return finished["finished_at"] - finished["started_at"]


@side_by_side
def test_a_minute_of_502s_costs_no_page_and_no_retry_and_gets_few_requests(case):
    outages = {spider: Outage(tree(50), Reply("bad", 502), 60, 18) for spider in ("link", "own")}
    sites = {spider: case.site(default=outage) for spider, outage in outages.items()}
    for spider, site in sites.items():
        case.crawl(site.url("/0"), name=spider, spiderid=spider, maxdepth=9)
    yield
    for spider, site in sites.items():
        assert_whole(case, numbered(site.origin, 50), spider)
        assert 5 <= len(outages[spider].bad_hits) <= 12
    assert {item["retries"] for item in case.pages("own").values()} == {0}


@side_by_side
def test_a_chain_of_pages_outlasts_any_kind_of_outage(case):
    kinds = {
        "dropped": (Reply(drop=True), 40),
        "broken off": (cut_short(200), 20),
        "521": (Reply("down", 521), 20),
        "429": (Reply("slow down", 429), 20),
        "maintenance": (Reply("later", 503, {"Retry-After": "15"}), 20),
    }
    sites = {name: case.site(default=Outage(chain(50), *bad, 18)) for name, bad in kinds.items()}
    for name, site in sites.items():
        case.crawl(site.url("/0"), name=name, maxdepth=99)
    yield
    for name, site in sites.items():
        assert_whole(case, numbered(site.origin, 50), name)


@side_by_side
def test_a_site_that_is_away_at_first_is_waited_for(case, dns):
    pages = tree(10)
    sites = {name: case.site(pages) for name in ("servfail", "nxdomain")}
    sites["503"] = case.site(default=Outage(pages, Reply("starting", 503), 15))
    origins = {name: dns.name(f"late-{name}.test", site) for name, site in sites.items()}
    dns.fail("late-servfail.test", SERVER_FAILURE, 20)
    dns.fail("late-nxdomain.test", seconds=2)
    for name, origin in origins.items():
        case.crawl(f"{origin}/0", name=name, maxdepth=9)
    yield
    for name, origin in origins.items():
        assert_whole(case, numbered(origin, 10), name)


@side_by_side
def test_one_tls_alert_costs_nothing(case, certificates):
    site = certificates.site(case.site, default="page")
    alerts = [ssl.ALERT_DESCRIPTION_INTERNAL_ERROR]
    site.tls.sni_callback = lambda *_: alerts.pop() if alerts else None
    case.rule(site.address, hits=100, window=1)
    case.crawl(*numbered(site.origin, 200))
    yield
    assert_whole(case, numbered(site.origin, 200))
    assert not alerts


@side_by_side
def test_a_url_is_not_blamed_for_handshakes_that_fail_while_other_pages_come(case, certificates):
    site = certificates.site(case.site, default="page")
    case.rule(site.address, concurrency=1)
    # It has one worker, whose one open connection serves the other pages.
    case.crawl(site.url("/first"), name="first", spiderid="own")
    case.finished("first")
    alerts = [ssl.ALERT_DESCRIPTION_INTERNAL_ERROR] * 18  # More than any count of tries.
    site.tls.sni_callback = lambda *_: alerts.pop() if alerts else None
    case.crawl(site.url("/order"), method="POST", spiderid="own")  # It alone needs a new one.
    case.crawl(*numbered(site.origin, 3_000), name="others", spiderid="own")
    yield
    assert_whole(case, [site.url("/order")])
    assert not alerts
    case.ask("stop", "others")


@side_by_side
def test_a_small_crawl_that_met_a_failing_robots_txt_first_does_not_condemn_a_large_one(case):
    site = case.site({"/robots.txt": Outage("", Reply(status=503), 20)}, default="page")
    case.rule(site.address, hits=100, window=1)
    case.crawl(site.url("/one"), name="small")
    wait_for(lambda: site.hits)
    case.crawl(*numbered(site.origin, 300), name="large")
    yield
    assert_whole(case, [site.url("/one")], "small")
    assert_whole(case, numbered(site.origin, 300), "large")


@side_by_side
def test_a_robots_txt_with_a_4xx_allows_everything_whatever_its_body(case):
    replies = [Reply("not gzip", 403, {"Content-Encoding": "gzip"}), cut_short(404)]
    sites = [case.site({"/robots.txt": reply}, default="page") for reply in replies]
    case.crawl(*(site.url() for site in sites))
    yield
    assert_whole(case, [site.url() for site in sites])
    assert [len(site.hits) for site in sites] == [2, 2]


@side_by_side
def test_a_site_behind_a_balancer_with_broken_servers_loses_nothing(case):
    def rotation(*states):
        turns, pages = itertools.cycle(states), chain(12)
        return lambda hit: pages[hit.path] if hit.path == "/0" or next(turns) else Reply("bad", 502)

    def only_first_is_spared(*states):
        turns, pages, hits = itertools.cycle(states), chain(12), itertools.count()
        return lambda hit: pages[hit.path] if not next(hits) or next(turns) else Reply("bad", 502)

    rotations = [(False, True), (False, True, True), (False, False, True)]
    sites = [case.site(default=only_first_is_spared(*states)) for states in rotations]
    sites.append(case.site(default=rotation(False, True)))  # Its first page comes from a cache.
    for number, site in enumerate(sites):
        case.crawl(site.url("/0"), name=str(number), maxdepth=99)
    yield
    for number, site in enumerate(sites):
        assert_whole(case, numbered(site.origin, 12), str(number))


@side_by_side
def test_a_broken_url_on_a_healthy_site_ends_within_seconds(case):
    broken = {"/500": Reply("bad", 500), "/503": Reply("bad", 503), "/drop": Reply(drop=True)}
    sites = {path: case.site({"/": html(path), path: reply}) for path, reply in broken.items()}
    for path, site in sites.items():
        case.rule(site.address, hits=1, window=1)  # The default rate, which the evidence keeps to.
        case.crawl(site.url(), name=path, maxdepth=1)
    yield
    for path, site in sites.items():
        assert seconds_taken(case, path) < 20
        # A try that is dropped on a kept connection is sent once more, on a new one.
        assert 4 <= len(site.fetches(path)) <= (8 if path == "/drop" else 4)
        assert case.finished(path)["retryable"] == 1
        assert times(site)[-1] - times(site)[0] > len(times(site)) - 1.5
    assert case.finished("/500")["statuses"] == {"2xx": 1, "3xx": 0, "4xx": 0, "5xx": 1}
    assert case.failures("/drop")[sites["/drop"].url("/drop")]["attempts"] == 4


@side_by_side
def test_a_broken_url_does_not_end_with_a_passing_failure_of_another_kind(case):
    replies = iter([*[Reply("bad", 500)] * 3, Reply("passing", 502)])
    site = case.site({"/": html("/bad"), "/bad": lambda _: next(replies, Reply("bad", 500))})
    case.crawl(site.url(), maxdepth=1)
    yield
    assert case.pages()[site.url("/bad")]["status_code"] == 500


@side_by_side
def test_broken_urls_at_the_head_of_a_list_do_not_condemn_a_site_that_is_new(case):
    site = case.site({f"/{n}": Reply("bad", 500) for n in range(30)}, default="page")
    case.rule(site.address, hits=100, window=1)
    case.crawl(*numbered(site.origin, 230))
    yield
    assert case.finished(timeout=200)["statuses"] == {"2xx": 200, "3xx": 0, "4xx": 0, "5xx": 30}
    assert seconds_taken(case) < 60


@side_by_side
def test_a_list_of_dead_domains_ends_promptly_and_says_why(case, certificates):
    with socket.socket() as unused:
        unused.bind((case.site().address, 0))
        refused = "http://{}:{}/".format(*unused.getsockname())
    foreign = certificates.site(case.site, issued_to="127.0.0.9").url()
    missing = [f"http://missing-{n}.test/" for n in range(50)]
    case.crawl(*missing, refused, foreign)
    yield
    reasons = dict.fromkeys(missing, "dns") | {refused: "robots_unreachable", foreign: "tls"}
    assert case.reasons() == reasons
    assert 10 <= seconds_taken(case) < 20
    assert case.finished()["retryable"] == 52


@side_by_side
def test_a_site_that_never_gives_a_page_gets_a_minute_and_more_for_a_large_backlog(case):
    small, large = (case.site(default=Reply("bad", 502)) for _ in range(2))
    case.crawl(small.url(), name="small")
    for name in "ab":  # Neither crawl alone would have more than a minute.
        case.crawl(*numbered(large.url(f"/{name}"), 40), name=name)
    yield
    assert 60 <= seconds_taken(case, "small") < 70
    assert case.pages("small")[small.url()]["status_code"] == 502
    for name in "ab":
        assert 78 <= seconds_taken(case, name) < 95
        assert (case.finished(name)["retryable"], case.finished(name)["statuses"]["2xx"]) == (40, 0)
    assert len(large.fetches()) < 25


@side_by_side
def test_each_crawl_on_a_site_has_its_own_patience(case):
    site = case.site(default=Outage("page", Reply("bad", 502), 25, after=1))
    case.crawl(site.url("/first"), name="first")
    case.finished("first")
    case.crawl(*numbered(site.url("/hasty"), 20), name="hasty", patience=6, priority=90)
    case.crawl(*numbered(site.url("/patient"), 20), name="patient")
    yield
    assert set(case.reasons("hasty").values()) == {"host_down"}
    assert (case.finished("hasty")["failed"], case.finished("hasty")["retryable"]) == (20, 20)
    assert 6 <= seconds_taken(case, "hasty") < 15
    assert_whole(case, numbered(site.url("/patient"), 20), "patient")


@side_by_side
def test_a_host_in_trouble_holds_back_no_other_host_of_its_domain(case, dns):
    down, well = case.site(default=Outage("page", Reply(drop=True), 20, 1)), case.site(default="ok")
    case.crawl(*numbered(dns.name("down.siblings.test", down), 5), name="down")
    case.crawl(*numbered(dns.name("well.siblings.test", well), 60), name="well")
    yield
    assert seconds_taken(case, "well") < 12
    assert case.finished("down", timeout=200)["statuses"]["2xx"] == 5


@side_by_side
def test_a_fetch_that_skips_the_queue_waits_too(case):
    files = case.site(default=Outage("file", Reply("bad", 502), 15))
    site = case.site({"/": f'<img src="{files.url("/image")}">'})
    case.crawl(site.url(), spiderid="own")
    yield
    assert case.pages()[site.url()]["extra"] == "file"


@side_by_side
def test_a_post_is_not_the_probe_of_a_site_that_has_a_witness(case):
    outage = Outage("page", Reply("bad", 502), 20, after=1)
    site = case.site(default=outage)
    case.crawl(site.url("/first"), name="first")
    case.finished("first")
    case.crawl(site.url("/order"), method="POST", body="one")
    yield
    assert_whole(case, [site.url("/order")])
    assert len(site.fetches("/order")) == 2 < len(outage.bad_hits)


@side_by_side
def test_a_crawl_that_waits_for_its_site_can_be_stopped(case):
    site = case.site(default=Outage("page", Reply("bad", 502), 999, after=1))
    case.crawl(*numbered(site.origin, 20))
    wait_for(lambda: len(site.fetches()) > 3)
    case.ask("stop")
    stopped = time.monotonic()
    yield
    finished = case.finished()
    assert (finished["reason"], finished["pages"], finished["purged"]) == ("stopped", 1, 19)
    assert times(site)[-1] < stopped + 2


def test_slow_downloads_at_the_head_of_a_site_condemn_none_of_its_other_pages(crawl, make_site):
    slow, ordinary = numbered("/slow", 12), numbered("/page", 1_000)
    pages = dict.fromkeys(slow, cut_short(200, seconds=5)) | {"/": html(*slow, *ordinary)}
    site = make_site(pages, default="page")

    result = crawl(site.url(), DOWNLOAD_TIMEOUT=2)

    assert result.page_urls() == sorted(map(site.url, ["/", *ordinary]))
    reasons = {failure["url"]: failure["reason"] for failure in result.failures}
    assert reasons == dict.fromkeys(map(site.url, slow), "timeout")
