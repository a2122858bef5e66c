"""The address rule, secrets, cookies, certificates and the bounds on a response."""

import base64
import gzip
import json
import socket
import time
from ipaddress import ip_address

import brotli
import psutil
import pytest

from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html, redirect
from tests.support.tls import Certificates

FORBIDDEN = "127.250.0.2"
MAX_SIZE = 200_000
# Python's own sockets, which libraries use. The event loop's are checked from outside.
WATCHER = """
import os, sys

def note(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        with open(os.path.join(os.path.dirname(__file__), "contacted"), "a") as file:
            print(host, file=file)
        if not str(host).startswith("127."):
            raise OSError("only loopback can be reached")

sys.addaudithook(note)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("safety")


@pytest.fixture(scope="module")
def certificates(folder):
    return Certificates(folder)


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, folder, certificates, dns):
    (folder / "sitecustomize.py").write_text(WATCHER)
    with own_cluster(kafka_hosts, folder) as cluster:
        yield cluster.start(
            2,
            ALLOWED_NETWORKS=",".join(f"127.{n}.0.0/16" for n in range(1, 201)),
            DNS_SERVERS=dns.address,
            SSL_CERT_FILE=certificates.path,
            PYTHONPATH=folder,
            LOG_LEVEL="DEBUG",
            DOWNLOAD_MAXSIZE=MAX_SIZE,
            DOWNLOAD_TIMEOUT=4,
            RETRY_TIMES=1,
            MAX_LINKS_PER_PAGE=30,
        )


def listener(case, host):
    """A port on which any connection stays to be seen."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = case.stack.enter_context(socket.create_server((host, 0), family=family))
    server.setblocking(False)
    return server, server.getsockname()[1]


@side_by_side
def test_a_forbidden_address_gets_no_connection_however_it_is_spelt_or_reached(case, dns):
    hidden, local = case.site(address=FORBIDDEN), case.site(address="127.0.0.1")
    six, six_port = listener(case, "::1")
    dns.name("hidden.test", hidden)
    hosts = [FORBIDDEN, int(ip_address(FORBIDDEN)), "0x7f.250.2", "0177.0372.0.2", f"{FORBIDDEN}."]
    hosts += [f"[::ffff:{FORBIDDEN}]", "hidden.test", f"decoy.test@{FORBIDDEN}"]
    origins = [f"http://{host}:{hidden.port}" for host in hosts]
    origins += [f"http://localhost:{local.port}", f"http://[::1]:{six_port}"]
    pages = {"/": html(*[f"{origin}/link{n}" for n, origin in enumerate(origins)])}
    pages |= {f"/r{n}": redirect(f"{origin}/target{n}") for n, origin in enumerate(origins)}
    pages["/refresh"] = f'<meta http-equiv="refresh" content="0; url={hidden.url()}">'
    site, lure = case.site(pages), case.site({"/robots.txt": redirect(hidden.url("/robots.txt"))})
    seeds = [f"{origin}/seed{n}" for n, origin in enumerate(origins)]
    case.crawl(*map(site.url, pages), *seeds, lure.url(), maxdepth=1)
    yield
    assert list(case.pages()) == [site.url()]
    records = list(case.failures().values())
    assert [
        r for r in records if (r["outcome"], r["reason"]) != ("skipped", "forbidden_address")
    ] == []
    assert len(records) == 3 * len(origins) + 2
    assert hidden.connections == local.connections == 0
    with pytest.raises(BlockingIOError):
        six.accept()


@side_by_side
def test_a_name_is_judged_by_the_address_of_each_connection(case, dns):
    def rebind(hit):
        dns.names["rebound.test"] = [FORBIDDEN]
        return Reply(status=404, headers={"Connection": "close"})

    site = case.site({"/robots.txt": rebind}, default=Reply("ok", headers={"Connection": "close"}))
    hidden = case.site(address=FORBIDDEN, port=site.port)
    dns.names["both.test"] = [FORBIDDEN, site.address]
    both, rebound = f"http://both.test:{site.port}/", dns.name("rebound.test", site)
    case.rule("rebound.test", hits=1, window=11)  # Longer than an address is cached.
    case.crawl(f"{rebound}/first", f"{rebound}/later")
    case.cluster.until(lambda: site.hits)
    case.crawl(both, name="both")
    yield
    assert list(case.pages("both")) == [both]
    assert case.reasons()[f"{rebound}/later"] == "forbidden_address"
    assert hidden.connections == 0


@side_by_side
def test_a_redirect_out_of_scope_or_to_a_denied_pattern_is_not_followed(case):
    other = case.site(default="page")
    pages = {"/out": redirect(other.url()), "/denied": redirect("/secret", 302)}
    site = case.site(pages | {"/": html(*pages)}, default="page")
    case.crawl(site.url(), maxdepth=1, scope="host", deny_regex=["secret"])
    yield
    outcomes = {url: (r["outcome"], r["reason"]) for url, r in case.failures().items()}
    assert outcomes == dict.fromkeys(map(site.url, pages), ("skipped", "out_of_scope"))
    assert (other.connections, site.fetches("/secret")) == (0, [])


@side_by_side
def test_only_http_and_https_are_followed(case, folder):
    (folder / "private.txt").write_text("for my eyes only")
    target = (folder / "private.txt").as_uri()
    refresh = f'<meta http-equiv="refresh" content="0; url={target}">'
    pages = {"/": html(target, "data:,x"), "/moved": redirect(target), "/refresh": refresh}
    site = case.site(pages | {"/broken": redirect("http://[oops")})
    case.crawl(*map(site.url, site.pages), maxdepth=1)
    yield
    assert {page["url"] for page in case.pages().values()} == set(map(site.url, site.pages))
    assert case.reasons() == {}


@side_by_side
def test_a_crawls_cookies_reach_every_worker_and_no_other_crawl(case):
    paths = [f"/{n}" for n in range(10)]
    login = Reply(html(*paths), headers={"Set-Cookie": "session=1; Path=/"})

    def members_only(hit):
        return Reply("", 200 if hit.headers.get("Cookie") == "session=1" else 401, delay=0.3)

    site = case.site({"/login": login}, default=members_only)
    case.crawl(site.url("/login"), maxdepth=1, more=True)
    yield
    case.cluster.until(lambda: len(site.fetches()) == 11)
    case.crawl(site.url("/stranger"), name="other")
    assert case.pages("other")[site.url("/stranger")]["status_code"] == 401
    case.crawl(site.url("/later"))
    assert [page["status_code"] for page in case.pages().values()] == [200] * 12


@side_by_side
def test_cookies_are_scoped_replaced_and_removed_as_in_a_browser(case, dns):
    def step(target, *cookies):
        return Reply(status=302, headers={"Location": target, "Set-Cookie": list(cookies)})

    site = case.site(default="page")
    www, shop = dns.name("www.jar.test", site), dns.name("shop.jar.test", site)
    first = ["gone=1", "domain=1", "wide=1; Domain=jar.test", "deep=1; Path=/deep", "s=1; Secure"]
    site.pages["/1"] = step("/2", *first, "given=site", "alien=1; Domain=other.test")
    site.pages["/2"] = step("/3", "gone=; Max-Age=0", "domain=2", f"long=1; Max-Age={10**30}")
    site.pages["/3"] = step(f"{shop}/4")
    case.crawl(f"{www}/1", cookie="given=command; extra=1; Path=/")
    yield
    assert list(case.pages()) == [f"{www}/1"]
    sent = {hit.path: set(hit.headers["Cookie"].split("; ")) for hit in site.fetches()}
    assert sent["/1"] == {"given=command", "extra=1"}
    assert sent["/3"] == {"given=site", "extra=1", "domain=2", "wide=1", "long=1"}
    assert sent["/4"] == {"given=command", "extra=1", "wide=1"}


@side_by_side
def test_a_commands_secrets_stay_on_the_seeds_site_and_out_of_results_and_logs(case, dns):
    own, foreign = case.site(default="page"), case.site(default="page")
    www, api = dns.name("www.secret.test", own), dns.name("api.secret.test", own)
    own.pages = {
        "/": html(f"{api}/sibling", foreign.url("/link"), "/away", "/dropped"),
        "/away": redirect(foreign.url("/target")),
        "/moved": redirect(foreign.url("/landing")),
        "/dropped": Reply(drop=True),
    }
    foreign.pages = {"/landing": html("/beyond"), "/link": redirect(f"{www}/back")}
    seeds = [url.replace("//", "//me:s3cret-a@") for url in (www, f"{www}/moved")]
    secrets = {"cookie": "id=s3cret-b", "headers": {"x-pass": "s3cret-c"}}
    case.crawl(*seeds, maxdepth=1, **secrets)
    case.crawl("http://me:s3cret-d@[oops/", name="bad", **secrets)
    case.crawl(www, name="bad", headers={"X-Pass": "s3cret-e\n"}, cookie=["s3cret-f"])
    yield
    assert case.reasons() == {f"{www}/dropped": "connection"}
    login = base64.b64encode(b"me:s3cret-a").decode()
    expected = {"Authorization": f"Basic {login}", "Cookie": "id=s3cret-b", "X-Pass": "s3cret-c"}
    assert {"/sibling", "/back"} < set(own.paths())
    assert all(expected.items() <= hit.headers.items() for hit in own.fetches())
    assert sorted(foreign.paths()) == ["/beyond", "/landing", "/link", "/target"]
    assert not any(expected.keys() & hit.headers.keys() for hit in foreign.hits)
    shown = case.pages()[f"{www}/"]["request_headers"]
    assert [shown[name] for name in expected] == [["***"]] * 3
    cluster = case.cluster
    assert len(cluster.replies_with(action="rejected")) == 2
    texts = [json.dumps(record) for record in cluster.pages + cluster.failures + cluster.replies]
    texts += [line for service in cluster.services for line in service.log.splitlines()]
    assert [text for text in texts if "s3cret" in text or login in text] == []


@side_by_side
def test_a_certificate_must_be_trusted_and_for_the_host(case, certificates, tmp_path_factory):
    good = certificates.site(case.site, default="page")
    stranger = Certificates(tmp_path_factory.mktemp("stranger")).site(case.site)
    impostor, plain = certificates.site(case.site, issued_to=good.address), case.site()
    bad = [stranger.url(), impostor.url(), plain.url().replace("http:", "https:")]
    case.crawl(good.url(), *bad)
    yield
    assert list(case.pages()) == [good.url()]
    assert case.reasons() == dict.fromkeys(bad, "tls")
    assert stranger.hits == impostor.hits == []
    details = {f["url"]: f["detail"] for f in case.cluster.failures}
    assert f"{stranger.address}:{stranger.port}: SSL certificate " in details[stranger.url()]


def streamed(head, piece, count, pause=0):
    def write(hit):
        hit.stream.write(b"HTTP/1.1 200 OK\r\n" + head)
        for _ in range(count):
            hit.stream.write(piece)
            time.sleep(pause)

    return write


@side_by_side
def test_a_response_past_any_bound_ends_in_a_record_with_its_reason(case):
    cases = [
        ("too_large", b"x" * (MAX_SIZE + 1)),
        ("too_large", streamed(b"\r\n", b"x" * 65_536, 1_000)),
        ("timeout", Reply(delay=60)),
        ("timeout", streamed(b"\r\n", b"x", 300, 0.2)),
        ("timeout", streamed(b"X-Slow: ", b"x", 300, 0.2)),
        ("too_many_redirects", lambda hit: redirect(hit.path + "x")),
        ("too_many_redirects", lambda hit: f'<meta http-equiv=refresh content="0;{hit.path}x">'),
        ("bad_response", Reply(headers={"X-Many": ["x" * 1_000] * 320})),
        ("bad_response", Reply(headers={"X-Long": "x" * 110_000})),
        ("bad_response", lambda hit: hit.stream.write(b"220 this is not HTTP\r\n\r\n") and None),
        ("bad_response", Reply("not gzip", headers={"Content-Encoding": "gzip"})),
        ("connection", streamed(b"Content-Length: 100\r\n\r\n", b"short", 1)),
    ]
    reasons = {case.site(default=reply).url(): reason for reason, reply in cases}
    large = Reply(b"x" * MAX_SIZE, headers={"X-Many": ["x"] * 900, "X-Long": "x" * 90_000})
    within = case.site(default=large)
    case.crawl(*reasons, within.url(), patience=5)
    yield
    assert case.reasons() == reasons
    assert list(case.pages()) == [within.url()]


@side_by_side
def test_a_page_with_too_many_links_is_delivered_and_the_rest_are_reported(case):
    site = case.site({"/": html(*range(40))}, default="page")
    case.crawl(site.url(), maxdepth=1)
    yield
    assert set(case.pages()) == {site.url(), *(site.url(f"/{n}") for n in range(30))}
    assert case.reasons() == {site.url(): "too_many_links"}


@side_by_side
def test_a_small_body_that_expands_past_the_limit_fails_without_taking_memory(case):
    yield
    zeros = bytes(150_000_000)
    bombs = {"gzip": gzip.compress(zeros), "br": brotli.compress(zeros, quality=2)}
    assert all(len(bomb) < MAX_SIZE for bomb in bombs.values())
    site = case.site({f"/{n}": Reply(b, headers={"Content-Encoding": n}) for n, b in bombs.items()})
    workers = [psutil.Process(worker.pid) for worker in case.cluster.running("crawler")]

    def memory():
        return sum(worker.memory_info().rss for worker in workers)

    seen = [memory()]
    case.crawl(*map(site.url, site.pages))
    case.cluster.until(lambda: seen.append(memory()) or len(site.fetches()) == 2)
    case.cluster.until(lambda: seen.append(memory()) or site.origin in str(case.cluster.failures))
    assert case.reasons() == dict.fromkeys(map(site.url, site.pages), "too_large")
    assert len(site.fetches()) == 2
    assert max(*seen, memory()) - seen[0] < 30_000_000


@side_by_side
def test_nothing_is_contacted_but_redis_kafka_and_the_sites(case, folder, dns):
    site = case.site(default=Reply(html("/a"), headers={"Set-Cookie": "a=1; Domain=quiet.test"}))
    case.crawl(dns.name("www.quiet.test", site), maxdepth=1, scope="domain")
    yield
    assert len(case.pages()) == 2
    assert dns.asked <= dns.names.keys()
    assert all(host.startswith("127.") for host in (folder / "contacted").read_text().splitlines())
    for service in case.cluster.services:
        sockets = psutil.Process(service.pid).net_connections()
        assert [s.laddr.port for s in sockets if s.status == "LISTEN"] == [service.port]
        assert all(ip_address(s.raddr.ip).is_loopback for s in sockets if s.raddr)


@side_by_side
def test_a_login_that_the_site_renews_is_masked(case):
    renewal = {"Set-Cookie": "session=renewed", "X-Auth-Token": "renewed", "Server": "shop"}
    site = case.site(default=Reply("page", headers=renewal | {"X-Client-Id": "mine"}))
    logins = {"cookie": "session=old", "headers": {"X-Api-Key": "old"}, "body": "password=old"}
    for field, value in logins.items():
        case.crawl(site.url(), name=field, **{field: value})
    case.crawl(site.url(), name="none")
    case.crawl(site.url(), name="echo", headers={"X-Client-Id": "mine"})
    yield
    assert "mine" not in str(case.pages("echo")[site.url()])
    for field in logins:
        page = case.pages(field)[site.url()]
        assert "renewed" not in str(page)
        assert page["response_headers"]["Server"] == ["shop"]
    assert case.pages("none")[site.url()]["response_headers"]["Set-Cookie"] == ["session=renewed"]
