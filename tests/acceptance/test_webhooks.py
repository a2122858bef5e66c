"""Being told by POST that a crawl has finished, through whole services."""

import base64
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from longline import Client, Rejected
from longline.local.processes.child import Child
from tests.support.cluster import APP, clean_environment
from tests.support.monitors import monitored_cluster
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
RECEIVER = Path(__file__).parents[2] / "examples" / "webhook_receiver.py"


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    settings = {"WEBHOOK_SECRET": SECRET, "LOG_LEVEL": "DEBUG", "LEASE_TIMEOUT": 3}
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("webhooks"), **settings) as cluster:
        cluster.add_worker(RETRY_TIMES=0)
        yield cluster


def told(receiver, count=1):
    wait_for(lambda: len(receiver.hits) >= count, 60)
    return [Webhook(SECRET).verify(hit.body, hit.headers) for hit in receiver.hits]


def test_a_webhook_gets_the_published_message_and_its_url_is_shown_nowhere(shared, make_site):
    site, answers = make_site(default="page"), [Reply(status=204), Reply(status=500)]
    receiver = make_site(default=lambda hit: answers.pop())
    webhook = receiver.url("/hushpath?k=hushquery").replace("://", "://hushuser:hush%40word@")

    shared.crawl(site.url(), crawlid="told", webhook=webhook)
    bad = shared.ask(crawlid="bad", url=site.url(), webhook=webhook.replace("http", "ftp"))

    assert told(receiver, 2) == [shared.finished("told")] * 2
    first, second = receiver.hits
    assert (first.method, first.path) == ("POST", "/hushpath?k=hushquery")
    assert first.headers["Content-Type"] == "application/json"
    assert base64.b64decode(first.headers["Authorization"][6:]) == b"hushuser:hush@word"
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert bad["error"].startswith("webhook: must be a valid URL")
    (monitor,) = shared.running("redis-monitor")
    wait_for(lambda: 'longline_webhooks_total{outcome="delivered"}' in monitor.get("/metrics"))
    shared.ask(action="info", crawlid="told")
    shared.ask(stats="all")
    stored = shared.redis.keys("*:crawl:*") + shared.redis.keys("*:command:*")
    logs = [service.log for service in shared.services]
    shown = repr([shared.pages, shared.replies, logs, list(map(shared.redis.get, stored))])
    assert "webhook_failed" in shown
    assert "hush" not in shown
    assert not re.search(re.escape(receiver.address) + r"\b", shown)


def test_every_kind_of_ending_is_told(shared, make_site):
    site = make_site({"/": html("/a", "/b")}, default="page")
    receivers = {name: make_site(default="") for name in ("capped", "stopped", "expired", "again")}
    hooks = {name: {"crawlid": name, "webhook": own.url()} for name, own in receivers.items()}

    shared.crawl(site.url(), maxdepth=1, max_pages=1, **hooks["capped"])
    shared.crawl(site.url(), spiderid="absent", **hooks["stopped"])
    shared.crawl(site.url(), spiderid="absent", expires=int(time.time()), **hooks["expired"])
    shared.ask(action="stop", crawlid="stopped")
    flaky = make_site(default=Reply(status=500))
    shared.crawl(flaky.url(), patience=0, **hooks["again"])
    assert told(receivers["again"])[0]["retryable"] == 1
    flaky.default = "page"
    shared.ask(action="retry", crawlid="again")

    for name in ("capped", "stopped", "expired"):
        assert told(receivers[name])[0] == shared.finished(name, reason=name)
    assert told(receivers["again"], 2)[1] == shared.finished("again", count=2)
    assert len({hit.headers["webhook-id"] for hit in receivers["again"].hits}) == 2


def test_the_example_receiver_prints_a_crawl_that_the_client_started(shared, make_site, tmp_path):
    log, environment = tmp_path / "receiver.log", clean_environment(WEBHOOK_SECRET=SECRET)
    with (
        Child([sys.executable, RECEIVER, "0"], env=environment, log=log),
        Client(APP, settings=shared.settings) as client,
    ):
        wait_for(lambda: log.exists() and log.read_text().endswith("/\n"))
        webhook = log.read_text().split()[-1]
        client.crawl(make_site(default="page").url(), crawlid="example", webhook=webhook)

        wait_for(lambda: "example done 1\n" in log.read_text())


def test_the_client_hears_that_its_cap_came_too_late(shared, make_site):
    urls = [make_site().url(f"/{n}") for n in range(3)]
    with Client(APP, settings=shared.settings) as client:
        client.crawl(urls, crawlid="taken", spiderid="absent")

        with pytest.raises(Rejected, match="max_pages: a crawl with these ids is under way"):
            client.crawl(urls, crawlid="taken", spiderid="absent", max_pages=1)
        assert client.info("taken").total_pending == 3


def test_retries_outlive_a_killed_monitor(shared, make_site):
    receiver = make_site(default=Reply(status=503))
    shared.send({"crawlid": "killed", "urls": [], "webhook": receiver.url()})
    (monitor,) = shared.running("redis-monitor")
    wait_for(lambda: shared.redis.keys("*:deliveries:again"))

    monitor.send_signal(signal.SIGKILL)
    monitor.wait()
    receiver.default = ""
    successor = shared.spawn("redis-monitor")

    wait_for(lambda: "webhook_delivered" in successor.log, 60)
    assert told(receiver, 2)[-1] == shared.finished("killed")
    assert len({hit.headers["webhook-id"] for hit in receiver.hits}) == 1
