"""The REST service, over HTTP."""

import json
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaAdminClient

from tests.support.cluster import APP
from tests.support.rest import Rest, cluster_with_rest
from tests.support.site import html
from tests.support.waiting import wait_for

INFO = {"appid": APP, "action": "info"}
IDLE = {"url": "http://idle.test/", "spiderid": "idle"}
"""No worker runs this spider, so its crawls stay queued."""


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    with cluster_with_rest(kafka_hosts, tmp_path_factory.mktemp("rest")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def rest(shared):
    return shared.rest


@pytest.fixture(scope="module")
def hasty(shared):
    """A second process, which never waits for a reply."""
    return Rest(shared, WAIT_FOR_RESPONSE_TIME=0).ready()


@pytest.fixture
def uuid():
    return secrets.token_hex(8)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_root_describes_the_process(rest, method):
    health = rest.request(method, "/").body

    assert re.fullmatch("[0-9a-f]{12}", health.pop("my_id"))
    assert isinstance(health.pop("uptime_sec"), int)
    assert health == {"kafka_connected": True, "redis_connected": True, "node_health": "GREEN"}


def test_a_crawl_that_is_fed_gives_its_pages_on_kafka(shared, rest, make_site):
    site = make_site({"/": html("/a"), "/a": "a"})

    answer = rest.post("/feed", {"appid": APP, "crawlid": "fed", "url": site.url(), "maxdepth": 1})

    assert answer.data is None
    shared.finished("fed")
    assert shared.page_urls(crawlid="fed") == [site.url("/"), site.url("/a")]


def test_requests_at_once_with_one_uuid_each_get_their_own_apps_reply(rest, uuid):
    apps = [f"app:{n}" for n in range(20)]

    with ThreadPoolExecutor(len(apps)) as pool:
        answers = pool.map(lambda a: rest.post("/feed", INFO | {"appid": a, "uuid": uuid}), apps)

    assert [(a.data["appid"], a.data["uuid"]) for a in answers] == [(app, uuid) for app in apps]
    assert rest.post("/poll", {"poll_id": uuid}).status == 404


def test_a_late_reply_is_collected_once_from_any_process(rest, hasty, uuid):
    assert hasty.post("/feed", INFO | {"uuid": uuid}).data == {"poll_id": uuid}

    assert rest.collect(uuid)["uuid"] == uuid
    assert [node.post("/poll", {"poll_id": uuid}).status for node in (rest, hasty)] == [404, 404]


def test_a_reply_to_a_command_on_kafka_waits_ten_minutes_and_is_not_taken_for_a_new_one(
    shared, rest, uuid
):
    shared.send(INFO | {"uuid": uuid, "crawlid": "old"})
    (key,) = wait_for(lambda: shared.redis.keys(f"*{uuid}"))

    assert 500 < shared.redis.ttl(key) <= 600
    assert rest.post("/feed", INFO | {"uuid": uuid, "crawlid": "new"}).data["crawlid"] == "new"


def test_a_poll_must_name_the_app_when_two_have_used_the_uuid(rest, hasty, uuid):
    for app in ("one", "two"):
        hasty.post("/feed", INFO | {"appid": app, "uuid": uuid})

    unclear = rest.post("/poll", {"poll_id": uuid})

    assert (unclear.status, unclear.cause[:6]) == (400, "appid:")
    assert rest.post("/poll", {"poll_id": uuid, "appid": "three"}).status == 404
    assert [rest.collect(uuid, appid=app)["appid"] for app in ("two", "one")] == ["two", "one"]


def test_a_new_process_finds_replies_from_before_it_but_not_collected_ones(cluster):
    cluster.start(workers=0)
    uuid = cluster.ask(action="info")["uuid"]

    assert Rest(cluster).ready().post("/poll", {"poll_id": uuid}).data["uuid"] == uuid
    assert Rest(cluster).ready().post("/poll", {"poll_id": uuid}).status == 404


def test_a_uuid_that_is_being_waited_for_cannot_be_used_again(cluster, uuid):
    rest, command = Rest(cluster, WAIT_FOR_RESPONSE_TIME=60).ready(), INFO | {"uuid": uuid}

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(rest.post, "/feed", command)
        wait_for(lambda: cluster.redis.keys(f"*{uuid}"))
        second = rest.post("/feed", command)
        cluster.start(workers=0)

    assert (first.result().data["uuid"], second.status) == (uuid, 409)


def test_replies_are_read_past_rubbish_and_from_a_recreated_topic(cluster, uuid):
    rest, topic = Rest(cluster).ready(), f"{cluster.prefix}.outbound_firehose"
    admin = KafkaAdminClient(bootstrap_servers=cluster.hosts)
    cluster.send(b"")

    def publish(*values):
        for value in values:
            cluster._producer.send(topic, value).get(60)

    reply = {"appid": APP, "uuid": uuid}
    publish(b"\xff", b"[]", b'{"uuid": 1, "appid": "app"}', json.dumps(reply).encode())
    assert rest.collect(uuid) == reply
    admin.delete_topics([topic])
    wait_for(lambda: topic in admin.list_topics() and admin.close() is None)
    publish(json.dumps(reply | {"again": True}).encode())
    assert rest.collect(uuid)["again"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/feed", {"appid": APP, "url": "http://a.test/"}, "crawlid: field required"),
        ("/feed", {"appid": APP, "crawlid": "c", "url": "ftp://a.test/"}, "url: "),
        ("/feed", {"appid": APP, "crawlid": "c", "max_depth": 1} | IDLE, "did you mean maxdepth"),
        ("/feed", {"appid": APP, "uuid": "u", "action": "stop"}, "crawlid: "),
        ("/feed", "", "empty"),
        ("/feed", "null", "JSON object"),
        ("/feed", b"\xff", "UTF-8"),
        ("/feed", "[" * 100_000, "JSON"),
        ("/poll", "{", "JSON"),
        ("/poll", "null", "object"),
        ("/poll", {}, "poll_id: field required"),
        ("/poll", {"poll_id": 1}, "poll_id: "),
        ("/poll", {"poll_id": "x" * 101}, "poll_id: "),
        ("/poll", {"poll_id": "x", "other": 1}, "other: "),
        ("/crawl/stop", {"appid": APP}, "crawlid: field required"),
        ("/crawl/retry", {"appid": APP, "crawlid": "c", "patience": -1}, "patience: input should"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_a_400_that_says_what_is_wrong(rest, path, body, cause):
    answer = rest.post(path, body)

    assert answer.status == 400
    assert cause in answer.cause


def test_a_body_must_be_declared_as_json_and_within_the_limit(rest, uuid):
    full = json.dumps(INFO | {"uuid": uuid}).ljust(1_000_000).encode()

    assert rest.post("/feed", full).data["uuid"] == uuid
    assert rest.post("/feed", full + b" ").status == 413
    assert rest.post("/feed", iter([full, b" "])).status == 413
    assert rest.post("/feed", full.strip(), {"Content-Type": "text/plain"}).status == 400


def test_unknown_routes_and_methods_are_refused(rest):
    missing = ["/feed", "/poll", "/nothing", "/docs", "/ui/nothing", "/ui/../app.py"]

    assert {rest.get(path).status for path in missing} == {404}
    assert rest.request("PUT", "/feed").status == 405
    assert rest.get("/crawls", limit=0).cause.startswith("limit: ")
    assert rest.get("/crawl", appid=APP, crawlid="unknown").status == 404
    assert rest.post("/crawl/stop", {"appid": APP, "crawlid": "unknown"}).status == 404


@pytest.mark.parametrize("crawlid", ["a/b: c", "..", "%2F&x=+#é"])
def test_a_crawl_is_listed_read_and_controlled_whatever_its_ids(rest, uuid, crawlid):
    ids = {"appid": f"a /:{uuid}", "crawlid": crawlid}
    for own in (ids | {"crawlid": crawlid + " 2"}, ids):
        assert rest.post("/feed", own | IDLE | {"uuid": uuid}).data["action"] == "accepted"

    def states():
        listed = rest.get("/crawls", appid=ids["appid"]).data["crawls"]
        return [crawl["state"] for crawl in sorted(listed, key=lambda crawl: crawl["crawlid"])]

    detail = rest.get("/crawl", **ids).data
    assert [(c["crawlid"], c["queued"]) for c in detail["crawls"]] == [(crawlid, 1)]
    assert [domain["queued"] for domain in detail["domains"]] == [1]
    first = rest.get("/crawls", appid=ids["appid"], limit=1).data
    assert (first["total"], len(first["crawls"])) == (2, 1)
    assert rest.post("/crawl/pause", ids).data["total_crawls"] == 1
    assert states() == ["paused", "running"]
    assert rest.post("/crawl/resume", ids).data["total_crawls"] == 1
    assert states() == ["running", "running"]
    assert rest.post("/crawl/stop", ids).data["total_purged"] == 1
    assert states() in (["stopped", "running"], ["running"])


def test_openapi_describes_every_route_and_refers_only_to_itself(rest):
    document = rest.get("/openapi.json").body
    paths = {
        "/",
        "/feed",
        "/poll",
        "/crawls",
        "/crawl",
        "/crawl/{action}",
        "/crawl/runs",
        "/overview",
    }
    paths |= {"/crawl/retry", "/spiders", "/crawl/pages", "/crawl/failures", "/crawl/export"}
    schemas = {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}

    assert set(document["paths"]) == paths
    assert "maxdepth" in json.dumps(document["paths"]["/feed"])
    assert set(re.findall(r'"\$ref": "(.*?)"', json.dumps(document))) <= schemas


def test_a_random_token_is_logged_and_then_required(shared):
    rest = Rest(shared, REST_TOKEN="random", LOG_LEVEL="WARNING").ready()
    (token,) = re.findall(f"{rest.origin}/ui#token=([\\w-]+)", rest.service.log)

    assert {rest.get(path).status for path in ("/", "/crawls", "/openapi.json")} == {401}
    assert rest.post("/feed", {}, {"Authorization": "Bearer random"}).status == 401
    assert rest.get("/crawls", {"Authorization": f"Bearer {token}"}).status == 200
    assert rest.get("/ui").status == 200
    assert rest.service.stop(30) == 0


def test_a_taken_port_is_one_clear_line(shared, rest):
    second = shared.spawn("rest", REST_PORT=rest.port)

    assert second.wait(60) != 0
    assert "REST_PORT" in second.log
    assert len(second.log.splitlines()) == 1


def test_without_kafka_commands_go_straight_to_redis(make_cluster, redis_url, make_site, uuid):
    cluster, site = make_cluster("", redis_url), make_site({"/": "page"})
    rest = Rest(cluster, WAIT_FOR_RESPONSE_TIME=30)
    cluster.spawn("redis-monitor")
    cluster.add_worker()
    command = {"appid": APP, "crawlid": "c", "url": site.url(), "uuid": uuid}

    assert rest.ready().post("/feed", command).data.get("action") == "accepted"
    assert json.loads(wait_for(lambda: cluster.redis.lpop("link:items")))["body"] == "page"
    assert rest.post("/feed", INFO | {"uuid": uuid}).data["uuid"] == uuid
    assert rest.get("/").body["node_health"] == "GREEN"
