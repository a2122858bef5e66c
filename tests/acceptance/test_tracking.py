"""A tracked crawl asks conditionally, and publishes what has changed and nothing else."""

import itertools
import threading
import time
from contextlib import ExitStack, closing
from email.utils import formatdate

import pytest

from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, Site, html, redirect
from tests.support.tracking import TaggingSite, TrackedCrawl
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("tracking")) as cluster:
        yield cluster.start(FINISH_GRACE="0")


@pytest.fixture
def track(shared_cluster):
    """Returns a crawl of a new site, and that site's pages."""
    with ExitStack() as stack:

        def make(pages, kind=TaggingSite, **fields):
            site = stack.enter_context(closing(kind(pages)))
            return TrackedCrawl(shared_cluster, site, **fields), site.pages

        yield make


def all_new(*paths):
    return dict.fromkeys(paths, "new")


def chain(*paths):
    return {path: html(*paths[n + 1 : n + 2]) for n, path in enumerate(paths)}


def article(text, token=""):
    return f"<html><title>T</title><body data-token='{token}'><main><p>{text}</p></main>"


def sitemap(*urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Reply(f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"})


def test_a_run_in_which_nothing_changed_gets_only_304s_and_publishes_nothing(track):
    crawl, _ = track(chain("/", "/a", "/b", "/c"))
    assert crawl.run() == all_new("/", "/a", "/b", "/c")
    assert len({record["content_hash"] for record in crawl.records}) == 4
    assert crawl.run() == {}
    assert (crawl.same, crawl.event["reason"], crawl.failures) == (4, "done", [])
    assert (sorted(crawl.site.paths()), crawl.site.sent_in_full()) == (["/", "/a", "/b", "/c"], [])
    assert "notice" not in crawl.event


def test_changes_below_unchanged_pages_are_found_and_said_once(track):
    crawl, pages = track(chain("/", "/a", "/b") | {"/b": html("/gone", "/moved", "/old")})
    pages |= {"/gone": "1", "/moved": "2", "/old": "3"}
    crawl.run(attrs={"n": 1})
    hashes = {record["url"]: record["content_hash"] for record in crawl.records}
    del pages["/gone"]
    pages |= {"/b": html("/new"), "/new": "4", "/old": Reply("", 410)}
    pages |= {"/moved": redirect("/here", 308), "/here": "2"}
    removed = dict.fromkeys(("/gone", "/moved", "/old"), "removed")
    assert crawl.run(attrs={"n": 2}) == {"/b": "changed", **all_new("/new", "/here"), **removed}
    assert (crawl.same, crawl.failures) == (2, [])
    for record in crawl.records:
        assert (record["attrs"], record["seed_url"]) == ({"n": 2}, crawl.site.url())
        is_as_it_was = record["content_hash"] == hashes.get(record["url"])
        assert is_as_it_was == (record["change"] == "removed")
    assert (crawl.run(), crawl.same, crawl.failures) == ({}, 5, [])


def test_a_dead_link_of_an_unchanged_page_is_found_when_it_comes_to_life(track):
    crawl, pages = track({"/": html("/late", "/down"), "/down": Reply("", 403)})
    assert crawl.run() == all_new("/")
    pages |= {"/late": html("/below"), "/below": "", "/down": "up"}
    assert crawl.run() == all_new("/late", "/below", "/down")
    assert "/" not in crawl.site.sent_in_full()


def test_errors_and_temporary_redirects_neither_change_nor_remove_a_page(track):
    crawl, pages = track(
        {"/": html("/a", "/b", "/c"), "/a": html("/d"), "/b": "b", "/c": "c", "/d": ""}
    )
    crawl.run()
    healthy = dict(pages)
    pages |= {
        "/a": Reply("no", 403),
        "/b": Reply("who?", 401),
        "/c": redirect("/", 302),
        "/d": "new",
    }
    assert crawl.run() == {"/d": "changed"}
    assert crawl.reasons == {"/a": "http_status", "/b": "http_status"}
    assert crawl.same == 1
    pages |= healthy | {"/d": "new"}
    assert (crawl.run(), crawl.same) == ({}, 5)


def test_a_retry_finds_the_change_that_an_error_hid(track):
    crawl, pages = track({"/": html("/a"), "/a": "1"})
    crawl.run()
    pages["/a"] = Reply("odd", 501, delay=0.1)
    assert (crawl.run(patience=0), crawl.event["retryable"], [*crawl.reasons]) == ({}, 1, ["/a"])
    pages["/a"] = "2"
    assert crawl.ask("retry")["total_retried"] == 1
    event = crawl.cluster.finished(crawl.crawlid, run=2, count=2)
    assert event["changes"] == {"new": 0, "changed": 1, "removed": 0, "same": 1}
    crawl.run()
    assert [run.get("items_before") for run in crawl.ask("runs")["runs"]] == [1, 2, None]


@pytest.mark.parametrize(
    ("formats", "is_changed"),
    [(["markdown"], False), (["text"], False), (["body"], True), (["raw", "text"], True)],
)
def test_a_page_changes_when_what_the_formats_ask_for_does(track, formats, is_changed):
    tokens = itertools.count()
    crawl, pages = track({"/": lambda _: article("Same.", next(tokens))}, formats=formats)
    crawl.run()
    assert crawl.run() == ({"/": "changed"} if is_changed else {})
    pages["/"] = article("Other.")
    assert crawl.run() == {"/": "changed"}
    pages |= {"/": redirect("/next"), "/next": article("Next.")}
    assert (crawl.run(), crawl.failures) == ({"/": "removed", "/next": "new"}, [])


def test_links_are_followed_from_a_page_whose_markdown_is_the_same(track):
    crawl, pages = track({"/": article("Text. " * 50), "/a": "a"}, formats=["markdown"])
    crawl.run()
    pages["/"] += "<nav><a href='/a'>a</a></nav>"
    assert crawl.run() == all_new("/a")


@pytest.mark.parametrize(("first", "second"), [("body", "markdown"), ("markdown", "body")])
def test_other_formats_give_a_notice_and_only_real_changes(track, first, second):
    crawl, pages = track({"/": html("/a", "/b"), "/a": article("A."), "/b": article("B.")})
    crawl.run(formats=[first])
    pages["/b"] = article("Edited.")
    assert crawl.run(formats=[second], uuid="again") == {"/b": "changed"}
    (accepted,) = crawl.cluster.replies_with(action="accepted", crawlid=crawl.crawlid)
    assert (accepted["run"], accepted["notice"]) == (2, crawl.event["notice"])
    assert "differs from the last in formats" in accepted["notice"]
    assert (crawl.run(formats=[second]), crawl.site.sent_in_full()) == ({}, [])


@pytest.mark.parametrize("last", [["markdown"], ["markdown", "text"]])
def test_runs_in_other_formats_hide_no_change_from_a_later_one(track, last):
    def linking(target):
        return article(f"Read <a href='{target}'>this</a>.")

    crawl, pages = track({"/": html("/a", "/b", "/c"), "/a": linking("/b")})
    pages |= {"/b": linking("/a"), "/c": article("C.")}
    crawl.run(formats=["markdown"])
    assert crawl.run(formats=["text"]) == {}
    pages |= {"/a": linking("/c"), "/c": article("Edited.")}
    assert crawl.run(formats=["text"]) == {"/c": "changed"}
    assert crawl.run(formats=last) == {"/a": "changed"}
    assert "/c)" in crawl.records[0]["markdown"]
    assert crawl.run(formats=["text"]) == crawl.run(formats=last) == {}


def test_another_depth_or_scope_removes_nothing_and_misses_nothing(track):
    crawl, pages = track(chain("/in/", "/in/a", "/in/b", "/out", "/far"))
    assert crawl.run("/in/", maxdepth=1) == all_new("/in/", "/in/a")
    assert crawl.run("/in/", maxdepth=3) == all_new("/in/b", "/out")
    assert "maxdepth" in crawl.event["notice"]
    pages["/out"] += "edited"
    assert crawl.run("/in/", maxdepth=3, scope="prefix") == {}
    assert sorted(crawl.site.paths()) == ["/in/", "/in/a", "/in/b"]
    assert (crawl.run("/in/", maxdepth=1), crawl.same) == ({}, 2)
    assert crawl.run("/in/", maxdepth=4) == {"/out": "changed", "/far": "new"}


def test_a_new_shortcut_brings_pages_within_the_depth_limit(track):
    crawl, pages = track(chain("/", "/1", "/2", "/3", "/4", "/5", "/6"), maxdepth=4)
    assert crawl.run() == all_new("/", "/1", "/2", "/3", "/4")
    pages["/1"] = Reply(html("/2", "/3"), delay=0.3)  # The others have answered 304 by then.
    assert crawl.run() == {"/1": "changed", "/5": "new"}
    assert (crawl.run(), crawl.same, crawl.site.sent_in_full()) == ({}, 6, [])


def test_sitemaps_are_read_although_the_seed_is_unchanged_or_has_moved(track):
    crawl, pages = track({"/": html("/b", "/sitemap.xml"), "/a": "a", "/b": "b"}, sitemaps=True)
    pages["/sitemap.xml"] = sitemap(crawl.site.url("/a"))
    assert crawl.run().keys() >= {"/", "/a", "/b"}
    pages |= {"/sitemap.xml": sitemap(crawl.site.url("/c")), "/c": "c"}
    assert crawl.run()["/c"] == "new"
    pages |= {"/sitemap.xml": sitemap(crawl.site.url("/d")), "/d": "d", "/": redirect("/b")}
    assert crawl.run(dont_filter=False).items() >= {"/": "removed", "/d": "new"}.items()


@pytest.mark.parametrize("door", ["/", "/in"])
def test_known_pages_wait_for_the_page_that_sets_their_cookie(track, door):
    def members_only(hit):
        return "inside" if hit.headers.get("Cookie") == "s=1" else Reply("", 404)

    crawl, pages = track(chain("/", "/in", "/a") | {"/a": members_only})
    pages[door] = Reply(pages[door], headers={"Set-Cookie": "s=1"}, delay=0.2)
    assert crawl.run() == all_new("/", "/in", "/a")
    for _ in range(2):
        assert (crawl.run(), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [door])


def behind_cookie(needed, body, given=None):
    def answer(hit):
        if needed and needed not in hit.headers.get("Cookie", ""):
            return Reply("", 404)
        return Reply(body, headers={"Set-Cookie": given} if given else {}, delay=0.1)

    return answer


def test_cookies_that_need_one_another_are_fetched_in_their_order(track):
    crawl, pages = track({"/": html("/1"), "/1": behind_cookie("", html("/2"), "a=1")})
    pages |= {"/2": behind_cookie("a=1", html("/p"), "b=1"), "/p": behind_cookie("b=1", "in")}
    assert crawl.run() == all_new("/", "/1", "/2", "/p")
    assert (crawl.run(), crawl.same) == ({}, 4)


def test_known_pages_wait_for_their_cookie_though_the_seed_now_links_to_them(track):
    paths = [f"/{n}" for n in range(4)]
    crawl, pages = track({"/": html("/in"), "/in": behind_cookie("", html(*paths), "s=1")})
    pages |= dict.fromkeys(paths, behind_cookie("s=1", "in"))
    crawl.run()
    pages["/"] = html(*paths, "/in")
    assert (crawl.run(), crawl.same) == ({"/": "changed"}, 5)


def test_known_pages_wait_for_a_page_that_gives_their_cookie_another_value(track):
    crawl, pages = track({"/": behind_cookie("", html("/in"), "s=0")})
    pages["/in"] = behind_cookie("", html("/p"), "s=1")
    pages["/p"] = lambda hit: "all" if hit.headers.get("Cookie") == "s=1" else "a teaser"
    crawl.run()
    for _ in range(2):
        assert (crawl.run(), crawl.same, crawl.site.sent_in_full()) == ({}, 3, ["/", "/in"])


def test_a_cookie_that_every_page_changes_leaves_most_requests_conditional(track):
    paths, clock = [f"/{n}" for n in range(40)], itertools.count()

    def ticking(body):
        return lambda _: Reply(body, headers={"Set-Cookie": f"t={next(clock)}"})

    crawl, _ = track({"/": ticking(html(*paths)), **dict.fromkeys(paths, ticking("page"))})
    crawl.run()
    for _ in range(3):
        assert (crawl.run(), crawl.same, len(crawl.site.sent_in_full())) == ({}, 41, 4)


def test_a_page_is_not_removed_because_another_page_now_sets_its_cookie(track):
    crawl, pages = track(chain("/", "/menu", "/in") | {"/p": behind_cookie("s=1", "in")})
    pages["/in"] = behind_cookie("", html("/p"), "s=1")
    crawl.run()
    pages |= {"/menu": html("/enter"), "/enter": pages.pop("/in")}
    assert crawl.run() == {"/menu": "changed", "/in": "removed", "/enter": "new"}
    assert (crawl.same, crawl.event["pages"], crawl.failures) == (2, 5, [])


@pytest.mark.parametrize(
    "login", [lambda v: {"cookie": f"s={v}"}, lambda v: {"headers": {"X-Key": v}}]
)
def test_a_login_that_is_added_has_pages_fetched_in_full_and_a_renewed_one_has_not(track, login):
    def page(hit):
        if hit.headers.get("If-Modified-Since"):
            return Reply(status=304)
        is_member = hit.headers.get("Cookie") or hit.headers.get("X-Key")
        body = html("/more") if is_member else "a teaser"
        return Reply(body, headers={"Last-Modified": formatdate(0, usegmt=True)})

    crawl, _ = track({"/": page, "/more": "more"}, kind=Site)
    crawl.run()
    assert crawl.run(**login("first")) == {"/": "changed", "/more": "new"}
    assert "differs from the last" in crawl.event["notice"]
    assert (crawl.run(**login("second")), crawl.event.get("notice")) == ({}, None)
    assert crawl.site.fetches("/")[0].headers.get("If-Modified-Since")


def test_no_page_is_removed_while_the_page_that_sets_the_cookie_is_down(track, make_site):
    crawl, pages = track({"/p": behind_cookie("s=1", "in")})
    door = behind_cookie("", html(crawl.site.url("/p")), "s=1")
    login = make_site({"/in": door}, address=crawl.site.address)
    pages["/"] = html(login.url("/in"))
    assert "/p" in crawl.run()
    login.pages["/in"] = Reply("", 501)
    assert (crawl.run(patience=0), crawl.reasons["/p"]) == ({}, "http_status")
    pages |= {"/p": redirect("/login"), "/login": "Log in."}
    assert crawl.run(patience=0) == all_new("/login")
    login.pages["/in"], pages["/p"] = door, Reply("", 404)
    assert crawl.run() == {"/p": "removed"}


def test_a_seed_can_be_replaced_by_the_page_that_it_redirected_to(track):
    crawl, pages = track({"/old": redirect("/"), **chain("/", "/a", "/b")})
    crawl.run("/old")
    pages["/b"] = "edited"
    assert crawl.run("/") == {"/b": "changed"}
    assert (crawl.run("/"), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [])


def test_a_known_page_can_become_the_only_seed(track):
    crawl, pages = track(chain("/", "/a", "/b", "/c"))
    crawl.run()
    pages["/c"] = "edited"
    assert crawl.run("/a") == {"/c": "changed"}
    assert (crawl.run("/a"), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [])


def test_a_known_page_that_becomes_a_seed_brings_deeper_pages_within_the_limit(track):
    crawl, _ = track(chain("/", "/a", "/b", "/c", "/d"), maxdepth=2)
    assert crawl.run() == all_new("/", "/a", "/b")
    assert crawl.run("/", "/a") == all_new("/c")
    assert (crawl.run("/", "/a"), crawl.same, crawl.site.sent_in_full()) == ({}, 4, [])


def test_a_seed_can_be_replaced_by_another_spelling_of_it(track):
    crawl, pages = track(dict.fromkeys(("/?a=1&b=2", "/?b=2&a=1"), html("/a")) | chain("/a", "/b"))
    crawl.run("/?a=1&b=2")
    pages["/b"] = "edited"
    assert (crawl.run("/?b=2&a=1"), crawl.same) == ({"/b": "changed"}, 2)


def test_a_seed_that_another_seeds_link_redirects_to_is_not_sent_again(track):
    crawl, _ = track(chain("/x", "/away") | {"/away": redirect("/y", 302)} | chain("/y", "/a"))
    assert crawl.run("/x", "/y") == all_new("/x", "/y", "/a")
    for _ in range(2):
        assert (crawl.run("/x", "/y"), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [])


def test_a_new_seed_takes_over_the_pages_of_the_one_that_it_replaces(track):
    crawl, pages = track(chain("/", "/a", "/b") | {"/start": html("/a")})
    crawl.run()
    pages["/b"] = "edited"
    assert crawl.run("/start") == {"/start": "new", "/b": "changed"}
    assert (crawl.run("/start"), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [])


@pytest.mark.parametrize("delay", [0, 5.5])
def test_a_seed_that_lands_deeper_for_one_run_narrows_only_that_run(track, delay):
    crawl, pages = track(chain("/d/", "/d/in/", "/d/in/a"), scope="prefix")
    crawl.run("/d/")
    pages |= {"/d/": redirect("/d/in/", 302), "/d/in/a": html("/d/y"), "/d/y": "y"}
    assert crawl.run("/d/") == {"/d/in/a": "changed"}
    pages["/d/"] = Reply(html("/d/in/"), delay=delay)
    assert crawl.run("/d/") == all_new("/d/y")
    pages["/d/"] = html("/d/in/")
    assert (crawl.run("/d/"), crawl.same, crawl.site.sent_in_full()) == ({}, 4, [])


def test_known_pages_wait_for_a_slow_seed_that_may_land_elsewhere(track):
    crawl, pages = track(chain("/d/", "/d/a", "/z") | {"/": html("/d/a")}, scope="prefix")
    pages["/go"] = redirect("/d/", 302)
    crawl.run("/go")
    pages["/go"] = Reply(status=302, headers={"Location": "/"}, delay=5.5)
    assert crawl.run("/go") == all_new("/", "/z")


@pytest.mark.parametrize("status", [301, 302])
def test_a_seed_that_lands_higher_for_one_run_widens_only_that_run(track, status):
    crawl, pages = track(chain("/d/", "/d/a") | chain("/notice", "/shop/"), scope="prefix")
    crawl.run("/d/")
    pages["/d/"] = redirect("/notice", status)
    assert crawl.run("/d/")["/shop/"] == "new"
    pages |= {"/d/": html("/d/a"), "/d/a": "edited"}
    assert crawl.run("/d/")["/d/a"] == "changed"
    assert sorted(crawl.site.paths()) == ["/d/", "/d/a"]


def test_a_seed_that_is_sent_to_the_latest_version_leaves_the_earlier_one(track):
    crawl, pages = track(chain("/1/", "/1/a") | chain("/2/", "/2/a"), scope="prefix")
    for version in ("/1/", "/2/"):
        pages["/latest"] = redirect(version, 302)
        assert crawl.run("/latest") == all_new(version, version + "a")
    assert sorted(crawl.site.paths()) == ["/2/", "/2/a", "/latest"]


def test_the_old_pages_of_a_site_that_has_moved_out_of_their_scope_are_removed(track):
    crawl, pages = track(chain("/old/", "/old/a") | chain("/new/", "/new/a"), scope="prefix")
    crawl.run("/old/")
    pages |= {"/old/": redirect("/new/", 301), "/old/a": redirect("/new/a", 301)}
    removed = dict.fromkeys(("/old/", "/old/a"), "removed")
    assert crawl.run("/old/") == removed | all_new("/new/", "/new/a")


def test_a_seed_that_redirects_lands_once(track):
    crawl, _ = track({"/": redirect("/home", 302), **chain("/home", "/a")})
    assert crawl.run() == all_new("/home", "/a")
    assert (crawl.run(), sorted(crawl.site.paths())) == ({}, ["/", "/a", "/home"])
    assert crawl.site.sent_in_full() == []


def test_the_pages_of_a_seed_that_is_gone_are_asked_for_all_the_same(track):
    crawl, pages = track(chain("/", "/a", "/b"))
    crawl.run()
    pages.clear()
    assert crawl.run() == dict.fromkeys(("/", "/a", "/b"), "removed")


def test_a_dropped_seeds_pages_are_checked_while_another_seed_leads_to_them(track):
    crawl, pages = track({"/docs/a": html("/docs/b")})
    pages |= {
        "/docs/": html("/docs/a"),
        "/docs/b": "b",
        "/": Reply(html("/docs/a"), delay=0.2),
    }
    crawl.run("/", "/docs/")
    pages["/docs/b"] = "edited"
    assert crawl.run("/") == {"/docs/b": "changed"}
    assert (crawl.run("/"), crawl.same, crawl.site.sent_in_full()) == ({}, 3, [])
    assert "/docs/" not in crawl.site.paths()


@pytest.mark.parametrize("scope", ["prefix", "all"])
def test_a_dropped_seeds_other_pages_are_left_alone(track, scope):
    crawl, _ = track(chain("/x/", "/x/a") | chain("/y/", "/y/a"), scope=scope)
    crawl.run("/x/", "/y/")
    assert (crawl.run("/x/"), {*crawl.site.paths()}) == ({}, {"/x/", "/x/a"})
    assert (crawl.run("/x/"), crawl.same, crawl.site.sent_in_full()) == ({}, 2, [])


def test_a_cap_removes_nothing_and_a_later_run_gets_what_it_cut_off(track):
    paths = [f"/{n}" for n in range(20)]
    crawl, _ = track({"/": html(*paths), **{path: path for path in paths}})
    first = crawl.run(max_pages=5)
    assert (len(first), crawl.event["reason"]) == (5, "capped")
    assert (crawl.run(max_pages=5), crawl.same) == ({}, 5)
    assert crawl.run() == all_new(*{"/", *paths} - first.keys())
    asked = []
    for _ in range(4):
        assert (crawl.run(max_pages=6), crawl.same) == ({}, 6)
        asked += crawl.site.paths()
    assert {*asked} == {"/", *paths}


def test_capped_runs_get_round_to_every_url_whatever_it_answers(track):
    paths = [f"/{n}" for n in range(8)]
    crawl, _ = track({"/": html(*paths), **{path: path for path in paths}})
    crawl.run()
    pages = crawl.site.pages
    del pages["/0"]
    assert crawl.run() == {"/0": "removed"}
    pages |= {"/0": "back", "/7": "edited"} | dict.fromkeys(paths[1:6], Reply(status=403))

    changes = [crawl.run(max_pages=3) for _ in range(4)]

    assert sorted(item for run in changes for item in run.items()) == [
        ("/0", "new"),
        ("/7", "changed"),
    ]


@pytest.mark.parametrize("cap", ["max_pages", "domain_max_pages"])
def test_capped_runs_get_round_below_a_seed_that_changes_each_time(track, cap):
    paths = [f"/{n}" for n in range(9)]
    crawl, pages = track({"/": html(*paths), **dict.fromkeys(paths, "old")})
    crawl.run()
    pages |= dict.fromkeys(paths, "edited")
    changes = {}
    for number in range(3):
        pages["/"] = html(*paths, f"#{number}")
        changes |= crawl.run(**{cap: 4})
    assert changes == dict.fromkeys(["/", *paths], "changed")


@pytest.mark.parametrize("cap", ["max_pages", "domain_max_pages"])
def test_dead_urls_do_not_use_up_the_cap_of_a_site_whose_pages_come_and_go(track, cap):
    crawl, pages = track(chain("/", "/news", "/0"), **{cap: 5})
    crawl.run()
    for number in range(1, 7):
        old, new = f"/{number - 1}", f"/{number}"
        pages |= {"/news": html(new), new: pages.pop(old)}
        assert crawl.run() == {"/news": "changed", old: "removed", new: "new"}
        assert (crawl.event["pages"], crawl.event["statuses"]["4xx"]) == (4, number)


def test_a_cap_ends_a_run_whose_error_pages_link_on_without_end(track):
    crawl, _ = track({"/": html("/x/")}, lambda p: Site(p, default=Reply(html("x/"), 404)))
    crawl.run(max_pages=4)
    assert (len(crawl.site.paths()), crawl.event["reason"]) == (4, "capped")


@pytest.mark.parametrize("broken", ["/a", "/b"])
def test_a_page_that_breaks_between_two_quick_runs_is_not_taken_for_an_outage(track, broken):
    crawl, pages = track(chain("/", "/a", "/b"), patience=20)
    crawl.run()
    pages[broken] = Reply("", 500)
    assert (crawl.run(), crawl.reasons) == ({}, {broken: "http_status"})


def test_a_run_whose_seed_fills_its_cap_is_not_called_done(track):
    crawl, _ = track(chain("/", "/a"))
    crawl.run()
    assert (crawl.run(max_pages=1), crawl.same, crawl.event["reason"]) == ({}, 1, "capped")


def test_a_page_that_comes_after_a_stop_keeps_its_links_for_the_next_run(track):
    may_answer = threading.Event()
    crawl, _ = track(
        {"/": html("/a"), "/a": lambda _: may_answer.wait(20) and html("/b"), "/b": ""}
    )
    crawl.begin()
    wait_for(lambda: crawl.site.fetches("/a"))
    crawl.ask("stop")
    may_answer.set()
    assert (crawl.wait(), crawl.event["reason"]) == (all_new("/", "/a"), "stopped")
    assert crawl.run() == all_new("/b")


def test_stop_keeps_the_memory_and_reset_deletes_it(track):
    crawl, _ = track(chain("/", "/a"))
    before = {
        *crawl.cluster.redis.scan_iter("*:memory:*"),
        *crawl.cluster.redis.scan_iter("*:owners:*"),
    }
    crawl.run()
    own = {
        *crawl.cluster.redis.scan_iter("*:memory:*"),
        *crawl.cluster.redis.scan_iter("*:owners:*"),
    } - before
    crawl.ask("stop")
    assert crawl.run() == {}
    crawl.ask("reset")
    assert (crawl.run(), crawl.event["tracked_since"]) == (all_new("/", "/a"), 3)
    assert own
    wait_for(lambda: not any(map(crawl.cluster.redis.exists, own)))


def test_last_modified_is_used_unless_the_page_could_change_again_in_that_second(track):
    old = "Sunday, 06-Nov-94 08:49:37 GMT"

    def dated(body, modified=None):
        def answer(hit):
            now = formatdate(time.time(), usegmt=True)
            headers = {"Date": now, "Last-Modified": modified or now}
            is_fresh = hit.headers.get("If-Modified-Since") == headers["Last-Modified"]
            return Reply("", 304, headers) if is_fresh else Reply(body, headers=headers)

        return answer

    usual = formatdate(1e9, usegmt=True)
    pages = {"/": dated(html("/old", "/now"), usual), "/old": dated("", old), "/now": dated("")}
    crawl, _ = track(pages, kind=Site)
    crawl.run()
    assert (crawl.run(), crawl.same) == ({}, 3)
    asked = {hit.path: hit.headers.get("If-Modified-Since") for hit in crawl.site.fetches()}
    assert asked == {"/": usual, "/old": old, "/now": None}


def test_a_page_keeps_its_url_however_a_link_spells_it(track):
    spellings = ["/q?b=1&a=2", "/q?a=2&b=1"]
    crawl, pages = track({"/": html(spellings[0]), **dict.fromkeys(spellings, "1")})
    crawl.run()
    pages |= {"/": html(spellings[1]), **dict.fromkeys(spellings, "2")}
    assert crawl.run() == {"/": "changed", spellings[0]: "changed"}


def test_a_permanent_redirect_that_leads_back_removes_nothing(track):
    def page(hit):
        return "inside" if hit.headers.get("Cookie") else redirect("/set")

    bounce = Reply("", 302, {"Location": "/", "Set-Cookie": "s=1"})
    crawl, _ = track({"/": page, "/set": bounce})
    assert crawl.run() == all_new("/")
    assert [(crawl.run(), crawl.same) for _ in range(2)] == [({}, 1)] * 2


def test_a_stopped_runs_late_answer_does_not_overtake_the_next_run(track):
    may_answer = threading.Event()
    crawl, pages = track({"/": "1"})
    crawl.run()
    pages["/"] = lambda _: may_answer.wait(20) and Reply("", 404)
    crawl.begin()
    wait_for(lambda: crawl.site.fetches("/"))
    pages["/"] = "2"
    crawl.ask("stop")
    assert crawl.run() == {"/": "changed"}
    may_answer.set()
    assert crawl.cluster.finished(crawl.crawlid, run=2)["items"] == 0
    assert (crawl.run(), crawl.same) == ({}, 1)


def test_a_redirect_does_not_carry_the_condition_of_the_page_that_moved(track):
    crawl, pages = track({"/": "same"})
    crawl.run()
    pages |= {"/": redirect("/there"), "/there": "same"}
    assert crawl.run() == {"/": "removed", "/there": "new"}


def test_a_page_that_a_link_and_a_redirect_both_lead_to_is_counted_once(track):
    crawl, pages = track(
        {"/": html("/a", "/via"), "/via": redirect("/a", 302), "/a": Reply("1", delay=0.1)}
    )
    assert crawl.run() == all_new("/", "/a")
    assert (crawl.same, crawl.run(), crawl.same) == (0, {}, 2)
    pages["/a"] = Reply("2", delay=0.1)
    assert (crawl.run(), crawl.same) == ({"/a": "changed"}, 1)
    versions = itertools.count(3)
    pages["/a"] = lambda _: Reply(str(next(versions)), delay=0.1)
    assert crawl.run() == {"/a": "changed"}
    assert len(crawl.cluster.page_urls(crawlid=crawl.crawlid, url=crawl.site.url("/a"))) == 3


def test_dead_urls_that_pile_up_are_dropped_unless_they_are_still_linked(track):
    crawl, pages = track({"/": html("/a"), "/a": html("/late")})
    crawl.run()
    pages["/"] = html("/a", *(f"/dead{n}" for n in range(1_001)))
    crawl.run()
    pages["/"] = html("/a")
    assert (crawl.run(), sorted(crawl.site.paths())) == ({"/": "changed"}, ["/", "/a", "/late"])
    pages["/late"] = ""
    assert (crawl.run(), crawl.site.sent_in_full()) == (all_new("/late"), ["/late"])


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_command_with_another_track_is_refused_while_the_crawl_is_under_way(track, is_tracked):
    crawl, _ = track({"/": ""})
    command = {"crawlid": crawl.crawlid, "url": crawl.site.url()}
    assert crawl.cluster.ask(**command, track=is_tracked, more=True)["action"] == "accepted"
    assert crawl.cluster.ask(**command, track=not is_tracked)["error"].startswith("track: a crawl")
    crawl.ask("stop")
