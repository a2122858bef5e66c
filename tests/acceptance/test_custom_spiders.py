"""What a custom spider gets from the cluster, and what becomes of its mistakes."""

import itertools
import sys

import pytest

from longline.local.processes.child import Child
from tests.support.cluster import clean_environment
from tests.support.monitors import monitored_cluster, of_crawl, workers
from tests.support.shop import CASES, PROJECT, own_fields
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

SPIDER = ("--spider", CASES)


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("custom")) as cluster:
        yield cluster


def send_case(cluster, url, case, *, crawlid=None, arguments=None, **fields):
    attrs = {"case": case, "with": arguments or {}}
    cluster.crawl(url, crawlid=crawlid or case, spiderid="cases", attrs=attrs, **fields)


def results(cluster, crawlid):
    cluster.finished(crawlid)
    return of_crawl(cluster.pages, crawlid), of_crawl(cluster.failures, crawlid)


def gaps(site):
    return [b.time - a.time for a, b in itertools.pairwise(site.fetches())]


class TestWithOneWorker:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def worker(cls, cluster):
        with workers(cluster, 1, *SPIDER) as (worker,):
            yield worker

    def test_items_carry_the_crawls_ids_and_the_spider_hears_of_the_end(
        self, cluster, make_site, worker
    ):
        site = make_site({"/": html("/a", "/b", "/a")}, default="leaf")
        send_case(cluster, site.url(), "follow")

        items, failures = results(cluster, "follow")

        assert (sorted(item["url"] for item in items), failures) == (
            [site.url("/a"), site.url("/b")],
            [],
        )
        ids = {"appid": "tests", "spiderid": "cases", "attrs": {"case": "follow", "with": {}}}
        assert all(ids.items() <= item.items() for item in items)
        wait_for(lambda: "heard that follow is done with 2 items" in worker.log)

    def test_meta_has_the_crawl_fields_at_every_depth_within_the_commands_limits(
        self, cluster, make_site
    ):
        site = make_site({"/": html("/a", "/no"), "/a": html("/b")}, default="leaf")
        given = {"priority": 40, "maxdepth": 1, "deny_regex": ["/no"], "useragent": "Shopper"}
        send_case(cluster, site.url(), "meta", **given)

        items, _ = results(cluster, "meta")

        absent = ("domain_max_pages", "allowed_domains", "allow_regex", "deny_extensions", "cookie")
        expected = dict.fromkeys(absent) | given | {"url": site.url(), "expires": 0}
        expected |= {"appid": "tests", "crawlid": "meta", "spiderid": "cases", "retry_times": 0}
        expected |= {"attrs": {"case": "meta", "with": {}}}
        assert [{key: item["meta"][key] for key in expected} for item in items] == [expected] * 2
        assert sorted(item["meta"]["curdepth"] for item in items) == [0, 1]
        assert [type(ts) for ts in {item["meta"]["ts"] for item in items}] == [float]
        assert [(h.path, h.headers["User-Agent"]) for h in site.fetches()] == [
            ("/", "Shopper"),
            ("/a", "Shopper"),
        ]

    def test_two_post_seeds_to_one_url_both_arrive_intact(self, cluster, make_site):
        site = make_site(default="ok")
        for body in ('{"q": "größe"}', "q=2"):
            post = {"method": "POST", "body": body, "headers": {"X-Shelf": body[0]}}
            send_case(cluster, site.url(), "leaf", dont_filter=False, more=body != "q=2", **post)

        assert len(results(cluster, "leaf")[0]) == 2
        assert sorted(
            (h.method, h.body.decode(), h.headers["X-Shelf"]) for h in site.fetches()
        ) == [
            ("POST", "q=2", "q"),
            ("POST", '{"q": "größe"}', "{"),
        ]

    def test_a_callback_that_raises_keeps_its_earlier_items_and_gets_a_failure(
        self, cluster, make_site
    ):
        site = make_site(default="ok")
        send_case(cluster, site.url(), "raises")

        (item,), (failure,) = results(cluster, "raises")

        assert own_fields(item) == {"before": True}
        assert (failure["url"], failure["reason"], failure["detail"]) == (
            site.url(),
            "callback_error",
            "ZeroDivisionError: no shelves",
        )

    def test_each_output_that_cannot_be_stored_gets_a_failure_and_the_rest_go_on(
        self, cluster, make_site
    ):
        site = make_site(default="ok")
        send_case(cluster, site.url(), "unserialisable")

        (item,), failures = results(cluster, "unserialisable")

        assert (item["appid"], item["fine"]) == ("my own", True)
        failures.sort(key=lambda failure: failure["record_id"])
        assert [(f["url"].removeprefix(site.origin), f["reason"]) for f in failures] == [
            *((path, "unserialisable") for path in ("/lambda", "/lock", "/nobody", "/")),
            ("/", "pipeline_error"),
        ]
        causes = ("<lambda> is not a method", "meta 'guard'", "'spiderid'", "object", "no such")
        for cause, failure in zip(causes, failures, strict=True):
            assert cause in failure["detail"]

    def test_close_spider_stops_the_crawl_and_not_the_worker(self, cluster, make_site, worker):
        site = make_site(default="ok")
        send_case(cluster, site.url(), "closes")

        finished = cluster.finished("closes")

        assert (finished["reason"], finished["purged"], site.paths()) == ("stopped", 1, ["/"])
        send_case(cluster, site.url(), "leaf", crawlid="after")
        assert [item["pid"] for item in results(cluster, "after")[0]] == [worker.pid]

    def test_a_request_handed_to_another_spider_waits_for_it_and_stays_in_its_crawl(
        self, cluster, make_site
    ):
        site = make_site(default="handed")
        send_case(cluster, site.url(), "hand_over", arguments={"to": "link"})

        def lacking():
            return cluster.ask(action="info", crawlid="hand_over")["spiders_without_workers"]

        wait_for(lambda: lacking() == ["link"])
        with workers(cluster, 1):
            (page,), _ = results(cluster, "hand_over")

        assert (page["url"], page["body"], page["depth"]) == (site.url("/handed"), "handed", 1)
        assert lacking() == []


def test_callbacks_arguments_and_subclasses_reach_another_worker(cluster, make_site):
    site, far = make_site(default="ok"), make_site({"/found": "ok", "/tagged": "ok"})
    cluster.ask(action="blacklist-update", domain=far.address)
    with workers(cluster, 1, *SPIDER):
        send_case(cluster, site.url(), "travel", arguments={"to": far.origin})
        cluster.until(lambda: of_crawl(cluster.pages, "travel"))

    with workers(cluster, 1, *SPIDER) as (second,):
        cluster.ask(action="blacklist-remove", domain=far.address)
        items = [own_fields(item) for item in results(cluster, "travel")[0]]

    assert len(items) == 4
    assert {"url": far.url("/found"), "pid": second.pid, "shelf": 7} in items
    assert {"errback": 404, "shelf": 7} in items
    assert {"class": "Tagged", "tag": "('a', 1)"} in items


def test_start_goes_on_in_another_worker_without_repeating_a_request(cluster, make_site):
    site = make_site({"/gate": "shut"}, default="ok")
    spider = (*SPIDER, f"-aorigin={site.origin}", "-acount=6")
    cluster.crawl(crawlid="halfway", spiderid="cases")
    waiting = cluster.ask(action="info", crawlid="halfway")
    assert (waiting["total_pending"], waiting["spiders_without_workers"]) == (1, ["cases"])
    with workers(cluster, 1, *spider):
        cluster.until(lambda: len(of_crawl(cluster.pages, "halfway")) == 3)

    site.pages["/gate"] = "open"
    with workers(cluster, 2, *spider):
        items, failures = results(cluster, "halfway")

    assert (len(items), failures) == (6, [])
    assert sorted(path for path in site.paths() if path != "/gate") == [f"/{n}" for n in range(6)]


def test_an_endless_start_ends_with_its_crawl(cluster, make_site):
    site = make_site(default="ok")
    with workers(cluster, 1, *SPIDER, f"-aorigin={site.origin}", "-acount=-1"):
        cluster.crawl(crawlid="endless", spiderid="cases")
        cluster.until(lambda: len(site.fetches()) > 5)
        cluster.ask(action="stop", crawlid="endless")
        assert cluster.finished("endless", timeout=20)["reason"] == "stopped"

        cluster.crawl(crawlid="capped", spiderid="cases", max_pages=5)
        finished = cluster.finished("capped", timeout=20)

    assert (finished["reason"], finished["pages"]) == ("capped", 5)


@pytest.mark.parametrize(
    "limit",
    [
        ["DOWNLOAD_DELAY=0.25"],
        [
            "AUTOTHROTTLE_ENABLED=1",
            "AUTOTHROTTLE_START_DELAY=0.25",
            "AUTOTHROTTLE_TARGET_CONCURRENCY=0.2",
        ],
    ],
    ids=["delay", "autothrottle"],
)
def test_a_projects_pace_holds_across_two_workers(cluster, make_site, limit):
    site = make_site({"/": Reply(html(*range(8)), delay=0.05)}, default=Reply("ok", delay=0.05))
    with workers(cluster, 2, *SPIDER, *(f"-s{setting}" for setting in limit)):
        send_case(cluster, site.url(), "follow", crawlid=limit[0])
        cluster.finished(limit[0])

    # Each worker pacing itself alone would take half the time.
    assert len(gaps(site)) == 8
    assert sum(gaps(site)) > 8 * 0.25 * 0.85


def test_a_projects_concurrency_holds_across_two_workers(cluster, make_site):
    site = make_site({"/": html(*range(12))}, default=Reply("ok", delay=0.3))
    with workers(cluster, 2, *SPIDER, "-sCONCURRENT_REQUESTS_PER_DOMAIN=3"):
        send_case(cluster, site.url(), "follow", crawlid="three")
        assert cluster.finished("three")["items"] == 12

    assert site.most_at_once == 3


@pytest.mark.parametrize(
    ("order", "paths"), [("priority", "badc"), ("fifo", "abcd"), ("lifo", "dcba")]
)
def test_requests_are_fetched_in_the_queue_order(cluster, make_site, order, paths):
    site = make_site(default="ok")
    with workers(cluster, 1, *SPIDER, QUEUE_ORDER=order, DOMAIN_CONCURRENCY=1, DOWNLOAD_DELAY=0.2):
        send_case(cluster, site.url(), "ranked", crawlid=order)
        cluster.finished(order)

    assert "".join(site.paths()).replace("/", "") == paths


def test_the_addon_makes_scrapy_crawl_a_worker(cluster, make_site, tmp_path):
    site = make_site(default="ok")
    (tmp_path / "with_addon.py").write_text(
        'from shop.settings import *\nADDONS = {"longline.Addon": 0}\n'
    )
    environment = clean_environment(
        **cluster.settings, PYTHONPATH=f"{tmp_path}:{PROJECT}", SCRAPY_SETTINGS_MODULE="with_addon"
    )
    command = [sys.executable, "-m", "scrapy", "crawl", "cases", f"-aorigin={site.origin}"]
    worker = Child([*command, "-acount=2"], env=environment, log=tmp_path / "log", cwd=PROJECT)
    try:
        cluster.crawl(crawlid="addon", spiderid="cases")
        items, _ = results(cluster, "addon")
    finally:
        worker.stop()
        print(log := (tmp_path / "log").read_text())

    assert sorted(item["url"] for item in items) == [site.url("/0"), site.url("/1")]
    assert site.fetches()[0].headers["X-Stamp"] == "shop"
    assert worker.poll() == 0
    assert "ERROR" not in log
