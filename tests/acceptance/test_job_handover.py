"""A job goes on when its worker dies or leaves, and its feeds are whole."""

import json
import signal
import subprocess
import sys
import time

import pytest

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.faults import Held
from tests.support.jobs import PAGES, PROJECT, paths_in_feeds, saved
from tests.support.local import end
from tests.support.monitors import monitored_cluster, of_crawl
from tests.support.site import Reply
from tests.support.waiting import wait_for

ALL = list(range(301))


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    with monitored_cluster(
        kafka_hosts, tmp_path_factory.mktemp("handover"), LEASE_TIMEOUT=3
    ) as cluster:
        yield cluster


@pytest.fixture
def add_worker(cluster, tmp_path):
    spiders = [f"--spider={name}" for name in ("long", "files", "unstorable", "plain", "limited")]
    yield lambda **own: cluster.add_worker(*spiders, cwd=PROJECT, JOBS_OUT=tmp_path, **own)
    for worker in cluster.running("crawler"):
        worker.kill()


def send(cluster, spider, site, tag, spread=False, **arguments):
    arguments |= {"origin": site.origin, "tag": tag}
    cluster.crawl(crawlid=tag, spiderid=spider, args=arguments, spread=spread)


def test_feeds_are_whole_after_a_death_and_a_drain_and_what_was_in_memory_is_a_failure(
    cluster, add_worker, make_site, tmp_path
):
    site, host = make_site(default=Reply("x", delay=0.03)), make_site(default="file")
    held = make_site({**PAGES, "/partial": Reply(delay=60)}, default="x")
    gallery = make_site(default="x")
    cluster.ask(action="domain-update", domain=host.address, hits=1, window=60)
    first = add_worker()
    send(cluster, "unstorable", held, "memory")
    wait_for(lambda: len(held.fetches()) == 6)
    send(cluster, "long", site, "long")
    wait_for(lambda: len(site.fetches()) > 120)
    first.kill()
    second = add_worker()
    send(cluster, "files", gallery, "files", files="10", host=host.origin)
    wait_for(lambda: len(site.fetches()) > 220 and host.fetches())
    second.send_signal(signal.SIGTERM)
    assert wait_for(lambda: second.poll() is not None, 10) and second.poll() == 0
    cluster.ask(action="domain-remove", domain=host.address)
    add_worker()

    assert cluster.finished("long")["items"] == 301
    assert paths_in_feeds(tmp_path / "long") == [ALL, ALL]
    assert (cluster.finished("files")["items"], of_crawl(cluster.failures, "files")) == (1, [])
    assert [len(item["files"]) for item in of_crawl(cluster.pages, "files")] == [10]
    cluster.finished("memory")
    lost = {(f["url"], f["reason"]) for f in of_crawl(cluster.failures, "memory")}
    assert lost == {(held.url("/partial"), "unserialisable")}


def test_a_worker_that_leaves_finishes_what_is_in_memory_and_hands_its_counts_over(
    cluster, add_worker, make_site
):
    endless, moved = make_site(default=Reply("x", delay=0.05)), Held(PAGES["/moved"])
    site, first = make_site({**PAGES, "/moved": moved}, default="x"), add_worker()
    send(cluster, "unstorable", site, "drained")
    wait_for(lambda: "/moved" in site.paths())
    send(cluster, "limited", endless, "limited")
    wait_for(lambda: len(endless.fetches()) >= 10)

    first.send_signal(signal.SIGTERM)
    wait_for(lambda: "finishing_requests_in_memory" in first.log)
    moved.release()
    wait_for(lambda: first.poll() is not None)
    add_worker()

    assert (cluster.finished("drained")["items"], of_crawl(cluster.failures, "drained")) == (4, [])
    finished = cluster.finished("limited")
    assert finished["stats"]["finish_reason"] == "closespider_itemcount"
    assert finished["items"] in (30, 31)  # As in Scrapy, a page that is under way still counts.


def test_a_job_that_is_stopped_without_a_worker_gets_its_feed_from_the_next(
    cluster, add_worker, make_site, tmp_path
):
    site, first = make_site(default=Reply("x", delay=0.1)), add_worker()
    send(cluster, "long", site, "orphan")
    wait_for(lambda: len(site.fetches()) > 10)
    first.stop()
    cluster.ask(action="stop", crawlid="orphan")

    # Under `scrapy crawl`, the crawler that Scrapy has made closes last, with the same feeds.
    command = [sys.executable, "-m", "scrapy", "crawl", "long", "-atag=orphan"]
    environment = clean_environment(**cluster.settings, JOBS_OUT=tmp_path)
    feeds = json.dumps({f"{tmp_path}/orphan/all.json": {"format": "json", "mode": "overwrite"}})
    command += ['-sADDONS={"longline.Addon": 0}', f"-sFEEDS={feeds}"]
    with subprocess.Popen(command, cwd=PROJECT, env=environment) as second:
        try:
            items = cluster.finished("orphan")["items"]
        finally:
            second.terminate()

    assert len(saved(tmp_path / "orphan", "all.json")) == items == len(site.fetches())


def test_jobs_go_to_different_workers_and_one_that_is_spread_to_all(
    cluster, add_worker, make_site, tmp_path
):
    workers, slow = [add_worker(), add_worker()], make_site(default=Reply("x", delay=2))
    for tag in "ab":
        send(cluster, "plain", slow, tag, count="1")
    wait_for(lambda: len(slow.fetches()) == 2)
    assert all('in_flight{spider="plain"} 1.0' in worker.get("/metrics") for worker in workers)

    send(cluster, "long", make_site(default=Reply("x", delay=0.03)), "spread", spread=True)

    assert cluster.finished("spread")["stats"]["item_scraped_count"] == 301
    assert {path.name for path in (tmp_path / "spread").glob("*.csv")} == {
        "items.csv",
        "items-2.csv",
    }
    assert paths_in_feeds(tmp_path / "spread") == [ALL, ALL]


def test_a_job_gets_its_turn_in_a_worker_that_another_has_filled(cluster, add_worker, make_site):
    slow = make_site(default=Reply("x", delay=0.5))
    add_worker(CONCURRENT_REQUESTS=4)
    send(cluster, "plain", slow, "large", count="49")
    wait_for(slow.fetches)

    send(cluster, "files", make_site(default="x"), "small", count="5", files="0")

    assert (cluster.finished("small")["items"], len(slow.fetches()) < 49) == (5, True)
    cluster.ask(action="stop", crawlid="large")
    cluster.finished("large")


def test_a_saved_crawl_that_is_killed_as_its_spider_closes_stores_its_feed(make_site, tmp_path):
    origin = make_site(default="x").origin
    command = [*LONGLINE, "crawl", "--spider", "closed-slowly", f"-aorigin={origin}", "-atag=late"]
    command += ["--rate", "0", "--state", tmp_path / "state", "-o", tmp_path / "items.jsonl"]
    place = {"cwd": PROJECT, "env": clean_environment(JOBS_OUT=tmp_path)}

    with subprocess.Popen(command, **place) as crawl:
        wait_for((tmp_path / "closing").exists, 60)
        time.sleep(0.5)  # Redis hears that the crawl has stopped.
        end(crawl, signal.SIGKILL)
    subprocess.run(command, **place, check=True, timeout=90)

    assert [item["path"] for item in saved(tmp_path / "late", "items.json")] == ["0", "1"]


def test_a_saved_crawl_that_is_killed_twice_has_every_row_and_one_heading(make_site, tmp_path):
    site = make_site(default=Reply("x", delay=0.02))
    command = [*LONGLINE, "crawl", "--spider", "long", f"-aorigin={site.origin}", "-atag=saved"]
    command += ["--rate", "0", "--state", tmp_path / "state", "-o", tmp_path / "items.jsonl"]
    place = {"cwd": PROJECT, "env": clean_environment(JOBS_OUT=tmp_path)}

    for fetches in (110, 220):
        with subprocess.Popen(command, **place) as crawl:
            wait_for(lambda n=fetches: len(site.fetches()) > n, 60)
            end(crawl, signal.SIGKILL)
    subprocess.run(command, **place, check=True, timeout=90)

    assert paths_in_feeds(tmp_path / "saved") == [ALL, ALL]
