"""A broker that is away or says no, and monitors that die."""

import signal
import time
from contextlib import closing, suppress

import psutil
import pytest
from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from longline.local.servers.kafka import KafkaServer
from tests.support.faults import counts, distinct_urls, totals
from tests.support.waiting import wait_for


@pytest.fixture
def admin(kafka_hosts):
    with closing(KafkaAdminClient(bootstrap_servers=kafka_hosts)) as client:
        yield client


def has_stalled(site, seconds=1.5):
    return site.hits and time.monotonic() - site.hits[-1].time > seconds


@pytest.mark.timeout(240)
def test_services_wait_for_a_late_broker_and_hold_little_while_it_is_away(
    make_cluster, redis_url, make_site, tmp_path
):
    broker, site = KafkaServer(tmp_path / "kafka"), make_site(default="x" * 300_000)
    urls = sorted(site.url(f"/{n}") for n in range(600))
    cluster = make_cluster(broker.hosts, redis_url)
    services = [cluster.spawn(role) for role in ("kafka-monitor", "redis-monitor", "crawler")]
    for service in services:
        wait_for(lambda s=service: "waiting_for_server" in s.log and broker.hosts in s.log, 60)
        assert service.get("/livez")
        assert not service.get("/readyz")

    with broker:
        worker = psutil.Process([service.wait_until_ready() for service in services][-1].pid)
        before = worker.memory_info().rss
        cluster.crawl(*urls)
        wait_for(site.fetches)
        broker.kill()
        wait_for(lambda: has_stalled(site), 60)
        assert len(site.fetches()) < 450
        assert worker.memory_info().rss - before < 400e6
        broker.start()

        assert counts(cluster.finished(timeout=90)) == totals(seeds=600, pages=600)
        assert distinct_urls(cluster.pages) == urls
        assert [service.poll() for service in services] == [None] * 3
        cluster.close()


def test_killing_one_of_each_monitor_loses_and_repeats_no_command(cluster, make_site):
    site = make_site(default="fine")
    urls = sorted(site.url(f"/{n}") for n in range(100))
    doomed = cluster.start(LEASE_TIMEOUT=2).services[:2]
    cluster.ask(crawlid="unwanted", spiderid="nobody", urls=urls)
    for spare in [cluster.spawn(service.role) for service in doomed]:
        spare.wait_until_ready()

    cluster.send(*({"crawlid": "c", "url": url, "more": True} for url in urls[:50]))
    # Frozen in its blocking read, a Redis monitor is handed a job that it will never answer.
    doomed[1].send_signal(signal.SIGSTOP)
    cluster.send({"action": "stop", "crawlid": "unwanted", "uuid": "stop"})
    cluster.until(lambda: cluster.pages)
    cluster.send(*({"crawlid": "c", "url": url, "more": url != urls[-1]} for url in urls[50:]))
    for service in doomed:
        service.kill()

    assert counts(cluster.finished()) == totals(seeds=100, pages=100)
    assert sorted(map(site.url, site.paths())) == urls
    replies = cluster.until(lambda: cluster.replies_with(uuid="stop"))
    assert {reply["total_purged"] for reply in replies} == {100}


def test_a_recreated_command_topic_is_read_from_its_start(cluster, make_site, admin):
    site, topic = make_site(default="fine"), f"{cluster.prefix}.incoming"
    cluster.start().send(*({"crawlid": "old", "url": site.url(f"/{n}")} for n in range(3)))
    cluster.until(lambda: len(cluster.pages) == 3)  # Its offsets are not committed yet.
    monitor = cluster.running("kafka-monitor")[0]

    monitor.send_signal(signal.SIGSTOP)
    admin.delete_topics([topic])
    wait_for(lambda: topic not in admin.list_topics())
    with suppress(TopicAlreadyExistsError):  # A client that asks for a topic can create it too.
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    cluster.send(*({"crawlid": "new", "url": site.url(f"/{n}")} for n in range(5)))
    monitor.send_signal(signal.SIGCONT)

    assert counts(cluster.finished("new")) == totals(seeds=5, pages=5)
    admin.delete_topics([topic])
    wait_for(lambda: "topic_recreated" in monitor.log.partition("topic_recreated")[2])
    wait_for(lambda: topic in admin.list_topics())


def test_what_the_broker_refuses_is_reported_and_stalls_nothing(cluster, make_site, admin):
    def create(name, **configs):
        options = {"num_partitions": 1, "replication_factor": 1, "configs": configs}
        admin.create_topics({f"{cluster.prefix}.{name}": options})

    create("parts", **{"max.message.bytes": "1000"})  # Too small to be of use.
    create("crawled_a_b")  # Kafka takes `.` and `_` in a topic's name for the same.
    site = make_site({"/heavy": "x" * 300_000}, default="fine")
    cluster.start(KAFKA_APPID_TOPICS=True, KAFKA_PRODUCER_MAX_REQUEST_SIZE=200_000)
    worker = cluster.running("crawler")[0]

    cluster.crawl(site.url("/heavy"), crawlid="heavy")
    cluster.crawl(site.url(), crawlid="barred", appid="a.b")

    assert counts(cluster.finished("heavy")) == totals(failed=1)
    assert counts(cluster.finished("barred")) == totals(pages=1)
    assert [(f["crawlid"], f["reason"]) for f in cluster.failures] == [("heavy", "too_large")]
    assert [page["crawlid"] for page in cluster.pages] == ["barred"]
    assert f"{cluster.prefix}.crawled_a.b" in worker.log
    assert "longline_records_refused_total 2.0" in worker.get("/metrics")
