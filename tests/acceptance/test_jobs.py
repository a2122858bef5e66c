"""A job behaves as `scrapy crawl` does, under `longline crawl` and on a cluster."""

import hashlib
import itertools
import json
import shutil
import subprocess
import time
from contextlib import ExitStack, closing

import pytest

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.faults import leftover_keys
from tests.support.jobs import PAGES, PROJECT, outcome, saved, under_scrapy
from tests.support.local import run_crawl
from tests.support.monitors import monitored_cluster, of_crawl
from tests.support.site import Reply, Site
from tests.support.waiting import wait_for

COMPARED = {
    "phases": ("finished", 4),
    "unstorable": ("finished", 4),
    "repeating": ("finished", 4),
    "chain": ("closespider_itemcount", 3),
    "closed": ("banned", 2),
    "slotted": ("finished", 4),
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory, out):
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("jobs")) as cluster:
        cluster.worker = cluster.add_worker("--all-spiders", cwd=PROJECT, JOBS_OUT=out)
        yield cluster


@pytest.fixture(scope="module")
def sites(out):
    """One for each of the compared spiders, which plain Scrapy has crawled."""
    with ExitStack() as stack:
        sites = {n: stack.enter_context(closing(Site(dict(PAGES), default="x"))) for n in COMPARED}
        under_scrapy(
            out, *((n, {"origin": s.origin, "tag": f"plain-{n}"}) for n, s in sites.items())
        )
        yield sites


def send(cluster, spider, site, tag, appid="tests", **arguments):
    arguments |= {"origin": site.origin, "tag": tag}
    cluster.crawl(appid=appid, crawlid=tag, spiderid=spider, args=arguments)


def reasons(cluster, crawlid):
    return {(f["url"], f["reason"]) for f in of_crawl(cluster.failures, crawlid)}


@pytest.mark.parametrize("spider", COMPARED)
@pytest.mark.parametrize("way", ["cluster", "crawl"])
def test_items_feeds_signals_and_the_reason_are_scrapys(cluster, sites, out, tmp_path, way, spider):
    site, tag, expected = sites[spider], f"{way}-{spider}", outcome(out / f"plain-{spider}")
    assert (expected["reason"], len(expected["feed"])) == COMPARED[spider]
    site.hits.clear()

    if way == "cluster":
        send(cluster, spider, site, tag)
        finished = cluster.finished(tag)
        items, failures = of_crawl(cluster.pages, tag), of_crawl(cluster.failures, tag)
        assert finished["reason"] == ("done" if expected["reason"] == "finished" else "stopped")
        assert finished["stats"]["finish_reason"] == expected["reason"]
        assert finished["stats"]["item_scraped_count"] == finished["items"]
    else:
        given = ("--spider", spider, f"-aorigin={site.origin}", f"-atag={tag}")
        project = {"SCRAPY_SETTINGS_MODULE": "jobs_project.settings", "PYTHONPATH": PROJECT}
        result = run_crawl(tmp_path, *given, environment=project | {"JOBS_OUT": out})
        items, failures = result.pages, result.failures
        assert result.status == 0

    assert outcome(out / tag) == expected
    assert sorted(item["path"] for item in items) == expected["feed"]
    lost = [(failure["url"], failure["reason"]) for failure in failures]
    assert lost == [(site.url("/2"), "stopped")] * (spider == "closed")
    if spider == "slotted":
        assert min(b.time - a.time for a, b in itertools.pairwise(site.fetches())) > 0.4


def test_jobs_at_once_and_one_sent_again_each_have_their_own_counts_and_feeds(
    cluster, make_site, out
):
    site, tags = make_site(default="x"), ["one", "two", "three"]
    for tag in tags:
        send(cluster, "plain", site, tag, count="20")
    for tag in tags:
        assert cluster.finished(tag)["items"] == len(saved(out / tag, "items.json")) == 20
        assert len(saved(out / tag, "rows.json")) == 20

    send(cluster, "plain", site, "one", count="20")

    assert (cluster.finished("one", count=2)["items"], len(site.fetches())) == (20, 80)


def test_a_job_that_never_forgets_fetches_nothing_twice(cluster, make_site):
    site = make_site(default="x")
    for count in (1, 2):
        given = {"origin": site.origin, "tag": "never", "count": str(count)}
        cluster.crawl(crawlid="never", spiderid="plain", args=given, dedupe_timeout=0)
        cluster.finished("never", count=count)

    assert site.paths() == ["/0", "/1"]


@pytest.mark.parametrize("kind", ["job", "resident"])
def test_what_one_crawl_fetched_or_failed_to_never_answers_for_another(
    cluster, make_site, out, kind
):
    host = make_site(default=Reply(status=404))
    site, fields = make_site(default=host.origin), {"args": {"tag": kind}} if kind == "job" else {}

    def statuses_of_files(appid):
        cluster.crawl(site.url(f"/{kind}"), appid=appid, crawlid=appid, spiderid="files", **fields)
        cluster.finished(appid)
        (item,) = of_crawl(cluster.pages, appid)
        return [file["status"] for file in item["files"]]

    assert statuses_of_files(f"{kind}-a") == []
    assert reasons(cluster, f"{kind}-a") == {(host.url(f"/{kind}-0.bin"), "http_status")}
    host.default = "file"
    assert statuses_of_files(f"{kind}-b") == ["downloaded"]
    shutil.rmtree(out / "store")
    assert statuses_of_files(f"{kind}-c") == ["downloaded"]
    assert len(list((out / "store").rglob("*.bin"))) == 1
    assert cluster.worker.log.count("spider_needs_a_job") == (kind == "resident")


def test_a_file_that_is_fetched_and_cannot_be_stored_is_a_failure(cluster, make_site, out):
    host = make_site(default="file")
    name = hashlib.sha1(host.url("/0-0.bin").encode()).hexdigest()
    (out / "store" / "full" / f"{name}.bin").mkdir(parents=True)

    send(cluster, "files", site := make_site(default="x"), "unstored", host=host.origin)

    assert cluster.finished("unstored")["failed"] == 1
    assert reasons(cluster, "unstored") == {(site.url("/0"), "pipeline_error")}


def test_files_hold_back_pages_and_obey_pause_and_stop(cluster, make_site):
    host, site = make_site(default="file"), make_site(default=Reply("x", delay=0.1))
    cluster.ask(action="domain-update", domain=host.address, hits=5, window=1)
    cluster.ask(action="domain-update", domain=site.address, concurrency=1)
    send(cluster, "files", site, "behind", count="30", files="10", host=host.origin)
    wait_for(lambda: len(host.fetches()) >= 12)
    assert len(site.fetches()) < 10

    cluster.ask(action="pause", crawlid="behind")
    time.sleep(0.5)
    fetched = len(host.fetches())
    time.sleep(1)
    cluster.ask(action="stop", crawlid="behind")
    finished = cluster.finished("behind")

    assert (len(host.fetches()), finished["stats"]["finish_reason"]) == (fetched, "stopped")
    assert (
        finished["skipped"] == len(reasons(cluster, "behind")) == 10 * finished["pages"] - fetched
    )


def test_a_fetch_that_waits_for_a_banned_domain_ends_with_its_crawl(cluster, make_site):
    host, site = make_site(default="x"), make_site(default="x")
    cluster.ask(action="blacklist-update", domain=host.address)
    send(cluster, "awaiting", site, "ban", host=host.origin)
    wait_for(site.fetches)

    cluster.ask(action="stop", crawlid="ban")
    cluster.finished("ban")
    cluster.ask(action="blacklist-remove", domain=host.address)

    assert (host.url(), "stopped") in reasons(cluster, "ban")
    assert host.hits == []


@pytest.mark.parametrize(
    ("spider", "arguments", "words"),
    [("demanding", {}, "needed"), ("plain", {"parse": "x"}, "part of the spider's code")],
)
def test_a_job_that_cannot_open_says_why(cluster, make_site, spider, arguments, words):
    send(cluster, spider, make_site(), f"bad-{spider}", **arguments)

    finished = cluster.finished(f"bad-{spider}")

    (failure,) = of_crawl(cluster.failures, f"bad-{spider}")
    assert (finished["reason"], finished["failed"], failure["reason"]) == (
        "stopped",
        1,
        "job_error",
    )
    assert words in failure["detail"]


def test_a_feed_stays_in_its_folder_and_one_that_cannot_be_written_is_a_failure(
    cluster, make_site, out
):
    site = make_site(default="x")
    (out / "blocked" / "items.json").mkdir(parents=True)
    send(cluster, "plain", site, "blocked")
    cluster.crawl(site.url(), crawlid="up", spiderid="files", args={"tag": "../up", "files": "0"})

    assert cluster.finished("blocked")["failed"] == 1
    assert reasons(cluster, "blocked") == {("", "feed_error")}
    cluster.finished("up")
    assert len(saved(out / "_._up", "items.json")) == 1


def test_the_built_in_spiders_run_beside_a_projects_without_its_components(cluster, make_site, out):
    site, before = make_site(default="x"), set(out.iterdir())
    cluster.crawl(site.url(), crawlid="link")

    assert (cluster.finished("link")["pages"], set(out.iterdir())) == (1, before)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/"]


def test_feed_lists_the_spiders_and_starts_a_job_with_arguments(cluster, make_site):
    def feed(*arguments):
        environment = clean_environment(**cluster.settings)
        return subprocess.check_output([*LONGLINE, "feed", *arguments], env=environment)

    given = [f"-aorigin={make_site(default='x').origin}", "-atag=fed", "-acount=2"]
    said = feed("--appid=shop", "--crawlid=fed", "--spider=plain", *given, "--wait")

    assert json.loads(said)["stats"]["item_scraped_count"] == 2
    assert {b"link", b"plain", b"wandering"} < set(feed("--spiders").split())


def test_what_hangs_or_raises_as_a_job_closes_is_a_failure_and_its_feed_is_stored(
    cluster, make_site, out
):
    send(cluster, "unclosable", make_site(default="x"), "unclosable")

    assert cluster.finished("unclosable")["failed"] == 2
    assert reasons(cluster, "unclosable") == {("", "pipeline_error"), ("", "callback_error")}
    assert len(saved(out / "unclosable", "items.json")) == 3


def test_jobs_that_have_ended_leave_no_queue_seat_or_journal(cluster, make_site):
    send(cluster, "repeating", make_site(default="x"), "last")
    cluster.finished("last")

    own = ("%40", "seats:", "journal:", "vacancies:", "spread:")
    wait_for(lambda: not [k for k in leftover_keys(cluster.redis) if any(w in k for w in own)], 5)
