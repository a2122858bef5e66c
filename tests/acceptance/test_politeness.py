"""robots.txt, back-off and rules, as the sites see them. Three workers, 10 requests a second."""

import time
from email.utils import formatdate

import pytest

from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html, redirect
from tests.support.timing import gaps, most_within, numbered, rate, times
from tests.support.waiting import wait_for

LATE = 0.3
"""How late a busy machine may deliver one request, which shortens the gap after it."""
NO_PRIVATE = "User-agent: *\nDisallow: /private\n"


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory, dns):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("politeness")) as cluster:
        limits = {"HOST_DOWN_AFTER": 6, "RETRY_AFTER_MAX": 5, "CRAWL_DELAY_MAX": 3}
        yield cluster.start(3, QUEUE_HITS=10, QUEUE_WINDOW=1, DNS_SERVERS=dns.address, **limits)


def in_turn(*replies):
    """Each reply once, and then the last one for ever."""
    left = list(replies)
    return lambda hit: left.pop(0) if len(left) > 1 else left[0]


@side_by_side
def test_a_ban_holds_a_domain_at_once_and_lifting_it_loses_nothing(case):
    yield
    site = case.site(default="page")
    case.crawl(*numbered(site.origin, 30))
    wait_for(site.fetches)
    case.rule(site.address, "blacklist-update")
    banned = time.monotonic()
    time.sleep(1.5)
    assert times(site)[-1] < banned + LATE
    assert len(site.fetches()) < 30
    case.rule(site.address, "blacklist-remove")
    assert len(case.pages()) == len(site.fetches()) == 30


@side_by_side
def test_a_new_or_removed_rule_cuts_short_the_wait_of_the_old_one(case):
    site = case.site(default="page")
    case.rule(site.address, hits=1, window=3600)
    case.crawl(*numbered(site.origin, 20))
    yield
    assert len(wait_for(site.fetches)) == 1
    case.rule(site.address, hits=2, window=1)
    wait_for(lambda: len(site.fetches()) > 1, 10)
    case.rule(site.address, hits=1, window=3600)
    case.rule(site.address, "domain-remove")
    assert len(case.pages()) == 20


@side_by_side
def test_zero_hits_and_bans_by_host_or_suffix_hold_only_what_they_name(case, dns):
    hosts = ["held.test", "a.held.test", "b.held.test", "x.c.held.test", "www.all-held.test"]
    sites = {host: case.site(default="page") for host in hosts}
    case.rule("a.held.test", hits=1, window=1, scale=0.5)
    case.rule("B.Held.Test.", "blacklist-update")
    case.rule("*.c.held.test", "blacklist-update")
    case.rule("all-held.test", "blacklist-update")
    case.crawl(*[url for host in hosts for url in numbered(dns.name(host, sites[host]), 3)])
    yield
    wait_for(lambda: len(sites["held.test"].fetches()) == 3)
    assert [host for host in hosts if sites[host].connections] == ["held.test"]
    case.rule("a.held.test", "domain-remove")
    for name in ("b.held.test", "*.c.held.test", "all-held.test"):
        case.rule(name, "blacklist-remove")
    assert len(case.pages()) == 15


@side_by_side
def test_subdomains_share_a_rate_unless_each_has_a_rule(case, dns):
    rules = {"shared": ["shared.test"], "own": ["a.own.test", "b.own.test"], "any": ["*.any.test"]}
    sites = {name: [case.site(default="page") for _ in "ab"] for name in rules}
    for name, (a, b) in sites.items():
        for rule in rules[name]:
            case.rule(rule, hits=2, window=1)
        origins = dns.name(f"a.{name}.test", a), dns.name(f"b.{name}.test", b)
        case.crawl(*numbered(origins[0], 12), *numbered(origins[1], 12), name=name)
    yield
    assert [len(case.pages(name)) for name in rules] == [24, 24, 24]
    assert rate(times(*sites["shared"])) == pytest.approx(2, rel=0.15)
    for name in ("own", "any"):
        assert [rate(times(site)) for site in sites[name]] == pytest.approx([2, 2], rel=0.15)
        assert rate(times(*sites[name])) > 3


@side_by_side
def test_a_domain_has_eight_requests_at_once_or_as_many_as_its_rule_says(case):
    usual, ruled = (case.site(default=Reply("page", delay=1)) for _ in range(2))
    case.rule(usual.address, hits=0, window=0)
    case.rule(ruled.address, concurrency=2)
    case.crawl(*numbered(usual.origin, 30), *numbered(ruled.origin, 8))
    yield
    assert len(case.pages()) == 38
    assert (usual.most_at_once, ruled.most_at_once) == (8, 2)


@side_by_side
def test_no_page_is_fetched_until_robots_txt_has_been_read(case):
    robots = in_turn(Reply(status=503), Reply(status=429), NO_PRIVATE)
    site = case.site({"/robots.txt": robots}, default="page")
    case.crawl(site.url("/a"), site.url("/private"))
    yield
    assert list(case.pages()) == [site.url("/a")]
    assert [hit.path for hit in site.hits] == ["/robots.txt"] * 3 + ["/a"]
    (record,) = case.failures().values()
    assert (record["outcome"], record["reason"], record["attempts"]) == ("skipped", "robots", 0)
    assert {hit.headers["User-Agent"].partition("/")[0] for hit in site.hits} == {"Longline"}


@side_by_side
def test_a_robots_txt_that_is_missing_or_leads_nowhere_allows_everything(case):
    replies = [Reply(NO_PRIVATE, status) for status in (401, 403, 404, 410, 302)]
    replies += [redirect("/robots.txt"), redirect("ftp://files.test/"), redirect("http://[oops")]
    sites = [case.site({"/robots.txt": reply}, default="page") for reply in replies]
    case.crawl(*[site.url("/private") for site in sites])
    yield
    assert set(case.pages()) == {site.url("/private") for site in sites}
    assert [len(site.fetches("/robots.txt")) for site in sites] == [1, 1, 1, 1, 1, 6, 1, 1]


@side_by_side
def test_robots_txt_is_obeyed_through_five_redirects_with_a_bom_and_up_to_its_limit(case):
    hops = {f"/{n}": redirect(f"/{n + 1}", 302) for n in range(1, 5)}
    elsewhere = case.site(hops | {"/5": NO_PRIVATE})
    filler = "# filler\n" * 56_000
    files = [
        redirect(elsewhere.url("/1")),
        "\ufeff" + NO_PRIVATE,
        f"{filler}{NO_PRIVATE}{filler * 4}Disallow: /a\n",
        "User-agent: Long\nDisallow: /\n\nUser-agent: longline/9\nDisallow: /private",
    ]
    pages = {"/a": html("/private/link", "/moved"), "/moved": redirect("/private/target")}
    sites = [case.site(pages | {"/robots.txt": file}) for file in files]
    case.crawl(*[site.url("/a") for site in sites], maxdepth=1)
    yield
    paths = ("/private/link", "/moved")
    assert case.reasons() == {site.url(path): "robots" for site in sites for path in paths}
    for site in sites:
        assert [hit.path for hit in site.hits] == ["/robots.txt", "/a", "/moved"]


@side_by_side
def test_a_crawl_ends_though_robots_txt_stays_unreachable(case):
    sites = [case.site({"/robots.txt": r}) for r in (Reply(status=500), Reply(drop=True))]
    urls = [url for site in sites for url in numbered(site.origin, 50)]
    case.crawl(*urls, "http://no-such-name.test/")
    yield
    unreachable = dict.fromkeys(urls, "robots_unreachable")
    assert case.reasons() == unreachable | {"http://no-such-name.test/": "dns"}
    for site in sites:
        assert site.fetches() == []
        assert 3 <= len(site.hits) <= 4


@side_by_side
def test_crawl_delay_spaces_every_workers_requests_up_to_its_cap(case):
    files = {2: "User-agent: *\nCrawl-delay: 2", 3: "User-agent: *\nCrawl-delay: 86400"}
    sites = {gap: case.site({"/robots.txt": file}, default="page") for gap, file in files.items()}
    for name in "ab":
        case.crawl(*[url for site in sites.values() for url in numbered(site.origin, 2)], name=name)
    yield
    assert len(case.pages("a")) == len(case.pages("b")) == 4
    for gap, site in sites.items():
        assert all(gap - LATE < found < gap + 1 for found in gaps(times(site))), gaps(times(site))
        assert len(site.fetches("/robots.txt")) == 1


@side_by_side
def test_nofollow_in_a_meta_tag_or_a_header_is_honoured_if_it_is_meant_for_longline(case):
    def page(name, head="", header=()):
        return Reply(head + html(f"/from{name}"), headers={"X-Robots-Tag": list(header)})

    heads = {
        "/meta": '<meta name="ROBOTS" content="noindex,NOFOLLOW">',
        "/none": '<meta name="longline" content="none">',
        "/other-meta": '<meta name="otherbot" content="nofollow">',
        "/preview": '<meta name="robots" content="max-image-preview: none">',
    }
    headers = {
        "/header": ["noarchive", "noindex, nofollow"],
        "/named": ["Longline: nofollow"],
        "/other-header": ["otherbot: noindex, nofollow"],
    }
    pages = {path: page(path, head) for path, head in heads.items()}
    pages |= {path: page(path, header=header) for path, header in headers.items()}
    site = case.site(pages, default="page")
    case.crawl(*map(site.url, pages), maxdepth=1)
    yield
    followed = ["/from/other-meta", "/from/preview", "/from/other-header"]
    assert set(case.pages()) == set(map(site.url, [*pages, *followed]))


@side_by_side
def test_retry_after_holds_back_one_domain_and_its_url_then_succeeds(case):
    def once(status, header):
        answers = in_turn(lambda: Reply("", status, {"Retry-After": header()}), lambda: "page")
        site = case.site(default=lambda hit: answers(hit)())
        case.rule(site.address, concurrency=1)
        return site

    sites = [
        (3, once(429, lambda: "3")),
        (3, once(503, lambda: formatdate(time.time() + 4, usegmt=True))),
        (5, once(429, lambda: "86400")),
    ]
    other = case.site(default="page")
    case.crawl(*[u for _, s in sites for u in numbered(s.origin, 5)], *numbered(other.origin, 50))
    yield
    assert [page["status_code"] for page in case.pages().values()] == [200] * 65
    for seconds, site in sites:
        first, second, *_ = times(site)
        assert seconds - 0.05 < second - first < seconds + 2.5
        assert sum(first < moment < second for moment in times(other)) > 10


@side_by_side
def test_a_site_that_pushes_back_or_drops_connections_gets_longer_waits_until_it_recovers(case):
    setbacks = (Reply(status=429), Reply(status=503), Reply(drop=True))
    # On a connection that had been kept, a drop would be taken for the end of its keep-alive.
    page = Reply("", headers={"Connection": "close"})
    turns = [in_turn(bad, bad, bad, page, bad, page) for bad in setbacks]
    sites = [case.site({"/robots.txt": page}, default=replies) for replies in turns]
    for site in sites:
        case.rule(site.address, concurrency=1)
    case.crawl(*[url for site in sites for url in numbered(site.origin, 20)], patience=60)
    yield
    assert [page["status_code"] for page in case.pages().values()] == [200] * 60
    for site in sites:
        first, second, third, _, after_success, *rest = gaps(times(site))
        for found, seconds in ((first, 1), (second, 2), (third, 4), (after_success, 1)):
            assert seconds - 0.05 < found < seconds * 1.25 + 1.5
        assert sum(rest) / len(rest) < 0.3


@side_by_side
def test_a_urls_retries_wait_longer_each_time(case):
    site = case.site({"/": html("/broken"), "/broken": Reply("broken", 500)})
    case.crawl(site.url(), maxdepth=1)
    yield
    assert case.pages()[site.url("/broken")]["status_code"] == 500
    waits = gaps([hit.time for hit in site.fetches("/broken")])
    assert all(found > least for found, least in zip(waits, (1, 2, 4), strict=True))


@side_by_side
def test_new_connections_follow_a_name_to_its_new_address(case, dns):
    def move(hit):
        dns.name("moving.test", new)
        return Reply("old", headers={"Connection": "close"})

    old = case.site(default=move)
    new = case.site(default="new", address=case.site().address, port=old.port)
    case.rule("moving.test", hits=1, window=1)
    case.crawl(*numbered(dns.name("moving.test", old), 15))
    yield
    pages = case.pages()
    bodies = [pages[url]["body"] for url in numbered(f"http://moving.test:{old.port}", 15)]
    assert (bodies[0], bodies[-1]) == ("old", "new")


@side_by_side
def test_a_backlogged_domain_gets_its_whole_rate_and_no_window_holds_more(case):
    yield
    site = case.site(default="page")
    case.rule(site.address, hits=20, window=4)
    for name in "ab":
        case.crawl(*numbered(site.origin, 40), name=name)
    assert len(case.pages("a")) == len(case.pages("b")) == 40
    assert most_within(4, times(site)) <= 20 * 1.05 + 1
    assert rate(times(site)) >= 5 * 0.97


@side_by_side
def test_requests_that_wait_for_one_slow_lookup_do_not_arrive_together(case, dns):
    site = case.site(default="page")
    origin = dns.name("slow-name.test", site)
    dns.delays["slow-name.test"] = 1.5  # It is asked for again every ten seconds.
    case.crawl(*numbered(origin, 130))
    yield
    assert len(case.pages()) == len(site.fetches()) == 130
    assert most_within(1, times(site)) <= 10 * (1 + LATE)
