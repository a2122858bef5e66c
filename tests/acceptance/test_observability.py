"""Each service's metrics, liveness and readiness."""

import os
import signal
import threading

from prometheus_client.parser import text_string_to_metric_families

from longline.local.servers.kafka import KafkaServer
from longline.local.servers.redis import RedisServer
from tests.support.cluster import APP
from tests.support.rest import Rest
from tests.support.site import Reply, html
from tests.support.waiting import wait_for


def metrics(service):
    """Longline's own samples, by their name and their labels' values."""
    families = text_string_to_metric_families(service.get("/metrics"))
    return {
        (sample.name.removeprefix("longline_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if sample.name.startswith("longline_")
    }


def wait_for_metrics(service, wanted):
    try:
        wait_for(lambda: wanted.items() <= metrics(service).items())
    except AssertionError:
        found = metrics(service)
        assert {name: found.get(name) for name in wanted} == wanted


def test_metrics_count_a_crawl_and_hold_nothing_that_a_user_or_a_site_chose(cluster, make_site):
    release = threading.Event()
    site = make_site(
        {
            "/robots.txt": Reply("User-agent: *\nDisallow: /private"),
            "/": html("/slow", "/gone", "/private"),
            "/slow": Reply("slow", delay=0.3),
            "/held": lambda hit: release.wait(60) and "held",
        }
    )
    rest = Rest(cluster)
    intake, monitor, worker = cluster.start().services[1:]

    cluster.send(b"rubbish")
    cluster.crawl(site.url(), site.url("/held"), crawlid="own-id", maxdepth=1)
    wait_for_metrics(worker, {("pages_total", "link"): 3, ("in_flight", "link"): 1})
    release.set()
    cluster.finished("own-id")
    cluster.ask(action="info")

    wait_for_metrics(
        worker,
        {
            ("pages_total", "link"): 4,
            ("items_total", "link"): 4,
            ("responses_total", "link", "404"): 1,
            ("failures_total", "robots"): 1,
            ("in_flight", "link"): 0,
            ("download_seconds_count",): 4,
        },
    )
    assert metrics(worker)["download_seconds_bucket", "0.25"] < 4
    wait_for_metrics(
        intake,
        {
            ("commands_total", "ScraperHandler"): 1,
            ("commands_total", "ActionHandler"): 1,
            ("commands_rejected_total",): 1,
            ("kafka_lag", "incoming"): 0,
        },
    )
    wait_for_metrics(monitor, {("jobs_total", "InfoMonitor"): 1, ("backlog", "link"): 0})
    for service in (intake, monitor, worker, rest.ready().service):
        text = service.get("/metrics")
        assert "# TYPE" in text
        assert [word for word in (APP, "own-id", site.address) if word in text] == []


def test_a_throttled_backlog_is_not_ready_and_spider_labels_are_bounded(cluster, make_site):
    slow, *others = [make_site(default="page") for _ in range(3)]
    _, monitor, worker = cluster.start().services
    cluster.ask(action="domain-update", domain=slow.address, hits=1, window=600)

    cluster.crawl(*(slow.url(f"/{n}") for n in range(10)))
    wait_for_metrics(monitor, {("backlog", "link"): 9, ("requests_ready", "link"): 0})
    cluster.until(lambda: cluster.pages)
    worker.stop()
    cluster.crawl(*(site.url(path) for site in others for path in ("/a", "/b")))
    wait_for_metrics(monitor, {("backlog", "link"): 13, ("requests_ready", "link"): 2})

    cluster.send(*({"crawlid": "c", "url": slow.url(), "spiderid": f'"{n}\n'} for n in range(200)))
    cluster.ask(action="info")
    assert 50 <= sum(name[0] == "backlog" for name in metrics(monitor)) <= 51


def test_kafka_lag_grows_while_commands_cannot_be_applied(kafka_hosts, make_cluster, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        cluster = make_cluster(kafka_hosts, redis.url).start(workers=0)
        intake, command = cluster.services[0], {"crawlid": "c", "spiderid": "idle"}
        cluster.ask(action="info")

        redis.stop()
        cluster.send(command)
        wait_for_metrics(intake, {("kafka_lag", "incoming"): 1})
        cluster.send(*[command] * 9)
        wait_for_metrics(intake, {("kafka_lag", "incoming"): 10})
        redis.start()
        wait_for_metrics(intake, {("kafka_lag", "incoming"): 0})


def test_every_service_is_alive_but_not_ready_while_a_server_is_down(make_cluster, tmp_path):
    redis, kafka = RedisServer(tmp_path / "redis"), KafkaServer(tmp_path / "kafka")
    cluster = make_cluster(kafka.hosts, redis.url)
    rest = Rest(cluster, WAIT_FOR_RESPONSE_TIME=1, KAFKA_FEED_TIMEOUT=3)
    for role in ("kafka-monitor", "redis-monitor", "crawler"):
        cluster.spawn(role)

    def expect(health, *, ready):
        def wrong():
            return [s.role for s in cluster.services if bool(s.get("/readyz")) != ready]

        wait_for(lambda: all(s.get("/livez") and s.get("/metrics") for s in cluster.services))
        wait_for(lambda: rest.get("/").body["node_health"] == health, what=health)
        try:
            wait_for(lambda: not wrong())
        except AssertionError:
            assert wrong() == []

    def feed(uuid):
        return rest.post("/feed", {"appid": APP, "action": "info", "uuid": uuid})

    rest.listening()
    expect("RED", ready=False)
    assert [feed("early").status, rest.post("/poll", {"poll_id": "early"}).status] == [500, 500]
    with redis, kafka:
        expect("GREEN", ready=True)

        redis.stop()
        expect("YELLOW", ready=False)
        assert feed("late").data == {"poll_id": "late"}
        assert rest.get("/crawls").body["error"] == {"message": "Redis cannot be reached."}
        redis.start()
        expect("GREEN", ready=True)
        assert rest.collect("late")["appid"] == APP

        os.kill(kafka.pid, signal.SIGSTOP)
        assert "may still arrive" in feed("unconfirmed").cause
        kafka.kill()
        expect("YELLOW", ready=False)
        assert feed("lost").body["error"]["message"] == "Kafka cannot be reached."
        kafka.start()
        expect("GREEN", ready=True)
        cluster.send({"action": "info", "uuid": "again"})
        assert rest.collect("again")["appid"] == APP
        wait_for(lambda: feed("fed").status == 200)
        assert rest.post("/poll", {"poll_id": "lost"}).status == 404
