"""Proxies from the environment, from `meta` and from a middleware."""

import socket

import pytest

from tests.support.proxy import Proxy
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, redirect
from tests.support.timing import times
from tests.support.tls import Certificates

SPIDER = '''
import itertools
import scrapy


class Rotating:
    """Takes the next proxy for each try, and tries again when a site has blocked one."""

    turns = {}

    def process_request(self, request):
        origin = "/".join(request.url.split("/")[:3])
        if proxies := request.meta.get("attrs") and request.meta["attrs"].get("rotate"):
            self.turns.setdefault(origin, itertools.cycle(proxies))
        if origin in self.turns:
            request.meta["proxy"] = next(self.turns[origin])

    def process_response(self, request, response):
        return request.replace(dont_filter=True) if response.status == 418 else response


class Proxied(scrapy.Spider):
    name = "proxied"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Rotating: 610}}

    def parse(self, response):
        attrs = response.meta["attrs"]
        for url in attrs["urls"]:
            yield scrapy.Request(url, self.page, meta={"proxy": attrs.get("proxy")})

    def page(self, response):
        yield {"requested_url": response.url, "body": response.text}
'''
ROBOTS = {"/robots.txt": "User-agent: *\nDisallow: /private"}
FORBIDDEN = "127.250.0.1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("proxies")


@pytest.fixture(scope="module")
def certificates(folder):
    return Certificates(folder)


@pytest.fixture(scope="module")
def proxy(folder):
    with Proxy(folder, "user:hush-hush") as running:
        yield running


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, folder, certificates, proxy):
    """The proxies' own address is not among the allowed ones."""
    (folder / "proxied.py").write_text(SPIDER)
    with own_cluster(kafka_hosts, folder) as cluster:
        networks = ",".join(f"127.{n}.0.0/16" for n in range(1, 201))
        cluster.start(0, ALLOWED_NETWORKS=networks, SSL_CERT_FILE=certificates.path)
        workers = [
            cluster.spawn(
                "crawler", http_proxy=proxy.url, https_proxy=proxy.url, LOG_LEVEL="DEBUG"
            ),
            cluster.spawn("crawler", "--spider", folder / "proxied.py", LOG_LEVEL="DEBUG"),
        ]
        for worker in workers:
            worker.wait_until_ready()
        yield cluster


def dead_address(case):
    """It refuses connections, and no other test's server can take it."""
    held = case.stack.enter_context(socket.socket())
    held.bind(("127.0.0.1", 0))
    return "{}:{}".format(*held.getsockname())


def crawl_with(case, urls, name="", **attrs):
    start = case.site(default="start")
    case.crawl(start.url(), name=name, spiderid="proxied", attrs={"urls": urls, **attrs})


def assert_all_went_through(proxy, plain, secure):
    assert proxy.requests(plain)[0] == f"GET {plain.url('/robots.txt')}"
    assert len(proxy.requests(plain)) == len(plain.hits)
    assert (
        proxy.requests(secure) == [f"CONNECT {secure.address}:{secure.port}"] * secure.connections
    )
    assert secure.hits[0].path == "/robots.txt"
    assert not any("Proxy-Authorization" in hit.headers for hit in plain.hits + secure.hits)


@side_by_side
def test_the_environments_proxy_carries_pages_and_robots_txt(case, proxy, certificates):
    secure = certificates.site(case.site, ROBOTS, default="secure")
    plain = case.site(ROBOTS | {"/up": redirect(secure.url("/a"))}, default="plain")
    case.crawl(plain.url("/a"), plain.url("/up"), secure.url("/private"))
    yield
    bodies = {url: page["body"] for url, page in case.pages().items()}
    assert bodies == {plain.url("/a"): "plain", plain.url("/up"): "secure"}
    assert case.reasons() == {secure.url("/private"): "robots"}
    assert_all_went_through(proxy, plain, secure)
    assert case.pages()[plain.url("/a")]["request_headers"]["Proxy-Authorization"] == ["***"]


@side_by_side
def test_a_requests_own_proxy_carries_its_robots_txt_too(case, proxy, certificates):
    plain, secure = case.site(default="page"), certificates.site(case.site, default="page")
    crawl_with(case, [plain.url(), secure.url()], proxy=proxy.url)
    yield
    assert set(case.pages()) == {plain.url(), secure.url()}
    assert_all_went_through(proxy, plain, secure)


@side_by_side
def test_a_proxy_may_be_given_without_a_scheme(case, folder):
    proxy, site = case.stack.enter_context(Proxy(folder)), case.site(default="page")
    crawl_with(case, [site.url()], proxy=proxy.address)
    yield
    assert list(case.pages()) == [site.url()]
    assert len(proxy.requests(site)) == 2


@side_by_side
def test_certificates_and_literal_addresses_are_checked_behind_a_proxy(case, proxy, certificates):
    hidden = case.site(address=FORBIDDEN)
    impostor = certificates.site(case.site, issued_to=FORBIDDEN)
    case.crawl(hidden.url(), impostor.url())
    yield
    assert case.reasons() == {hidden.url(): "forbidden_address", impostor.url(): "tls"}
    assert (proxy.requests(hidden), hidden.connections, impostor.hits) == ([], 0, [])


@side_by_side
def test_a_broken_proxy_fails_its_own_requests_and_leaves_the_site_as_it_was(
    case, proxy, certificates
):
    broken = {
        "dead": f"http://user:hush-hush@{dead_address(case)}",
        "no-login": f"http://{proxy.address}",
        "bad-login": f"http://user:wrong@{proxy.address}",
        "untrusted": certificates.site(case.site, issued_to=FORBIDDEN).origin,
        "unknown": f"gopher://{proxy.address}",
    }
    sites = {
        name: [
            case.site(ROBOTS, default="page"),
            certificates.site(case.site, ROBOTS, default="page"),
        ]
        for name in broken
    }
    for name, url in broken.items():
        crawl_with(case, [site.url() for site in sites[name]], name, proxy=url)
    yield
    assert {name: case.reasons(name) for name in broken} == {
        name: {site.url(): "proxy_error" for site in sites[name]} for name in broken
    }
    every = [site for pair in sites.values() for site in pair]
    assert not any(site.connections for site in every)
    crawl_with(case, [site.url(path) for site in every for path in ("/", "/private")])
    assert set(case.pages()) == {site.url() for site in every}
    assert case.reasons() == {site.url("/private"): "robots" for site in every}


@side_by_side
def test_a_rotating_middleware_gets_past_a_dead_proxy_without_slowing_the_site(case, proxy):
    site = case.site(default="page")
    urls = [site.url(f"/{n}") for n in range(40)]
    case.rule(site.address, concurrency=1)
    rotate = [f"http://{dead_address(case)}", *[proxy.url] * 3]
    crawl_with(case, urls, rotate=rotate)
    yield
    assert set(case.pages()) | set(case.failures()) == set(urls)
    assert set(case.reasons().values()) <= {"proxy_error"}
    assert len(case.pages()) >= 38
    # Ten setbacks charged to the site would take ten seconds.
    assert times(site)[29] - times(site)[0] < 6
    assert len(proxy.requests(site)) == len(site.hits) - 1


@side_by_side
def test_a_robots_txt_that_a_middleware_keeps_turning_down_does_not_count_as_missing(case):
    site = case.site({"/robots.txt": Reply(status=418)}, default="page")
    crawl_with(case, [site.url()])
    yield
    assert case.reasons() == {site.url(): "proxy_error"}
    assert site.fetches() == []


@side_by_side
def test_a_proxys_password_is_in_no_log_or_failure_record(case, proxy):
    site = case.site(default="page")
    crawl_with(case, [site.url()], proxy=f"http://user:hush-hush@{dead_address(case)}")
    yield
    texts = [case.failures()[site.url()]["detail"], *(s.log for s in case.cluster.services)]
    assert not any("hush-hush" in text or "dXNlcjpodXNoLWh1c2g" in text for text in texts)
