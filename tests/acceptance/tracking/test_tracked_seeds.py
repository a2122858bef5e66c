"""A tracked crawl's known pages follow its seeds as those are replaced, dropped or redirected."""

import pytest

from tests.support.site import Reply, html, redirect
from tests.support.tracking import all_new, chain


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
