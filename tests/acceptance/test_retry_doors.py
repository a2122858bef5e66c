"""A site's outage as the client, the subcommands and REST show it, and their ways to retry."""

import json
import re
import secrets

import pytest

from longline import Client, LonglineError
from tests.support.cluster import APP
from tests.support.commands import longline
from tests.support.outage import (
    ALL_DOWN,
    LOST,
    PARTLY_DOWN,
    WHOLE,
    guide_commands,
    outcomes,
    recover,
)
from tests.support.rest import cluster_with_rest
from tests.support.waiting import wait_for

HASTY = {"maxdepth": 2, "patience": 0}


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    with cluster_with_rest(kafka_hosts, tmp_path_factory.mktemp("retry")) as cluster:
        yield cluster


@pytest.fixture
def client(shared):
    with Client(APP, settings=shared.settings) as client:
        yield client


@pytest.fixture
def run(shared):
    return lambda *arguments: longline(*arguments, settings=shared.settings)


def latest(pages):
    ordered = sorted(pages, key=lambda page: page["timestamp"])
    return {page["requested_url"]: page for page in ordered}.values()


def test_the_guide_leads_from_a_result_with_holes_to_a_whole_one(shared, run, make_site):
    site = make_site(PARTLY_DOWN)
    status, retry, dump = guide_commands("With a cluster", site)
    shared.crawl(site.url(), appid="shop", crawlid="c1", **HASTY)
    shared.finished("c1")
    assert re.search(r"finished +6 +1 +0 +3 +0 +0 +2xx: 3, 4xx: 1, 5xx: 2", run(*status).stdout)
    recover(site)

    ended = run(*retry)

    assert ended.stdout == "Queued 3 URLs again.\nFinished, with 0 URLs still retryable.\n"
    assert (ended.returncode, sorted(site.paths())) == (0, LOST)
    assert outcomes(site, latest(run(*dump).records)) == WHOLE
    assert run(*retry).stdout.startswith("Nothing to retry.")


def test_a_crawl_can_be_waited_for_and_read_again_after_a_retry(client, make_site):
    site = make_site(PARTLY_DOWN)
    crawl = client.crawl(site.url(), **HASTY)
    assert (len(list(crawl)), crawl.wait().retryable) == (6, 3)
    recover(site)

    retried = crawl.retry(patience=60)

    assert (retried.queued, retried.forgotten, crawl.wait(30).retryable) == (3, 0, 0)
    assert sorted(page.url for page in retried.crawls[0]) == list(map(site.url, LOST))
    assert outcomes(site, latest(crawl.items())) == WHOLE
    assert (crawl.retry().queued, crawl.wait(30).pages) == (0, 10)


def test_waiting_commands_fail_until_the_crawl_has_a_good_page(run, make_site):
    site, crawlid = make_site(ALL_DOWN), secrets.token_hex(4)
    ids = {"appid": APP, "crawlid": crawlid}

    fed = run("feed", json.dumps({"url": site.url()} | ids | HASTY), "--wait")

    assert fed.error.startswith(f"The crawl {crawlid} got no good page (5xx: 1, ")
    assert run("retry", crawlid, "--appid", APP, "--wait").error.startswith("The crawl")
    recover(site)
    fed = run("feed", json.dumps({"action": "retry", "uuid": "again"} | ids), "--wait")
    assert [(r["action"], r.get("retryable")) for r in fed.records] == [
        ("retry", None),
        ("finished", 0),
    ]


def test_forgotten_urls_and_unknown_crawls_never_pass_for_success(client, run, make_site):
    crawl = client.crawl(make_site(PARTLY_DOWN).url(), **HASTY)
    crawl.wait(60)
    crawl.stop()
    action = {"action": "retry", "uuid": "lost", "appid": APP, "crawlid": crawl.crawlid}

    retried = crawl.retry()

    assert (retried.queued, retried.forgotten, retried.crawls) == (0, 3, [])
    for command in (("retry", crawl.crawlid, "--appid", APP), ("feed", json.dumps(action))):
        assert run(*command, "--wait").error.startswith("3 retryable URLs can no longer be retried")
    assert "has no crawl unknown" in run("retry", "unknown").error
    with pytest.raises(LonglineError, match="has no crawl"):
        client.retry("unknown")


def test_status_names_an_awaited_site(client, run, make_site):
    site = make_site(ALL_DOWN)
    crawl = client.crawl(site.url(), patience=600)

    def awaited():
        return run("status", crawl.crawlid, "--json").records[0]["crawls"][0]["awaited"]

    (first,) = wait_for(awaited)

    assert (first["origin"], first["why"]) == (site.origin, "it answers 502")
    line = f"{crawl.crawlid}: waiting up to 10 min more for {site.origin} (it answers 502)"
    assert line in run("status").stdout
    assert run("status", "--why").stdout.count(line) == 1
    crawl.stop()


def test_rest_retries_an_archived_crawl(shared, make_site):
    site, ids = make_site(PARTLY_DOWN), {"appid": APP, "crawlid": "archived"}
    shared.crawl(site.url(), crawlid="archived", dedupe_timeout=0.01, **HASTY)
    shared.finished("archived")
    (archive,) = wait_for(lambda: shared.redis.keys("*:archive"))
    wait_for(lambda: any(b" archived " in name for name in shared.redis.zrange(archive, 0, -1)))
    (listed,) = shared.rest.get("/crawl", **ids).data["crawls"]
    assert (listed["retryable"], listed["statuses"]["5xx"]) == (3, 2)
    recover(site)

    reply = shared.rest.post("/crawl/retry", ids | {"patience": 60}).data

    assert (reply["total_retried"], reply["total_forgotten"]) == (3, 0)
    assert shared.finished("archived", count=2)["retryable"] == 0
    assert outcomes(site, latest(p for p in shared.pages if p["crawlid"] == "archived")) == WHOLE
    assert shared.rest.post("/crawl/retry", ids | {"crawlid": "unknown"}).status == 404


def test_a_cluster_without_kafka_is_retried_too(make_cluster, redis_url, make_site):
    site, cluster = make_site(PARTLY_DOWN), make_cluster("", redis_url)
    cluster.spawn("redis-monitor")
    cluster.add_worker()
    with Client(APP, settings=cluster.settings) as client:
        client.crawl(site.url(), crawlid="c", **HASTY).wait(60)
        recover(site)

        (again,) = client.retry("c").crawls

        assert (again.wait(30).retryable, sorted(site.paths())) == (0, LOST)
