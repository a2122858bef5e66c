"""Tracked runs under a page cap remove nothing for it, and get round to every page."""

import pytest

from tests.support.site import Reply, Site, html
from tests.support.tracking import all_new, chain


def test_a_cap_removes_nothing_and_a_later_run_gets_what_it_cut_off(track):
    paths = [f"/{n}" for n in range(20)]
    crawl, _ = track({"/": html(*paths), **{path: path for path in paths}})
    first = crawl.run(max_pages=5)
    assert (len(first), crawl.event["reason"]) == (5, "capped")
    assert (crawl.run(max_pages=5), crawl.same) == ({}, 5)
    assert crawl.run() == all_new(*{"/", *paths} - first.keys())
    asked = []
    for _ in range(4):
        assert (crawl.run(max_pages=6), crawl.same, crawl.event["unchecked"]) == ({}, 6, 15)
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


def test_a_run_whose_seed_fills_its_cap_is_not_called_done(track):
    crawl, _ = track(chain("/", "/a"))
    crawl.run()
    assert (crawl.run(max_pages=1), crawl.same, crawl.event["reason"]) == ({}, 1, "capped")


def test_capped_runs_remove_pages_that_set_cookies_and_pages_that_do_not(track):
    doors, others = ["/a", "/b", "/c"], [f"/{n}" for n in range(9)]
    crawl, pages = track({"/": html(*doors, *others), **dict.fromkeys(others, "page")})
    pages |= {path: Reply("door", headers={"Set-Cookie": f"{path[1]}=1"}) for path in doors}
    crawl.run()
    gone = [*doors, "/0"]
    for path in gone:
        del pages[path]
    changes = [item for _ in range(12) for item in crawl.run(max_pages=2).items()]
    assert sorted(changes) == sorted((path, "removed") for path in gone)
