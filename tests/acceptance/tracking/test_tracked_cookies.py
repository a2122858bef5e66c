"""A tracked run gives each known page the cookies that it had when it was found."""

import itertools
from email.utils import formatdate

import pytest

from tests.support.site import Reply, Site, html, redirect
from tests.support.tracking import all_new, chain
from tests.support.waiting import wait_for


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


def gated_site(track):
    crawl, pages = track({"/": html("/in"), "/in": behind_cookie("", html("/p", "/q"), "s=1")})
    pages |= dict.fromkeys(["/p", "/q"], behind_cookie("s=1", "in"))
    assert crawl.run() == all_new("/", "/in", "/p", "/q")
    return crawl, pages


@pytest.mark.parametrize("answer", [Reply("", 401), Reply("", 403), redirect("/", 302)])
def test_no_page_is_removed_while_the_page_that_sets_the_cookie_refuses(track, answer):
    crawl, pages = gated_site(track)
    door, pages["/in"] = pages["/in"], answer
    assert (crawl.run(), crawl.event["unchecked"]) == ({}, 3)
    assert {"/p", "/q"} <= crawl.reasons.keys()
    pages["/in"] = door
    assert (crawl.run(), crawl.same) == ({}, 4)


def test_no_page_is_removed_while_a_deeper_page_that_sets_the_cookie_is_down(track):
    crawl, pages = gated_site(track)
    pages["/"] = html("/p", "/in")
    assert crawl.run() == {"/": "changed"}
    pages["/in"] = Reply("", 403)
    assert crawl.run() == {}


def test_a_page_that_refuses_holds_up_no_removal_if_another_has_set_its_cookie(track):
    crawl, pages = gated_site(track)
    pages |= {"/": behind_cookie("", html("/in", "#"), "s=1"), "/in": Reply("", 403)}
    del pages["/q"]
    assert crawl.run() == {"/": "changed", "/q": "removed"}


def test_pages_come_back_with_a_cookie_that_was_withheld_for_some_runs(track):
    crawl, pages = gated_site(track)
    door, pages["/in"] = pages["/in"], html("/p", "/q")
    assert [crawl.run(), crawl.run()] == [{"/p": "removed", "/q": "removed"}, {}]
    pages["/in"] = door
    assert crawl.run() == all_new("/p", "/q")


def test_a_page_is_conditional_again_once_another_sets_its_cookie(track):
    crawl, pages = gated_site(track)
    pages |= {"/": behind_cookie("", html("/in", "#"), "s=1"), "/in": html("/p", "/q")}
    assert crawl.run() == {"/": "changed"}
    assert (crawl.run(), crawl.site.sent_in_full()) == ({}, ["/"])


def test_no_page_is_removed_in_the_run_in_which_it_begins_to_need_a_cookie(track):
    crawl, pages = track(chain("/", "/in", "/p") | {"/p": "in"})
    crawl.run()
    pages["/in"] = Reply(html("/p", "#"), headers={"Set-Cookie": "s=1"}, delay=0.5)
    pages["/p"] = behind_cookie("s=1", "in")
    assert (crawl.run(), crawl.same) == ({"/in": "changed"}, 2)


def test_a_retry_checks_the_pages_that_lacked_their_cookie(track):
    crawl, pages = gated_site(track)
    door, pages["/in"] = pages["/in"], Reply("", 501)
    assert (crawl.run(patience=0), crawl.event["retryable"]) == ({}, 3)
    pages |= {"/in": door, "/p": behind_cookie("s=1", "edited"), "/q": Reply("", 404)}
    assert crawl.retry() == {"/p": "changed", "/q": "removed"}
    assert (crawl.event["retryable"], crawl.event.get("unchecked")) == (0, None)


def test_a_stop_before_a_slow_cookie_has_come_costs_the_next_run_nothing(track):
    crawl, pages = gated_site(track)
    pages["/in"] = Reply(html("/p", "/q"), headers={"Set-Cookie": "s=1"}, delay=6.5)
    crawl.begin()
    wait_for(lambda: crawl.site.fetches("/p") and crawl.site.fetches("/q"))
    wait_for(lambda: crawl.ask("info")["in_flight"] == 1)
    crawl.ask("stop")
    assert crawl.wait() == {}
    pages |= {"/p": behind_cookie("s=1", "edited"), "/q": Reply("", 404)}
    assert (crawl.run(), crawl.failures) == ({"/p": "changed", "/q": "removed"}, [])
