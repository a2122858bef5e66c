"""A tracked crawl asks conditionally, and publishes what has changed and nothing else."""

import itertools
import threading
import time
from email.utils import formatdate

import pytest

from tests.support.site import Reply, Site, html, redirect
from tests.support.tracking import all_new, chain
from tests.support.waiting import wait_for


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
    assert (crawl.same, crawl.event["unchecked"]) == (1, 3)
    assert crawl.ask("info")["last_run"]["unchecked"] == 3
    pages |= healthy | {"/d": "new"}
    assert (crawl.run(), crawl.same, crawl.event.get("unchecked")) == ({}, 5, None)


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


@pytest.mark.parametrize("broken", ["/a", "/b"])
def test_a_page_that_breaks_between_two_quick_runs_is_not_taken_for_an_outage(track, broken):
    crawl, pages = track(chain("/", "/a", "/b"), patience=20)
    crawl.run()
    pages[broken] = Reply("", 500)
    assert (crawl.run(), crawl.reasons) == ({}, {broken: "http_status"})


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


@pytest.mark.parametrize("answer", [Reply("", 500), redirect("/c", 302)])
def test_pages_that_were_good_a_run_ago_do_not_make_a_healthy_site_seem_down(track, answer):
    crawl, pages = track(chain("/", "/a", "/b", "/c", "/d", "/e"))
    crawl.run()
    pages |= {"/a": answer, "/b": answer, "/d": Reply("", 500)}
    del pages["/e"]
    assert (crawl.run(), crawl.reasons["/d"]) == ({"/e": "removed"}, "http_status")
