"""The keys and types of each message that Scrapy Cluster's users rely on, and the examples."""

import base64
import json
import re
import socket
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

import pytest
from kafka import KafkaConsumer

from tests.support.cluster import clean_environment
from tests.support.monitors import monitored_cluster, of_crawl, workers
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
WINDOWS = ("900", "3600", "21600", "43200", "86400", "604800", "lifetime")
REPLY = {"appid": str, "server_time": int}
ANSWER = REPLY | {"uuid": str}
CRAWL = {"spiderid": str, "crawlid": str}


@pytest.fixture(scope="module")
def cluster(kafka_hosts, tmp_path_factory):
    plugins = f"{EXAMPLES / 'notes_plugin.py'},{Path(__file__).parents[1]}/support/odd_plugin.py"
    settings = {"PLUGINS": plugins, "KAFKA_APPID_TOPICS": True, "LOG_JSON": True}
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("contract"), **settings) as cluster:
        rest = cluster.spawn("rest", REST_PORT=0)
        with workers(cluster, 1), workers(cluster, 1, "--spider", "wandering"):
            rest.wait_until_ready()
            yield cluster


def assert_types(message, types):
    assert {key: type(message.get(key)) for key in types} == types


def backlog(total, high, low):
    return {"total": total, "high_priority": high, "low_priority": low}


def test_a_page_has_the_keys_and_types_of_scrapy_clusters(cluster, make_site):
    page = Reply(
        '<a href="/a"> Größe </a>'.encode("cp1252"),
        headers={"content-type": "text/html; charset=iso-8859-1", "x-two": ["1", "2"]},
    )
    site = make_site({"/": page})
    cluster.send({"url": site.url(), "crawlid": "page", "maxdepth": 1})
    cluster.finished("page")

    first, last = sorted(of_crawl(cluster.pages, "page"), key=lambda page: page["url"])

    expected = {
        **{"appid": "tests", "attrs": None, "url": site.url(), "response_url": site.url()},
        **{"status_code": 200, "status_msg": "OK", "encoding": "cp1252"},
        **{
            "body": '<a href="/a"> Größe </a>',
            "links": [{"url": site.url("/a"), "text": " Größe "}],
        },
    }
    assert {key: first[key] for key in expected} == expected
    assert first["response_headers"]["X-Two"] == ["1", "2"]
    assert first["request_headers"]["Accept-Language"] == ["en"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}", first["timestamp"])
    assert (last["status_code"], last["links"]) == (404, [])


def test_info_stop_and_expired_have_the_keys_and_types_of_scrapy_clusters(cluster):
    ids, deadline = {"appid": "idle", "spiderid": "nobody"}, int(time.time()) + 3600
    cluster.crawl("a.test/1", "b.a.test/2", crawlid="i", priority=30, expires=deadline, **ids)
    cluster.crawl("a.test/3", "b.test/", crawlid="i", priority=70, **ids)
    cluster.crawl("a.test/", crawlid="j", **ids)
    domains = {"a.test": backlog(3, 70, 30), "b.test": backlog(1, 70, 70)}

    app, crawl = cluster.ask(action="info", **ids), cluster.ask(action="info", crawlid="i", **ids)
    unknown = cluster.ask(action="info", crawlid="unknown", **ids)
    queues = cluster.ask(stats="queue")["queues"]
    stop = cluster.ask(action="stop", crawlid="i", **ids)
    cluster.crawl("a.test/late", crawlid="j", expires=1, **ids)
    (expired,) = cluster.until(lambda: cluster.replies_with(action="expired"))

    assert_types(app, ANSWER | {"spiderid": str, "action": type(None)})
    assert (app["total_pending"], app["total_domains"], app["total_crawlids"]) == (5, 2, 2)
    listed = {"total": 4, "distinct_domains": 2, "domains": domains, "expires": deadline}
    assert listed.items() <= app["crawlids"]["i"].items()
    assert "expires" not in app["crawlids"]["j"]
    assert_types(crawl, ANSWER | CRAWL | {"action": type(None)})
    own = {"total_pending": 4, "total_domains": 2, "domains": domains, "expires": str(deadline)}
    assert own.items() <= crawl.items()
    assert {"total_pending": 0, "total_domains": 0, "domains": {}}.items() <= unknown.items()
    rows = [{"domain": "a.test", "backlog": 4}, {"domain": "b.test", "backlog": 1}]
    assert queues == {
        "total_backlog": 5,
        "queue_nobody": {"spider_backlog": 5, "num_domains": 2, "domains": rows},
    }
    assert_types(stop, ANSWER | CRAWL)
    assert (stop["action"], stop["total_purged"]) == ("stop", 4)
    assert_types(expired, REPLY | CRAWL | {"uuid": type(None)})
    assert (expired["crawlid"], expired["total_expired"]) == ("j", 2)


@pytest.mark.parametrize(
    "action", ["domain-update", "domain-remove", "blacklist-update", "blacklist-remove"]
)
def test_a_rule_is_acknowledged_with_its_action_and_domain(cluster, action):
    reply = cluster.ask(action=action, domain="rule.test", hits=5, window=10, scale=0.5)

    assert {key: type(value) for key, value in reply.items()} == ANSWER | {
        "action": str,
        "domain": str,
    }
    assert (reply["action"], reply["domain"]) == (action, "rule.test")


def test_every_kind_of_stats_has_scrapy_clusters_shape(cluster, make_site):
    site, host = make_site(default=Reply("no", 403)), socket.gethostname()
    cluster.crawl(site.url("/1"), site.url("/2"), crawlid="stats")
    cluster.send(b"not JSON")
    cluster.finished("stats")
    twice = dict.fromkeys(WINDOWS, 2)

    def is_counted():
        reply = cluster.ask()
        groups = reply["kafka-monitor"].keys() & reply["redis-monitor"].keys()
        has_groups = "fail" in reply["kafka-monitor"] and "plugins" in groups
        return has_groups and reply["crawler"]["spiders"]["link"].get("403") == twice and reply

    everything = wait_for(is_counted)

    monitor = {"total", "plugins", "nodes"}
    for kind, keys in {
        "kafka-monitor": monitor | {"fail"},
        "redis-monitor": monitor,
        "rest": {"nodes"},
        "spider": {"spiders"},
        "machine": {"machines"},
        "queue": {"queues"},
        "crawler": {"spiders", "machines", "queue", "queues"},
        "all": {"kafka-monitor", "redis-monitor", "crawler", "rest"},
    }.items():
        reply = cluster.ask(stats=kind)
        assert_types(reply, ANSWER)
        assert (reply["stats"], reply.keys() - {*ANSWER, "stats"} - {"fail"}) == (
            kind,
            keys - {"fail"},
        )
    for kind in ("kafka-monitor", "redis-monitor", "rest"):
        (process,) = everything[kind]["nodes"][host]
        assert re.fullmatch("[0-9a-f]{12}", process)
    commands, crawler = everything["kafka-monitor"], everything["crawler"]
    counts = [commands["total"], commands["fail"], commands["plugins"]["ScraperHandler"]]
    for windows in [*counts, everything["redis-monitor"]["plugins"]["StatsMonitor"]]:
        assert_types(windows, dict.fromkeys(WINDOWS, int))
    handled = sum(windows["lifetime"] for windows in commands["plugins"].values())
    assert commands["total"]["lifetime"] == handled + commands["fail"]["lifetime"]
    spiders, machines = crawler["spiders"], crawler["machines"]
    assert (spiders["unique_spider_count"], spiders["total_spider_count"]) == (2, 2)
    assert (spiders["link"]["count"], machines["count"], machines[host]["403"]) == (1, 1, twice)


def test_the_wandering_spider_follows_one_link_a_page_until_there_is_none(cluster, make_site):
    def page(hit):
        return html(f"{hit.path}l", f"{hit.path}r", "/denied") if len(hit.path) < 6 else "end"

    site = make_site(default=page)
    fields = {"spiderid": "wandering", "attrs": {"mine": 1}, "deny_regex": ["denied"]}
    cluster.crawl(site.url(), crawlid="walk", **fields)
    cluster.finished("walk")

    pages = sorted(of_crawl(cluster.pages, "walk"), key=lambda page: page["url"])
    assert [(p["attrs"], p["links"]) for p in pages] == [
        ({"mine": 1, "step": n}, []) for n in range(6)
    ]
    assert site.paths() == [site.paths()[-1][:n] for n in range(1, 7)]


def test_an_incremental_crawl_fetches_only_what_is_new_until_it_is_reset(cluster, make_site):
    site = make_site({"/": html("/a")}, default="leaf")

    def fetched(count):
        site.hits.clear()
        cluster.crawl(site.url(), crawlid="again", maxdepth=1, dedupe_timeout=0)
        cluster.finished("again", count=count, reason="done")
        return sorted(site.paths())

    assert fetched(1) == ["/", "/a"]
    site.pages["/"] = html("/a", "/b")
    assert fetched(2) == ["/", "/b"]
    assert cluster.ask(action="reset", crawlid="again")["action"] == "reset"
    assert fetched(3) == ["/", "/a", "/b"]


def test_an_app_gets_a_copy_of_its_own_messages_on_its_own_topics(cluster, make_site):
    site = make_site(default="ok")
    cluster.crawl(site.url("/other"), crawlid="own", appid="other")
    cluster.finished("own", appid="other")
    cluster.crawl(site.url(), crawlid="own", appid="mine")
    finished = cluster.finished("own", appid="mine")

    topics = [f"{cluster.prefix}.{stream}_mine" for stream in ("crawled", "outbound")]
    consumer = KafkaConsumer(*topics, bootstrap_servers=cluster.hosts, auto_offset_reset="earliest")
    found = []
    wait_for(lambda: found.extend(chain(*consumer.poll(100).values())) or len(found) >= 2)
    consumer.close()

    (page,) = (page for page in cluster.pages if page["appid"] == "mine")
    assert sorted((r.topic, json.loads(r.value)) for r in found) == [
        (topics[0], page),
        (topics[1], finished),
    ]


def test_the_example_plugin_validates_handles_and_replies(cluster):
    cluster.ask(action="note", text="one")
    reply, refused = cluster.ask(action="note", text="two"), cluster.ask(action="note", text=5)

    assert_types(reply, ANSWER)
    assert (reply["action"], reply["total_notes"]) == ("note", 2)
    assert sorted(cluster.redis.hvals("notes:tests")) == [b"one", b"two"]
    assert (refused["action"], refused["error"][:5]) == ("rejected", "text:")


@pytest.mark.parametrize("fault", ["apply_raises", "answer_raises", "answer_is_not_json"])
def test_a_plugin_that_fails_gets_a_rejection_and_stops_no_monitor(cluster, fault):
    reply = cluster.ask(action="odd", fault=fault)

    assert (reply["action"], reply["error"][:18]) == ("rejected", "action: odd raised")
    assert cluster.ask(action="odd", fault="none")["applied"] == "none"


def test_the_example_producer_and_consumer_run_a_crawl(cluster, make_site):
    site = make_site(
        {"/": html("/a", "/no"), "/a": "a", "/robots.txt": "User-agent: *\nDisallow: /no"}
    )

    def run(name, *arguments):
        command = [sys.executable, EXAMPLES / name, "plain", *arguments]
        environment = clean_environment(**cluster.settings)
        return subprocess.check_output(command, env=environment, text=True, timeout=60)

    run("producer.py", site.url())

    assert sorted(run("consumer.py").splitlines()) == [
        f"200 {site.url()}",
        f"200 {site.url('/a')}",
        f"robots {site.url('/no')}",
    ]


def test_every_line_that_a_service_logs_is_json(cluster):
    for service in cluster.services:
        lines = [json.loads(line) for line in service.log.splitlines()]
        assert "service_ready" in [line["event"] for line in lines]
        assert all({"level", "timestamp", "logger"} <= line.keys() for line in lines)


def test_the_example_spider_reads_a_catalogue(crawl, make_site):
    listing = '<h3><a href="/b/{0}">b</a></h3><li class="next"><a href="/2">next</a></li>'
    site = make_site(
        {"/": listing.format(1), "/2": listing.format(2)},
        default=lambda hit: f'<h1>{hit.path}</h1><p class="price_color">£5</p>',
    )

    result = crawl("--spider", EXAMPLES / "books.py", "-a", f"start_url={site.url()}")

    assert sorted((b["title"], b["price"]) for b in result.pages) == [
        ("/b/1", "£5"),
        ("/b/2", "£5"),
    ]


def test_bodies_can_be_base64_and_every_crawl_can_be_capped_by_domain(crawl, make_site):
    body = (html(*range(9)) + "ß").encode("cp1252")
    sites = [make_site(default=body) for _ in range(2)]

    result = crawl(
        *(site.url() for site in sites), KAFKA_BASE_64_ENCODE=True, GLOBAL_PAGE_PER_DOMAIN_LIMIT=3
    )

    assert [base64.b64decode(page["body"]) for page in result.pages] == [body] * 6
    assert [len(site.fetches()) for site in sites] == [3, 3]
