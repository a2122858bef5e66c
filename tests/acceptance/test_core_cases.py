"""What users of other crawl clusters have asked for or tripped over, on one shared cluster."""

import base64
import secrets
import time

import pytest

from tests.support import servers
from tests.support.cluster import APP, Cluster
from tests.support.site import Reply, html, redirect


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("core")
    with servers.redis_server(directory / "redis") as redis:
        cluster = Cluster(kafka_hosts, redis.url, directory)
        try:
            yield cluster.start(workers=3)
        finally:
            cluster.close()


@pytest.fixture
def crawlid():
    return secrets.token_hex(4)


def pages_of(cluster, crawlid):
    return [page for page in cluster.pages if page["crawlid"] == crawlid]


def failures_of(cluster, crawlid):
    return [failure for failure in cluster.failures if failure["crawlid"] == crawlid]


def test_a_redirected_seed_keeps_dont_filter(shared, make_site, crawlid):
    site = make_site({"/old": redirect("/new"), "/new": "here"})

    for count in (1, 2):
        shared.send({"url": site.url("/old"), "crawlid": crawlid})
        finished = shared.finished(crawlid, count=count)

    pages = pages_of(shared, crawlid)
    assert [(p["requested_url"], p["url"]) for p in pages] == [
        (site.url("/old"), site.url("/new"))
    ] * 2
    assert pages[0]["redirects"] == [site.url("/old")]
    assert pages[0]["record_id"] != pages[1]["record_id"]
    assert pages[0]["fingerprint"] == pages[1]["fingerprint"]
    assert (finished["seeds"], finished["pages"]) == (2, 2)


def test_a_page_may_redirect_to_itself_for_a_cookie_but_not_for_ever(shared, make_site, crawlid):
    def wants_cookie(hit):
        if hit.headers.get("Cookie") == "seen=1":
            return "welcome"
        return Reply(status=301, headers={"Location": "/p", "Set-Cookie": "seen=1"})

    site = make_site({"/": html("/p", "/loop"), "/p": wants_cookie, "/loop": redirect("/loop")})

    shared.crawl(site.url(), crawlid=crawlid, maxdepth=1)
    shared.finished(crawlid)

    assert shared.page_urls(crawlid=crawlid) == [site.url(), site.url("/p")]
    failures = [(f["url"], f["reason"]) for f in failures_of(shared, crawlid)]
    assert failures == [(site.url("/loop"), "too_many_redirects")]
    assert len(site.fetches("/loop")) == 21


def test_only_a_permanent_redirect_to_a_known_page_is_a_duplicate(shared, make_site, crawlid):
    pages = {
        "/": html("/moved", "/visiting"),
        "/moved": redirect("/"),
        "/visiting": redirect("/", 302),
    }
    site = make_site(pages)

    shared.crawl(site.url(), crawlid=crawlid, maxdepth=1)
    finished = shared.finished(crawlid)

    assert sorted(p["requested_url"] for p in pages_of(shared, crawlid)) == [
        site.url(),
        site.url("/visiting"),
    ]
    (skipped,) = failures_of(shared, crawlid)
    assert (skipped["url"], skipped["outcome"], skipped["reason"]) == (
        site.url("/moved"),
        "skipped",
        "duplicate",
    )
    assert (finished["pages"], finished["skipped"]) == (2, 1)


def test_spellings_of_one_resource_are_fetched_once(shared, make_site, crawlid):
    site = make_site(default="page")
    spellings = ["/r?a=1&b=2", "/x/../r?a=1&b=2", "/r?a=1&b=2#top", "/r?b=2&a=1", "/%72?a=%31&b=2"]
    site.pages["/"] = html(
        *spellings, f"HTTP://{site.address}:0{site.port}/r?a=1&b=2", "/R?a=1&b=2"
    )

    shared.crawl(site.url(), crawlid=crawlid, maxdepth=1)
    shared.finished(crawlid)

    assert sorted(site.paths()) == ["/", "/R?a=1&b=2", "/r?a=1&b=2"]


def test_apps_that_share_an_odd_crawlid_neither_hide_nor_stop_each_other(
    shared, make_site, crawlid
):
    crawlid += ":{a} b"
    site = make_site({"/": html("/slow"), "/slow": Reply(html("/last"), delay=2), "/last": "end"})
    for appid in ("app:one", "app:one x"):
        shared.crawl(site.url(), appid=appid, crawlid=crawlid, maxdepth=2)
    shared.until(lambda: len(site.fetches("/slow")) == 2)

    shared.ask(action="stop", appid="app:one", crawlid=crawlid)

    assert shared.finished(crawlid, appid="app:one")["reason"] == "stopped"
    assert shared.finished(crawlid, appid="app:one x")["reason"] == "done"
    assert shared.page_urls(appid="app:one") == [site.url(), site.url("/slow")]
    assert shared.page_urls(appid="app:one x") == [site.url(), site.url("/last"), site.url("/slow")]


def test_a_download_under_way_shows_in_info_and_holds_back_finished(shared, make_site, crawlid):
    site = make_site({"/": html("/a"), "/a": Reply(html("/b"), delay=3), "/b": "end"})
    shared.crawl(site.url(), crawlid=crawlid, maxdepth=2)
    shared.until(lambda: site.fetches("/a"))

    def info_after_the_first_page():
        info = shared.ask(action="info", crawlid=crawlid)
        return info["pages"] and info

    info = shared.until(info_after_the_first_page)
    finished = shared.finished(crawlid)

    assert (info["state"], info["in_flight"], info["total_pending"]) == ("running", 1, 0)
    assert finished["pages"] == len(pages_of(shared, crawlid)) == 3
    assert shared.replies_with(action="finished", crawlid=crawlid) == [finished]
    assert shared.ask(action="info", crawlid=crawlid)["state"] == "finished"


def test_each_bad_command_is_rejected_with_its_cause_and_holds_nothing_up(
    shared, make_site, crawlid
):
    site = make_site(default="page")
    good, before = (
        {"url": site.url("/first"), "crawlid": crawlid},
        len(shared.replies_with(action="rejected")),
    )
    bad = {
        "maxdepth: input should be greater than or equal to 0": good | {"maxdepth": -1},
        "maxdept: unknown key (did you mean maxdepth?)": good | {"maxdept": 1},
        "allow_regex[0]: not a valid regular expression": good | {"allow_regex": ["("]},
        "not valid JSON": site.url().encode(),
        "not valid UTF-8": b'{"url": "\xff"}',
        "a command is a JSON object": b"[]",
        "the record is empty": b"",
    }

    shared.send(
        good | {"maxdepth": 5, "more": True}, *bad.values(), good | {"url": site.url("/last")}
    )
    shared.finished(crawlid)

    assert shared.page_urls(crawlid=crawlid) == [site.url("/first"), site.url("/last")]
    rejected = shared.replies_with(action="rejected")[before:]
    assert [cause in reply["error"] for cause, reply in zip(bad, rejected, strict=True)] == [
        True
    ] * 7
    assert (rejected[0]["appid"], rejected[0]["crawlid"]) == (APP, crawlid)


def test_a_url_on_a_new_domain_does_not_wait_for_a_poll(shared, make_site, crawlid):
    waits = []
    for _ in range(7):
        site = make_site({"/": "page"})
        shared.crawl(site.url(), crawlid=crawlid)
        sent = time.monotonic()
        waits.append(shared.until(site.fetches)[0].time - sent)
        time.sleep(0.3)  # Idle again, and out of step with a worker's own round of one second.

    assert sorted(waits)[3] < 0.15


def test_a_cap_gives_exactly_that_many_pages_despite_redirects(shared, make_site, crawlid):
    def page(hit):
        if hit.path.startswith("/to"):
            return redirect(hit.path.removeprefix("/to"))
        return Reply(html(*(f"/to/{n}" if n % 2 else f"/{n}" for n in range(200))), delay=0.02)

    sites = [make_site(default=page) for _ in range(3)]

    shared.crawl(sites[0].url(), crawlid=crawlid, maxdepth=3, max_pages=10)
    shared.crawl(
        *(s.url() for s in sites[1:]), crawlid=f"{crawlid}-d", maxdepth=3, domain_max_pages=4
    )
    finished, by_domain = shared.finished(crawlid), shared.finished(f"{crawlid}-d")

    assert (finished["reason"], finished["pages"], len(pages_of(shared, crawlid))) == (
        "capped",
        10,
        10,
    )
    assert (by_domain["reason"], by_domain["pages"]) == ("capped", 8)
    for site, pages in zip(sites, (10, 4, 4), strict=True):
        assert sum(not path.startswith("/to") for path in site.paths()) == pages


def test_a_broken_link_costs_neither_its_page_nor_its_neighbours(shared, make_site, crawlid):
    site = make_site(
        {
            "/": html(
                "/a", "http://[oops", "javascript:x()", "http://.../", "file:///etc/hosts", "/b"
            )
        },
        default="",
    )

    shared.crawl(site.url(), crawlid=crawlid, maxdepth=1)
    shared.finished(crawlid)

    assert shared.page_urls(crawlid=crawlid) == [site.url(), site.url("/a"), site.url("/b")]
    (first,) = (page for page in pages_of(shared, crawlid) if page["depth"] == 0)
    assert first["links"] == [{"url": site.url(path), "text": path} for path in ("/a", "/b")]


def test_any_encoding_and_any_bytes_make_a_valid_record(shared, make_site, crawlid):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    pages = {
        "/jp": Reply(
            "日本語".encode("shift_jis"), headers={"Content-Type": "text/html; charset=Shift_JIS"}
        ),
        "/eu": '<meta charset="windows-1252">café €'.encode("cp1252"),
        "/png": Reply(png, headers={"Content-Type": "image/png"}),
        "/header": Reply("text", 404, {"X-Note": "caf\xe9"}),
    }
    site = make_site(pages)

    shared.crawl(*map(site.url, pages), crawlid=crawlid, attrs={"n": 10**30, "ü": [None]})
    shared.finished(crawlid)

    got = {page["url"].removeprefix(site.origin): page for page in pages_of(shared, crawlid)}
    assert got["/jp"]["body"] == "日本語"
    assert got["/eu"]["body"].endswith("café €")
    assert (got["/png"]["body_encoding"], base64.b64decode(got["/png"]["body"])) == ("base64", png)
    assert got["/header"]["response_headers"]["X-Note"] == ["caf\ufffd"]
    assert (got["/header"]["status_code"], got["/header"]["status_msg"]) == (404, "Not Found")
    assert got["/jp"]["attrs"] == {"n": 10**30, "ü": [None]}


def test_filters_and_scope_choose_which_links_are_followed(shared, make_site, crawlid):
    other = make_site(default="page")
    links = ["/docs/a", "/docs/b.pdf", "/docs/private/c", "/blog/d", other.url("/docs/e")]
    site = make_site({"/start": redirect("/docs/"), "/docs/": html(*links)}, default="page")
    wanted = {
        "plain": ({}, "acde"),
        "prefix": ({"scope": "prefix"}, "ac"),
        "host": ({"scope": "host", "deny_extensions": []}, "abcd"),
        "domains": ({"allowed_domains": [f"{other.address}:80"]}, "e"),
        "patterns": ({"allow_regex": ["/docs/"], "deny_regex": ["(?<=s/)private"]}, "ae"),
    }

    for name, (fields, _) in wanted.items():
        shared.crawl(site.url("/start"), crawlid=crawlid + name, maxdepth=1, **fields)

    for name, (_, letters) in wanted.items():
        shared.finished(crawlid + name)
        linked = [page["url"] for page in pages_of(shared, crawlid + name) if page["depth"] == 1]
        assert sorted(url.rpartition("/")[2][0] for url in linked) == list(letters), name


def test_a_seed_has_its_method_and_body_and_links_inherit_only_headers(shared, make_site, crawlid):
    site = make_site({"/form": html("/next")}, default="page")
    fields = {
        "method": "post",
        "body": "q=é",
        "headers": {"X-Team": "blue"},
        "useragent": "Probe/1",
    }

    accepted = shared.ask(url=site.url("/form"), crawlid=crawlid, maxdepth=1, **fields)
    shared.finished(crawlid)

    assert (accepted["action"], accepted["seeds"]) == ("accepted", 1)
    seen = [
        (h.method, h.body.decode(), h.headers["X-Team"], h.headers["User-Agent"])
        for h in site.fetches()
    ]
    assert seen == [("POST", "q=é", "blue", "Probe/1"), ("GET", "", "blue", "Probe/1")]


def test_a_paused_crawl_leaves_its_domain_to_others_until_it_resumes(shared, make_site, crawlid):
    site = make_site(default="page")
    shared.send({"urls": [], "crawlid": crawlid, "more": True})
    assert shared.ask(action="pause", crawlid=crawlid)["total_crawls"] == 1

    shared.crawl(site.url("/paused"), crawlid=crawlid, priority=99)
    shared.crawl(site.url("/other"), crawlid=f"{crawlid}-other")
    shared.finished(f"{crawlid}-other")
    info = shared.ask(action="info", crawlid=crawlid)
    assert (info["state"], info["total_pending"], site.paths()) == ("paused", 1, ["/other"])

    shared.ask(action="resume", crawlid=crawlid)
    assert shared.finished(crawlid)["pages"] == 1


def test_a_cap_from_a_later_command_counts_the_pages_so_far(shared, make_site, crawlid):
    site = make_site(default="page")
    shared.crawl(*(site.url(f"/{n}") for n in range(5)), crawlid=crawlid)
    shared.finished(crawlid)

    shared.crawl(*(site.url(f"/{n}") for n in range(5, 20)), crawlid=crawlid, max_pages=7)
    finished = shared.finished(crawlid, count=2)

    assert (finished["reason"], finished["pages"], len(site.fetches())) == ("capped", 7, 7)


def test_many_seeds_share_one_copy_of_their_options(shared, make_site, crawlid):
    slow = make_site(default="page")
    site = make_site(default=lambda hit: html(slow.url(hit.path)))
    shared.ask(action="blacklist-update", domain=slow.address)
    seeds = [site.url(f"/{n}") for n in range(50)]

    shared.crawl(*seeds, crawlid=crawlid, maxdepth=1, attrs={"note": "x" * 50_000})
    shared.until(lambda: shared.ask(action="info", crawlid=crawlid)["pages"] == 50)
    stored = [
        text for key in shared.redis.scan_iter("*:options:*") for text in shared.redis.hvals(key)
    ]
    shared.ask(action="blacklist-remove", domain=slow.address)
    shared.finished(crawlid)

    assert 50_000 < sum(map(len, stored)) < 150_000
    linked = [page for page in pages_of(shared, crawlid) if page["depth"] == 1]
    assert sorted(page["seed_url"] for page in linked) == sorted(seeds)
    assert {len(page["attrs"]["note"]) for page in linked} == {50_000}


def test_hundreds_of_crawls_can_wait_for_one_robots_txt(shared, make_site, crawlid):
    site = make_site({"/robots.txt": Reply("", 404, delay=1)}, default="page")

    shared.send(*({"url": site.url(f"/{n}"), "crawlid": f"{crawlid}-{n}"} for n in range(200)))

    shared.until(lambda: len(site.fetches()) == 200)
    assert len(site.fetches("/robots.txt")) == 1


def test_a_rule_for_a_host_does_not_cut_short_its_retry_after(shared, make_site, crawlid):
    site = make_site(default=Reply("", 429, {"Retry-After": 3}), address="127.0.0.1")
    host = f"www.{crawlid}.localhost"
    shared.crawl(f"http://{host}:{site.port}/first", crawlid=crawlid)
    shared.until(
        lambda: shared.ask(action="info", crawlid=crawlid)["total_pending"] and site.fetches()
    )
    site.default = "page"
    shared.crawl(f"http://{host}:{site.port}/second", crawlid=crawlid)

    shared.ask(action="domain-update", domain=host, hits=100, window=1)
    shared.finished(crawlid)

    assert site.fetches()[1].time - site.fetches()[0].time >= 3
